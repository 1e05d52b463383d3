"""Functions that find the positions of elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    flat,
    length,
    lines_along,
    provided,
    rearranged,
    shape_error,
)
from foretell.frontends.arrays.functions.reductions import (
    all_true,
    any_true,
    greatest,
    least,
    without_nan,
)
from foretell.frontends.arrays.functions.shapes import flip
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import INT, PACKED, Term, unsupported
from foretell.frontends.arrays.typed import call
from foretell.ops.core.reductions import ARGMAX, ARGMIN
from foretell.ops.core.searching import NONZERO, SEARCHSORTED
from foretell.ops.operator import Operator


def _position_of(extreme: Operator, a: Any, axis: Any, keepdims: bool) -> Term:
    term, at = lines_along(whole := array_of(a), axis)
    located: Term = call(extreme, term, at, bool(keepdims))
    if keepdims and term.ndim != whole.ndim:
        located = rearranged(located, [term_of(1)] * whole.ndim)
    return located


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _position_of(ARGMAX, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _position_of(ARGMIN, a, axis, keepdims)


def _position_of_a_number(
    extreme: Operator, worst: float, a: Any, axis: Any, keepdims: bool
) -> Term:
    if (term := array_of(a)).dtype.kind in "fc":
        has_numbers = all_true(any_true(apply(np.equal, term, term), axis))
        term = axes.only_if(without_nan(term, worst), has_numbers.node, "All-NaN slice encountered")
    return _position_of(extreme, term, axis, keepdims)


@implements(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _position_of_a_number(ARGMAX, -math.inf, a, axis, keepdims)


@implements(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _position_of_a_number(ARGMIN, math.inf, a, axis, keepdims)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Term:
    if not (term := array_of(a)).sparse:
        return nonzero(flat(term))[0]
    rows, cols = nonzero(term)
    return apply(np.add, apply(np.multiply, rows, length(term, 1)), cols)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Term, ...]:
    if not (term := array_of(a)).shape:
        raise shape_error("nonzero needs an array of at least one dimension")
    found = call(NONZERO, term)
    lines = [along(found, 0, at) for at in range(term.ndim)]
    return tuple(x._replace(strides=(term.ndim,)) for x in lines)  # NumPy interleaves them


def _unravelled(places: Term, sides: list[Term]) -> tuple[Term, ...]:
    inner: list[Term] = []
    for side in sides[:0:-1]:
        inner.insert(0, apply(np.remainder, places, side))
        places = apply(np.floor_divide, places, side)
    return places, *inner


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Term, ...]:
    term, sides = array_of(indices), axes.requested_lengths(shape)
    if term.dtype.kind in "fc" or not sides or order not in ("C", "F"):
        raise shape_error("unravel_index needs integers, a shape, and 'C' or 'F' for order")
    term, message = cast(term, INT), "an index is out of bounds for that shape"
    term = provided(term, least(term, initial=0), ">=", 0, message)
    term = provided(term, axes.product_of(sides), ">", greatest(term, initial=-1), message)
    inward = slice(None, None, 1 if order == "C" else -1)
    lines = _unravelled(term, [cast(x, INT) for x in sides[inward]])[inward]
    strides = layouts.strides_of(term._replace(strides=PACKED))
    interleaved = strides and tuple([x * len(sides) for x in strides])
    return tuple(x._replace(strides=interleaved) for x in lines)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, *, order: str = "C") -> Term:
    lines, sides = [*map(array_of, multi_index)], axes.requested_lengths(dims)
    if any(x.dtype.kind in "fc" for x in lines) or not sides:
        raise unsupported("np.ravel_multi_index of anything but integers")
    if len(lines) != len(sides) or order not in ("C", "F"):
        raise shape_error(
            "ravel_multi_index needs positions for each axis, and 'C' or 'F' for order"
        )
    places, message = None, "an index is out of bounds for that shape"
    for given, side in [*zip(lines, sides, strict=True)][:: 1 if order == "C" else -1]:
        line = provided(cast(given, INT), least(cast(given, INT), initial=0), ">=", 0, message)
        line = provided(line, side, ">", greatest(line, initial=-1), message)
        places = (
            apply(np.add, apply(np.multiply, places, cast(side, INT)), line) if places else line
        )
    assert places is not None
    return places


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Term:
    table, sought = array_of(a), array_of(v)
    if table.ndim != 1 or side not in ("left", "right"):
        raise shape_error("searchsorted needs a sorted vector, and 'left' or 'right' for side")
    if sorter is not None:
        if (order := array_of(sorter)).ndim != 1 or order.dtype.kind not in "iu":
            raise shape_error("the sorter must be a vector of integers")
        message = "the sorter must have one position for each element"
        order = provided(order, length(order, 0), "==", length(table, 0), message)
        table = along(table, 0, provided(order, least(order, initial=0), ">=", 0, message))
    found: Term = call(SEARCHSORTED, sought, table, side == "right")
    return found


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Term:
    sought, edges = array_of(x), array_of(bins)
    if "c" in (sought.dtype.kind, edges.dtype.kind):
        raise unsupported("np.digitize of complex numbers")
    if edges.ndim != 1:
        raise shape_error("the bins must be a vector")
    later, earlier = along(edges, 0, slice(1, None)), along(edges, 0, slice(-1))
    rises, falls = (any_true(apply(f, later, earlier)) for f in (np.greater, np.less))
    is_monotonic = apply(np.logical_not, apply(np.logical_and, rises, falls))
    rising = where(falls, flip(edges), edges)
    rising = axes.only_if(
        rising, is_monotonic.node, "the bins must be monotonically increasing or decreasing"
    )
    found = searchsorted(rising, sought, "left" if right else "right")
    return where(falls, apply(np.subtract, length(edges, 0), found), found)
