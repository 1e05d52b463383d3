"""Cumulative sums, products and other scans along an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.functions.axes import array_of, lines_along, one_axis
from foretell.frontends.arrays.functions.reductions import (
    accumulator,
    operand_for,
    reduction_dtype,
    without_nan,
)
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.typed import call
from foretell.ops.core.reductions import SCAN


def _scanned(name: str, term: Term, axis: int, dtype: np.dtype[Any]) -> Term:
    made: Term = call(SCAN, operand_for(term, dtype), name, axis, dtype.name)
    return layouts.like(made, term)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    term, at = lines_along(a, axis)
    return _scanned("add", term, at, accumulator(term, dtype))


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    term, at = lines_along(a, axis)
    return _scanned("multiply", term, at, accumulator(term, dtype))


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    return cumsum(without_nan(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Term:
    return cumprod(without_nan(a, 1), axis, dtype)


@implements(np.ufunc.accumulate)
def accumulate_by(ufunc: Any, array: Any, axis: Any, dtype: Any = None) -> Term:
    term = array_of(array)
    at = one_axis(0 if axis is None and term.ndim == 1 else axis, term.ndim)
    return _scanned(ufunc.__name__, term, at, reduction_dtype(ufunc, term, dtype, "accumulate"))
