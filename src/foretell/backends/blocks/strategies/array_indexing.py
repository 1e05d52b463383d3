"""Indexing along an array's first axis, by a position, a slice or arrays of positions."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from foretell.backends.blocks.strategies.reorg import reshaped
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import is_at_hand, rows_of, run_each
from foretell.blocked.matrix import Blocked, cut_up, of_pieces, row_bytes
from foretell.blocked.store import KEEP, Piece
from foretell.blocked.thunks import Call, Shared, Stored, Thunk, stacked
from foretell.errors import IndexingError, ShapeError
from foretell.ir.info import Info, array_info
from foretell.ops.core import keys
from foretell.ops.core.family import dims_of
from foretell.ops.core.indexing import VIEW
from foretell.ops.core.partitions import spanning
from foretell.ops.roles import Role
from foretell.ops.values import ArrayValue, Value, is_array
from foretell.support.lazy import np

_Key = tuple[Any, ...]
"""An index, as NumPy takes it."""

_INDEX_BYTES = 8
_INDEXES_TO_SORT_ONE = 4
_MOST_STRETCHES_AT_ONCE = 2**13
_RANGES = (keys.SLICE, keys.WINDOW)


def _key(pattern: str, entries: Sequence[Value]) -> _Key:
    return keys.numpy_key(pattern, [x.array if is_array(x) else x for x in entries])


def _whole(operation: Operation, *leading: bool) -> tuple[bool, ...]:
    """A strategy's `split`: as given for the leading operands, and False for the rest."""
    return (*leading, *[False] * (len(operation.operands) - len(leading)))


def _picked(block: ArrayValue, key: _Key) -> ArrayValue:
    return ArrayValue(block.array[key])


def _assigned(block: ArrayValue, new: ArrayValue, key: _Key) -> ArrayValue:
    changed = block.copy()
    changed.array[key] = new.array
    return changed


def _rows_at(entry: slice | int, array: Blocked) -> range:
    rows = range(array.shape[0])[entry]
    return range(rows, rows + 1) if isinstance(rows, int) else rows


def _covering(rows: range) -> range:
    return range(min(rows[0], rows[-1]), max(rows[0], rows[-1]) + 1)


def _before(rows: range, cut: int) -> int:
    """How many of `rows` come before the range crosses `cut`, in its own direction."""
    return bisect_left(rows, cut) if rows.step > 0 else len(rows) - bisect_left(rows[::-1], cut)


def _of_range(array: Blocked, key: _Key, is_cheap: bool = False) -> Blocked:
    """`array[key]`, for a key that starts with a slice and selects at least one element."""
    rows = _rows_at(key[0], array)
    own = (slice(None, None, rows.step), *key[1:])

    def block(start: int, stop: int) -> Thunk:
        return Call(_picked, rows_of(array, _covering(rows[start:stop])), own)

    info = array_info(np.broadcast_to(0, array.shape)[key].shape, array.info.dtype)
    cuts, is_cheap = sorted({_before(rows, x) for x in array.cuts}), is_cheap and is_at_hand(array)
    result = Blocked(array.store, info, block, sources=[array], cuts=cuts, is_cheap=is_cheap)
    result.row_bytes *= min(abs(rows.step), array.shape[0])  # with the rows that it skips
    return result


def _fetched(job: Job, array: Blocked, pattern: str, *entries: Value) -> list[Value]:
    """Indexes with a key that starts with a position or a new axis, and collects the result."""
    first, *rest = [x for x in _key(pattern, entries) if x is not None and x is not ...]
    first = slice(first, first + 1 or None) if isinstance(first, int) else first
    elements = _of_range(array, (first, *rest)).collected().array
    return [ArrayValue(elements.reshape(job.operation.results[0].lengths))]


@offers(Role.VIEW)
def view(operation: Operation) -> Iterator[Strategy]:
    def of_range(_: Job, array: Blocked, pattern: str, *entries: Value) -> list[Value]:
        return [_of_range(array, _key(pattern, entries), is_cheap)]

    array, result, pattern = (
        operation.operands[0],
        operation.results[0],
        operation.operands[1].value,
    )
    split = _whole(operation, True)
    if pattern[:1] in _RANGES:
        stride = operation.operands[4].value if pattern[0] == keys.SLICE else 1
        is_cheap = 2 * result.max_cols >= array.max_cols * abs(stride or 1)
        share = min(1.0, abs(stride or 1) * result.max_rows / max(1, array.max_rows))
        yield Strategy("", split, (True,), of_range, True, is_cheap=is_cheap, passes=share)
    elif (rest := pattern.lstrip(keys.NEW_AXIS + keys.GAP)) and result.elements:
        is_one_row = rest[0] == keys.POSITION
        if is_one_row or pattern[0] == keys.NEW_AXIS:
            yield Strategy("fetch", split, (False,), _fetched, passes=float(not is_one_row))


