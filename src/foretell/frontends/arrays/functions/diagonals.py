"""Diagonals and triangles."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.elementwise import apply, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import along, array_of, fault, length, positions
from foretell.frontends.arrays.functions.filling import broadcast_to
from foretell.frontends.arrays.functions.joining import pad
from foretell.frontends.arrays.functions.reductions import total
from foretell.frontends.arrays.implementations import Viewing, implements
from foretell.frontends.arrays.nodes import node
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.views import read_only


def _square_from(a: Any, offset: int, axis1: int, axis2: int) -> Term:
    """The square part whose main diagonal is the one that is meant."""
    term = array_of(a)
    if term.ndim != 2 or axes.one_axis(axis1, 2) == axes.one_axis(axis2, 2):
        raise fault("a diagonal needs an array of two dimensions, and both of its axes")
    shift = operator.index(offset) * (-1 if axis1 % 2 else 1)
    term = along(term, int(shift > 0), slice(abs(shift), None))
    if None in term.shape:
        side: Any = _shorter(term)
    else:
        side = min(x or 0 for x in term.shape)
    return along(along(term, 0, slice(side)), 1, slice(side))


def _shorter(term: Term) -> Term:
    return apply(np.minimum, *axes.lengths(term))


@implements(np.diagonal, view=Viewing(read_only))
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Term:
    square = _square_from(a, offset, axis1, axis2)
    cells = square.moved(node("diag", square.node), square.shape[:1])
    strides = layouts.strides_of(array_of(a))
    return cells._replace(strides=strides and (sum(strides),))


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Term:
    if dtype is not None or array_of(a).dtype.kind != "f":
        return total(diagonal(a, offset, axis1, axis2), dtype=dtype)
    square = _square_from(a, offset, axis1, axis2)
    return Term(node("trace", square.node), (), square.dtype)


@implements(np.diag, view=Viewing(read_only, lambda base, *_, **__: base.ndim == 1))
def diag(v: Any, k: int = 0) -> Term:
    if (term := array_of(v)).ndim != 1:
        return diagonal(term, k)
    square = Term(node("diag", term.column()), term.shape * 2, term.dtype)
    above, below = max(k, 0), max(-k, 0)
    return pad(square, ((below, above), (above, below))) if k else square


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    term, values = array_of(a), array_of(val)
    if term.ndim != 2:
        raise fault("fill_diagonal needs an array of two dimensions")
    side = _shorter(term) if None in term.shape else array_of(min(x or 0 for x in term.shape))
    steps = positions(side)
    if values.shape:  # they repeat, if there are too few
        values = axes.flat(values)
        values = along(values, 0, apply(np.mod, steps, length(values, 0)))
    a[steps, steps] = values


def _register_indices(function: Any) -> None:
    """It needs only the shape."""
    implements(function)(lambda arr, *k, **named: function(_stand_in(arr), *k, **named))


def _stand_in(array: Any) -> Any:
    return np.broadcast_to(False, array.shape)


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _register_indices(_function)


def _triangle(m: Any, k: int, *, lower: bool) -> Term:
    if not (term := array_of(m)).shape:
        raise fault("a triangle needs an array of at least one dimension")
    if term.ndim == 1:
        term = broadcast_to(term, [length(term, 0)] * 2)
    if k in (0, -1 if lower else 1):
        made = node("lower.tri" if lower else "upper.tri", term.node, k == 0, True)
        return Term(made, term.shape, term.dtype, sparse=term.sparse)
    rows, cols = map(positions, axes.lengths(term))
    ends = apply(np.add, axes.as_column(rows), k)
    inside = apply(np.less_equal if lower else np.greater_equal, cols, ends)
    return where(inside, term, term.dtype.type(0))._replace(sparse=term.sparse)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Term:
    return _triangle(m, k, lower=True)


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Term:
    return _triangle(m, k, lower=False)
