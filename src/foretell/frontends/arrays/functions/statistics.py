"""Variances, weighted means, covariances, comparisons, and reductions that ignore NaN."""

from __future__ import annotations

import math
from functools import wraps
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import operand_terms, term_of
from foretell.frontends.arrays.elementwise import (
    apply,
    cast,
    real_part,
    squared_magnitude,
    where,
)
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    element_count,
    floating,
    shape_error,
    some_axes,
)
from foretell.frontends.arrays.functions.diagonals import diagonal
from foretell.frontends.arrays.functions.elementwise import by_parts, clip
from foretell.frontends.arrays.functions.joining import concatenate
from foretell.frontends.arrays.functions.products import conjugated, matmul
from foretell.frontends.arrays.functions.reductions import (
    all_true,
    count_where,
    extreme,
    mean,
    product,
    reduce_by,
    reduced_axes,
    share_of,
    total,
    without_nan,
)
from foretell.frontends.arrays.functions.shapes import atleast_2d, squeeze, transpose
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import BOOL, FLOAT, Term, differ, unsupported


def _freedom(count: Term, ddof: Any) -> Term:
    return apply(np.maximum, apply(np.subtract, cast(count, FLOAT), ddof), 0.0)


def _summed_in(term: Term, dtype: Any) -> np.dtype[Any]:
    wanted: np.dtype[Any] = floating(term).dtype if dtype is None else np.dtype(dtype)
    if wanted.kind not in "fc" or (term.dtype.kind == "c" and wanted.kind == "f"):
        raise unsupported(f"a mean or a variance of {term.dtype} in the dtype {wanted}")
    return wanted


def _lost_degrees(ddof: Any, correction: Any) -> Any:
    if correction is not None and not (type(ddof) is int and ddof == 0):
        raise shape_error("give either ddof or correction")
    return ddof if correction is None else correction


@implements(np.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False,
    where: Any = True, mean: Any = None, correction: Any = None,
) -> Term:  # fmt: skip
    term, ddof = array_of(a), _lost_degrees(ddof, correction)
    wanted = _summed_in(term, dtype)
    chosen = some_axes(axis, term.ndim) if where is True else reduced_axes(term, axis)
    count = count_where(where, term, chosen, keepdims)
    if term.sparse and where is True and mean is None:
        return cast(_sparse_variance(cast(term, FLOAT), chosen, keepdims, count, ddof), wanted)
    if mean is None:
        sums = total(term, chosen, wanted, keepdims=True, where=where)
        mean = share_of(sums, count_where(where, term, chosen, True))
    squares = squared_magnitude(apply(np.subtract, term, mean))
    dtype = wanted if term.dtype.kind in "biu" else dtype
    sums = total(squares, chosen, dtype, keepdims=keepdims, where=where)
    return share_of(sums, _freedom(count, ddof))


def _sparse_variance(
    term: Term, chosen: tuple[int, ...], keepdims: bool, count: Term, ddof: Any
) -> Term:
    """The variance of a sparse array. Its zeros all deviate equally, so they are only counted."""
    centres, stored = mean(term, chosen, keepdims=True), cast(term, BOOL)
    deviations = apply(np.subtract, term, apply(np.multiply, stored, centres))
    zeros = apply(np.subtract, count, total(stored, chosen, FLOAT, keepdims=True))
    at_zeros = where(zeros, apply(np.multiply, zeros, apply(np.square, centres)), 0.0)
    sums = apply(np.add, total(apply(np.square, deviations), chosen, keepdims=True), at_zeros)
    sums = axes.rearranged(sums, axes.lengths_left(term, chosen, keepdims))
    return share_of(sums, _freedom(count, ddof))


@implements(np.std)
@wraps(var, assigned=())
def std(*args: Any, **options: Any) -> Term:
    return apply(np.sqrt, var(*args, **options))


def _weights_for(term: Term, weights: Term, axis: Any) -> Term:
    """The weights, reshaped to broadcast. They must have the array's shape, or that of the axes."""
    is_whole = weights.ndim == term.ndim and not any(map(differ, weights.shape, term.shape))
    matched = [*range(term.ndim)] if is_whole or axis is None else axes.listed_axes(axis, term.ndim)
    message = "the weights must have the shape of the array, or its length along the axis"
    if weights.ndim != len(matched):
        raise shape_error(message)
    for at, other in enumerate(matched):
        sides = axes.length(weights, at), axes.length(term, other)
        weights = axes.provided(weights, sides[0], "==", sides[1], message)
    others = [at for at in range(term.ndim) if at not in matched]
    ordered = axes.permuted(weights, np.argsort(matched).tolist())
    return axes.rearranged(ordered, axes.lengths_left(term, others, True)) if others else ordered


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Term | tuple[Term, Term]:
    chosen = some_axes(axis, (term := array_of(a)).ndim)
    if weights is None:
        result = mean(term, axis, keepdims=keepdims)
        result = axes.provided(result, element_count(result), ">", 0, "there is nothing to average")
        scale = cast(element_count(term, chosen), result.dtype)
    else:
        dtype = np.result_type(floating(term).dtype, array_of(weights).dtype)
        term, shares = cast(term, dtype), cast(_weights_for(term, array_of(weights), axis), dtype)
        scale = total(shares, chosen, keepdims=keepdims)
        scale = axes.only_if(scale, all_true(scale).node, "the weights sum to zero")
        weighted = total(apply(np.multiply, term, shares), chosen, keepdims=keepdims)
        result = apply(np.divide, weighted, scale)
    return (result, axes.widened(scale, axes.lengths(result))) if returned else result


