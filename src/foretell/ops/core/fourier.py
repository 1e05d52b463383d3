"""Discrete Fourier transforms along any axes, in the precision of their operand."""

from __future__ import annotations

import math
from typing import Any

from foretell.errors import ShapeError
from foretell.ir.info import Info, array_info
from foretell.ir.sizes import Size
from foretell.ops.core.family import (
    COMPLEX_OF,
    REAL_OF,
    X,
    array_operator,
    axes_in,
    dims_of,
    requested_dims,
)
from foretell.ops.operator import Context, Operator
from foretell.ops.parameters import TEXT, WHOLE, Parameter
from foretell.ops.roles import Role
from foretell.ops.work import Library, Pace, Work
from foretell.support.lazy import fft

_STEPS_FOR_AN_ELEMENT = 2.0
"""Steps per complex128 element, for each doubling of the length."""
_FEWEST_THREADED_ELEMENTS = 2**15
_MOST_THREADS = 16
_VECTOR_BYTES = 16
"""SciPy transforms one line for each number that fits in a vector of this size."""


def _has_large_factor(length: int) -> bool:
    """Whether SciPy may use Bluestein's method, which convolves at twice the length."""
    rest, factor = length, 2
    while factor * factor <= rest and factor < 2**16:
        rest, factor = (rest, factor + 1) if rest % factor else (rest // factor, factor)
    return length >= 50 and rest * rest > length


def _require_points(length: int | None) -> None:
    if length is not None and length < 1:
        raise ShapeError(f"Invalid number of FFT data points ({length}) specified.")


def _cost(result: Info, x: Info, axes: Info, _: Info, *lengths: Info) -> Work:
    chosen, is_complex = axes_in(axes.value), x.dtype in REAL_OF and result.dtype in REAL_OF
    given, made = ([size.high or 0 for size in dims_of(y)] for y in (x, result))
    points = [
        int(n.value or max(given[at], made[at])) for at, n in zip(chosen, lengths, strict=True)
    ]
    spectrum = result if result.dtype in REAL_OF else x
    taken = dict(enumerate(given)) | dict(zip(chosen, points, strict=True))
    elements = math.prod(taken.values())
    element_bytes = spectrum.element_bytes if is_complex else spectrum.element_bytes / 2
    if result.dtype not in REAL_OF:
        taken[chosen[-1]] = points[-1] // 2 + 1
    taken_bytes = math.prod(taken.values()) * x.element_bytes
    padded = taken_bytes * any(taken[at] > given[at] for at in chosen)
    halfway = taken_bytes * (result.dtype not in REAL_OF and len(chosen) > 1)

    steps = buffers = shared_out = tables = 0.0
    for length in filter(None, points):
        together = min(elements // length, _VECTOR_BYTES * 2 // spectrum.element_bytes)
        is_slow = _has_large_factor(length)
        steps += elements * math.log2(length + 1) * (4 if is_slow else 1)
        line = length * (spectrum.element_bytes if is_slow else element_bytes)
        for_a_thread = line * together * ((together > 1) + (5 if is_slow else 1))
        threads = min(elements // length // max(together, 1), _MOST_THREADS)
        buffers, shared_out = max(buffers, for_a_thread), max(shared_out, for_a_thread * threads)
        tables += line * (5 if is_slow else 1)
    is_threaded = elements >= _FEWEST_THREADED_ELEMENTS and elements > max(points)
    return Work(
        steps * _STEPS_FOR_AN_ELEMENT * element_bytes / 16,
        x.bytes + result.bytes * (2 * len(chosen) - 1) + 2 * (padded + halfway),
        padded + halfway + buffers + tables,
        Pace.FOURIER if is_threaded else Pace.VECTOR,
        loads=(Library.SPECIAL_FUNCTIONS,),
        rare_scratch=(shared_out - buffers) * is_threaded,
    )


def _transform(name: str) -> Operator:
    """Its operands are an array, distinct axes, NumPy's `norm`, and the points along each axis."""

    def rule(x: Info, axes: Info, _: Info, *lengths: Info) -> Info:
        for length in lengths:
            _require_points(length.value)
        chosen, points = axes_in(axes.value), requested_dims(lengths)
        dims = dict(enumerate(dims_of(x))) | dict(zip(chosen, points, strict=True))
        if name == "rfftn" and (last := points[-1].exact):
            dims[chosen[-1]] = Size.of(last // 2 + 1)
        dtype = REAL_OF[x.dtype] if name == "irfftn" else COMPLEX_OF.get(x.dtype, x.dtype)
        return array_info(dims.values(), dtype, packed=True)

    def kernel(context: Context, x: Any, axes: str, norm: str, *lengths: int) -> Any:
        _require_points(min(points := [*map(int, lengths)]))
        most = _MOST_THREADS if x.size >= _FEWEST_THREADED_ELEMENTS else 1
        threads = min(context.settings.thread_count, most)
        return getattr(fft, name)(x, points, axes_in(axes), norm, workers=threads)

    return array_operator(
        f"np.fft.{name}",
        Role.ALONG_AXES,
        (X, Parameter("axes", TEXT), Parameter("norm", TEXT), Parameter("points", WHOLE)),
        rule,
        kernel,
        _cost,
        variadic=True,
        needs_context=True,
        fills_dense=True,
    )


FORWARD, BACKWARD = _transform("fftn"), _transform("ifftn")
FROM_REAL, TO_REAL = _transform("rfftn"), _transform("irfftn")
"""The spectrum of a real transform has only the first half of the last of the axes."""
