"""Reductions along any axes."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.backends.cpu.loops.arrays import Array, Axis, positions, transposed, viewed, window
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.elementwise import applied, cast
from foretell.backends.cpu.loops.sweeps import (
    evaluated_if_0d,
    numbers_of,
    reduced_last_axes,
    scanned,
)
from foretell.kernels.loops.functions import can_reduce, can_scan, kind_of
from foretell.ops.core.elementwise import FUNCTIONS

_FEWEST_ELEMENTS_IN_PARTS = 2**16
_PARTS = 16


def reduced(
    code: LoopCode, array: Array, function: str, axes: Sequence[int], *, keeps_axes: bool = False
) -> Array:
    """Reduces an array along `axes`, in its own dtype."""
    if not can_reduce(function, array.dtype):
        result = _in_order(code, array, function, axes)
        return _with_axes_kept(code, result, axes) if keeps_axes else result
    identity = FUNCTIONS[function].ufunc.identity
    if identity is None:
        require_elements(code, [array.shape[at] for at in axes])
    lines, rank = _with_axes_last(code, array, axes), len(array.shape) - len(axes)
    if (
        not rank
        and lines.most >= _FEWEST_ELEMENTS_IN_PARTS
        and all(x.is_fixed for x in lines.shape)
    ):
        result = _in_parts(code, lines, function)
    elif any(extent != ONE for extent in lines.shape[rank:]):
        result = reduced_last_axes(code, function, array.dtype, rank, lines)
    else:
        result = _first_axes(code, lines, rank)
        if identity is not None and kind_of(array.dtype) in "fc":  # which turns -0.0 into 0.0
            result = applied(code, function, identity, result)
    return _with_axes_kept(code, result, axes) if keeps_axes else result


def _in_parts(code: LoopCode, array: Array, function: str) -> Array:
    """Reduces all elements, in parts that threads can share and that depend only on the sizes."""
    axis = next(at for at, x in enumerate(array.shape) if x.most ** len(array.shape) >= array.most)
    length, rest = divmod(array.shape[axis].most, count := min(_PARTS, array.shape[axis].most))
    axes = [Axis(Extent.of(length) if at == axis else x, (at,)) for at, x in enumerate(array.shape)]
    parts = viewed(code, array, [Axis(Extent.of(count), (axis,), length), *axes])
    result = reduced_last_axes(
        code, function, array.dtype, 0, reduced_last_axes(code, function, array.dtype, 1, parts)
    )
    if not rest:
        return result
    ranges = [(count * length, Extent.of(rest)) if at == axis else None for at in range(len(axes))]
    return applied(code, function, result, total(code, window(code, array, *ranges), function))


def _in_order(code: LoopCode, array: Array, function: str, axes: Sequence[int]) -> Array:
    """Reduces by a function whose order matters, as the last element of a scan."""
    if len(axes) != 1 or not can_scan(function, array.dtype):
        raise UnsupportedError
    (axis,) = axes
    require_elements(code, [length := array.shape[axis]])
    others = [Axis(x, (at,)) for at, x in enumerate(array.shape) if at != axis]
    lines, last = scanned(code, function, array, axis), code.subtract(length.size, 1)
    return evaluated_if_0d(code, viewed(code, lines, others, {axis: last}))


def total(code: LoopCode, array: Array, function: str = "add") -> Array:
    return reduced(code, array, function, range(len(array.shape)))


def require_all(code: LoopCode, truths: Array) -> None:
    code.guard(numbers_of(code, total(code, truths, "logical_and")).parts[0].first())


def located(code: LoopCode, array: Array, function: str, axis: int, *, keeps_axis: bool) -> Array:
    if not can_reduce(function, array.dtype):
        raise UnsupportedError
    require_elements(code, [array.shape[axis]])
    compared = cast(code, array, "uint8") if array.dtype == "bool" else array
    lines, rank = _with_axes_last(code, compared, [axis]), len(array.shape) - 1
    along = positions(lines.shape, rank)
    if lines.shape[rank] == ONE:
        result = _first_axes(code, along, rank)
    else:
        result = reduced_last_axes(code, function, "int64", rank, lines, along)
    return _with_axes_kept(code, result, [axis]) if keeps_axis else result


def require_elements(code: LoopCode, extents: Sequence[Extent]) -> None:
    for extent in extents:
        if not extent.most:
            raise UnsupportedError
        if not code.is_at_most(1, extent.size):
            code.guard(code.value(f"icmp ne i64 {extent.size}, 0"))


def _with_axes_last(code: LoopCode, array: Array, axes: Sequence[int]) -> Array:
    return transposed(code, array, sorted(range(len(array.shape)), key=lambda at: at in axes))


def _first_axes(code: LoopCode, array: Array, rank: int) -> Array:
    """Drops all axes but the first `rank`. The dropped ones have length 1."""
    return evaluated_if_0d(
        code, viewed(code, array, [Axis(array.shape[at], (at,)) for at in range(rank)])
    )


def _with_axes_kept(code: LoopCode, result: Array, axes: Sequence[int]) -> Array:
    kept = [Axis(extent, (at,)) for at, extent in enumerate(result.shape)]
    for axis in sorted(axes):
        kept.insert(axis, Axis(ONE))
    return viewed(code, result, kept)