@offers(Role.UPDATE)
def update(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, array: Blocked, new: Value, pattern: str, *entries: Value) -> list[Value]:
        first, *rest = _key(pattern, entries)
        rows, shared = _rows_at(first, array), Shared(new)

        def block(start: int, stop: int) -> Thunk:
            low, high = sorted([_before(rows, start), _before(rows, stop)])
            if low == high:
                return array.rows(start, stop)
            own, end = rows[low] - start, rows[high - 1] - start + (1 if rows.step > 0 else -1)
            place = slice(own, None if end < 0 else end, rows.step) if is_range else own
            elements = new.rows(low, high) if isinstance(new, Blocked) else shared
            return Call(_assigned, array.rows(start, stop), elements, (place, *rest))

        sources = [x for x in (array, new) if isinstance(x, Blocked)]
        return [Blocked(job.store, array.info, block, sources=sources, cuts=array.cuts)]

    array, new, *key = operation.operands
    is_range = key[0].value[:1] in _RANGES
    if is_range or key[0].value[:1] == keys.POSITION:
        is_split = is_range and new.max_rows > 1 and spanning([new], VIEW.rule(array, *key))[0]
        yield Strategy("", _whole(operation, True, is_split), (True,), run, defers=True)


class _Points(NamedTuple):
    """A key that starts with an array, with all its arrays as flat positions of one length."""

    key: _Key
    shape: tuple[int, ...]
    """The broadcast shape of its arrays."""

    @staticmethod
    def of(key: _Key, lengths: Sequence[int]) -> _Points:
        parts = [y for x in key for y in (np.nonzero(x) if _is_mask(x) else [x])]
        try:
            shape = np.broadcast_shapes(*[x.shape for x in parts if isinstance(x, np.ndarray)])
        except ValueError:
            raise IndexingError("the index arrays do not broadcast") from None
        flat, axes = [], enumerate(lengths)
        for part in parts:
            axis, length = (0, 0) if part is None or part is ... else next(axes)
            is_many = isinstance(part, np.ndarray)
            flat.append(_within(np.broadcast_to(part, shape), axis, length) if is_many else part)
        return _Points(tuple(flat), shape)

    def some(self, which: Any, first_row: int) -> _Key:
        """The key of the points `which`, within a block that starts at `first_row`."""
        first, *rest = (x[which] if isinstance(x, np.ndarray) else x for x in self.key)
        return (first - first_row, *rest)


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype == bool


def _within(positions: Any, axis: int, length: int) -> Any:
    flat = positions.astype(np.int64, order="C").reshape(-1)
    for end in (flat.min(), flat.max()) if flat.size else ():
        if not -length <= end < length:
            raise IndexingError(f"index {end} is out of bounds for axis {axis} with size {length}")
    return np.remainder(flat, length, out=flat)


def _index_bytes(pattern: Info, entries: Sequence[Info]) -> float | None:
    """The memory for `_Points` and for sorting them. None unless the key starts with an array."""
    arrays = [x for x in entries if x.is_array]
    if pattern.value[:1] not in (keys.POSITIONS, keys.MASK) or not all(x.dims for x in arrays):
        return None
    shapes = [(x.elements,) if x.dtype == "bool" else x.lengths or () for x in arrays]
    count = math.prod(map(max, zip_longest(*map(reversed, shapes), fillvalue=1)))
    axes = sum(len(dims_of(x)) if x.dtype == "bool" else 1 for x in arrays)
    return float(_INDEX_BYTES * count * (2 * axes + _INDEXES_TO_SORT_ONE))


def _in_order(places: Sequence[Any], *stretches: ArrayValue) -> ArrayValue:
    return ArrayValue(stacked(*stretches).array[np.argsort(np.concatenate(places))])


