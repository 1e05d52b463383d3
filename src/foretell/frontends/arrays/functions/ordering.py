"""Sorting, searching, counting and quantiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    axis_or_first,
    fault,
    flat,
    floating,
    stored_axis,
)
from foretell.frontends.arrays.functions.joining import pad
from foretell.frontends.arrays.functions.reductions import greatest, total
from foretell.frontends.arrays.functions.selecting import take_along_axis
from foretell.frontends.arrays.functions.shapes import transpose
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.narrow_floats import as_stored
from foretell.frontends.arrays.nodes import Node, node, transposed
from foretell.frontends.arrays.terms import BOOL, FLOAT, INT, Term, require_dimensions, unsupported

_PICKING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
_INTERPOLATING = (
    "linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf", "hazen", "weibull",
    "median_unbiased", "normal_unbiased",
)  # fmt: skip


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Term:
    term = flat(array_of(a)) if axis is None else array_of(a)
    made = node("<sort>", term.node, stored_axis(term, axis_or_first(axis, term.ndim)))
    return term._replace(node=made, sparse=False)


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Term:
    term = array_of(a)
    term = flat(term) if axis is None or not term.shape else term
    at = axis_or_first(axis, term.ndim)
    made = node("<argsort>", term.node, stored_axis(term, at))
    return Term(made, term.shape, INT, term.is_row, limits=(0, axes.length(term, at).bounds[1]))


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Term:
    """NumPy leaves the order within each part open, so a sort will do."""
    along(result := sort(a, axis), axis_or_first(axis, result.ndim), kth)  # it checks the bounds
    return result


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Term:
    partition(a, kth, axis)
    return argsort(a, axis)


def _cell_by_cell(op: str, sought: Term, dtype: np.dtype[Any], *others: Node | bool) -> Term:
    found = node(op, sought.node if sought.shape else sought.column(), *others)
    return Term(found, (1, 1), dtype).moved(found, sought.shape, is_row=sought.is_row)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Term:
    table = as_stored(array_of(a))
    if table.ndim != 1 or side not in ("left", "right"):
        raise fault("searchsorted needs a sorted vector, and 'left' or 'right' for side")
    found = _cell_by_cell(
        "<searchsorted>", as_stored(array_of(v)), INT, table.node, side == "right"
    )
    return found._replace(limits=(0, axes.length(table, 0).bounds[1]))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Term:
    if (edges := array_of(bins)).ndim != 1:
        raise fault("the bins must be a vector")
    falls = apply(np.less, along(edges, 0, slice(1, None)), along(edges, 0, slice(-1)))
    edges = axes.provided(edges, total(falls), "==", 0, "foretell needs bins that increase")
    return searchsorted(edges, x, "left" if right else "right")


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Term:
    sought, among = (as_stored(array_of(x)) for x in (element, test_elements))
    found = _cell_by_cell("<isin>", sought, BOOL, among.column())
    return apply(np.logical_not, found) if invert else found


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Term:
    bins, shares = array_of(x), None if weights is None else array_of(weights)
    if bins.ndim != 1 or bins.dtype.kind == "f" or (shares and shares.ndim != 1):
        raise fault("bincount needs a vector of integers, and perhaps one of weights")
    bins = axes.provided(cast(bins, INT), minlength, ">=", 0, "minlength must not be negative")
    length = apply(np.maximum, apply(np.add, greatest(bins, initial=-1), 1), minlength)
    counts = node("<bincount>", bins.node, shares and shares.node, length.node)
    if shares:
        return Term(counts, (None,))
    return Term(counts, (None,), INT, limits=(0, axes.length(bins, 0).bounds[1]))


@implements(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Term | tuple[Term, ...]:
    term = as_stored(array_of(ar))
    values = term.moved(node("<distinct>", term.column()), (None,))
    if not (return_index or return_inverse or return_counts):
        return values
    results, inverse = [values], searchsorted(values, term)
    if return_index:
        firsts = searchsorted(sort(term, None), values)
        results.append(along(argsort(term, None), 0, firsts))
    results += [inverse] * return_inverse
    return (*results, bincount(flat(inverse))) if return_counts else tuple(results)


def _lengths_left(term: Term, chosen: tuple[int, ...], keepdims: bool) -> list[Term]:
    sides = [term_of(1) if at in chosen else x for at, x in enumerate(axes.lengths(term))]
    return [x for at, x in enumerate(sides) if keepdims or at not in chosen]


def _quantiles(term: Term, shares: Term, axis: Any, method: str, keepdims: bool) -> Term:
    chosen = axes.some_axes(axis, term.ndim)
    if shares.ndim > 1 or (term.shape and not chosen):
        raise unsupported("quantiles over no axis, or for a matrix of shares")
    kept = _lengths_left(term, chosen, keepdims)
    require_dimensions(shares.ndim + len(kept))
    if len(chosen) == term.ndim:
        lines = axes.as_row(flat(term))
    else:
        lines = term if chosen == (1,) else transpose(term)
    found = transposed(node("<quantiles>", lines.node, shares.column(), method))
    table = Term(found, (shares.shape[0] if shares.shape else 1, lines.shape[0]), term.dtype)
    return axes.rearranged(table, [*axes.lengths(shares), *kept])


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _quantiles(floating(a), term_of(0.5), axis, "median", keepdims)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    whole = floating(a)
    chosen = axes.some_axes(axis, whole.ndim)
    term, at = (whole, chosen[0]) if len(chosen) == 1 else (flat(whole), 0)
    # NaN sorts last. One more gives a line with no numbers something to pick.
    widths = [(0, int(x == at)) for x in range(term.ndim)]
    ordered = pad(sort(term, at), widths, constant_values=np.nan)
    count = total(apply(np.equal, term, term), at, keepdims=True)
    low, high = (
        take_along_axis(ordered, apply(np.floor_divide, x, 2), at)
        for x in (apply(np.subtract, count, 1), count)
    )
    middle = apply(np.divide, apply(np.add, low, high), 2)
    return axes.rearranged(middle, _lengths_left(whole, chosen, keepdims))


@implements(np.quantile)
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Term:
    term, shares = array_of(a), term_of(q)
    if method not in (*_PICKING, *_INTERPOLATING):
        raise fault(f"{method!r} is not a valid method of quantile")
    if method not in _PICKING and (shares.dtype.kind == "f" or method != "linear"):
        term = floating(term) if shares.weak else cast(term, FLOAT)
    count = axes.cell_count(term, axes.some_axes(axis, term.ndim))
    term = axes.provided(term, count, ">", 0, "an empty array has no quantiles")
    return _quantiles(term, shares, axis, method, keepdims)


@implements(np.percentile)
def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Term:
    return quantile(a, apply(np.divide, q, 100), axis, method=method, keepdims=keepdims)
