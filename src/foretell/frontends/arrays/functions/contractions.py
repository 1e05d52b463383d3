"""Products beyond `@`, of arrays with any number of dimensions."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, pairwise
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import require_numeric, term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    as_column,
    as_row,
    flat,
    is_sequence,
    length,
    lengths,
    one_axis,
    permuted,
    provided,
    rearranged,
    shape_error,
)
from foretell.frontends.arrays.functions.joining import keeps_two_axes, repeat, stack, tile
from foretell.frontends.arrays.functions.labelled import Labelled, contracted
from foretell.frontends.arrays.functions.products import conjugated, matmul
from foretell.frontends.arrays.functions.reductions import total
from foretell.frontends.arrays.implementations import ViewRule, implements
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import FLOAT, Term, differ, promoted, unsupported
from foretell.frontends.arrays.views import read_only
from foretell.ops.linalg_error import LinearAlgebraError

_LETTERS = ascii_uppercase + ascii_lowercase


def _fresh_labels(count: int) -> str:
    """Labels that cannot clash with the letters in NumPy's subscripts."""
    return "".join(map(chr, range(0x4E00, 0x4E00 + count)))


def _in_one_dtype(values: Sequence[Any]) -> list[Term]:
    terms = [*map(array_of, values)]
    return [cast(x, promoted(*terms)) for x in terms]


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Term:
    left, right = _in_one_dtype([a, b])
    summed = axes if np.iterable(axes) else (range(-operator.index(axes), 0), range(axes))
    ours, theirs = (
        [one_axis(x, term.ndim) for x in (side if np.iterable(side) else [side])]
        for side, term in zip(summed, (left, right), strict=True)
    )
    if not len(ours) == len(theirs) == len(set(ours)) == len(set(theirs)):
        raise shape_error("the axes to sum over must be distinct, and as many on each side")
    labels = _fresh_labels(left.ndim + right.ndim)
    first, second = labels[: left.ndim], [*labels[left.ndim :]]
    for x, y in zip(ours, theirs, strict=True):
        message = "shape-mismatch for sum: the inner lengths must be equal"
        left, second[y] = provided(left, length(left, x), "==", length(right, y), message), first[x]
    output = "".join(x for x in (*first, *second) if (x in first) != (x in second))
    return contracted([Labelled(first, left), Labelled("".join(second), right)], output)


@implements(np.dot)
def dot(a: Any, b: Any) -> Term:
    left, right = array_of(a), array_of(b)
    if not (left.shape and right.shape):
        return apply(np.multiply, left, right)
    if max(left.ndim, right.ndim) <= 2:
        return matmul(left, right)
    return tensordot(left, right, (-1, max(0, right.ndim - 2)))


@implements(np.inner)
def inner(a: Any, b: Any) -> Term:
    left, right = array_of(a), array_of(b)
    if not left.shape or right.ndim < 2:
        return dot(left, right)
    return dot(left, permuted(right, [*range(right.ndim - 2), right.ndim - 1, right.ndim - 2]))


@implements(np.outer)
def outer(a: Any, b: Any) -> Term:
    return apply(np.multiply, as_column(flat(array_of(a))), as_row(flat(array_of(b))))


@implements(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any) -> Term:
    if array_of(x1).ndim != 1 or array_of(x2).ndim != 1:
        raise shape_error("np.linalg.outer takes arrays of one dimension")
    return outer(x1, x2)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Term:
    return matmul(conjugated(flat(array_of(a))), flat(array_of(b)))


def _with_last(term: Term, axis: Any) -> Term:
    at = one_axis(axis, term.ndim)
    return permuted(term, [*range(at), *range(at + 1, term.ndim), at])


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Term:
    a, b = (_with_last(array_of(x), axis) for x in (x1, x2))
    a = provided(a, lengths(a)[-1], "==", lengths(b)[-1], "the vectors differ in length")
    dtype = promoted(a, b)
    wider = np.dtype(np.float32) if dtype == np.float16 else dtype
    a, b = (cast(x, wider) if wider != dtype else x for x in (a, b))
    return cast(total(apply(np.multiply, conjugated(a), b), -1, wider), dtype)