def _gathered(job: Job, array: Blocked, pattern: str, *entries: Value) -> list[Value]:
    """Gathers by a shuffle. Each source block gives its wanted rows in the result's order, so each
    block of the result is made of one run of rows from each source block."""
    store, info = job.store, job.operation.results[0]
    points = _Points.of(_key(pattern, entries), array.shape)
    count = len(points.key[0])
    rest = [x.low for x in dims_of(info)[len(points.shape) :]]
    if not count:
        return [ArrayValue(np.empty((*points.shape, *rest), info.dtype))]
    most = store.capacity.rows_in_a_block(
        count, info.element_bytes * math.prod(rest) + 2 * _INDEX_BYTES
    )
    ranges = array.ranges()
    homes = np.searchsorted([x.stop for x in ranges], points.key[0], side="right")
    order, ends = np.argsort(homes, kind="stable"), np.cumsum(np.bincount(homes))
    del homes
    shares = [
        (rows, order[at : min(at + most, stop)])
        for rows, (start, stop) in zip(ranges, pairwise([0, *ends]), strict=False)
        for at in range(start, stop, most)
    ]
    calls = [Call(_picked, rows_of(array, x), points.some(y, x.start)) for x, y in shares]
    parts = list(zip(run_each(store, calls, KEEP), [x for _, x in shares], strict=True))
    del calls
    bands, wave = cut_up((0, count), most), max(1, _MOST_STRETCHES_AT_ONCE // len(parts))
    pieces = list[Piece]()
    for first in range(0, len(bands), wave):
        pieces += run_each(store, [_band(x, parts) for x in bands[first : first + wave]], KEEP)
    flat = of_pieces(store, pieces)
    return [
        flat
        if len(points.shape) == 1
        else reshaped(flat, array_info((*points.shape, *rest), info.dtype))
    ]


def _band(rows: range, parts: Sequence[tuple[Piece, Any]]) -> Call:
    places, stretches = [], []
    for piece, positions in parts:
        start, stop = map(int, np.searchsorted(positions, [rows.start, rows.stop]))
        if start < stop:
            places.append(positions[start:stop])
            stretches.append(Stored(piece.handle, slice(start, stop)))
    return Call(_in_order, places, *stretches)


@offers(Role.GATHER)
def gather(operation: Operation) -> Iterator[Strategy]:
    _, pattern, *entries = operation.operands
    result, scratch = operation.results[0], _index_bytes(pattern, entries)
    is_by_mask = pattern.value.startswith(keys.MASK) and sum(x.is_array for x in entries) == 1
    if scratch is not None and not is_by_mask:
        split = _whole(operation, True)
        yield Strategy("shuffle", split, (True,), _gathered, shuffled=result.bytes, scratch=scratch)


def _scattered(
    job: Job, array: Blocked, new: ArrayValue, pattern: str, *entries: Value
) -> list[Value]:
    points = _Points.of(_key(pattern, entries), array.shape)
    region = VIEW.rule(array.info, *job.operation.operands[2:])
    rest = [x.low for x in dims_of(region)[len(points.shape) :]]
    try:
        elements = np.broadcast_to(new.array, (*points.shape, *rest))
    except ValueError:
        shapes = f"from shape {new.shape} into shape {(*points.shape, *rest)}"
        raise ShapeError(f"could not broadcast {shapes}") from None
    order = np.argsort(points.key[0], kind="stable")  # so the last of equal positions still wins
    rows = points.key[0][order]

    def call(own: range) -> Call:
        which = order[slice(*np.searchsorted(rows, [own.start, own.stop]))]
        values = Shared(ArrayValue(elements[np.unravel_index(which, points.shape)]))
        return Call(_assigned, rows_of(array, own), values, points.some(which, own.start))

    ranges, wave = array.ranges(), job.store.capacity.slots
    batches = ([*map(call, ranges[at : at + wave])] for at in range(0, len(ranges), wave))
    return [of_pieces(job.store, [y for x in batches for y in run_each(job.store, x, KEEP)])]


@offers(Role.SCATTER)
def scatter(operation: Operation) -> Iterator[Strategy]:
    array, new, pattern, *entries = operation.operands
    if (scratch := _index_bytes(pattern, entries)) is not None:
        split, scratch = _whole(operation, True), scratch + max(new.bytes, row_bytes(array))
        yield Strategy("by-positions", split, (True,), _scattered, work=2, scratch=scratch)
