"""New arrays, shaped like a lazy one or asked for with `like=`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import array_of, fault, known
from foretell.frontends.arrays.implementations import Viewing, implements
from foretell.frontends.arrays.nodes import node, untyped
from foretell.frontends.arrays.terms import FLOAT, INT, Term
from foretell.frontends.arrays.views import read_only


@implements(np.broadcast_to, view=Viewing(read_only))
def broadcast_to(array: Any, shape: Any) -> Term:
    sides = axes.requested_lengths(shape)
    wanted = tuple(map(known, sides))
    if any(x is not None and x < 0 for x in wanted):
        raise fault("negative dimensions are not allowed")
    widened = elementwise.broadcast_to(array_of(array), wanted, [untyped(x.node) for x in sides])
    return widened._replace(strides=None)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Term:
    value = array_of(fill_value)
    return broadcast_to(value if dtype is None else cast(value, dtype), shape)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Term:
    term = array_of(a)
    sides = axes.lengths(term) if shape is None else shape
    return full(sides, fill_value, term.dtype if dtype is None else dtype)


def _register_constant(value: int, *functions: tuple[object, object]) -> None:
    def new(shape: Any, dtype: Any = None, order: str = "C") -> Term:
        return full(shape, value, FLOAT if dtype is None else dtype)

    def like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Term:
        return full_like(a, value, dtype, shape=shape)

    for pair in functions:
        implementations: tuple[Callable[..., Term], ...] = new, like
        for function, implementation in zip(pair, implementations, strict=True):
            implements(function)(implementation)


_register_constant(0, (np.zeros, np.zeros_like), (np.empty, np.empty_like))
_register_constant(1, (np.ones, np.ones_like))


@implements(np.imag)
def imag(val: Any) -> Term:
    term = array_of(val)
    return elementwise.imaginary_part(term) if term.dtype.kind == "c" else full_like(val, 0)


@implements(np.array, np.asarray)
def array(a: Any, dtype: Any = None) -> Term:
    return array_of(a) if dtype is None else elementwise.converted(array_of(a), dtype)


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C") -> Term:
    if M is None and isinstance(k, int) and k == 0:
        ones = full(N, 1.0)
        return cast(ones.moved(node("diag", ones.node), ones.shape * 2), dtype)
    rows, cols = map(axes.positions, axes.requested_lengths((N, N if M is None else M)))
    return cast(apply(np.equal, apply(np.add, axes.as_column(rows), k), cols), dtype)


@implements(np.identity)
def identity(n: Any, dtype: Any = float) -> Term:
    return eye(n, dtype=dtype)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Term:
    first, end, stride = map(term_of, (0, start, step) if stop is None else (start, stop, step))
    numbers = [x for x in map(known, (first, end, stride)) if x is not None]
    if known(stride) == 0:
        raise fault("the step of arange cannot be zero")
    if len(numbers) == 3:
        count = term_of(len(range(*numbers)))
    else:
        steps = apply(np.ceil, apply(np.divide, apply(np.subtract, end, first), stride))
        count = cast(apply(np.maximum, steps, 0.0), INT)
    is_whole = all(x.dtype.kind != "f" for x in (first, end, stride))
    counted = cast(axes.positions(count), INT if is_whole else FLOAT)
    if known(stride) != 1:
        counted = apply(np.multiply, counted, stride)
    if known(first) != 0:
        counted = apply(np.add, counted, first)
    return counted if dtype is None else cast(counted, dtype)