@implements(np.kron)
def kron(a: Any, b: Any) -> Term:
    left, right = array_of(a), array_of(b)
    if not (left.shape and right.shape):
        return apply(np.multiply, left, right)
    ndim, one = max(left.ndim, right.ndim), term_of(1)
    outside, inside = ([*[one] * (ndim - x.ndim), *lengths(x)] for x in (left, right))
    if ndim == 2 and (keeps_two_axes(left) or keeps_two_axes(right)):
        left, tiled = rearranged(left, outside), tile(rearranged(right, inside), outside)
        return apply(np.multiply, repeat(repeat(left, inside[0], 0), inside[1], 1), tiled)
    left = rearranged(left, [x for side in outside for x in (side, one)])
    right = rearranged(right, [x for side in inside for x in (one, side)])
    sides = [apply(np.multiply, *pair) for pair in zip(outside, inside, strict=True)]
    return rearranged(apply(np.multiply, left, right), sides)


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Term:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    parts = []
    for term, at in zip(_in_one_dtype([a, b]), (axisa, axisb), strict=True):
        if term.shape[at := one_axis(at, term.ndim)] == 2:
            raise unsupported("np.cross of vectors with two elements")
        term = provided(term, length(term, at), "==", 3, "a cross product needs vectors of 3")
        parts.append([along(term, at, x) for x in range(3)])
    x, y = parts
    sides = [
        apply(np.subtract, apply(np.multiply, x[i], y[j]), apply(np.multiply, x[j], y[i]))
        for i, j in ((1, 2), (2, 0), (0, 1))
    ]
    return stack(sides, axisc)


@implements(np.linalg.cross)
def cross_along(x1: Any, x2: Any, *, axis: int = -1) -> Term:
    if any(differ(x.shape[one_axis(axis, x.ndim)], 3) for x in map(array_of, (x1, x2))):
        raise shape_error("a cross product needs vectors of 3")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Term:
    terms = [*map(array_of, arrays)]
    if len(terms) == 2:
        return dot(*terms)
    ranks = [x.ndim for x in terms]
    if len(terms) < 2 or {*ranks[1:-1]} != {2} or {ranks[0], ranks[-1]} - {1, 2}:
        raise here(
            LinearAlgebraError("multi_dot needs matrices, though the first and last may be vectors")
        )
    if promoted(*terms) == FLOAT or any(x.sparse for x in terms):
        # The optimizer orders them, by their sparsity too.
        return reduce(matmul, terms)
    terms = _in_one_dtype(terms)
    for at, (x, y) in enumerate(pairwise(terms[:])):
        terms[at] = provided(x, lengths(x)[-1], "==", length(y, 0), "the inner lengths differ")
    labels = _fresh_labels(len(terms) + 1)
    chain = [Labelled(labels[at : at + 2], x) for at, x in enumerate(terms)]
    chain[0] = Labelled(labels[2 - ranks[0] : 2], terms[0])
    chain[-1] = Labelled(labels[-2:][: ranks[-1]], terms[-1])
    return contracted(chain, labels[0] * (ranks[0] - 1) + labels[-1] * (ranks[-1] - 1))


def _as_text(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and operands of an einsum in which a list of numbers follows each array."""

    def source_of(numbers: Any) -> str:
        if not is_sequence(numbers) or any(x is not ... and not 0 <= x < 52 for x in numbers):
            raise shape_error("the subscripts must be text, or lists of numbers from 0 to 51")
        return "".join("..." if x is ... else _LETTERS[x] for x in numbers)

    output = f"->{source_of(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(source_of, operands[1::2])) + output, operands[:-1:2]


def _parsed(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """One label for each axis of the operands and of the result."""
    try:
        np.einsum(subscripts, *[np.ones((1,) * x) for x in ranks])
    except ValueError as error:
        raise shape_error(str(error)) from None
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = given.split(",")
    unnamed = [rank - len(x.replace("...", "")) for x, rank in zip(inputs, ranks, strict=True)]
    dots = _fresh_labels(max(unnamed))
    if not arrow:
        counts = Counter(filter(str.isalpha, given))
        output = "..." + "".join(sorted(x for x in counts if counts[x] == 1))
    inputs = [x.replace("...", dots[len(dots) - n :]) for x, n in zip(inputs, unnamed, strict=True)]
    return inputs, output.replace("...", dots)


def _einsum_copies(base: Term, result: Term, *operands: Any, **_: Any) -> bool | None:
    """Whether einsum copies. A single operand may come back as a view, unless it is summed."""
    has_diagonal = result.shape and not all(differ(*x) for x in combinations(base.shape, 2))
    return None if len(operands) == 1 and (result.ndim == base.ndim or has_diagonal) else True


@implements(np.einsum, view=ViewRule(read_only, _einsum_copies, position=1))
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Term:
    is_text = isinstance(operands[0], str)
    subscripts, arrays = (operands[0], operands[1:]) if is_text else _as_text(operands)
    terms = [*map(array_of, arrays)]
    inputs, output = _parsed(subscripts, [x.ndim for x in terms])
    if len(terms) == 1 and {*inputs[0]} == {*output}:
        if not is_text:
            raise unsupported("a view by np.einsum with lists for subscripts", "pass them as text")
        dtype = None  # NumPy gives a view, whatever the dtype
    wanted = promoted(*terms) if dtype is None else require_numeric(dtype)
    if not all(np.can_cast(x.dtype, wanted) for x in terms):
        raise unsupported(f"np.einsum in {wanted}, which cannot hold its operands")
    labelled = [Labelled(x, cast(y, wanted)) for x, y in zip(inputs, terms, strict=True)]
    return contracted(labelled, output)._replace(strides=None)
