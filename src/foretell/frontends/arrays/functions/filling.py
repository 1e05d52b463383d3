"""New arrays, shaped like a lazy one or asked for with `like=`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise, layouts
from foretell.frontends.arrays.conversion import require_numeric, term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import array_of, shape_error
from foretell.frontends.arrays.implementations import ViewRule, implements
from foretell.frontends.arrays.terms import FLOAT, INT, Term, require_fitting, unsupported
from foretell.frontends.arrays.views import read_only


@implements(np.broadcast_to, view=ViewRule(read_only))
def broadcast_to(array: Any, shape: Any) -> Term:
    sides = axes.requested_lengths(shape)
    if any((x.constant or 0) < 0 for x in sides):
        raise shape_error("negative dimensions are not allowed")
    return axes.widened(array_of(array), sides)._replace(strides=None)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    """Broadcasts each array separately, so that each result is a view."""
    arrays = [x if hasattr(x, "_foretell_term") else np.asarray(x) for x in args]
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Term:
    value = term_of(fill_value)
    if dtype is not None:
        require_fitting(value, np.dtype(dtype))
    return broadcast_to(cast(value, value.dtype if dtype is None else dtype), shape)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Term:
    term = array_of(a)
    sides = axes.lengths(term) if shape is None else shape
    made = full(sides, fill_value, term.dtype if dtype is None else dtype)
    return layouts.as_asked(made, term, order)


def _register_constant(value: int, *functions: tuple[object, object]) -> None:
    def new(shape: Any, dtype: Any = None, order: str = "C") -> Term:
        return full(shape, value, FLOAT if dtype is None else dtype)

    def like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Term:
        return full_like(a, value, dtype, order, shape=shape)

    for pair in functions:
        implementations: tuple[Callable[..., Term], ...] = new, like
        for function, implementation in zip(pair, implementations, strict=True):
            implements(function)(implementation)


_register_constant(0, (np.zeros, np.zeros_like), (np.empty, np.empty_like))
_register_constant(1, (np.ones, np.ones_like))


@implements(np.array, np.asarray)
def array(a: Any, dtype: Any = None) -> Term:
    return array_of(a) if dtype is None else elementwise.converted(array_of(a), dtype)


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C") -> Term:
    sides = axes.requested_lengths((N, N if M is None else M))
    return cast(by_diagonal(np.equal, sides, k), dtype)


def by_diagonal(comparison: Any, sides: Sequence[Term], k: Any) -> Term:
    """A boolean matrix that compares the offset of each element's diagonal with `k`."""
    rows, cols = map(axes.positions, sides)
    rows = rows if type(k) is int and k == 0 else apply(np.add, rows, k)
    return apply(comparison, cols, axes.as_column(rows))


@implements(np.identity)
def identity(n: Any, dtype: Any = float) -> Term:
    return eye(n, dtype=dtype)


def _count_of_steps(first: Term, end: Term, stride: Term) -> Term:
    if stride.literal == 0:
        raise shape_error("the step of arange cannot be zero")
    if all(x.literal is not None and x.dtype in (INT, FLOAT) for x in (first, end, stride)):
        steps = (end.literal - first.literal) / stride.literal
        if not math.isfinite(steps):
            raise shape_error("arange cannot compute its length")
        return term_of(max(math.ceil(steps), 0))
    ratio = apply(np.ceil, apply(np.divide, apply(np.subtract, end, first), stride))
    return cast(apply(np.maximum, ratio, 0.0), INT)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Term:
    first, end, stride = map(term_of, (0, start, step) if stop is None else (start, stop, step))
    natural = np.result_type(INT, first.dtype, end.dtype, stride.dtype)
    dtype = natural if dtype is None else require_numeric(dtype)
    if natural.kind == "c" or dtype.kind == "b":
        raise unsupported("np.arange of complex numbers or booleans")
    count = _count_of_steps(first, end, stride)
    counted = cast(axes.positions(count), dtype)
    if count.constant == 0 or (first.constant == 0 and stride.constant == 1):
        return counted
    if natural != INT or dtype != INT:  # the step is what lies between the first two elements
        second = first if count.constant == 1 else apply(np.add, first, stride)
        first = cast(first, dtype)
        stride = apply(np.subtract, cast(second, dtype), first)
    if stride.constant != 1:
        counted = apply(np.multiply, counted, stride)
    return counted if first.constant == 0 else apply(np.add, counted, first)
