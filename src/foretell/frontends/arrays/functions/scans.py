"""Running sums, products and other folds along an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.elementwise import cast
from foretell.frontends.arrays.functions.axes import (
    array_of,
    cell_count,
    lines_along,
    one_axis,
    stored_axis,
)
from foretell.frontends.arrays.functions.matrix_folds import added, adds_as_a_matrix, multiplied
from foretell.frontends.arrays.functions.reductions import (
    accumulator,
    folding_dtype,
    operand_for,
    without_nan,
)
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.nodes import node, transposed
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.typed import call, suits_matrices
from foretell.ops.core.reductions import SCAN

_RUNNING_EXTREMES = {"maximum": "cummax", "minimum": "cummin"}


def _scanned(name: str, term: Term, axis: int, dtype: np.dtype[Any]) -> Term:
    made: Term = call(SCAN, operand_for(term, dtype), name, axis, dtype.name)
    return layouts.like(made, term)


def _running(op: str, term: Term, axis: int) -> Term:
    if stored_axis(term, axis) == 0:
        made = node(op, term.node)
    elif op == "cumsum":
        made = node("rowcumsum", term.node)
    else:
        made = transposed(node(op, transposed(term.node)))
    return layouts.like(Term(made, term.shape, term.dtype, term.is_row), term)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    term, at = lines_along(a, axis)
    if not adds_as_a_matrix(term, [at], dtype := accumulator(term, dtype)):
        return _scanned("add", term, at, dtype)
    term = cast(term, dtype)
    return added(lambda x: _running("cumsum", x, at), term, cell_count(term, [at]), "cumsum")


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    term, at = lines_along(a, axis)
    if not suits_matrices([term], term.dtype, dtype := accumulator(term, dtype)):
        return _scanned("multiply", term, at, dtype)
    term = cast(term, dtype)
    return multiplied(_running("cumprod", term, at), term, "cumprod")


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    return cumsum(without_nan(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    return cumprod(without_nan(a, 1), axis, dtype)


@implements(np.ufunc.accumulate)
def accumulate_by(ufunc: Any, array: Any, axis: Any, dtype: Any = None) -> Term:
    term, name = array_of(array), ufunc.__name__
    at = one_axis(0 if axis is None and term.ndim == 1 else axis, term.ndim)
    dtype = folding_dtype(ufunc, term, dtype, "accumulate")
    if name in ("add", "multiply"):
        return (cumsum if name == "add" else cumprod)(term, at, dtype)
    if name in _RUNNING_EXTREMES and dtype == term.dtype and not term.is_typed:
        return _running(_RUNNING_EXTREMES[name], term, at)._replace(limits=term.limits)
    return _scanned(name, term, at, dtype)
