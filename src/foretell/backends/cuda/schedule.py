"""Assigns the stages of a plan to kernels, their rows to blocks, and their loops to threads.

A stage is a loop over *points*, the elements of its results, around one over the *terms* of a
reduction or a scan. A block takes a *tile* of rows at a time, which bounds one of the two loops. A
group of *lanes* shares the terms of a point. Each block adds to its own *part* of a total, and a
later kernel joins the parts. None of this depends on the card, so the order of a sum never changes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from foretell.backends.cuda.sharing import (
    MOST_PARTS,
    Pass,
    alone,
    passes_of,
    reductions_in,
    tabled_for,
)
from foretell.backends.cuda.stages import LibraryCall, Stage, stage_of, stages_of
from foretell.ir.info import Info, array_info
from foretell.kernels.cplan import INPUT, ArrayNode, ArrayPlan
from foretell.kernels.loops.arranging import Boxes, collapsed
from foretell.kernels.loops.bodies import Box, OperandStride
from foretell.kernels.loops.functions import kind_of
from foretell.kernels.loops.launches import packed_strides
from foretell.kernels.loops.matrix_plans import PlanBuilder
from foretell.kernels.loops.nest import Form, Value
from foretell.kernels.loops.plans import shape_of
from foretell.ops.core.reductions import REDUCE
from foretell.support.lazy import np

THREADS = 256
"""The threads in a block, as in `prelude.cuh`."""
SHARED_BYTES = 8192
"""The shared memory for a tile's rows of the arrays that only its kernel reads."""
SECTOR_BYTES = 32
"""The bytes that the card reads at once."""

_WARP = 32
_ALIGNMENT = 16
_ELEMENTS_IN_A_TILE = 4096
"""Counted in the largest operand. This many are still cached when the next stage reads them."""
_ENOUGH_BLOCKS = 1024
_MOST_BLOCKS = 2**20
_MOST_PARTIAL_ELEMENTS = 2**21

Layouts = tuple[tuple[int, ...] | None, ...]
"""Each operand's strides in bytes. None stands for a number, which is passed by value."""


class Loops(NamedTuple):
    """Boxes of one stage that have one body."""

    boxes: Boxes
    sources: list[list[Any]]
    """By access and box: the number of an array, a constant, or None for a position."""
    points: tuple[int, ...]
    terms: list[tuple[int, ...]]
    """The counters of each reduction, or the counter of a scan."""
    is_total: bool
    lanes: int = 1
    lanes_are_adjacent: bool = True
    """Whether neighbouring threads share a point. Otherwise they have neighbouring points."""

    @property
    def is_scan(self) -> bool:
        return len(self.points) < len(self.boxes.loops)

    @property
    def point_counts(self) -> Any:
        """The number of points in each box."""
        return self.boxes.extents[:, list(self.points)].prod(axis=1)

    @property
    def term_counts(self) -> Any:
        return self.boxes.extents[:, list(self.terms[0] if self.terms else ())].prod(axis=1)

    @property
    def touched(self) -> Any:
        """The number of elements reached, by box and access."""
        boxes = self.boxes
        counts = np.where(boxes.strides, boxes.extents[:, None, :], 1).prod(axis=2, dtype=float)
        picked = [x.access for x in boxes.body.values if x.form is Form.LOAD and x.inputs]
        counts[:, picked] = (self.point_counts * self.term_counts)[:, None]
        return counts


class Kernel(NamedTuple):
    """A kernel, launched once for each box. If it has several stages, each has one box."""

    stages: list[Loops]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    """The arrays that it writes in the device's memory. For a total, that is its array of parts."""
    rows: Any
    blocks: Any
    """`rows` and `blocks` have an entry for each box."""
    tile: int
    shared: dict[int, int]
    """For each array in shared memory, where a tile's share of it starts."""
    parts: dict[int, int]
    """For each total, the array of its parts."""


class Schedule(NamedTuple):
    plan: ArrayPlan
    arrays: list[Info]
    """The nodes of the plan, and then the parts of totals."""
    numbers: frozenset[int]
    """The operands that are passed by value."""
    calls: list[Kernel | LibraryCall]


def accumulated_as(reduction: Value) -> str:
    """The dtype to reduce in. Adding terms one by one would lose a narrow float's digits."""
    wider = {"f": "float64", "c": "complex128"} if reduction.function == "add" else {}
    return wider.get(kind_of(reduction.dtype), reduction.dtype)


