"""NumPy's keys and DML's ranges, with their bounds checked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.advanced_indexing import Picked, picked, true_positions
from foretell.backends.cpu.loops.arrays import Array, Axis, pinned, viewed, window
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.conversions import only_element
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.sweeps import in_memory
from foretell.ops.core import keys

Bound = Number | Array | None
_LARGEST_STEP = 2**31

# NumPy's keys


def selected(code: LoopCode, array: Array, pattern: str, *operands: Any) -> Array:
    """`array[key]`: a view, unless the key has arrays. A 0-d result needs `evaluated_if_0d`."""
    chosen = selection(code, array, pattern, *operands)
    return chosen.gathered(code) if isinstance(chosen, Picked) else chosen


def selection(code: LoopCode, array: Array, pattern: str, *operands: Any) -> Array | Picked:
    array = pinned(code, array)
    axes, starts, picks = list[Axis](), dict[int, Index](), dict[int, Array]()
    for letter, given in keys.entries(pattern, operands):
        axis = len(starts)
        if letter == keys.NEW_AXIS:
            axes.append(Axis(ONE))
        elif letter == keys.MASK:
            mask = pinned(code, given[0])
            mask = mask._replace(shape=tuple(map(code.agreed, mask.shape, array.shape[axis:])))
            if mask.element not in code.true_positions:
                code.true_positions[mask.element] = true_positions(code, mask)
            found = dict(enumerate(code.true_positions[mask.element], axis))
            starts, picks = starts | dict.fromkeys(found, 0), picks | found
        elif letter == keys.POSITIONS:
            starts[axis], picks[axis] = 0, pinned(code, given[0])
        elif letter == keys.POSITION:
            starts[axis] = _position(code, numbers.integer(code, given[0]), array.shape[axis])
        elif letter != keys.GAP:
            starts[axis], extent, step = _part(code, letter, given, array.shape[axis])
            axes.append(Axis(extent, (axis,), step))
    axes += [Axis(array.shape[at], (at,)) for at in range(len(starts), len(array.shape))]
    if not picks:
        return viewed(code, array, axes, starts)
    return picked(code, in_memory(code, array), axes, starts, picks, pattern)


def _position(code: LoopCode, index: Index, extent: Extent) -> Index:
    position = _from_the_start(code, index, extent)
    code.require_below(position, extent.size)
    return position


def _from_the_start(code: LoopCode, index: Index, extent: Extent) -> Index:
    if (is_plain := code.is_at_most(0, index)) or code.is_at_most(index, -1):
        return index if is_plain else code.add(index, extent.size)
    from_the_end = code.add(index, extent.size)
    return code.select("i64", code.once(f"icmp slt i64 {index}, 0"), from_the_end, index)


def _part(
    code: LoopCode, letter: str, given: Sequence[Any], extent: Extent
) -> tuple[Index, Extent, Index]:
    """The start, length and step of a slice of one axis."""
    if letter == keys.WHOLE_AXIS:
        return 0, extent, 1
    if letter == keys.WINDOW:
        start, count = (numbers.integer(code, x) for x in given)
        code.require_below(start, code.add(extent.size, 1))
        code.require_below(count, code.add(code.subtract(extent.size, start), 1))
        return start, _length(code, count, given[1].samples, extent), 1

    if given[2] is not None and len({*given[2].samples}) > 1:
        return _in_steps(code, given, extent)
    step = 1 if given[2] is None else numbers.steady(code, given[2])
    if not 0 < abs(step) < _LARGEST_STEP:
        raise UnsupportedError
    least, most = -(step < 0), code.add(extent.size, -(step < 0))
    ends = [least, most][:: 1 if step > 0 else -1]
    for at, end in enumerate(given[:2]):
        if end is not None:
            position = _from_the_start(code, numbers.integer(code, end), extent)
            ends[at] = code.minimum(code.maximum(position, least), most)
    span = code.subtract(*ends[:: -1 if step > 0 else 1])
    count = code.quotient(code.maximum(code.add(span, abs(step) - 1), 0), abs(step))
    is_between_ends = None not in given[:2]
    # Where the range of the ends is known and yet the length is not, an edge cuts the slice short.
    is_open = is_between_ends and code.most(numbers.integer(code, given[1])) >= _LARGEST_STEP
    spans = _differences(*given[:2]) if is_open else (0, 1)
    length = _length(code, count, [-(-x // step) for x in spans], extent)
    return ends[0], length._replace(most=min(length.most, -(-extent.most // abs(step)))), step


def _in_steps(code: LoopCode, given: Sequence[Any], extent: Extent) -> tuple[Index, Extent, Index]:
    """A slice whose step varies between iterations, and must be positive."""
    step = numbers.integer(code, given[2])
    code.require_below(code.subtract(step, 1), _LARGEST_STEP)
    start, span, _ = _part(code, keys.SLICE, [*given[:2], None], extent)
    count = code.value(f"udiv i64 {code.add(span.size, code.subtract(step, 1))}, {step}")
    return start, Extent(code.between(count, 0, span.most), span.most), step


# DML's ranges


def block_of(code: LoopCode, matrix: Array, *bounds: Bound) -> Array:
    """The bounds count from 1: the first and last row, and the first and last column."""
    sides = zip(matrix.shape, (bounds[:2], bounds[2:]), strict=True)
    ranges = [_range(code, extent, *ends) for extent, ends in sides]
    return window(code, pinned(code, matrix, ()), *ranges)


def _range(code: LoopCode, extent: Extent, first: Bound, last: Bound) -> tuple[Index, Extent]:
    if first is None:
        return 0, code.pinned(extent)
    low = _bound(code, first)
    start = code.subtract(numbers.integer(code, low), 1)
    code.require_below(start, extent.size)
    if last is None:
        return start, ONE
    high = _bound(code, last)
    count = code.subtract(numbers.integer(code, high), start)
    code.require_below(code.subtract(count, 1), code.subtract(extent.size, start))
    return start, _length(code, count, [x + 1 for x in _differences(low, high)], extent)


def _bound(code: LoopCode, index: Number | Array) -> Number:
    if not isinstance(index, Number):
        return only_element(code, pinned(code, index))
    if index.type is Type.BOOLEAN:
        raise UnsupportedError
    return index


# Keys and ranges


def _differences(first: Number, last: Number) -> list[int]:
    pairs = zip(first.samples, last.samples, strict=True)
    return [int(b) - int(a) if math.isfinite(a + b) else 0 for a, b in pairs]


def _length(code: LoopCode, count: Index, samples: Sequence[float], whole: Extent) -> Extent:
    """The extent of a part of `whole`. If the samples agree, it is fixed, under a guard."""
    if isinstance(count, int):
        return Extent.of(count)
    guess, other = samples
    is_possible = max(1, code.least(count)) <= guess <= min(code.most(count), whole.most)
    if code.may_guess and guess == other and is_possible:
        return code.agreed(Extent.of(int(guess)), Extent(count, whole.most))
    most, own = code.pinned(whole).most, max(0, code.most(count))
    most = own if 2 * own < most else most  # so that lengths near the whole have one home
    return Extent(code.between(count, 0, most), most)
