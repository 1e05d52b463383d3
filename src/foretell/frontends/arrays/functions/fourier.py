"""`np.fft`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.errors import IndexingError, UnsupportedError
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions.axes import (
    array_of,
    length,
    one_axis,
    shape_error,
)
from foretell.frontends.arrays.functions.padding import roll
from foretell.frontends.arrays.functions.products import conjugated
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.typed import call, integer
from foretell.ops.core.family import axes_text
from foretell.ops.core.fourier import BACKWARD, FORWARD, FROM_REAL, TO_REAL
from foretell.ops.operator import Operator

_OPPOSITE_NORMS = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_Step = tuple[int, Term]
"""An axis, and the number of points along it."""


def _norm(norm: Any) -> str:
    if norm is not None and norm not in _OPPOSITE_NORMS:
        raise shape_error(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return "backward" if norm is None else str(norm)


def _step(transform: Operator, term: Term, axis: Any, points: Any) -> _Step:
    at = one_axis(axis, term.ndim)
    if points is None:
        points = length(term, at)
        if transform is TO_REAL:
            points = apply(np.multiply, apply(np.subtract, points, 1), 2)
    if (count := term_of(points)).shape or count.dtype.kind not in "iu":
        raise here(UnsupportedError("the number of FFT data points must be an integer"))
    return at, count


def _transformed(transform: Operator, term: Term, steps: Sequence[_Step], norm: Any) -> Term:
    if transform is FROM_REAL and term.dtype.kind == "c":
        raise here(UnsupportedError(f"a real FFT cannot take {term.dtype}"))
    spectral = np.result_type(term.dtype, 1j)
    is_complex = term.dtype.kind == "c" or transform is TO_REAL
    given = cast(term, spectral if is_complex else np.finfo(spectral).dtype)
    chosen, points = zip(*steps, strict=True)
    made: Term = call(transform, given, axes_text(chosen), _norm(norm), *map(integer, points))
    is_half = transform is TO_REAL and term.dtype == np.float16 and len(steps) == 1
    return cast(made, term.dtype) if is_half else made


def _along_axes(transform: Operator, a: Any, s: Any, axes: Any, norm: Any) -> Term:
    term = array_of(a)
    chosen = [*(range(-(term.ndim if s is None else len(s)), 0) if axes is None else axes)]
    if s is not None and len(s) != len(chosen):
        raise shape_error("Shape and axes have different lengths.")
    if not chosen:
        if transform in (FROM_REAL, TO_REAL):
            raise here(IndexingError("a real FFT needs at least one axis"))
        return term
    steps = []
    for at, axis in enumerate(chosen):
        points = None if s is None else s[at]
        if points is not None and term_of(points).constant == -1:
            points = length(term, one_axis(axis, term.ndim))
        steps.append(_step(transform if at == len(chosen) - 1 else FORWARD, term, axis, points))
    if len(dict(steps)) == len(steps):
        return _transformed(transform, term, steps, norm)
    others = {FROM_REAL.name: FORWARD, TO_REAL.name: BACKWARD}.get(transform.name, transform)
    passes = [(others, x) for x in steps[:-1]] + [(transform, steps[-1])]
    for each, step in passes if transform is TO_REAL else passes[::-1]:
        term = _transformed(each, term, [step], norm)
    return term


def _along_axis(transform: Operator, a: Any, n: Any, axis: Any, norm: Any) -> Term:
    return _transformed(transform, term := array_of(a), [_step(transform, term, axis, n)], norm)


def _implement(name: str, transform: Operator) -> None:
    @implements(getattr(np.fft, name))
    def along_one(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Term:
        return _along_axis(transform, a, n, axis, norm)

    @implements(getattr(np.fft, f"{name}2"))
    def along_two(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Term:
        return _along_axes(transform, a, s, axes, norm)

    @implements(getattr(np.fft, f"{name}n"))
    def along_any(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Term:
        return _along_axes(transform, a, s, axes, norm)


_implement("fft", FORWARD)
_implement("ifft", BACKWARD)
_implement("rfft", FROM_REAL)
_implement("irfft", TO_REAL)


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Term:
    return _along_axis(TO_REAL, conjugated(array_of(a)), n, axis, _OPPOSITE_NORMS[_norm(norm)])


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Term:
    return apply(np.conjugate, _along_axis(FROM_REAL, a, n, axis, _OPPOSITE_NORMS[_norm(norm)]))


def _shifted(x: Any, axes: Any, sign: int) -> Term:
    term = array_of(x)
    axes = range(term.ndim) if axes is None else axes if np.iterable(axes) else [axes]
    for at in [one_axis(axis, term.ndim) for axis in axes]:
        half = apply(np.floor_divide, length(term, at), 2)
        term = roll(term, apply(np.multiply, half, sign), at)
    return term


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Term:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Term:
    return _shifted(x, axes, -1)
