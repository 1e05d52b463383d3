"""Sorts and medians of short lines."""

from __future__ import annotations

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops.arrays import Array, Axis, viewed
from foretell.backends.cpu.loops.code import ONE, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.conversions import index_as_array
from foretell.backends.cpu.loops.elementwise import applied, cast
from foretell.backends.cpu.loops.reductions import require_elements
from foretell.backends.cpu.loops.sweeps import copied, evaluated_if_0d, store
from foretell.kernels.loops.functions import kind_of
from foretell.runtime.native_loops import LONGEST_SORT


def sort(code: LoopCode, array: Array, axis: int) -> Array:
    """An insertion sort without branches. It is stable, and NaN comes last."""
    length = array.shape[axis]
    if length.most > LONGEST_SORT or kind_of(array.dtype) not in "iuf":
        raise UnsupportedError
    lines = copied(code, array)
    code.spend(length.most, *array.shape)
    with code.loop("sort", 1, length.size, 1) as last, code.loop("sink", 0, last, 1) as step:
        high = code.subtract(last, step)
        places = [_across(code, lines, axis, x) for x in (code.subtract(high, 1), high)]
        first, second = (copied(code, x) for x in places)
        swaps = applied(code, "less", second, first)
        if kind_of(array.dtype) == "f":
            is_before_nan = applied(
                code, "less", *[applied(code, "isnan", x) for x in (second, first)]
            )
            swaps = applied(code, "logical_or", swaps, is_before_nan)
        store(code, places[0], applied(code, "where", swaps, second, first))
        store(code, places[1], applied(code, "where", swaps, first, second))
    return lines


def median(code: LoopCode, array: Array, axis: int, dtype: str) -> Array:
    """The median along an axis, which is kept with length 1."""
    require_elements(code, [length := array.shape[axis]])
    lines, last = sort(code, array, axis), code.subtract(length.size, 1)
    middles = code.quotient(last, 2), code.quotient(length.size, 2), last
    low, high, top = (
        cast(code, evaluated_if_0d(code, _across(code, lines, axis, x)), dtype) for x in middles
    )
    is_odd = applied(code, "equal", *[index_as_array(code, x) for x in middles[:2]])
    halfway = applied(code, "divide", applied(code, "add", low, high), 2.0)
    # NumPy takes a mean, whose zero has no sign.
    middle = applied(code, "add", applied(code, "where", is_odd, low, halfway), 0.0)
    result = applied(code, "where", applied(code, "isnan", top), top, middle)
    axes = [Axis(extent, (at,)) for at, extent in enumerate(result.shape)]
    return viewed(code, result, [*axes[:axis], Axis(ONE), *axes[axis:]])


def _across(code: LoopCode, lines: Array, axis: int, position: Index) -> Array:
    others = [Axis(extent, (at,)) for at, extent in enumerate(lines.shape) if at != axis]
    return viewed(code, lines, others, {axis: position})
