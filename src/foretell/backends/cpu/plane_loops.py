"""The loops that take a transposed block through one stage, a column at a time.

Planes always have their full length, so there is no loop for a remainder. The padding of a short
block holds any values at all, and is kept out of the totals.
"""

from __future__ import annotations

from collections.abc import Mapping

from foretell.backends.cpu.assembly import Assembly, Index
from foretell.backends.cpu.blocks import Block, Prefetch
from foretell.backends.cpu.cell_math import VectorMath
from foretell.backends.cpu.folds import Accumulator, Fold, value_of
from foretell.backends.cpu.lanes import Lanes, Mask
from foretell.backends.cpu.schedule import CELLS_IN_A_LINE, Schedule
from foretell.backends.cpu.stages import Stage
from foretell.kernels.cplan import CONSTANT, Layout
from foretell.kernels.partition import averages
from foretell.kernels.shapes import role_of
from foretell.ops.fusion_roles import Cell


def mark_rows(code: Assembly, schedule: Schedule, rows: Index) -> None:
    """Each mark is an integer, and negative for a row of the block."""
    kind = f"<{CELLS_IN_A_LINE} x i64>"
    steps = ", ".join(f"i64 {lane}" for lane in range(CELLS_IN_A_LINE))
    with code.loop("marks", 0, schedule.block_rows, CELLS_IN_A_LINE) as row:
        first = code.value(f"sub nsw i64 {row}, {rows}")
        one = code.value(f"insertelement {kind} poison, i64 {first}, i32 0")
        picks = f"<{CELLS_IN_A_LINE} x i32> zeroinitializer"
        each = code.value(f"shufflevector {kind} {one}, {kind} poison, {picks}")
        marks = code.value(f"add {kind} {each}, <{steps}>")
        code.do(f"store {kind} {marks}, ptr {_marks(code, schedule, row)}, align 8")


def _marks(code: Assembly, schedule: Schedule, row: Index) -> str:
    return code.advance("%scratch", code.add(row, schedule.row_marks))


class PlaneLoops:
    def __init__(
        self, code: Assembly, schedule: Schedule, stage: Stage, block: Block, prefetch: Prefetch
    ) -> None:
        self._code = code
        self._schedule = schedule
        self._stage = stage
        self._block = block
        self._prefetch = prefetch
        self._nodes = nodes = schedule.cplan.nodes
        self._folds = {
            at: Fold(code, nodes[at])
            for at in stage.steps
            if not isinstance(role_of(nodes[at]), Cell)
        }
        self._row_folds = [
            at for at in self._folds if nodes[at].layout is Layout.ROWS and stage.width > 1
        ]

    def write(self) -> None:
        code, stage, height = self._code, self._stage, self._schedule.block_rows
        for at in self._row_folds:
            with code.loop("clear", 0, height, stage.lanes) as row:
                self._folds[at].identity(stage.lanes).store(self._plane(at, 0, row))
        with code.loop("columns", 0, stage.width, 1) as column:
            self._column(column)
        for at in self._row_folds:
            if averages(self._nodes[at]):
                with code.loop("means", 0, height, stage.lanes) as row:
                    pointer = self._plane(at, 0, row)
                    (Lanes.load(code, stage.lanes, pointer) / float(stage.width)).store(pointer)

    def _column(self, column: Index) -> None:
        code, nodes, lanes = self._code, self._nodes, self._stage.lanes
        uniform = {
            at: Lanes.constant(code, lanes, nodes[at].value)
            if nodes[at].op == CONSTANT
            else Lanes.broadcast(code, lanes, self._cell(at, column))
            for at in self._stage.reads
            if nodes[at].layout is not Layout.ROWS
        }
        totals = {
            at: fold.accumulator(lanes)
            for at, fold in self._folds.items()
            if nodes[at].layout is Layout.TOTAL
        }
        trips = self._schedule.block_rows // lanes
        with code.loop("rows", 0, trips, 1, totals.values()) as trip:
            number = code.add(code.multiply(column, trips), trip)
            self._prefetch.trip(code, number, trips * self._stage.width)
            self._vectors(column, code.multiply(trip, lanes), uniform, totals)
        for at, total in totals.items():
            self._folds[at].into_memory(self._cell(at, column), self._folds[at].whole(total.value))

    def _vectors(
        self,
        column: Index,
        row: Index,
        uniform: Mapping[int, Lanes],
        totals: Mapping[int, Accumulator],
    ) -> None:
        code, lanes = self._code, self._stage.lanes
        math, values = VectorMath(code, lanes), dict(uniform)
        for at in self._stage.reads:
            if at not in uniform:
                values[at] = Lanes.load(code, lanes, self._plane(at, column, row))
        for at in self._stage.steps:
            role, fold = role_of(self._nodes[at]), self._folds.get(at)
            inputs = [values[source] for source in self._nodes[at].inputs]
            if fold and at in totals:
                totals[at].include(
                    [self._is_row(row).select(value_of(inputs), fold.identity(lanes))]
                )
            elif fold and at in self._row_folds:
                pointer = self._plane(at, 0, row)
                fold.include(Lanes.load(code, lanes, pointer), inputs).store_back(pointer)
            else:
                if isinstance(role, Cell):
                    values[at] = math.lanes(role.expression(math, *inputs))
                else:  # a fold along a row of one cell
                    values[at] = value_of(inputs)
                if at in self._stage.stores:
                    values[at].store(self._plane(at, column, row))

    def _is_row(self, row: Index) -> Mask:
        code, lanes = self._code, self._stage.lanes
        marks = Lanes.load(code, lanes, _marks(code, self._schedule, row)).as_bits()
        return Mask(code, lanes, code.value(f"icmp slt {marks.typed}, zeroinitializer"))

    def _cell(self, at: int, column: Index) -> str:
        return self._code.advance(
            self._block.pointers[at], column if self._nodes[at].width > 1 else 0
        )

    def _plane(self, at: int, column: Index, row: Index) -> str:
        code = self._code
        start = code.multiply(column, self._schedule.block_rows) if self._nodes[at].width > 1 else 0
        return code.advance(self._block.planes[at], code.add(start, row))
