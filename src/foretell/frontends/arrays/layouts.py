"""Where NumPy would keep an array's cells, which decides whether reshaping it gives a view.

It says nothing of where foretell keeps them. What cannot be told is None, and never a guess.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from foretell.frontends.arrays.terms import PACKED, Shape, Strides, Term


def strides_of(term: Term) -> Strides:
    """With one entry for each axis."""
    if term.strides != PACKED:
        return term.strides
    return _evenly(term.shape, 1, "C")


def _evenly(shape: Shape, step: int, order: str) -> Strides:
    if len(shape) < 2 or 1 in shape:
        return (step,) * len(shape)
    line = shape[order == "C"]
    if line is None:
        return None
    return (step * line, step) if order == "C" else (step, step * line)


def is_plane(shape: Shape) -> bool:
    """Only then do row and column order differ."""
    return len(shape) == 2 and 1 not in shape


def packed(shape: Shape, order: str | None) -> Strides:
    """Of a new array."""
    if order == "C" or not is_plane(shape):
        return PACKED
    return _evenly(shape, 1, order) if order else None


def order_of(term: Term) -> str | None:
    if term.strides is None:
        return None
    return "F" if term.strides and abs(term.strides[0]) < abs(term.strides[1]) else "C"


def following(shape: Shape, operands: Iterable[Term]) -> Strides:
    """Of a new array that takes its order from its operands, as a ufunc's result does."""
    if not is_plane(shape):
        return PACKED
    orders = {order_of(x) for x in operands if is_plane(x.shape)} or {"C"}
    return packed(shape, orders.pop() if len(orders) == 1 else None)


def of_input(array: Any) -> Strides:
    """All arrays with gaps count as one kind, so that `jit` need not trace for each."""
    flags = array.flags
    if flags.c_contiguous:
        return PACKED
    return (1, array.shape[0]) if flags.f_contiguous else None


class Reshaped(NamedTuple):
    is_copy: bool | None
    strides: Strides


def reshaped(base: Term, shape: Shape, order: str, *, needs_packed: bool = False) -> Reshaped:
    """`ravel` gives a view only of a packed array, and `reshape` of any with even steps."""
    if base.strides == PACKED and (order == "C" or not is_plane(base.shape)):
        return Reshaped(False, packed(shape, order))
    strides = strides_of(base)
    long_sides = [x for x in base.shape if x != 1]
    keeps_sides = long_sides == [x for x in shape if x != 1] and not needs_packed
    if strides is None:
        is_view = keeps_sides or not long_sides or (len(long_sides) == 1 and not needs_packed)
        return Reshaped(False if is_view else None, None)
    steps = [step for step, length in zip(strides, base.shape, strict=True) if length != 1]
    if keeps_sides:
        return Reshaped(False, tuple([1 if x == 1 else steps.pop(0) for x in shape]))
    inner = -1 if order == "C" else 0
    step = steps[inner] if steps else 1
    is_even = len(steps) < 2 or steps[~inner] == step * (long_sides[inner] or 0)
    if is_even and (step == 1 or not needs_packed):
        return Reshaped(False, _evenly(shape, step, order))
    return Reshaped(None, None) if None in base.shape else Reshaped(True, packed(shape, order))
