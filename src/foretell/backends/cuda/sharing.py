"""Which stages share a kernel, and so one pass over their operands.

They must have *rows* in common: first axes of their results, or for a *total*, of its reduction. A
block of threads takes a few rows through all the stages, so a stage may read only the same row of
what an earlier one has made, and no total.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from foretell.backends.cuda.stages import LibraryCall, Stage
from foretell.kernels.loops.arranging import Boxes, by_falling_stride, tabled
from foretell.kernels.loops.bodies import Box
from foretell.kernels.loops.indexes import Counter, counting
from foretell.kernels.loops.nest import Body

Strides = Mapping[int, Sequence[int]]
"""In bytes, by array and axis."""

_LARGEST_TOTAL = 4096
"""In elements. Each block keeps a partial result for each."""
MOST_PARTS = 2048
_FEWEST_ROWS = 128
_MOST_TERMS_FOR_ONE_BLOCK = 2**15


class Pass(NamedTuple):
    stages: list[Stage]
    totals: list[bool]
    """For each stage, whether it is a total."""
    rows: int | None = None
    """None for a stage by itself. Each element of its results, or each term, is then a row."""


def reductions_in(body: Body) -> list[tuple[int, ...]]:
    """The counters of each reduction in a body."""
    return sorted({x.counters for x in body.values if x.counters})


def tabled_for(stage: Stage, boxes: Sequence[Box], strides: Strides) -> Boxes:
    """The boxes as a table. A constant's offset is its number, and a scan's loop comes last."""
    order = sorted(range(len(boxes[0].starts)), key=lambda x: x == boxes[0].scanned)
    return tabled(boxes, [*[strides[x] for x in (*stage.inputs, *stage.outputs)], (1,)], order)


def passes_of(
    stages: Sequence[Stage | LibraryCall], strides: Strides
) -> Iterator[Pass | LibraryCall]:
    pending = list(stages)
    while pending:
        first, *others = pending
        if isinstance(first, LibraryCall):
            yield first
            pending = others
            continue
        found, pending, later = alone(first), [], set[int]()
        for stage in others:
            joined = None
            if isinstance(stage, Stage) and later.isdisjoint(stage.inputs):
                joined = _joined([*found.stages, stage], strides)
            if joined is None:
                pending.append(stage)
                later.update(stage.outputs)
            found = joined or found
        yield found


def alone(stage: Stage) -> Pass:
    box, *others = stage.lowered.boxes
    points, terms = (_count(x[0]) if x else 1 for x in (_loops(box, False), _loops(box, True)))
    is_total = not others and points <= _LARGEST_TOTAL and terms > max(points, MOST_PARTS)
    return Pass([stage], [is_total])


def _loops(box: Box, of_reductions: bool) -> list[list[Counter]]:
    groups: Sequence[Sequence[int]] = (
        reductions_in(box.body) if of_reductions else [range(len(box.starts))]
    )
    return [[box.counters[at] for at in group] for group in groups]


def _count(counters: Sequence[Counter]) -> int:
    return math.prod(x.extent for x in counters)


def _joined(stages: Sequence[Stage], strides: Strides) -> Pass | None:
    """One pass for these stages, with as many rows as possible, or None."""
    boxes = [box for stage in stages for box in stage.lowered.boxes]
    if len(boxes) > len(stages) or any(box.scanned is not None for box in boxes):
        return None
    loops = [*_loops(boxes[0], False), *_loops(boxes[0], True)]
    choices = {tuple(x.extent for x in y[: depth + 1]) for y in loops for depth in range(len(y))}
    work = max(_count(_loops(x, False)[0]) * _count([*_loops(x, True), []][0]) for x in boxes)
    for lengths in sorted(choices, key=lambda x: (-math.prod(x), x)):
        rows = math.prod(lengths)
        is_spread = rows >= _FEWEST_ROWS or work <= rows * _MOST_TERMS_FOR_ONE_BLOCK
        if is_spread and (totals := _totals(stages, lengths, strides)):
            # A long reduction with few results has too few rows of its own to keep the card busy.
            is_starved = any(alone(x).totals[0] > y for x, y in zip(stages, totals, strict=True))
            if not is_starved or work <= _MOST_TERMS_FOR_ONE_BLOCK:
                return Pass(list(stages), totals, rows)
    return None


def _totals(stages: Sequence[Stage], lengths: Sequence[int], strides: Strides) -> list[bool] | None:
    made, unfinished, totals = set[int](), set[int](), []
    for stage in stages:
        is_total = not _goes_by_rows(stage, lengths, made, False)
        if not unfinished.isdisjoint(stage.inputs):
            return None
        if is_total and not (
            _goes_by_rows(stage, lengths, made, True) and _can_total(stage, strides)
        ):
            return None
        (unfinished if is_total else made).update(stage.outputs)
        totals.append(is_total)
    return totals


def _goes_by_rows(
    stage: Stage, lengths: Sequence[int], made: Collection[int], of_reductions: bool
) -> bool:
    (box,) = stage.lowered.boxes
    rows = [loops[: len(lengths)] for loops in _loops(box, of_reductions)]
    if not rows or any([x.extent for x in row] != [*lengths] for row in rows):
        return False
    own = [[*map(counting, row)] for row in rows]
    return all(
        [x for x, n in zip(at, stage.shapes[array], strict=True) if n > 1][: len(lengths)] in own
        for array, at in box.elements
        if 0 <= array < len(stage.inputs) and stage.inputs[array] in made
    )


def _can_total(stage: Stage, strides: Strides) -> bool:
    """Whether a stage can be a total. Its rows must stay first in memory order."""
    (box,) = stage.lowered.boxes
    table = tabled_for(stage, [box], strides)
    keeps_order = all(by_falling_stride(table, x) == [*x] for x in reductions_in(box.body))
    return keeps_order and _count(_loops(box, False)[0]) <= _LARGEST_TOTAL
