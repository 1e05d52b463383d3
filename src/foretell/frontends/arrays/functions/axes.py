"""Helpers that the families share, for axes, shapes, and lengths known only at run time."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from foretell.errors import ShapeError
from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, broadcast_to, cast
from foretell.frontends.arrays.index_keys import parse_key
from foretell.frontends.arrays.indexing import select
from foretell.frontends.arrays.nodes import Node, as_scalar, node
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import FLOAT, INT, Term
from foretell.frontends.arrays.typed import call, integer
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.core.family import axes_text
from foretell.ops.core.shapes import POSITIONS, RESHAPE, TRANSPOSE


class AxisError(ShapeError, IndexError):
    """An invalid axis. It is both a ValueError and an IndexError, as in NumPy."""


def shape_error(message: str) -> ShapeError:
    return here(ShapeError(message))


def array_of(value: Any) -> Term:
    """Like `term_of`, but a Python number gets a fixed dtype, as from `np.asarray`."""
    term = term_of(value)
    return term._replace(weak=False) if term.weak else term


def floating(value: Any) -> Term:
    term = array_of(value)
    return term if term.dtype.kind in "fc" else cast(term, FLOAT)


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) and type(value) is not Term


def one_axis(axis: Any, ndim: int) -> int:
    if not -ndim <= (given := operator.index(axis)) < ndim:
        raise here(AxisError(f"axis {given} is out of bounds for array of dimension {ndim}"))
    return given % ndim


def axis_or_first(axis: Any, ndim: int) -> int:
    """The axis, or 0 for None, in functions that then flatten the array."""
    return one_axis(0 if axis is None else axis, ndim)


def some_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    return tuple(sorted(listed_axes(axis, ndim)))


def listed_axes(axis: Any, ndim: int) -> list[int]:
    """The normalized axes, in the order in which they were given."""
    axes = [one_axis(x, ndim) for x in entries(axis)]
    if len(set(axes)) < len(axes):
        raise shape_error("duplicate value in 'axis'")
    return axes


def entries(given: Any) -> list[Any]:
    """An argument that is one number or several, as a list."""
    is_many = is_sequence(given) or (type(given) is not Term and getattr(given, "ndim", 0) > 0)
    return [*given] if is_many or isinstance(given, range) else [given]


def lines_along(value: Any, axis: Any) -> tuple[Term, int]:
    """The array, flattened if it is 0-d or the axis is None, and its normalized axis."""
    term = array_of(value)
    term = flat(term) if axis is None or not term.shape else term
    return term, axis_or_first(axis, term.ndim)


def length(term: Term, axis: int) -> Term:
    if term.shape[axis] is not None:
        return term_of(term.shape[axis])
    return Term(term.length(axis), (), INT, weak=True, limits=(0, EXACT_INTEGERS))


def lengths(term: Term) -> list[Term]:
    return [length(term, axis) for axis in range(term.ndim)]


def length_arithmetic(ufunc: Any, a: Any, b: Any) -> Term:
    """Arithmetic on two lengths or positions, whose result is known if they are."""
    x, y = term_of(a).constant, term_of(b).constant
    return apply(ufunc, a, b) if x is None or y is None else term_of(int(ufunc(x, y)))


def product_of(integers: Sequence[Term]) -> Term:
    numbers = [x.constant for x in integers if x.constant is not None]
    if len(numbers) == len(integers):
        return term_of(prod(numbers))
    return reduce(lambda a, b: apply(np.multiply, a, b), integers)


def element_count(term: Term, axes: Sequence[int] | None = None) -> Term:
    return product_of(lengths(term) if axes is None else [length(term, x) for x in axes])


def requested_lengths(shape: Any) -> list[Term]:
    given = [*map(term_of, entries(shape))]
    if any(x.shape or x.dtype.kind not in "iu" for x in given):
        raise shape_error("the lengths of a shape must be integers")
    return given


_COMPARISONS = {"==": operator.eq, ">": operator.gt, ">=": operator.ge}


def provided(term: Term, left: Any, comparison: str, right: Any, message: str) -> Term:
    """The term, guarded by a comparison of two integers. That is checked now, or at run time."""
    pair = term_of(left), term_of(right)
    a, b = (x.constant for x in pair)
    if a is None or b is None:
        holds = node(comparison, *[as_scalar(x.node) for x in pair])
        return only_if(term, holds, message)
    if not _COMPARISONS[comparison](a, b):
        raise shape_error(message)
    return term


def only_if(term: Term, holds: Node, message: str) -> Term:
    """The term, guarded by a check at run time that a scalar is true."""
    checked = node("<provided>", term.node, as_scalar(holds), message)
    checked.typed = term.node.typed
    return term._replace(node=checked, affine=None)


def permuted(term: Term, order: Sequence[int]) -> Term:
    if [*order] == sorted(order):
        return term
    made: Term = call(TRANSPOSE, term, axes_text(order)).sparse_if(term.sparse)
    strides = layouts.strides_of(term)
    return made._replace(strides=strides and tuple([strides[at] for at in order]))


def rearranged(term: Term, sides: Sequence[Term], *, by_row: bool = True) -> Term:
    """The same elements with other lengths, whose product must be the same."""
    if not by_row:
        backwards = rearranged(permuted(term, range(term.ndim)[::-1]), sides[::-1])
        return permuted(backwards, range(len(sides))[::-1])
    if tuple([x.constant for x in sides]) == term.shape and None not in term.shape:
        return term
    made: Term = call(RESHAPE, term, *map(integer, sides))
    return made.sparse_if(term.sparse)


def flat(term: Term) -> Term:
    return term if term.ndim == 1 else rearranged(term, [element_count(term)])


def along(term: Term, axis: int, index: Any) -> Term:
    return select(term, parse_key(term, (*[slice(None)] * axis, index)))


def positions(count: Term) -> Term:
    """`np.arange(count)`."""
    made: Term = call(POSITIONS, integer(count))
    return made


def lying_along(vector: Term, axis: int, ndim: int) -> Term:
    """Reshapes a vector to `ndim` dimensions, of length 1 except along `axis`."""
    return rearranged(vector, with_length([term_of(1)] * ndim, axis, length(vector, 0)))


def as_column(vector: Term) -> Term:
    return lying_along(vector, 0, 2)


def as_row(vector: Term) -> Term:
    return lying_along(vector, 1, 2)


def with_length(sides: Sequence[Term], axis: int, side: Any) -> list[Term]:
    return [*sides[:axis], term_of(side), *sides[axis + 1 :]]


def lengths_left(term: Term, reduced: Sequence[int], keepdims: bool) -> list[Term]:
    sides = [term_of(1) if at in reduced else x for at, x in enumerate(lengths(term))]
    return [x for at, x in enumerate(sides) if keepdims or at not in reduced]


def as_lines(term: Term, chosen: Sequence[int]) -> Term:
    """Merges the chosen axes into one, which comes last."""
    order = [*[at for at in range(term.ndim) if at not in chosen], *chosen]
    sides = [*lengths_left(term, chosen, False), element_count(term, chosen)]
    return permuted(term, order) if len(chosen) == 1 else rearranged(permuted(term, order), sides)


def widened(term: Term, sides: Sequence[Term]) -> Term:
    return broadcast_to(term, [*map(integer, sides)])


def filled(value: Any, sides: Sequence[Term], dtype: np.dtype[Any]) -> Term:
    """An array filled with one number."""
    return widened(cast(array_of(value), dtype), sides)
