"""Distinct values, membership, and counts by value or by range."""

from __future__ import annotations

import operator
from itertools import compress
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    flat,
    length,
    only_if,
    provided,
    shape_error,
)
from foretell.frontends.arrays.functions.curves import diff, linspace
from foretell.frontends.arrays.functions.joining import concatenate
from foretell.frontends.arrays.functions.reductions import all_true, greatest, least, total
from foretell.frontends.arrays.functions.searching import nonzero
from foretell.frontends.arrays.functions.shapes import moveaxis
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.index_keys import parse_key
from foretell.frontends.arrays.indexing import select
from foretell.frontends.arrays.terms import FLOAT, INT, Term, differ, promoted, unsupported
from foretell.frontends.arrays.typed import call, integer
from foretell.ops.core.searching import (
    BINCOUNT,
    HISTOGRAM,
    ISIN,
    UNIQUE,
    UNIQUE_ALL,
    UNIQUE_COUNTS,
    UNIQUE_INVERSE,
)


def _counted(bins: Term, weights: Term | None, size: Term) -> Term:
    counts: Term = call(BINCOUNT, bins, weights, integer(size))
    return counts


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Term:
    bins, shares = array_of(x), None if weights is None else array_of(weights)
    if bins.dtype.kind in "fc" or (shares and shares.dtype.kind == "c"):
        raise unsupported("np.bincount of anything but integers, with real weights")
    if bins.ndim != 1 or (shares and (shares.ndim != 1 or differ(bins.shape[0], shares.shape[0]))):
        raise shape_error(
            "bincount needs a vector of integers, and any weights must have the same length"
        )
    if shares and bins.shape == (0,):  # NumPy gives integers then
        shares = None
    bins = provided(cast(bins, INT), minlength, ">=", 0, "minlength must not be negative")
    return _counted(
        bins, shares, apply(np.maximum, apply(np.add, greatest(bins, initial=-1), 1), minlength)
    )


def _values_of(term: Term) -> Term:
    """An array with the same set of values. One zero stands for all of a sparse array's zeros."""
    if not term.sparse:
        return term
    stored = select(term, parse_key(term, nonzero(term)))
    with_zero = concatenate([stored, np.zeros(1, term.dtype)])
    return along(with_zero, 0, slice(axes.element_count(term)))


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Term:
    sought, among = array_of(element), array_of(test_elements)
    found: Term = call(ISIN, sought, _values_of(among))
    return apply(np.logical_not, found) if invert else found


@implements(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: Any = None, *, equal_nan: bool = True,
) -> Term | tuple[Term, ...]:  # fmt: skip
    term, wanted = array_of(ar), (return_index, return_inverse, return_counts)
    if axis is None and not any(wanted):
        term = _values_of(term)
    lines = flat(term) if axis is None else moveaxis(term, axis, 0)
    if not any(wanted):
        values, extras = call(UNIQUE, lines, bool(equal_nan)), []
    else:  # each operator gives the last few of the three
        chosen = UNIQUE_ALL if return_index else UNIQUE_INVERSE if return_inverse else UNIQUE_COUNTS
        values, *extras = call(chosen, lines, bool(equal_nan))
        if return_inverse and axis is None:
            extras[-2] = axes.rearranged(extras[-2], axes.lengths(term))
        extras = [*compress(extras, wanted[-len(extras) :])]
    values = values if axis is None else moveaxis(values, 0, axis)
    return (values, *extras) if extras else values


def _register_unique(function: Any, *wanted: bool) -> None:
    """Registers one of the array API standard's forms, in which NaN differs from itself."""
    kind = type(function(np.zeros(1)))

    @implements(function)
    def distinct(x: Any) -> Any:
        found = unique(x, *wanted, equal_nan=False)
        return kind(*found) if wanted else found


_register_unique(np.unique_values)
_register_unique(np.unique_counts, False, False, True)
_register_unique(np.unique_inverse, False, True)
_register_unique(np.unique_all, True, True, True)


def _outer_edges(values: Term, span: Any) -> tuple[Term, Term]:
    if span is not None:
        low, high = map(term_of, span)
    elif values.shape[0]:
        low, high = least(values), greatest(values)
    else:  # if there are no values, the range is from 0 to 1
        whole = None if values.dtype.kind == "f" else np.iinfo(values.dtype)
        top, bottom = (whole.max, whole.min) if whole else (np.inf, -np.inf)
        has_values = apply(np.greater, length(values, 0), 0)
        low = where(has_values, least(values, initial=top), 0)
        high = where(has_values, greatest(values, initial=bottom), 1)
    are_finite = apply(np.logical_and, apply(np.isfinite, low), apply(np.isfinite, high))
    is_range = apply(np.logical_and, are_finite, apply(np.less_equal, low, high))
    margin = where(apply(np.equal, low, high), 0.5, 0.0)
    margin = only_if(
        margin, is_range.node, "the range of a histogram must be finite and increasing"
    )
    # Python's numbers are spaced in float64, and the edges are then rounded.
    spaced = FLOAT if low.weak and high.weak else promoted(low, high, term_of(0.0))
    low, high = (cast(apply(f, x, margin), spaced) for f, x in ((np.subtract, low), (np.add, high)))
    return low, high


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Term, Term]:
    term, shares = array_of(a), None if weights is None else array_of(weights)
    if isinstance(bins, str) or term.dtype.kind in "bc" or (shares and shares.dtype.kind in "bc"):
        raise unsupported("np.histogram with a rule for bins, or with these dtypes")
    if shares and (shares.ndim != term.ndim or any(map(differ, shares.shape, term.shape))):
        raise shape_error("the weights must have the shape of the array")
    values, edges = flat(term), array_of(bins)
    if edges.ndim > 1 or (not edges.shape and operator.index(bins) < 1):
        raise shape_error("the bins must be a positive number, or a vector of edges")
    is_even = not edges.shape
    if is_even:
        dtype = promoted(values, *map(term_of, range or ()))
        dtype = dtype if dtype.kind == "f" else FLOAT
        edges = linspace(*_outer_edges(values, range), operator.index(bins) + 1, dtype=dtype)
    later, earlier = along(edges, 0, slice(1, None)), along(edges, 0, slice(-1))
    rises = all_true(apply(np.greater if is_even else np.greater_equal, later, earlier))
    edges = only_if(edges, rises.node, "the edges of the bins must increase")
    counts = call(HISTOGRAM, values, shares and flat(shares), edges, is_even)
    if density:
        counts = apply(np.divide, apply(np.divide, counts, cast(diff(edges), FLOAT)), total(counts))
    return counts, edges
