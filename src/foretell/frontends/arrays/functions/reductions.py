"""Sums, extremes and other folds along axes, and their running forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise
from foretell.frontends.arrays.conversion import require_numeric, term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions.axes import (
    array_of,
    axis_or_first,
    cell_count,
    flat,
    is_sequence,
    known,
    lengths,
    one_axis,
    permuted,
    provided,
    rearranged,
    some_axes,
    stored_axis,
)
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.integers import BEYOND
from foretell.frontends.arrays.nodes import node, number, transposed
from foretell.frontends.arrays.terms import (
    BOOL,
    EXACT_INTEGERS,
    FLOAT,
    INT,
    Term,
    exact,
    scalar,
    unsupported,
)
from foretell.frontends.arrays.typed import call, suits_matrices
from foretell.ops.core.family import axes_text
from foretell.ops.core.reductions import ARGMAX, ARGMIN, REDUCE, SCAN
from foretell.ops.core.shapes import CONCATENATE

_BY_LINE = {"sum": "Sums", "mean": "Means", "prod": "Prods", "min": "Mins", "max": "Maxs"}
_BY_LINE["var"] = "Vars"
_RUNNING_EXTREMES = {"maximum": "cummax", "minimum": "cummin"}
_IN_ANY_ORDER = ("minimum", "maximum", "fmin", "fmax")


def reduced_axes(term: Term, axis: Any) -> tuple[int, ...]:
    """NumPy's ufuncs let an array with no dimensions have an axis 0."""
    if not term.shape and not is_sequence(axis) and axis in (0, -1):
        return ()
    return some_axes(axis, term.ndim)


def folded(op: str, term: Term, axes: tuple[int, ...], keepdims: bool) -> Term:
    """By DML's aggregate `op`. An integer result still needs `exact` or `scalar`."""
    shape = tuple(1 if at in axes else x for at, x in enumerate(term.shape))
    if not axes:
        return Term(term.node, shape, term.dtype, term.is_row)
    if len(axes) == term.ndim:
        total = Term(node(op, term.node), (), term.dtype)
        return Term(total.column(), shape, term.dtype) if keepdims else total
    lines = node(f"{('col', 'row')[axes[0]]}{_BY_LINE[op]}", term.node)
    if keepdims:
        return Term(lines, shape, term.dtype)
    return Term(lines, (term.shape[1 - axes[0]],), term.dtype, is_row=axes[0] == 0)


def _accumulator(term: Term, dtype: Any) -> np.dtype[Any]:
    wider = {"b": INT, "i": INT, "u": np.dtype(np.uint64)}.get(term.dtype.kind, term.dtype)
    return wider if dtype is None else require_numeric(dtype)


def _reduced(
    name: str, term: Term, axes: tuple[int, ...], dtype: np.dtype[Any], keepdims: bool
) -> Term:
    made: Term = call(REDUCE, _for(term, dtype), name, axes_text(axes), dtype.name, bool(keepdims))
    return made


def _scanned(name: str, term: Term, axis: int, dtype: np.dtype[Any]) -> Term:
    made: Term = call(SCAN, _for(term, dtype), name, axis, dtype.name)
    return made


def _for(term: Term, dtype: np.dtype[Any]) -> Term:
    """NumPy widens as it goes, which saves a copy."""
    return term if np.can_cast(term.dtype, dtype) else cast(term, dtype)


def _adds_as_a_matrix(term: Term, axes: Sequence[int], dtype: np.dtype[Any]) -> bool:
    bounds = None
    if term.dtype.kind in "biu":
        count, (least, most) = cell_count(term, axes).bounds[1], term.bounds
        bounds = count * min(least, 0), count * max(most, 0)
    return suits_matrices([term], term.dtype, dtype, bounds=bounds)


def _added(fold: Callable[[Term], Term], term: Term, count: Term, name: str) -> Term:
    result = fold(term)
    if term.dtype.kind == "f":
        return result
    if term.dtype == BOOL:
        return result._replace(node=node("!=", result.node, 0))
    least, most = (count.bounds[1] * x for x in (min(term.bounds[0], 0), max(term.bounds[1], 0)))
    if least < 0 and max(-least, most) > EXACT_INTEGERS:  # a partial sum may be rounded
        sizes = fold(term._replace(node=node("abs", term.node)))
        result = result._replace(node=node("<exact sum>", result.node, sizes.node, name))
        least, most = max(least, -EXACT_INTEGERS), min(most, EXACT_INTEGERS)
    return exact(result, least, most, name)


def _multiplied(result: Term, term: Term, name: str) -> Term:
    if term.dtype.kind not in "iu":
        return result
    most = 1 if max(map(abs, term.bounds)) <= 1 else BEYOND
    return exact(result, -most if term.bounds[0] < 0 else 0, most, name)


