"""Functions of sampled curves: grids, differences, integrals, interpolation and filters."""

from __future__ import annotations

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, converted, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import along, array_of, flat, floating, shape_error
from foretell.frontends.arrays.functions.elementwise import clip
from foretell.frontends.arrays.functions.filling import broadcast_to
from foretell.frontends.arrays.functions.joining import concatenate
from foretell.frontends.arrays.functions.padding import pad
from foretell.frontends.arrays.functions.products import conjugated
from foretell.frontends.arrays.functions.reductions import total
from foretell.frontends.arrays.functions.searching import searchsorted
from foretell.frontends.arrays.functions.shapes import atleast_1d, flip, moveaxis
from foretell.frontends.arrays.implementations import ViewRule, implements
from foretell.frontends.arrays.terms import (
    BOOL,
    FLOAT,
    Term,
    promoted,
    unsupported,
)

_MOST_TERMS = 100
"""The most coefficients of a polynomial or a filter. Each adds a few steps to the plan."""
_LATER, _EARLIER = slice(1, None), slice(-1)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None, axis: int = 0
) -> Term:
    ends = term_of(start), term_of(stop)
    if (count := operator.index(num)) < 0:
        raise shape_error(f"the number of samples must not be negative, but is {count}")
    spaced = promoted(*ends, term_of(0.0))
    first, last = (cast(x, spaced) for x in ends)
    steps, span = max(count - endpoint, 1), apply(np.subtract, last, first)
    at = axes.lying_along(axes.positions(term_of(count)), 0, span.ndim + 1)
    points = apply(
        np.add, apply(np.multiply, cast(at, spaced), apply(np.divide, span, steps)), first
    )
    points = moveaxis(where(apply(np.equal, at, steps), last, points), 0, axis)
    if dtype is None:
        return points
    return converted(apply(np.floor, points) if np.dtype(dtype).kind in "iu" else points, dtype)


@implements(np.meshgrid)
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Term, ...]:
    if indexing not in ("xy", "ij"):
        raise shape_error("the indexing must be 'xy' or 'ij'")
    lines, order = [flat(array_of(x)) for x in xi], [*range(len(xi))]
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    sides = [axes.length(lines[at], 0) for at in order]
    thin = [axes.lying_along(x, at, len(xi)) for x, at in zip(lines, order, strict=True)]
    return tuple(x if sparse else axes.widened(x, sides) for x in thin)


@implements(
    np.diff, view=ViewRule(lambda _, x, *__, **___: x, lambda _, __, n=1, *___, **____: n != 0)
)
def diff(a: Any, n: int = 1, axis: int = -1, *, prepend: Any = None, append: Any = None) -> Term:
    term = array_of(a)
    if n < 0:
        raise shape_error(f"order must be non-negative but got {n}")
    if not n:
        return term
    at = axes.one_axis(axis, term.ndim)
    edge = [term_of(1) if x == at else side for x, side in enumerate(axes.lengths(term))]
    if prepend is not None or append is not None:
        parts = [array_of(x) for x in (prepend, term, append) if x is not None]
        term = concatenate([x if x.shape else broadcast_to(x, edge) for x in parts], at)
    for _ in range(n):
        later, earlier = along(term, at, _LATER), along(term, at, _EARLIER)
        term = apply(np.not_equal if term.dtype == BOOL else np.subtract, later, earlier)
    return term


