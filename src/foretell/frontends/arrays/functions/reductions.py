"""Sums, extremes and other folds along axes, and their running forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions.axes import (
    array_of,
    axis_or_first,
    cell_count,
    flat,
    floating,
    is_sequence,
    one_axis,
    provided,
    some_axes,
    stored_axis,
)
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.integers import BEYOND
from foretell.frontends.arrays.nodes import node, transposed
from foretell.frontends.arrays.terms import (
    BOOL,
    EXACT_INTEGERS,
    INT,
    Term,
    exact,
    scalar,
    unsupported,
)

_BY_LINE = {"sum": "Sums", "mean": "Means", "prod": "Prods", "min": "Mins", "max": "Maxs"}
_BY_LINE["var"] = "Vars"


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


def _accumulator(a: Any, dtype: Any) -> Term:
    term = array_of(a)
    wider = {"b": INT, "i": INT, "u": np.dtype(np.uint64)}.get(term.dtype.kind, term.dtype)
    return cast(term, wider if dtype is None else dtype)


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
    term = _accumulator(a, dtype)
    if where is not True:
        term = elementwise.where(_mask(where, term), term, term.dtype.type(0))
    axes = reduced_axes(term, axis)
    return _added(lambda x: folded("sum", x, axes, keepdims), term, cell_count(term, axes), "sum")


@implements(np.prod)
def product(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Term:
    term = _accumulator(a, dtype)
    return _multiplied(folded("prod", term, reduced_axes(term, axis), keepdims), term, "prod")


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Term:
    term = floating(a) if dtype is None else cast(array_of(a), dtype)
    if term.dtype.kind != "f":
        raise unsupported(f"a mean in the dtype {term.dtype}")
    if where is not True:
        count = total(_mask(where, term), axis, term.dtype, keepdims=keepdims)
        return apply(np.divide, total(term, axis, keepdims=keepdims, where=where), count)
    return folded("mean", term, some_axes(axis, term.ndim), keepdims)


def extreme(op: str, a: Any, axis: Any, keepdims: bool, initial: Any = None) -> Term:
    term = array_of(a)
    axes = reduced_axes(term, axis)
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
    return total(a, axis, BOOL, keepdims=keepdims)


@implements(np.all)
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    """By counting, so that a sparse matrix is not negated."""
    term = cast(array_of(a), BOOL)
    axes = reduced_axes(term, axis)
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
    term, at = _lines(_accumulator(a, dtype), axis)
    return _added(lambda x: _running("cumsum", x, at), term, cell_count(term, [at]), "cumsum")


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    term, at = _lines(_accumulator(a, dtype), axis)
    return _multiplied(_running("cumprod", term, at), term, "cumprod")


def _running_extreme(op: str) -> Callable[..., Term]:
    def accumulate(array: Any, axis: Any = 0) -> Term:
        term = array_of(array)
        at = one_axis(0 if axis is None and term.ndim == 1 else axis, term.ndim)
        return _running(op, term, at)._replace(limits=term.limits)

    return accumulate


implements(np.maximum.accumulate)(_running_extreme("cummax"))
implements(np.minimum.accumulate)(_running_extreme("cummin"))


def without_nan(a: Any, instead: float) -> Term:
    term = array_of(a)
    is_float = term.dtype.kind == "f"
    return elementwise.where(apply(np.isnan, term), instead, term) if is_float else term
