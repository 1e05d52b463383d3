"""Cuts boxes into tasks for threads. The cuts depend on sizes alone, and so do all results."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from foretell.ir.info import CACHE_LINE_BYTES
from foretell.kernels.loops.arranging import Boxes, reaches
from foretell.kernels.loops.nest import (
    Form,
    Loop,
    Nest,
    Statement,
    Store,
    statements_in,
)
from foretell.support.lazy import np

_FEWEST_FLOPS_IN_A_TASK = 400_000
_FEWEST_FLOPS_FOR_A_THREAD = 1_200_000
_MOST_TASKS = 256
_ENOUGH_TASKS = 32
_MOST_STRIPS = 2**12
_WIDTH_OF_A_STRIP = 64
_ELEMENTS_BETWEEN_CUTS = 64
"""Cuts along a vector loop are this far apart, so that only its last task has a remainder."""
_ROWS_IN_A_PART = 32
"""A reduction down columns comes back to each row, which must then still be in the cache."""
_MOST_PARTIAL_ELEMENTS = 2**19


def tasks_worth(flops: float) -> int:
    return max(1, min(_MOST_TASKS, int(flops // _FEWEST_FLOPS_IN_A_TASK)))


def threads_worth(flops: float) -> int:
    return max(1, int(flops // _FEWEST_FLOPS_FOR_A_THREAD))


def free_loops(nest: Nest) -> list[Loop]:
    """The outer loops around all stores and reductions. Their iterations may run in any order."""
    loops, body = [], nest.body
    while len(rest := [x for x in body if not isinstance(x, int)]) == 1:
        if isinstance(rest[0], Store) or rest[0].totals or rest[0].scans:
            break
        loops.append(rest[0])
        body = rest[0].body
    return loops


def shared_out(nest: Nest, boxes: Boxes, count: int) -> Boxes:
    """Cuts boxes into about `count` tasks, in an order that lets neighbours share a cache."""
    for loop in free_loops(nest):
        extents = boxes.extents[:, loop.counter]
        starts = boxes.starts if loop.counter == 0 else np.zeros_like(extents)
        whole = int((starts + extents).max() - starts.min())
        length = math.ceil(whole / count)
        length += -length % (_ELEMENTS_BETWEEN_CUTS if loop.lanes > 1 else 1)
        if length < whole:
            boxes, _ = _cut(boxes, loop.counter, starts, length)
        count //= math.ceil(whole / length)
        if count <= 1 or len(boxes.extents) >= _ENOUGH_TASKS * 4:
            break
    return boxes.rows(boxes.starts.argsort(kind="stable"))


def in_strips(nest: Nest, boxes: Boxes) -> Boxes | None:
    """Cuts strips that use whole cache lines, if vectors run across a transposed operand."""
    loops = free_loops(nest)
    if len(loops) < 2 or loops[-1].lanes == 1:
        return None
    largest, inner = boxes.sizes.argmax(), loops[-1].counter
    strides = abs(boxes.strides[largest])
    across = strides[strides[:, inner] >= CACHE_LINE_BYTES, :inner]
    near = np.flatnonzero(((across > 0) & (across < CACHE_LINE_BYTES)).any(axis=0))
    if not len(near) or boxes.extents[largest, inner] < 2 * _WIDTH_OF_A_STRIP:
        return None
    strips = np.ceil(boxes.extents[:, inner] / _WIDTH_OF_A_STRIP).sum()
    length = _WIDTH_OF_A_STRIP * math.ceil(strips / _MOST_STRIPS)
    return _cut(boxes, inner, np.zeros_like(boxes.starts), length)[0]


def _cut(boxes: Boxes, counter: int, starts: Any, length: int) -> tuple[Boxes, Any]:
    """Cuts a loop at the multiples of `length`. Also returns each piece's number."""
    stops = starts + boxes.extents[:, counter]
    counts = (stops - 1) // length - starts // length + 1
    rows = np.repeat(np.arange(len(counts)), counts)
    pieces = np.arange(len(rows)) - (counts.cumsum() - counts - starts // length)[rows]
    first = np.maximum(pieces * length, starts[rows])
    cut = boxes.rows(rows)
    cut.extents[:, counter] = np.minimum((pieces + 1) * length, stops[rows]) - first
    cut.offsets[:] += cut.strides[:, :, counter] * (first - starts[rows])[:, None]
    if counter == 0:
        cut.starts[:] = first
    return cut, pieces


def final_reduction(nest: Nest) -> Loop | None:
    """The loop of the reductions that are all that is stored, if it can be run in parts."""
    inside = [*statements_in(nest.body)]
    stored = {at for x in inside if isinstance(x, Store) for at in x.values}
    loops = [x for x in inside if isinstance(x, Loop) and x.totals]
    if not loops or {*loops[0].totals} != stored:
        return None
    if sum(isinstance(x, Loop) and bool(x.totals) for x in statements_in((loops[0],))) < len(loops):
        return None
    return loops[0] if all(len(nest.values[at].inputs) == 1 for at in stored) else None


def in_parts(nest: Nest, boxes: Boxes, count: int, elements: int) -> tuple[Boxes, Any] | None:
    """Splits one box's final reduction, if that helps. Also returns each task's part number."""
    if (reduction := final_reduction(nest)) is None:
        return None
    is_down_columns = any(x.lanes > 1 for x in free_loops(nest))
    lanes = max([x.lanes for x in free_loops(nest)], default=1)
    iterations = math.ceil(boxes.sizes[0] / lanes)
    wanted = count if iterations < min(count, _ENOUGH_TASKS) else 1
    if is_down_columns and iterations > 1:
        wanted = max(wanted, int(boxes.extents[0, reduction.counter]) // _ROWS_IN_A_PART)
    wanted = min(wanted, _MOST_PARTIAL_ELEMENTS // elements, _MOST_TASKS * 16)
    if wanted < 2:
        return None
    parts = np.zeros(1, np.int64)
    loops = {x.counter: x for x in statements_in((reduction,)) if isinstance(x, Loop)}
    for counter in nest.values[reduction.totals[0]].counters:
        whole = int(boxes.extents[0, counter])
        length = math.ceil(whole / wanted)
        length += -length % loops[counter].lanes
        boxes, _ = _cut(boxes, counter, np.zeros_like(parts), length)
        parts = np.arange(len(boxes.extents))
        if (wanted := wanted // math.ceil(whole / length)) < 2:
            break
    return boxes, parts


def table_of(boxes: Boxes) -> Any:
    """A row for each task, as a nest reads it."""
    arrays, offsets = np.maximum(boxes.arrays, 0)[:, :, None], boxes.offsets[:, :, None]
    accesses = np.concatenate([arrays, offsets, boxes.strides], axis=2)
    table = np.concatenate([boxes.extents, accesses.reshape(len(accesses), -1)], axis=1)
    return np.ascontiguousarray(table, np.int64)


def lies_within(tasks: Boxes, spans: Sequence[tuple[int, int]]) -> bool:
    """Whether each access stays between the first and the last byte of its array."""
    first, after = reaches(tasks, range(tasks.extents.shape[1]))
    least, most = np.moveaxis(np.array(spans)[tasks.arrays], -1, 0)
    return bool(((tasks.arrays < 0) | ((least <= first) & (after <= most))).all())


def may_share_memory(nest: Nest, boxes: Boxes, operand: int, store: Store, is_whole: bool) -> bool:
    """Whether no element of the operand is read after the store has written in its place. The
    two have one layout. `is_whole` says that there is no other box."""
    loops = len(boxes.loops)
    # A scan's loop may leave the order of memory, and then the spans of its lines overlap.
    has_lines = is_whole and not any(x.form is Form.SCAN for x in nest.values)
    is_innermost = boxes.strides[:, store.access, loops - 1].all()
    for access, depth in _loads(nest, nest.body, 0):
        if not len(reading := np.flatnonzero(boxes.arrays[:, access] == operand)):
            continue
        if not is_innermost or depth < (len(free_loops(nest)) if has_lines else loops):
            return False
        some = boxes.rows(reading)
        outer = some.strides[:, :, :depth]
        first, after = reaches(some, range(depth, some.extents.shape[1]))
        moves_alike = (outer[:, access] == outer[:, store.access]) | (some.extents[:, :depth] == 1)
        is_inside = first[:, access] >= first[:, store.access]
        is_inside &= after[:, access] <= after[:, store.access]
        if not (moves_alike.all() and is_inside.all()):
            return False
    return True


def _loads(nest: Nest, body: Sequence[Statement], depth: int) -> Iterator[tuple[int, int]]:
    """The access of each load, and how many of the results' loops are around it."""
    reducing = {counter for value in nest.values for counter in value.counters}
    for statement in body:
        if isinstance(statement, Loop):
            yield from _loads(nest, statement.body, depth + (statement.counter not in reducing))
        elif isinstance(statement, int):
            value = nest.values[statement]
            if value.form is Form.LOAD and value.access is not None:
                yield value.access, depth