@implements(np.gradient)
def gradient(
    f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1
) -> Term | tuple[Term, ...]:
    term, spacings = floating(f), [*map(term_of, varargs or (1.0,))]
    chosen = range(term.ndim) if axis is None else axes.listed_axes(axis, term.ndim)
    if chosen and array_of(f).dtype == BOOL:
        raise unsupported("a gradient of booleans")
    if any(x.shape for x in spacings):
        raise unsupported("np.gradient with uneven spacing")
    if len(spacings) not in (1, len(chosen)):
        raise shape_error("gradient needs one spacing, or one for each axis")
    if edge_order not in (1, 2):
        raise unsupported(f"np.gradient with edge_order={edge_order!r}")
    slopes = []
    for step, at in enumerate(chosen):
        message = f"this gradient needs {edge_order + 1} points"
        line = axes.provided(term, axes.length(term, at), ">", edge_order, message)
        spacing = spacings[step % len(spacings)]
        slopes.append(cast(_slopes(line, at, spacing, edge_order), term.dtype))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(term: Term, axis: int, spacing: Term, edge_order: int) -> Term:
    def rise(later: slice, earlier: slice) -> Term:
        return apply(np.subtract, along(term, axis, later), along(term, axis, earlier))

    inner = apply(np.multiply, rise(slice(2, None), slice(-2)), 0.5)
    first, last = rise(slice(1, 2), slice(1)), rise(slice(-1, None), slice(-2, -1))
    if edge_order == 2:  # on a parabola, a step's slope is the mean of those at its two ends
        first, last = (
            apply(np.subtract, apply(np.multiply, x, 2), along(inner, axis, nearest))
            for x, nearest in ((first, slice(1)), (last, slice(-1, None)))
        )
    return apply(np.divide, concatenate([first, inner, last], axis), spacing)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Term:
    term, widths = array_of(y), term_of(dx)
    at = axes.one_axis(axis, term.ndim)
    if x is not None:
        points = array_of(x)
        widths = diff(points, axis=-1 if points.ndim == 1 else axis)
        if points.ndim == 1 and at < term.ndim - 1:
            widths = axes.lying_along(widths, at, term.ndim)
    heights = apply(np.add, along(term, at, _LATER), along(term, at, _EARLIER))
    return total(apply(np.divide, apply(np.multiply, widths, heights), 2.0), axis)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Term:
    if any(term_of(value).dtype.kind == "c" for value in (x, xp, fp)):
        raise unsupported("np.interp of complex numbers")
    sought, xs, ys = (cast(array_of(value), FLOAT) for value in (x, xp, fp))
    message = "interp needs two vectors of one length, with at least two points"
    if xs.ndim != 1 or ys.ndim != 1:
        raise shape_error(message)
    if xs.shape == ys.shape == (1,):
        point, level = along(xs, 0, 0), along(ys, 0, 0)
        beyond = where(apply(np.greater, sought, point), level if right is None else right, level)
        return where(apply(np.less, sought, point), level if left is None else left, beyond)
    count = axes.length(xs, 0)
    ys = axes.provided(ys, count, "==", axes.length(ys, 0), message)
    xs = axes.provided(xs, count, ">", 1, message)
    above = clip(searchsorted(xs, sought, "right"), 1, apply(np.subtract, count, 1))
    below = apply(np.subtract, above, 1)
    (x0, x1), (y0, y1) = ([along(v, 0, at) for at in (below, above)] for v in (xs, ys))
    slope = apply(np.divide, apply(np.subtract, y1, y0), apply(np.subtract, x1, x0))

    def from_point(x: Term, y: Term) -> Term:
        return apply(np.add, apply(np.multiply, slope, apply(np.subtract, sought, x)), y)

    found = from_point(x0, y0)
    # An infinite end gives NaN only when interpolating from that end, so try the other.
    found = where(apply(np.isnan, found), from_point(x1, y1), found)
    is_level = apply(np.logical_and, apply(np.equal, y0, y1), apply(np.greater, sought, x0))
    for holds, value in (
        (apply(np.logical_or, is_level, apply(np.equal, sought, x0)), y0),
        (apply(np.equal, sought, x1), y1),
        (apply(np.less, sought, x0), y0 if left is None else left),
        (apply(np.greater, sought, x1), y1 if right is None else right),
    ):
        found = where(holds, value, found)
    return found


def _few_terms(vector: Term, name: str) -> list[Term]:
    if vector.ndim != 1:
        raise shape_error(f"{name} needs a vector of coefficients")
    if (count := vector.shape[0]) is None or count > _MOST_TERMS:
        raise unsupported(f"np.{name} with over {_MOST_TERMS} terms, or an unknown number")
    return [along(vector, 0, at) for at in range(count)]


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Term:
    term = array_of(x)
    value = broadcast_to(term.dtype.type(0), axes.lengths(term))
    for coefficient in _few_terms(array_of(p), "polyval"):
        value = apply(np.add, apply(np.multiply, value, term), coefficient)
    return value


def _length_or_most(term: Term) -> float:
    return math.inf if None in term.shape else math.prod(x or 0 for x in term.shape)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Term:
    return _filtered(atleast_1d(a), atleast_1d(v), mode, rounds_up=False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Term:
    x, y = array_of(a), conjugated(flip(array_of(v)))
    return _filtered(x, y, mode, rounds_up=_length_or_most(y) > _length_or_most(x))


def _filtered(a: Term, v: Term, mode: str, *, rounds_up: bool) -> Term:
    """A convolution. With an even number of weights, `rounds_up` says where mode "same" starts."""
    short, long = sorted((v, a), key=_length_or_most)
    dtype = promoted(a, v)
    summed = np.float32 if dtype == np.float16 else dtype
    weights, size = (
        _few_terms(cast(short, summed), "convolve"),
        long.shape[0] if long.ndim == 1 else 0,
    )
    if size is None:
        raise unsupported("np.convolve where a length depends on data")
    if not (size and weights):
        raise shape_error("convolve needs two vectors that are not empty")
    extra = len(weights) - 1
    middle = (extra + rounds_up) // 2
    spans = {"full": (0, size + extra), "same": (middle, size), "valid": (extra, size - extra)}
    if mode not in spans:
        raise shape_error("the mode must be 'full', 'same' or 'valid'")
    first, count = spans[mode]

    def shifted(by: int) -> Term:
        start, stop = first - by, first - by + count
        part = apply(np.multiply, along(long, 0, slice(max(start, 0), stop)), weights[by])
        gaps = max(-start, 0), max(stop - size, 0)
        return pad(part, gaps) if any(gaps) else part

    return cast(reduce(partial(apply, np.add), map(shifted, range(len(weights)))), dtype)
