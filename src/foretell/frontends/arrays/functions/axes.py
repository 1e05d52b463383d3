"""What the families share: axes, lengths that only the run may know, and layouts."""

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
from foretell.frontends.arrays.nodes import Node, node, node_of, transposed, untyped
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import EXACT_INTEGERS, FLOAT, INT, Term
from foretell.frontends.arrays.typed import call, integer, typed
from foretell.ops.core.family import axes_text
from foretell.ops.core.shapes import POSITIONS, RESHAPE, TRANSPOSE


class AxisError(ShapeError, IndexError):
    """As NumPy's, it is both a ValueError and an IndexError."""


def fault(message: str) -> ShapeError:
    return here(ShapeError(message))


def array_of(value: Any) -> Term:
    """As after `np.asarray`, a Python number has a dtype of its own."""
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
    """For functions that flatten the array if the axis is None."""
    return one_axis(0 if axis is None else axis, ndim)


def some_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    return tuple(sorted(listed_axes(axis, ndim)))


def listed_axes(axis: Any, ndim: int) -> list[int]:
    """In the order in which they were given."""
    axes = [one_axis(x, ndim) for x in entries(axis)]
    if len(set(axes)) < len(axes):
        raise fault("duplicate value in 'axis'")
    return axes


def entries(given: Any) -> list[Any]:
    """Of an argument that is one number or several."""
    is_many = is_sequence(given) or (type(given) is not Term and getattr(given, "ndim", 0) > 0)
    return [*given] if is_many or isinstance(given, range) else [given]


def lines_along(value: Any, axis: Any) -> tuple[Term, int]:
    """For functions that flatten an array with no dimensions, and any if the axis is None."""
    term = array_of(value)
    term = flat(term) if axis is None or not term.shape else term
    return term, axis_or_first(axis, term.ndim)


def known(number: Term) -> int | None:
    return number.constant


def length(term: Term, axis: int) -> Term:
    if term.shape[axis] is not None:
        return term_of(term.shape[axis])
    return Term(term.length(axis), (), INT, weak=True, limits=(0, EXACT_INTEGERS))


def lengths(term: Term) -> list[Term]:
    return [length(term, axis) for axis in range(term.ndim)]


def reckoned(ufunc: Any, a: Any, b: Any) -> Term:
    """Arithmetic on two lengths or positions, whose result is known if they are."""
    x, y = known(term_of(a)), known(term_of(b))
    return apply(ufunc, a, b) if x is None or y is None else term_of(int(ufunc(x, y)))


def product_of(integers: Sequence[Term]) -> Term:
    numbers = [x for x in map(known, integers) if x is not None]
    if len(numbers) == len(integers):
        return term_of(prod(numbers))
    return reduce(lambda a, b: apply(np.multiply, a, b), integers)


def cell_count(term: Term, axes: Sequence[int] | None = None) -> Term:
    return product_of(lengths(term) if axes is None else [length(term, x) for x in axes])


def requested_lengths(shape: Any) -> list[Term]:
    given = [*map(term_of, entries(shape))]
    if any(x.shape or x.dtype.kind not in "iu" for x in given):
        raise fault("the lengths of a shape must be integers")
    return given


_COMPARISONS = {"==": operator.eq, ">": operator.gt, ">=": operator.ge}


def provided(term: Term, left: Any, comparison: str, right: Any, message: str) -> Term:
    """The term, if two integers compare so. That is checked now, or else in the run."""
    pair = term_of(left), term_of(right)
    a, b = map(known, pair)
    if a is None or b is None:
        holds = node(comparison, *[x.node for x in pair])
        return only_if(term, holds, message)
    if not _COMPARISONS[comparison](a, b):
        raise fault(message)
    return term


def only_if(term: Term, holds: Node, message: str) -> Term:
    """The term, if a scalar is true in the run."""
    checked = node_of("<provided>", term.node, untyped(holds), message)
    checked.typed = term.node.typed
    return term._replace(node=checked, line=None)


def permuted(term: Term, order: Sequence[int]) -> Term:
    if [*order] == sorted(order):
        return term
    if term.is_typed:
        made: Term = call(TRANSPOSE, term, axes_text(order))._replace(limits=term.limits)
    else:
        made = term.moved(transposed(term.node), term.shape[::-1])
    strides = layouts.strides_of(term)
    return made._replace(strides=strides and tuple([strides[at] for at in order]))


def rearranged(term: Term, sides: Sequence[Term], *, by_row: bool = True) -> Term:
    """The same cells with other lengths, whose product must be the same."""
    shape = tuple(map(known, sides))
    if term.is_typed or len(shape) > 2:
        return _reshaped(term, sides, by_row)
    if not shape:
        return term.moved(term.node, ()) if term.shape else term
    if term.ndim < 2 or 1 in term.shape:
        is_row = term.is_row or (term.ndim == 2 and term.shape[0] == 1)
        line: Node = term.node if term.shape else term.column()
        if len(shape) == 1:
            return term.moved(line, shape, is_row=is_row)
        if 1 in shape:
            return term.moved(line if is_row == (shape[0] == 1) else transposed(line), shape)
    if shape == term.shape and None not in shape:
        return term
    rows, cols = sides[0].node, sides[1].node if sides[1:] else 1
    return term.moved(node("matrix", term.column(), rows, cols, by_row, None), shape)


def _reshaped(term: Term, sides: Sequence[Term], by_row: bool) -> Term:
    if not by_row:
        backwards = _reshaped(permuted(term, range(term.ndim)[::-1]), sides[::-1], True)
        return permuted(backwards, range(len(sides))[::-1])
    if tuple(map(known, sides)) == term.shape and None not in term.shape:
        return term
    made: Term = call(RESHAPE, term, *map(integer, sides))
    return made._replace(limits=term.limits)


def flat(term: Term) -> Term:
    return term if term.ndim == 1 else rearranged(term, [cell_count(term)])


def along(term: Term, axis: int, index: Any) -> Term:
    return select(term, parse_key(term, (*[slice(None)] * axis, index)))


def stored_axis(term: Term, axis: int) -> int:
    """The axis of the IR's matrix."""
    return 1 if term.is_row else axis


def positions(count: Term, *, is_typed: bool = False) -> Term:
    """0, 1, 2 and so on, in the form of the arrays that they will meet."""
    limits = 0, max(count.bounds[1] - 1, 0)
    if is_typed:
        made: Term = call(POSITIONS, integer(count))
        return made._replace(limits=limits)
    return Term(node("<positions>", count.node), (known(count),), INT, limits=limits)


def lying_along(vector: Term, axis: int, ndim: int) -> Term:
    """With that many dimensions, of which all others have length 1."""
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
    """The chosen axes become one, which comes last."""
    order = [*[at for at in range(term.ndim) if at not in chosen], *chosen]
    sides = [*lengths_left(term, chosen, False), cell_count(term, chosen)]
    return permuted(term, order) if len(chosen) == 1 else rearranged(permuted(term, order), sides)


def widened(term: Term, sides: Sequence[Term]) -> Term:
    return broadcast_to(term, tuple(map(known, sides)), [untyped(x.node) for x in sides])


def filled(value: Any, sides: Sequence[Term], like: Term) -> Term:
    """A number everywhere, with the dtype and the form of another term."""
    cell = cast(array_of(value), like.dtype)
    return widened(rearranged(typed(cell), [term_of(1)]) if like.is_typed else cell, sides)
