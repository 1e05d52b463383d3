"""Medians and other quantiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    array_of,
    flat,
    floating,
    lengths_left,
    shape_error,
)
from foretell.frontends.arrays.functions.elementwise import clip
from foretell.frontends.arrays.functions.ordering import sort
from foretell.frontends.arrays.functions.padding import pad
from foretell.frontends.arrays.functions.reductions import all_true, total
from foretell.frontends.arrays.functions.selecting import take_along_axis
from foretell.frontends.arrays.functions.shapes import moveaxis
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import FLOAT, INT, Term, unsupported
from foretell.frontends.arrays.typed import call
from foretell.ops.core.ordering import QUANTILES, SHARES_OUT_OF_RANGE


def _quantiles(
    term: Term, shares: Term, axis: Any, method: str, keepdims: bool, dtype: np.dtype[Any]
) -> Term:
    chosen = axes.some_axes(axis, term.ndim)
    sides = [*axes.lengths(shares), *lengths_left(term, chosen, keepdims)]
    wanted = flat(shares) if shares.shape else shares
    lines, at = (term, chosen[0]) if len(chosen) == 1 else (axes.as_lines(term, chosen), -1)
    at %= lines.ndim
    found = call(QUANTILES, lines, at, wanted, method, shares.weak, dtype.name)
    return axes.rearranged(moveaxis(found, at, 0), sides)


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    term = array_of(a)
    return _quantiles(term, term_of(0.5), axis, "median", keepdims, floating(term).dtype)


def _numbers_in_order(term: Term, chosen: tuple[int, ...]) -> tuple[Term, Term]:
    """Sorted lines on the last axis, and how many of each line's elements are not NaN."""
    lines = axes.as_lines(term, chosen)
    # NaN sorts last. One more NaN gives an all-NaN line something to pick.
    widths = [*[(0, 0)] * (lines.ndim - 1), (0, 1)]
    count = total(apply(np.equal, lines, lines), -1, keepdims=True)
    return pad(sort(lines), widths, constant_values=np.nan), count


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    if (term := array_of(a)).dtype.kind not in "fc":
        return median(term, axis, keepdims=keepdims)
    ordered, count = _numbers_in_order(term, chosen := axes.some_axes(axis, term.ndim))
    low, high = (
        take_along_axis(ordered, apply(np.floor_divide, x, 2))
        for x in (apply(np.subtract, count, 1), count)
    )
    halfway = apply(np.divide, apply(np.add, cast(low, np.promote_types(low.dtype, "f4")), high), 2)
    middle = where(apply(np.equal, low, high), low, cast(halfway, low.dtype))
    return axes.rearranged(middle, lengths_left(term, chosen, keepdims))


def _quantile_dtype(term: Term, shares: Term, method: Any) -> np.dtype[Any]:
    """The result's dtype, from a trial call of NumPy, which also rejects invalid arguments."""
    share = np.zeros((1,) * shares.ndim, shares.dtype)
    try:
        found = np.quantile(
            np.ones(2, term.dtype), share.item() if shares.weak else share, method=method
        )
    except ValueError as error:
        raise shape_error(str(error)) from None
    except TypeError as error:
        raise unsupported(f"these quantiles of {term.dtype}", str(error)) from None
    return np.asarray(found).dtype


@implements(np.quantile)
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Term:
    term, shares = array_of(a), term_of(q)
    dtype = _quantile_dtype(term, shares, method)
    count = axes.element_count(term, axes.some_axes(axis, term.ndim))
    term = axes.provided(term, count, ">", 0, "an empty array has no quantiles")
    return _quantiles(term, shares, axis, method, keepdims, dtype)


@implements(np.percentile)
def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Term:
    return quantile(a, apply(np.divide, q, 100), axis, method=method, keepdims=keepdims)


@implements(np.nanquantile)
def nanquantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    term, shares = array_of(a), term_of(q)
    if 0 in term.shape or shares.ndim > 1:
        raise unsupported("np.nanquantile of an empty array, or with a two-dimensional q")
    if term.dtype.kind != "f":
        return quantile(term, q, axis, keepdims=keepdims)
    dtype, chosen = _quantile_dtype(term, shares, "linear"), axes.some_axes(axis, term.ndim)
    ordered, count = _numbers_in_order(term, chosen)
    are_shares = all_true(apply(np.equal, clip(shares, 0, 1), shares))
    last = axes.only_if(apply(np.subtract, count, 1), are_shares.node, SHARES_OUT_OF_RANGE)
    place = apply(np.multiply, apply(np.maximum, last, 0), cast(shares, FLOAT))
    ends = apply(np.floor, place), apply(np.minimum, apply(np.add, apply(np.floor, place), 1), last)
    low, high = (cast(take_along_axis(ordered, cast(x, INT)), dtype) for x in ends)
    rise = apply(
        np.multiply, apply(np.subtract, high, low), cast(apply(np.remainder, place, 1), dtype)
    )
    sides = [*axes.lengths(shares), *lengths_left(term, chosen, keepdims)]
    return axes.rearranged(moveaxis(apply(np.add, low, rise), -1, 0), sides)


@implements(np.nanpercentile)
def nanpercentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return nanquantile(a, apply(np.divide, q, 100), axis, keepdims=keepdims)