def schedule_of(plan: ArrayPlan, layouts: Layouts) -> Schedule:
    """The schedule of a plan, with row-major results. May raise UnfitError."""
    return _Scheduler(plan, layouts).schedule()


class _Scheduler:
    def __init__(self, plan: ArrayPlan, layouts: Layouts) -> None:
        self._plan = plan
        self._arrays = [node.info for node in plan.nodes]
        operands = [at for at, node in enumerate(plan.nodes) if node.op == INPUT]
        given = dict(zip(operands, layouts, strict=True))
        self._numbers = frozenset(at for at, x in given.items() if x is None)
        self._strides = {
            at: given.get(at) or packed_strides(x) for at, x in enumerate(self._arrays)
        }

    def schedule(self) -> Schedule:
        found = [*passes_of(stages_of(self._plan), self._strides)]
        calls: list[Kernel | LibraryCall] = []
        for at, this in enumerate(found):
            later = [x.stages if isinstance(x, Pass) else [x] for x in found[at + 1 :]]
            needed = {*self._plan.outputs, *[x for y in later for z in y for x in z.inputs]}
            calls += self._kernels(this, needed) if isinstance(this, Pass) else [this]
        return Schedule(self._plan, self._arrays, self._numbers, calls)

    def _kernels(self, shared: Pass, needed: set[int]) -> Iterator[Kernel]:
        pairs = [*zip(shared.stages, shared.totals, strict=True)]
        for stages in zip(*[self._loops(*pair) for pair in pairs], strict=True):
            yield (kernel := self._kernel(shared, stages, needed))
        for (stage, is_total), loops in zip(pairs, kernel.stages, strict=True):
            if is_total:
                yield from self._kernels(
                    alone(self._joining(stage, loops, kernel)), {*stage.outputs}
                )

    def _loops(self, stage: Stage, is_total: bool) -> Iterator[Loops]:
        arrays = (*stage.inputs, *stage.outputs)
        constants = [self._constant(stage, x) for x in stage.lowered.constants]

        def sources_of(box: Box) -> list[Any]:
            return [
                constants[at[0].offset] if x == len(arrays) else arrays[x] if x >= 0 else None
                for x, at in box.elements
            ]

        groups: dict[object, list[Box]] = {}
        for box in stage.lowered.boxes:
            by_value = [not isinstance(x, int) or x in self._numbers for x in sources_of(box)]
            groups.setdefault((box.body, box.scanned, *by_value), []).append(box)
        for group in groups.values():
            boxes = collapsed(tabled_for(stage, group, self._strides))
            sources = [[*x] for x in zip(*map(sources_of, group), strict=True)]
            if group[0].scanned is None:
                yield Loops(boxes, sources, boxes.loops, reductions_in(boxes.body), is_total)
            else:
                yield Loops(boxes, sources, boxes.loops[:-1], [boxes.loops[-1:]], is_total)

    def _constant(self, stage: Stage, constant: Any) -> Any:
        if isinstance(constant, OperandStride):
            constant = self._strides[stage.inputs[constant.operand]][constant.axis]
        return np.int64(constant) if isinstance(constant, int) else constant[()]

    def _kernel(self, shared: Pass, stages: Sequence[Loops], needed: set[int]) -> Kernel:
        first = stages[0]
        rows = first.term_counts if first.is_total else first.point_counts
        rows = rows if shared.rows is None else np.array([shared.rows])
        pairs = [*zip(shared.stages, stages, strict=True)]
        made = [at for stage in shared.stages for at in stage.outputs]
        totals = {
            at: loops.boxes.body.values[store.values[0]]
            for stage, loops in pairs
            for at, store in zip(stage.outputs, loops.boxes.body.stores, strict=True)
            if loops.is_total
        }
        most = _MOST_BLOCKS
        if totals:
            elements = sum(self._arrays[at].elements for at in totals)
            most = max(1, min(MOST_PARTS, _MOST_PARTIAL_ELEMENTS // elements))
        tile, places = _tile(stages, int(rows.max()), most), dict[int, int]()
        private = [at for at in made if at not in needed and at not in totals]
        widths = [int(self._arrays[at].bytes) // int(rows[0]) for at in private]
        if private and (fitting := (SHARED_BYTES - _ALIGNMENT * len(private)) // sum(widths)) > 0:
            tile, start = min(tile, fitting), 0
            for at, width in zip(private, widths, strict=True):
                places[at], start = start, start + tile * width + -tile * width % _ALIGNMENT
        blocks = np.minimum(-(-rows // tile), most)
        parts = {at: self._parts(at, reduction, int(blocks[0])) for at, reduction in totals.items()}
        read = {at for stage in shared.stages for at in stage.inputs}
        return Kernel(
            [_with_lanes(x, tile / rows.max()) for x in stages],
            tuple(sorted(read.difference(made))),
            tuple([parts.get(at, at) for at in made if at not in places]),
            *(rows, blocks, tile, places, parts),
        )

    def _parts(self, total: int, reduction: Value, blocks: int) -> int:
        info = array_info((blocks, *shape_of(self._arrays[total])), accumulated_as(reduction))
        self._strides[len(self._arrays)] = packed_strides(info)
        self._arrays.append(info)
        return len(self._arrays) - 1

    def _joining(self, total: Stage, loops: Loops, kernel: Kernel) -> Stage:
        build, parts, body = (
            PlanBuilder(),
            [kernel.parts[x] for x in total.outputs],
            loops.boxes.body,
        )
        inputs = [build.add(ArrayNode(INPUT, self._arrays[at])) for at in parts]
        results = [
            build(
                REDUCE, x, body.values[store.values[0]].function, "0", self._arrays[at].dtype, False
            )
            for x, at, store in zip(inputs, parts, body.stores, strict=True)
        ]
        plan = ArrayPlan(tuple(build.nodes), tuple(map(int, results)))
        return stage_of(plan, parts, total.outputs)


def _tile(stages: Sequence[Loops], rows: int, most_blocks: int) -> int:
    """The rows in a tile: few enough for the cache, and for the whole card to get work."""
    elements = max(x.touched.max() for x in stages) / rows
    work = max((x.point_counts * x.term_counts).max() for x in stages) / rows
    tile = min(
        _ELEMENTS_IN_A_TILE / elements, max(rows / _ENOUGH_BLOCKS, _ELEMENTS_IN_A_TILE / work)
    )
    # Nothing is read again, so one tile per block will do.
    if len(stages) == 1 and stages[0].is_total:
        tile = max(tile, _WARP, rows / most_blocks)
    for loops in (x for x in stages if x.terms and not (x.is_total or _runs_along_terms(x))):
        points = THREADS if loops.is_scan else _WARP  # for the threads that lie side by side
        tile = max(tile, points * rows / loops.point_counts.max())
    return min(rows, math.ceil(tile))


def sector_bytes(loops: Loops, along_terms: bool) -> Any:
    """For each access, the bytes that one more thread adds to what a warp must fetch."""
    counters = [x[-1] for x in loops.terms] if along_terms else [*loops.points[-1:]]
    strides = abs(loops.boxes.strides[loops.boxes.sizes.argmax()][:, counters]).sum(axis=1)
    return np.minimum(strides, SECTOR_BYTES)


def _runs_along_terms(loops: Loops) -> bool:
    if loops.is_scan or not loops.terms:
        return False
    loads = [x.access for x in loops.boxes.body.values if x.form is Form.LOAD]
    by_terms, by_points = (sector_bytes(loops, x)[loads].sum() for x in (True, False))
    return bool(by_terms <= by_points or loops.point_counts.max() == 1)


def _with_lanes(loops: Loops, share: float) -> Loops:
    """Gives lanes the threads that a tile's points leave. A tile is `share` of all rows."""
    if loops.is_scan or not loops.terms:
        return loops._replace(lanes_are_adjacent=False)
    points, terms = int(loops.point_counts.max()), int(loops.term_counts.max())
    points, terms = (
        (points, round(terms * share)) if loops.is_total else (round(points * share), terms)
    )
    lanes = max(1, THREADS >> (points - 1).bit_length())
    if is_adjacent := _runs_along_terms(loops):
        lanes = max(lanes, min(_WARP, 2 * SECTOR_BYTES // min(loops.boxes.item_bytes)))
    lanes = min(lanes, 1 << (max(terms, 1).bit_length() - 1))
    return loops._replace(lanes=lanes, lanes_are_adjacent=is_adjacent)
