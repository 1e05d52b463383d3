"""Diagonals and triangles."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import along, array_of, length, positions, shape_error
from foretell.frontends.arrays.functions.filling import broadcast_to, by_diagonal
from foretell.frontends.arrays.functions.padding import pad
from foretell.frontends.arrays.functions.reductions import total
from foretell.frontends.arrays.functions.shapes import moveaxis
from foretell.frontends.arrays.implementations import ViewRule, implements
from foretell.frontends.arrays.index_keys import parse_key
from foretell.frontends.arrays.indexing import select
from foretell.frontends.arrays.terms import PACKED, Term
from foretell.frontends.arrays.views import read_only


def _square_from(a: Any, offset: int, axis1: int, axis2: int) -> Term:
    """The square part whose main diagonal is the one that is meant, on the last two axes."""
    if (term := array_of(a)).ndim < 2:
        raise shape_error("a diagonal needs an array of at least two dimensions")
    pair, shift = axes.listed_axes((axis1, axis2), term.ndim), operator.index(offset)
    term, shift = moveaxis(term, sorted(pair), (-2, -1)), shift if pair[0] < pair[1] else -shift
    term = along(term, term.ndim - 1 - (shift <= 0), slice(abs(shift), None))
    side = _shorter(term)
    return select(term, parse_key(term, (..., slice(side), slice(side))))


def _shorter(term: Term) -> Term:
    return axes.length_arithmetic(np.minimum, *axes.lengths(term)[-2:])


@implements(np.diagonal, view=ViewRule(read_only))
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Term:
    square = _square_from(a, offset, axis1, axis2)
    steps = positions(length(square, square.ndim - 1))
    elements = select(square, parse_key(square, (..., steps, steps)))
    strides = layouts.strides_of(square)
    return elements._replace(strides=strides and (*strides[:-2], sum(strides[-2:])))


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Term:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.diag, view=ViewRule(read_only, lambda base, *_, **__: base.ndim == 1))
def diag(v: Any, k: int = 0) -> Term:
    if (term := array_of(v)).ndim > 2:
        raise shape_error("diag needs an array of one or two dimensions")
    return diagflat(term, k) if term.ndim == 1 else diagonal(term, k)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Term:
    term = axes.flat(array_of(v))
    square = where(by_diagonal(np.equal, axes.lengths(term) * 2, 0), term, term.dtype.type(0))
    above, below = max(k, 0), max(-k, 0)
    return pad(square, ((below, above), (above, below)))._replace(strides=PACKED)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    term, values = array_of(a), term_of(val)
    if term.ndim < 2:
        raise shape_error("fill_diagonal needs an array of at least two dimensions")
    side = _shorter(term)
    for other in axes.lengths(term) if term.ndim > 2 else ():
        side = axes.provided(side, other, "==", side, "all its axes must have the same length")
    steps = positions(side)
    if 0 in values.shape:
        return
    if values.shape:  # the values repeat if there are too few
        values = axes.flat(values)
        values = along(values, 0, apply(np.mod, steps, length(values, 0)))
    a[(steps,) * term.ndim] = values


def _register_indices(function: Any) -> None:
    """Registers a function that needs only its argument's shape."""
    implements(function)(lambda arr, *k, **named: function(_stand_in(arr), *k, **named))


def _stand_in(array: Any) -> Any:
    return np.broadcast_to(False, array.shape)


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _register_indices(_function)


def _triangle(m: Any, k: int, *, lower: bool) -> Term:
    if not (term := array_of(m)).shape:
        raise shape_error("a triangle needs an array of at least one dimension")
    if term.ndim == 1:
        term = broadcast_to(term, [length(term, 0)] * 2)
    comparison = np.less_equal if lower else np.greater_equal
    inside = by_diagonal(comparison, axes.lengths(term)[-2:], k)
    return where(inside, term, term.dtype.type(0)).sparse_if(term.sparse)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Term:
    return _triangle(m, k, lower=True)


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Term:
    return _triangle(m, k, lower=False)
