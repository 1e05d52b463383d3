"""Deferred transposes. Reading one by columns reads its source, and by rows starts a shuffle.

The transpose of an array swaps its first two axes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from threading import Lock
from typing import NamedTuple

from foretell.backends.blocks.strategies.tasks import rows_of, run_each
from foretell.blocked.matrix import Blocked, cut_up, row_bytes
from foretell.blocked.store import KEEP, Piece, Store
from foretell.blocked.thunks import Call, Slice, Stored, Thunk, compact
from foretell.ir.info import Info, array_info
from foretell.ops.matrices.binding import CBIND
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.storage import valid_matrix
from foretell.ops.values import ArrayValue, Matrix, Value, describe, is_array
from foretell.support.lazy import np

_FAN = 16
"""The most pieces that a task takes or makes. Rounds keep their number near that of the blocks."""


def swapped_info(value: Info) -> Info:
    if value.dims is None:
        return TRANSPOSE.rule(value)
    return array_info((*value.dims[1::-1], *value.dims[2:]), value.dtype)


def swapped(value: Value) -> Value:
    """The transpose of a value in this process."""
    return ArrayValue(value.array.swapaxes(0, 1)) if is_array(value) else TRANSPOSE.kernel(value)


def transposed_in(store: Store, matrix: Blocked | Matrix) -> Blocked:
    """The transpose as blocks of `store`. Nothing moves until it is read."""
    if isinstance(matrix, Blocked):
        return transposed(Blocked.of(store, matrix))
    if is_array(matrix):
        return Blocked.of(store, swapped(matrix))
    view = matrix.T

    def columns(start: int, stop: int) -> Thunk:
        return Call(valid_matrix, Slice(view, slice(start, stop)))

    return Blocked(store, swapped_info(describe(matrix)), columns)


def transposed(source: Blocked) -> Blocked:
    if source.transpose_of is not None:
        return source.transpose_of
    info, lock = swapped_info(source.info), Lock()
    most = source.store.capacity.rows_in_a_block(source.shape[1], row_bytes(info))
    cuts = [0, *[x.stop for x in cut_up((0, source.shape[1]), most)]]
    shuffle = cache(lambda: _shuffled(source, cuts))

    def rows(start: int, stop: int) -> Thunk:
        with lock:
            return shuffle().rows(start, stop)

    result = Blocked(source.store, info, rows, cuts=cuts, transpose_of=source)
    result.depth += source.depth
    return result


class _Band(NamedTuple):
    """The result's rows from `cuts[0]` to `cuts[-1]`, as pieces side by side."""

    cuts: Sequence[int]
    pieces: list[Piece]


def _beside(*blocks: Value) -> Value:
    if is_array(blocks[0]):
        return ArrayValue(np.concatenate([x.array for x in blocks], axis=1))
    return CBIND.kernel(*blocks)


def _cut(edges: Sequence[int], *side_by_side: Matrix) -> tuple[Value, ...]:
    whole = _beside(*side_by_side) if len(side_by_side) > 1 else side_by_side[0]
    if len(edges) == 2:
        return (whole,)
    # A view would keep the whole alive, and a store could not tell its true size.
    return tuple([whole[start:stop].copy() for start, stop in pairwise(edges)])


def _shuffled(source: Blocked, cuts: Sequence[int]) -> Blocked:
    store = source.store
    blocks = [rows_of(source, x) for x in source.ranges()]
    bands = _round(store, [(cuts, [[Call(swapped, x).with_sizes(x.weight)] for x in blocks])])
    while any(len(x.cuts) > 2 or len(x.pieces) > 1 for x in bands):
        bands = _round(store, [(x.cuts, list(_groups(store, x.pieces))) for x in bands])
    return Blocked.of_pieces(store, [x.pieces[0] for x in bands])


def _round(store: Store, work: Sequence[tuple[Sequence[int], list[list[Call]]]]) -> list[_Band]:
    """Joins each group of each band, and cuts it into narrower bands."""
    fan = min(_FAN, max(len(cuts) - 1 for cuts, _ in work))
    marks = [[(len(cuts) - 1) * at // fan for at in range(fan + 1)] for cuts, _ in work]
    tasks = [
        _cutting(tuple(cuts[at] - cuts[0] for at in own), group)
        for (cuts, groups), own in zip(work, marks, strict=True)
        for group in groups
    ]
    made, bands, done = store.run(tasks, [KEEP] * fan), [], 0
    if store.is_remote and fan > 1:
        made = _apart(store, made)
    for (cuts, groups), own in zip(work, marks, strict=True):
        for pieces, (first, last) in zip(made, pairwise(own), strict=True):
            if first < last:
                bands.append(_Band(cuts[first : last + 1], pieces[done : done + len(groups)]))
        done += len(groups)
    return bands


def _cutting(edges: Sequence[int], side_by_side: Sequence[Call]) -> Call:
    return Call(_cut, edges, *side_by_side).with_sizes(sum(x.weight for x in side_by_side))


def _whole(piece: Piece) -> Call:
    return Call(compact, Stored(piece.handle, slice(0, piece.shape[0]))).with_sizes(piece.bytes)


def _apart(store: Store, outputs: list[list[Piece]]) -> list[list[Piece]]:
    """Stores each piece separately, or a reader would fetch all the results of its task."""
    copies = iter(run_each(store, [_whole(x) for y in outputs for x in y if x.shape[0]], KEEP))
    return [[next(copies) if x.shape[0] else x for x in pieces] for pieces in outputs]


def _groups(store: Store, pieces: Sequence[Piece]) -> Iterator[list[Call]]:
    """Groups of about a block's size, but of at least two pieces, so that the rounds end."""
    group, size, room = list[Call](), 0.0, store.capacity.block_bytes
    for piece in pieces:
        if len(group) == _FAN or (len(group) > 1 and size + piece.bytes > room):
            yield group
            group, size = [], 0.0
        group.append(_whole(piece))
        size += piece.bytes
    yield group