def _mask(where: Any, term: Term) -> Term:
    sides = [term.length(axis) for axis in range(term.ndim)]
    return elementwise.broadcast_to(elementwise.mask_of(where), term.shape, sides)


@implements(np.sum)
def total(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Term:
    dtype = _accumulator(term := array_of(a), dtype)
    if where is not True:
        term = elementwise.where(_mask(where, term), term, term.dtype.type(0))
    axes = reduced_axes(term, axis)
    if not _adds_as_a_matrix(term, axes, dtype):
        return _reduced("add", term, axes, dtype, keepdims)
    term = cast(term, dtype)
    return _added(lambda x: folded("sum", x, axes, keepdims), term, cell_count(term, axes), "sum")


@implements(np.prod)
def product(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Term:
    dtype, axes = _accumulator(term := array_of(a), dtype), reduced_axes(term, axis)
    if not suits_matrices([term], term.dtype, dtype):
        return _reduced("multiply", term, axes, dtype, keepdims)
    term = cast(term, dtype)
    return _multiplied(folded("prod", term, axes, keepdims), term, "prod")


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Term:
    term = array_of(a)
    wanted = require_numeric(dtype or (term.dtype if term.dtype.kind in "fc" else FLOAT))
    if wanted.kind not in "fc":
        raise unsupported(f"a mean in the dtype {wanted}")
    axes = some_axes(axis, term.ndim)
    if where is True and suits_matrices([term], wanted):
        return folded("mean", cast(term, wanted), axes, keepdims)
    summed = np.dtype(np.float32) if dtype is None and wanted == np.float16 else wanted
    count = cell_count(term, axes)
    if where is not True:
        count = total(_mask(where, term), axis, summed, keepdims=keepdims)
    sums = total(term, axis, summed, keepdims=keepdims, where=where)
    return cast(apply(np.divide, sums, count), wanted)


def _from_initial(
    ufunc: Any,
    term: Term,
    axes: tuple[int, ...],
    dtype: np.dtype[Any],
    keepdims: bool,
    initial: Any,
) -> Term:
    if initial is None:
        return _reduced(ufunc.__name__, term, axes, dtype, keepdims)
    first, sides = cast(array_of(initial), dtype), lengths(term)
    if known(cell_count(term, axes)) and ufunc.__name__ in _IN_ANY_ORDER:
        return apply(ufunc, first, _reduced(ufunc.__name__, term, axes, dtype, keepdims))
    # It goes before the elements, which may be none.
    others = [at for at in range(term.ndim) if at not in axes]
    kept = [sides[at] for at in others]
    lines = rearranged(permuted(term, [*others, *axes]), [*kept, cell_count(term, axes)])
    shape = (*lines.shape[:-1], 1)
    column = elementwise.broadcast_to(first, shape, [*[x.node for x in kept], number(1)])
    joined = call(CONCATENATE, len(kept), column, cast(lines, dtype))
    result = _reduced(ufunc.__name__, joined, (len(kept),), dtype, False)
    ones = [term_of(1) if at in axes else x for at, x in enumerate(sides)]
    return rearranged(result, ones) if keepdims else result


def _folding_dtype(ufunc: Any, term: Term, dtype: Any, method: str) -> np.dtype[Any]:
    """As NumPy finds it, which also refuses what it cannot fold."""
    apply(ufunc, *[np.ones((), term.dtype if dtype is None else dtype)] * 2)
    try:
        return require_numeric(getattr(ufunc, method)(np.ones(2, term.dtype), dtype=dtype).dtype)
    except TypeError as error:
        raise unsupported(f"this np.{ufunc.__name__}.{method}", str(error)) from None


@implements(np.ufunc.reduce)
def reduce_by(
    ufunc: Any,
    array: Any,
    axis: Any,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Term:
    dtype = _folding_dtype(ufunc, term := array_of(array), dtype, "reduce")
    return _from_initial(ufunc, term, reduced_axes(term, axis), dtype, keepdims, initial)


def extreme(op: str, a: Any, axis: Any, keepdims: bool, initial: Any = None) -> Term:
    term = array_of(a)
    axes = reduced_axes(term, axis)
    bounds = term.bounds if term.dtype.kind in "iu" else None
    if not suits_matrices([term], term.dtype, bounds=bounds):
        return _from_initial(getattr(np, f"{op}imum"), term, axes, term.dtype, keepdims, initial)
    result = folded(op, term, axes, keepdims)
    ends = [term]
    if initial is None:
        message = f"zero-size array to reduction operation {op}imum which has no identity"
        result = provided(result, cell_count(term, axes), ">", 0, message)
    else:
        ends.append(cast(array_of(initial), term.dtype))
        result = result._replace(node=node(f"p{op}", result.node, ends[1].node))
    if term.dtype.kind not in "iu":
        return result
    return exact(result, min(x.bounds[0] for x in ends), max(x.bounds[1] for x in ends), op)


@implements(np.max, np.amax)
def greatest(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Term:
    return extreme("max", a, axis, keepdims, initial)


@implements(np.min, np.amin)
def least(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Term:
    return extreme("min", a, axis, keepdims, initial)


@implements(np.ptp)
def spread(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return apply(np.subtract, *[extreme(op, a, axis, keepdims) for op in ("max", "min")])


def _position_of(op: str, a: Any, axis: Any, keepdims: bool) -> Term:
    whole = array_of(a)
    term = flat(whole) if axis is None or not whole.shape else whole
    at = axis_or_first(axis, term.ndim)
    count = cell_count(term, [at])
    if term.is_typed:
        located: Term = call(ARGMAX if op == "argmax" else ARGMIN, term, at, bool(keepdims))
        if keepdims and term.ndim != whole.ndim:
            located = rearranged(located, [term_of(1)] * whole.ndim)
        return located._replace(limits=(0, count.bounds[1] - 1))
    term = provided(term, count, ">", 0, f"attempt to get {op} of an empty sequence")
    found = node(f"<{op}>", term.node, stored_axis(term, at))
    shape = tuple(1 if x == at or term.ndim == 1 else n for x, n in enumerate(whole.shape))
    if keepdims and shape:
        result = Term(found, shape, INT)
    elif term.ndim == 1:
        result = scalar(node("as.scalar", found), INT)
    else:
        result = Term(found, (term.shape[1 - at],), INT, is_row=at == 0)
    return result._replace(limits=(0, count.bounds[1] - 1))


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _position_of("argmax", a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _position_of("argmin", a, axis, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return total(cast(array_of(a), BOOL), axis, keepdims=keepdims)


@implements(np.any)
def any_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    if (term := cast(array_of(a), BOOL)).is_typed:
        return _reduced("logical_or", term, reduced_axes(term, axis), BOOL, keepdims)
    return total(term, axis, BOOL, keepdims=keepdims)


@implements(np.all)
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    """By counting, so that a sparse matrix is not negated."""
    term = cast(array_of(a), BOOL)
    axes = reduced_axes(term, axis)
    if term.is_typed:
        return _reduced("logical_and", term, axes, BOOL, keepdims)
    counts = folded("sum", term, axes, keepdims)
    return counts._replace(node=node("==", counts.node, cell_count(term, axes).node))


def _running(op: str, term: Term, axis: int) -> Term:
    if stored_axis(term, axis) == 0:
        made = node(op, term.node)
    elif op == "cumsum":
        made = node("rowcumsum", term.node)
    else:
        made = transposed(node(op, transposed(term.node)))
    return Term(made, term.shape, term.dtype, term.is_row)


def _lines(term: Term, axis: Any) -> tuple[Term, int]:
    term = flat(term) if axis is None or not term.shape else term
    return term, axis_or_first(axis, term.ndim)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    term, at = _lines(array_of(a), axis)
    if not _adds_as_a_matrix(term, [at], dtype := _accumulator(term, dtype)):
        return _scanned("add", term, at, dtype)
    term = cast(term, dtype)
    return _added(lambda x: _running("cumsum", x, at), term, cell_count(term, [at]), "cumsum")


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    term, at = _lines(array_of(a), axis)
    if not suits_matrices([term], term.dtype, dtype := _accumulator(term, dtype)):
        return _scanned("multiply", term, at, dtype)
    term = cast(term, dtype)
    return _multiplied(_running("cumprod", term, at), term, "cumprod")


@implements(np.ufunc.accumulate)
def accumulate_by(ufunc: Any, array: Any, axis: Any, dtype: Any = None) -> Term:
    term, name = array_of(array), ufunc.__name__
    at = one_axis(0 if axis is None and term.ndim == 1 else axis, term.ndim)
    dtype = _folding_dtype(ufunc, term, dtype, "accumulate")
    if name in _RUNNING_EXTREMES and dtype == term.dtype and not term.is_typed:
        return _running(_RUNNING_EXTREMES[name], term, at)._replace(limits=term.limits)
    return _scanned(name, term, at, dtype)


def without_nan(a: Any, instead: float) -> Term:
    term = array_of(a)
    is_float = term.dtype.kind in "fc"
    return elementwise.where(apply(np.isnan, term), instead, term) if is_float else term
