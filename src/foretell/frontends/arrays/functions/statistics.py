"""Spreads, weighted means, covariances, comparisons, and folds that pass over NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    cell_count,
    fault,
    floating,
    some_axes,
)
from foretell.frontends.arrays.functions.diagonals import diagonal
from foretell.frontends.arrays.functions.joining import concatenate
from foretell.frontends.arrays.functions.products import matmul
from foretell.frontends.arrays.functions.reductions import (
    all_true,
    any_true,
    extreme,
    folded,
    mean,
    total,
    without_nan,
)
from foretell.frontends.arrays.functions.selecting import clip
from foretell.frontends.arrays.functions.shapes import atleast_2d, squeeze, transpose
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import FLOAT, Term, differ, unsupported
from foretell.frontends.arrays.typed import suits_matrices


def _freedom(count: Term, ddof: Any) -> Term:
    return apply(np.maximum, apply(np.subtract, cast(count, FLOAT), ddof), 0.0)


@implements(np.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Term:
    term = floating(a) if dtype is None else cast(array_of(a), dtype)
    if term.dtype.kind not in "fc":
        raise unsupported(f"a variance in the dtype {term.dtype}")
    chosen = some_axes(axis, term.ndim)
    count = cell_count(term, chosen)
    if not suits_matrices([term], term.dtype):
        deviations = apply(np.subtract, term, mean(term, chosen, keepdims=True))
        sizes = apply(np.absolute, deviations) if term.dtype.kind == "c" else deviations
        squares = total(apply(np.square, sizes), chosen, keepdims=keepdims)
        return cast(apply(np.divide, squares, _freedom(count, ddof)), sizes.dtype)
    unbiased = folded("var", term, chosen, keepdims) if chosen else apply(np.subtract, term, term)
    scale = apply(np.divide, apply(np.maximum, _freedom(count, 1), 1.0), _freedom(count, ddof))
    return cast(apply(np.multiply, unbiased._replace(sparse=False), scale), term.dtype)


@implements(np.std)
def std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Term:
    return apply(np.sqrt, var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Term:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    term, shares = array_of(a), array_of(weights)
    dtype = np.result_type(floating(term).dtype, shares.dtype)
    term, shares = cast(term, dtype), cast(shares, dtype)
    chosen = some_axes(axis, term.ndim)
    matched = range(term.ndim) if shares.ndim == term.ndim else chosen
    message = "the weights must have the shape of the array, or its length along the axis"
    if shares.ndim != len(matched):
        raise fault(message)
    for at, other in enumerate(matched):
        shares = axes.provided(
            shares, axes.length(shares, at), "==", axes.length(term, other), message
        )
    if shares.ndim < term.ndim:
        shares = axes.as_row(shares) if chosen == (1,) else axes.as_column(shares)
    scale = total(shares, chosen, keepdims=keepdims)
    scale = axes.only_if(scale, all_true(scale).node, "the weights sum to zero")
    weighted = total(apply(np.multiply, term, shares), chosen, keepdims=keepdims)
    return apply(np.divide, weighted, scale)


def _is_number(term: Term) -> Term:
    return apply(np.equal, term, term)


@implements(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Term:
    return total(without_nan(a, 0), axis, dtype, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    if (term := array_of(a)).dtype.kind != "f":
        return mean(term, axis, keepdims=keepdims)
    count = total(_is_number(term), axis, term.dtype, keepdims=keepdims)
    return apply(np.divide, nansum(term, axis, keepdims=keepdims), count)


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Term:
    if (term := array_of(a)).dtype.kind != "f":
        return var(term, axis, ddof=ddof, keepdims=keepdims)
    counted = _is_number(term)
    deviations = where(counted, apply(np.subtract, term, nanmean(term, axis, keepdims=True)), 0)
    squares = total(apply(np.square, deviations), axis, keepdims=keepdims)
    freedom = _freedom(total(counted, axis, keepdims=keepdims), ddof)
    return cast(where(freedom, apply(np.divide, squares, freedom), math.nan), term.dtype)


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Term:
    return apply(np.sqrt, nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _extreme_number(op: str, identity: float, a: Any, axis: Any, keepdims: bool) -> Term:
    found = extreme(op, without_nan(term := array_of(a), identity), axis, keepdims)
    if term.dtype.kind != "f":
        return found
    return where(any_true(_is_number(term), axis, keepdims=keepdims), found, math.nan)


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _extreme_number("max", -math.inf, a, axis, keepdims)


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _extreme_number("min", math.inf, a, axis, keepdims)


def _variables_in_columns(value: Any, rowvar: bool) -> Term:
    term = cast(array_of(value), FLOAT)._replace(sparse=False)
    matrix: Term = atleast_2d(term)
    return transpose(matrix) if rowvar or term.ndim < 2 else matrix


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Term:
    samples = _variables_in_columns(m, rowvar)
    if y is not None:
        others = _variables_in_columns(y, rowvar or array_of(y).shape[:1] == (1,))
        samples = concatenate([samples, others], 1)
    centred = apply(np.subtract, samples, mean(samples, 0))
    freedom = _freedom(axes.length(samples, 0), int(not bias) if ddof is None else ddof)
    result = apply(np.divide, matmul(transpose(centred), centred), freedom)
    return squeeze(result) if result.shape == (1, 1) else result


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Term:
    if not (covariances := cov(x, y, rowvar)).shape:
        return apply(np.divide, covariances, covariances)
    spreads = apply(np.sqrt, diagonal(covariances))
    scaled = apply(np.divide, apply(np.divide, covariances, axes.as_column(spreads)), spreads)
    return clip(scaled, -1, 1)


def _same(a: Term, b: Term, equal_nan: bool) -> Term:
    equal = apply(np.equal, a, b)
    if not equal_nan:
        return equal
    return apply(np.logical_or, equal, apply(np.logical_and, *[apply(np.isnan, x) for x in (a, b)]))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Term:
    x, y = (cast(array_of(value), FLOAT) for value in (a, b))
    allowed = apply(np.add, atol, apply(np.multiply, rtol, apply(np.absolute, y)))
    near = apply(np.less_equal, apply(np.absolute, apply(np.subtract, x, y)), allowed)
    near = apply(np.logical_and, near, apply(np.isfinite, y))
    return apply(np.logical_or, near, _same(x, y, equal_nan))


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Term:
    return all_true(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Term:
    x, y = array_of(a1), array_of(a2)
    if x.ndim != y.ndim or any(map(differ, x.shape, y.shape)):
        return term_of(False)
    alike = term_of(True)
    for at in range(x.ndim):
        if None in (x.shape[at], y.shape[at]):  # both are cut to a length that they have
            pair = axes.length(x, at), axes.length(y, at)
            alike = apply(np.logical_and, alike, apply(np.equal, *pair))
            x, y = (along(z, at, slice(apply(np.minimum, *pair))) for z in (x, y))
    return apply(np.logical_and, alike, all_true(_same(x, y, equal_nan)))