def _is_number(term: Term) -> Term:
    return apply(np.equal, term, term)


@implements(np.nansum)
@wraps(total, assigned=())
def nansum(a: Any, *args: Any, **options: Any) -> Term:
    return total(without_nan(a, 0), *args, **options)


@implements(np.nanprod)
@wraps(product, assigned=())
def nanprod(a: Any, *args: Any, **options: Any) -> Term:
    return product(without_nan(a, 1), *args, **options)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Term:
    if (term := array_of(a)).dtype.kind not in "fc":
        return mean(term, axis, dtype, keepdims=keepdims)
    count = total(_is_number(term), axis, FLOAT, keepdims=keepdims)
    return share_of(nansum(term, axis, _summed_in(term, dtype), keepdims=keepdims), count)


@implements(np.nanvar)
def nanvar(
    a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, correction: Any = None
) -> Term:
    term, ddof = array_of(a), _lost_degrees(ddof, correction)
    if term.dtype.kind not in "fc":
        return var(term, axis, ddof=ddof, keepdims=keepdims)
    counted = _is_number(term)
    deviations = where(counted, apply(np.subtract, term, nanmean(term, axis, keepdims=True)), 0)
    squares = total(squared_magnitude(deviations), axis, keepdims=keepdims)
    freedom = _freedom(total(counted, axis, keepdims=keepdims), ddof)
    return where(freedom, share_of(squares, freedom), math.nan)


@implements(np.nanstd)
@wraps(nanvar, assigned=())
def nanstd(*args: Any, **options: Any) -> Term:
    return apply(np.sqrt, nanvar(*args, **options))


def _extreme_number(op: str, a: Any, axis: Any, keepdims: bool) -> Term:
    if (term := array_of(a)).dtype.kind not in "fc":
        return extreme(op, term, axis, keepdims)
    return reduce_by(getattr(np, f"f{op}"), term, axis, keepdims=keepdims)


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _extreme_number("max", a, axis, keepdims)


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _extreme_number("min", a, axis, keepdims)


def _variables_in_columns(value: Any, rowvar: bool) -> Term:
    if (term := array_of(value)).ndim > 2:
        raise shape_error("a covariance needs arrays of at most two dimensions")
    matrix: Term = atleast_2d(
        cast(term, np.promote_types(term.dtype, FLOAT))._replace(sparse=False)
    )
    return transpose(matrix) if rowvar or term.ndim < 2 else matrix


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Term:
    samples = _variables_in_columns(m, rowvar)
    if y is not None and samples.shape[1] != 0:
        others = _variables_in_columns(y, rowvar or array_of(y).shape[:1] == (1,))
        samples = concatenate([samples, others], 1)
    centred = apply(np.subtract, samples, mean(samples, 0))
    freedom = _freedom(axes.length(samples, 0), int(not bias) if ddof is None else ddof)
    result = apply(np.divide, matmul(transpose(centred), conjugated(centred)), freedom)
    return squeeze(result) if result.shape == (1, 1) else result


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Term:
    if not (covariances := cov(x, y, rowvar)).shape:
        return apply(np.divide, covariances, covariances)
    spreads = apply(np.sqrt, real_part(diagonal(covariances)))
    scaled = apply(np.divide, apply(np.divide, covariances, axes.as_column(spreads)), spreads)
    return by_parts(lambda part: clip(part, -1, 1), scaled)


def _same(a: Term, b: Term, equal_nan: bool) -> Term:
    equal = apply(np.equal, a, b)
    if not equal_nan:
        return equal
    return apply(np.logical_or, equal, apply(np.logical_and, *[apply(np.isnan, x) for x in (a, b)]))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Term:
    x, y = operand_terms((a, b, 0.0))[:2]
    y = y if y.dtype.kind in "fc" else cast(y, FLOAT)._replace(weak=y.weak)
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
        if None in (x.shape[at], y.shape[at]):  # cut both to the shorter length
            pair = axes.length(x, at), axes.length(y, at)
            alike = apply(np.logical_and, alike, apply(np.equal, *pair))
            x, y = (along(z, at, slice(apply(np.minimum, *pair))) for z in (x, y))
    return apply(np.logical_and, alike, all_true(_same(x, y, equal_nan)))
