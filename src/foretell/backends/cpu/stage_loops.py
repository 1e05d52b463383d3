"""The loops that take one block of rows through one stage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index
from foretell.backends.cpu.blocks import Block
from foretell.backends.cpu.cell_math import VectorMath
from foretell.backends.cpu.folds import Accumulator, Fold, value_of
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.schedule import CELLS_IN_A_LINE, WIDEST_PREFETCHED, Schedule
from foretell.backends.cpu.stages import Stage
from foretell.backends.cpu.sum_of_logs import LogAccumulator
from foretell.kernels.cplan import CONSTANT, Layout
from foretell.kernels.partition import averages
from foretell.kernels.shapes import role_of
from foretell.kernels.work import summed_logs
from foretell.ops.fusion_roles import Cell


class _Row(NamedTuple):
    """A run of cells to vectorise along: one row, or all of a narrow stage's block."""

    pointers: Mapping[int, str]
    broadcasts: Mapping[int, Lanes]
    accumulators: Mapping[int, Accumulator]


class StageLoops:
    def __init__(self, code: Assembly, schedule: Schedule, stage: Stage, block: Block) -> None:
        self._code = code
        self._schedule = schedule
        self._stage = stage
        self._block = block
        self._nodes = nodes = schedule.cplan.nodes
        self._reads = stage.reads
        sums = [at for at in summed_logs(schedule.cplan) if at in stage.steps]
        self._logs = {
            nodes[at].inputs[0]: LogAccumulator(code, stage.lanes, block.pointers[at])
            for at in sums
        }
        self._steps = [at for at in stage.steps if at not in sums]
        self._folds = {
            at: Fold(code, nodes[at])
            for at in self._steps
            if not isinstance(role_of(nodes[at]), Cell)
        }
        self._single_totals = {
            at: fold.accumulator(stage.lanes)
            for at, fold in self._folds.items()
            if nodes[at].layout is Layout.TOTAL and nodes[at].width == 1
        }
        self._uniform = {
            at: Lanes.broadcast(code, stage.lanes, block.pointers[at])
            for at in self._reads
            if nodes[at].width == 1 and nodes[at].layout is not Layout.ROWS
            if nodes[at].op != CONSTANT
        }

    def write(self) -> None:
        if self._stage.width == 1:
            self._down_the_block()
        else:
            self._along_the_rows()
        for at, total in self._single_totals.items():
            fold = self._folds[at]
            fold.into_memory(self._block.pointers[at], fold.across_lanes([total.value]))

    def _down_the_block(self) -> None:
        run = _Row(self._block.pointers, self._uniform, {})
        totals = [x for log in self._logs.values() for x in log.variables]
        totals += self._single_totals.values()
        start: Index = 0
        for count in (self._stage.lanes, 1):
            with self._code.loop("cells", start, self._block.rows, count, totals) as start:
                self._vectors([run], start, count)
        for log in self._logs.values():
            log.finish()

    def _along_the_rows(self) -> None:
        totals = self._single_totals.values()
        start: Index = 0
        for height in sorted({self._stage.tile_rows, 1}, reverse=True):
            with self._code.loop("rows", start, self._block.rows, height, totals) as start:
                self._tile(start, height)

    def _tile(self, first_row: Index, height: int) -> None:
        code, width, lanes = self._code, self._stage.width, self._stage.lanes
        rows = [self._row(code.add(first_row, offset)) for offset in range(height)]
        carried = [*self._single_totals.values()]
        carried += [accumulator for row in rows for accumulator in row.accumulators.values()]
        remainder = width % lanes
        if width >= 2 * lanes:
            with code.loop("columns", 0, width, lanes, carried) as column:
                self._prefetch(first_row, height, column, lanes)
                self._vectors(rows, column, lanes)
        elif width >= lanes:
            self._prefetch(first_row, height, 0, lanes)
            self._vectors(rows, 0, lanes)
        if remainder:
            self._prefetch(first_row, height, width - remainder, remainder)
            self._vectors(rows, width - remainder, remainder)

        for at in rows[0].accumulators:
            results = self._folds[at].across_lanes([row.accumulators[at].value for row in rows])
            if averages(self._nodes[at]):
                results /= float(width)
            results.store(rows[0].pointers[at])

    def _row(self, index: Index) -> _Row:
        code, nodes, lanes = self._code, self._nodes, self._stage.lanes
        pointers, broadcasts = dict(self._block.pointers), dict(self._uniform)
        for at in (*self._reads, *sorted(self._stage.stores)):
            if nodes[at].layout is Layout.ROWS:
                pointers[at] = code.advance(pointers[at], code.multiply(index, nodes[at].pitch))
                if nodes[at].width == 1 and at in self._reads:
                    broadcasts[at] = Lanes.broadcast(code, lanes, pointers[at])
        accumulators = {
            at: fold.accumulator(lanes)
            for at, fold in self._folds.items()
            if nodes[at].layout is Layout.ROWS
        }
        return _Row(pointers, broadcasts, accumulators)

    def _vectors(self, rows: Sequence[_Row], column: Index, count: int) -> None:
        """All steps for `count` cells of each row."""
        code = self._code
        math = VectorMath(code, count)
        values = self._loaded(rows, column, count)
        for at in self._steps:
            node = self._nodes[at]
            role = role_of(node)
            inputs = [[known[source] for source in node.inputs] for known in values]
            if at in self._logs:
                self._logs[at].include(inputs[0][0])
            elif at in self._single_totals:
                terms = inputs[0] if len(rows) == 1 else [self._folds[at].of_terms(inputs)]
                self._single_totals[at].include(terms)
            elif node.layout is Layout.TOTAL:
                pointer = code.advance(self._block.pointers[at], column)
                self._folds[at].into_memory(pointer, self._folds[at].of_terms(inputs))
            elif at in rows[0].accumulators:
                for row, term in zip(rows, inputs, strict=True):
                    row.accumulators[at].include(term)
            else:
                for row, known, cells in zip(rows, values, inputs, strict=True):
                    if isinstance(role, Cell):
                        known[at] = math.lanes(role.expression(math, *cells))
                    else:  # a fold along a row of one cell
                        known[at] = value_of(cells)
                    if at in self._stage.stores:
                        known[at].store(code.advance(row.pointers[at], column))

    def _loaded(self, rows: Sequence[_Row], column: Index, count: int) -> list[dict[int, Lanes]]:
        code = self._code
        values: list[dict[int, Lanes]] = [{} for _ in rows]
        for at in self._reads:
            node = self._nodes[at]
            for row, known in zip(rows, values, strict=True):
                if node.layout is not Layout.ROWS and at in values[0]:
                    known[at] = values[0][at]
                elif node.op == CONSTANT:
                    known[at] = Lanes.constant(code, count, node.value)
                elif at in row.broadcasts:
                    known[at] = row.broadcasts[at].first(count)
                elif node.width == 1:
                    pointer = code.advance(row.pointers[at], code.multiply(column, node.pitch))
                    known[at] = Lanes.gather(code, count, pointer, node.pitch)
                else:
                    known[at] = Lanes.load(code, count, code.advance(row.pointers[at], column))
        return values

    def _prefetch(self, first_row: Index, height: int, column: Index, count: int) -> None:
        """Fetch this trip's share of the operands' next block.

        The CPU's own prefetcher loses track of a tile's interleaved rows, and idles while later
        stages work in the cache. So all wide stages of one width share out the next block, and
        fetch it in address order, at an even pace.
        """
        code, schedule, width = self._code, self._schedule, self._stage.width
        if height != self._stage.tile_rows or width > WIDEST_PREFETCHED:
            return
        sharers = [
            stage for stage in schedule.stages if stage.width == width and not stage.is_product
        ]
        block_cells = schedule.block_rows * width
        done = code.add(code.multiply(first_row, width), code.multiply(column, height))
        if len(sharers) > 1:
            done = code.value(f"udiv i64 {done}, {len(sharers)}")
        ahead = block_cells + block_cells * sharers.index(self._stage) // len(sharers)
        for at in schedule.operands:
            node = self._nodes[at]
            if node.layout is Layout.ROWS and node.width == node.pitch == width:
                pointer = code.advance(self._block.pointers[at], done)
                for line in range(0, -(-height * count // len(sharers)), CELLS_IN_A_LINE):
                    code.prefetch(code.advance(pointer, ahead + line))
