"""The memory layout that NumPy would give an array, which decides whether a reshape is a view.

This says nothing of foretell's own layout. What is unknown is None, and never a guess. A long axis
is one whose length is not 1.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

from foretell.errors import ShapeError
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import PACKED, Shape, Strides, Term


def strides_of(term: Term) -> Strides:
    """The strides with one entry for each axis, also for a packed array."""
    if term.strides != PACKED:
        return term.strides
    return _evenly(term.shape, _long_axes(term.shape))


def _long_axes(shape: Shape) -> list[int]:
    return [at for at, length in enumerate(shape) if length != 1]


def _evenly(shape: Shape, axes: Sequence[int]) -> Strides:
    """Strides with no gaps, given the long axes from the slowest to the fastest."""
    strides, step = [1] * len(shape), 1
    for at, inner in zip(axes[-2::-1], axes[:0:-1], strict=True):
        if (length := shape[inner]) is None:
            return None
        strides[at] = step = step * max(length, 1)
    return tuple(strides)


def has_order(shape: Shape) -> bool:
    """Whether row order and column order differ for this shape."""
    return len(shape) - shape.count(1) > 1


def packed(shape: Shape, order: str | None) -> Strides:
    """The strides of a new array in "C", "F" or an unknown order."""
    if order == "C" or not has_order(shape):
        return PACKED
    return _evenly(shape, _long_axes(shape)[::-1]) if order else None


def axis_order(term: Term) -> list[int] | None:
    """The long axes, from the slowest to the fastest."""
    strides, axes = term.strides, _long_axes(term.shape)
    if strides == PACKED or len(axes) < 2:
        return axes
    return None if strides is None else sorted(axes, key=lambda at: -abs(strides[at]))


def order_of(term: Term) -> str | None:
    """ "C" or "F", or None if the order is neither or unknown."""
    if (axes := axis_order(term)) is None:
        return None
    return "C" if axes == sorted(axes) else "F" if axes == sorted(axes, reverse=True) else None


def is_in_row_order(term: Term) -> bool:
    return term.strides == PACKED or order_of(term) == "C"


def following(shape: Shape, operands: Iterable[Term]) -> Strides:
    """The strides of a new array that takes its operands' order, as a ufunc's result does."""
    ordered = [x for x in operands if has_order(x.shape)]
    if not has_order(shape) or all(map(is_in_row_order, ordered)):
        return PACKED
    orders = []
    for operand in ordered:
        if (axes := axis_order(operand)) is None:
            return None
        orders.append([at + len(shape) - operand.ndim for at in axes])
    widest = max(orders, key=len)
    is_agreed = all(x == [at for at in widest if at in x] for x in orders)
    return in_order(shape, widest) if is_agreed else None


def in_order(shape: Shape, axes: Sequence[int] | None) -> Strides:
    """A new array's strides, given its axes from slowest to fastest. Short ones are optional."""
    if not has_order(shape):
        return PACKED
    long_axes = [at for at in axes or () if shape[at] != 1]
    if long_axes == _long_axes(shape):
        return PACKED
    return _evenly(shape, long_axes) if sorted(long_axes) == _long_axes(shape) else None


def like(result: Term, operand: Term, dropped: Sequence[int] = ()) -> Term:
    """The result in its operand's order, as for a copy, or a reduction of the `dropped` axes."""
    if is_in_row_order(operand):
        return result if result.strides == PACKED else result._replace(strides=PACKED)
    kept = [at for at in range(operand.ndim) if at not in dropped]
    axes = [kept.index(at) for at in axis_order(operand) or () if at in kept]
    return result._replace(strides=in_order(result.shape, axes))


def as_asked(result: Term, operand: Term, order: str | None) -> Term:
    """The result in the layout that `order` asks for, in a function such as `copy`."""
    if order not in ("C", "F", "A", "K", None):
        raise here(ShapeError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}"))
    if order == "A":  # column order only if the operand is F-contiguous
        if is_in_row_order(operand):
            return result._replace(strides=PACKED)
        is_by_column = is_contiguous(operand, "F")
        chosen = None if is_by_column is None else "F" if is_by_column else "C"
        return result._replace(strides=packed(result.shape, chosen))
    if order in ("C", "F"):
        return result._replace(strides=packed(result.shape, order))
    if result.shape != operand.shape and not is_in_row_order(operand):
        return result._replace(strides=packed(result.shape, None))
    return like(result, operand)


def is_contiguous(term: Term, order: str) -> bool | None:
    count = None if None in term.shape else prod(x or 0 for x in term.shape)
    is_copy = reshaped(term, (count,), order, needs_packed=True).is_copy
    return None if is_copy is None else not is_copy


def of_input(array: Any) -> Strides:
    """An input's strides. All non-contiguous layouts count as one, so `jit` traces them once."""
    flags = array.flags
    if flags.c_contiguous:
        return PACKED
    return packed(array.shape, "F") if flags.f_contiguous else None


class Reshaped(NamedTuple):
    is_copy: bool | None
    strides: Strides


def reshaped(base: Term, shape: Shape, order: str, *, needs_packed: bool = False) -> Reshaped:
    """Whether a reshape copies, and its strides. `ravel` gives a view only of a packed array, and
    `reshape` of any with even steps."""
    if 0 in shape or (base.strides == PACKED and (order == "C" or not has_order(base.shape))):
        return Reshaped(False, packed(shape, order))
    strides = strides_of(base)
    long_sides = [x for x in base.shape if x != 1]
    keeps_sides = long_sides == [x for x in shape if x != 1] and not needs_packed
    if strides is None:
        is_view = keeps_sides or not long_sides or (len(long_sides) == 1 and not needs_packed)
        return Reshaped(False if is_view else None, None)
    steps = [strides[at] for at in _long_axes(base.shape)]
    if keeps_sides:
        return Reshaped(False, tuple([1 if x == 1 else steps.pop(0) for x in shape]))
    old, new = ([x for x in y if x is not None] for y in (long_sides, shape))
    if len(old) < len(long_sides) or len(new) < len(shape):
        is_view = len(steps) == 1 and (steps == [1] or not needs_packed)
        return Reshaped(False if is_view else None, None)
    inward = slice(None, None, -1 if order == "C" else 1)
    found = _regrouped([*zip(old, steps, strict=True)][inward], new[inward])
    if found is None or (needs_packed and found != [1]):
        return Reshaped(True, packed(shape, order))
    return Reshaped(False, tuple(found[inward]))


def _regrouped(axes: list[tuple[int, int]], lengths: Sequence[int]) -> list[int] | None:
    """Strides for new lengths, if each can be cut from a run of the old axes that has even steps.
    The old axes are pairs of a length and a stride. Both lists have the fastest axis first."""
    strides, left, step = [], 1, 1
    for length in lengths:
        while left % length:
            more, stride = axes.pop(0)
            if left > 1 and stride != left * step:
                return None
            left, step = left * more, step if left > 1 else stride
        strides.append(step)
        left, step = left // length, step * length
    return strides
