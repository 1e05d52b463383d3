"""Products beyond `@`, each in terms of matrix products, cellwise products and sums."""

from __future__ import annotations

from collections import Counter
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    array_of,
    as_column,
    as_row,
    fault,
    flat,
    lengths,
)
from foretell.frontends.arrays.functions.diagonals import diagonal
from foretell.frontends.arrays.functions.joining import repeat, tile
from foretell.frontends.arrays.functions.products import dot, matmul
from foretell.frontends.arrays.functions.reductions import total
from foretell.frontends.arrays.functions.shapes import expand_dims, transpose
from foretell.frontends.arrays.implementations import Viewing, implements
from foretell.frontends.arrays.terms import Term, differ, promoted, require_dimensions, unsupported
from foretell.frontends.arrays.views import read_only


@implements(np.inner)
def inner(a: Any, b: Any) -> Term:
    left = array_of(a)
    return dot(left, transpose(b) if left.shape else b)


@implements(np.outer)
def outer(a: Any, b: Any) -> Term:
    return apply(np.multiply, as_column(flat(array_of(a))), as_row(flat(array_of(b))))


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Term:
    return matmul(flat(array_of(a)), flat(array_of(b)))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Term:
    a, b = array_of(x1), array_of(x2)
    a, b = (x if axes.one_axis(axis, x.ndim) == x.ndim - 1 else transpose(x) for x in (a, b))
    a = axes.provided(a, lengths(a)[-1], "==", lengths(b)[-1], "the vectors differ in length")
    return total(apply(np.multiply, a, b), -1, promoted(a, b))


@implements(np.kron)
def kron(a: Any, b: Any) -> Term:
    left, right = array_of(a), array_of(b)
    ndim = max(left.ndim, right.ndim)
    left, right = (expand_dims(x, tuple(range(ndim - x.ndim))) for x in (left, right))
    tiled = tile(right, lengths(left))
    for at, count in enumerate(lengths(right)):
        left = repeat(left, count, at)
    return apply(np.multiply, left, tiled)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Term:
    """The optimizer orders the chain."""
    terms = [array_of(x) for x in arrays]
    if len(terms) < 2 or any(x.ndim != 2 for x in terms[1:-1]):
        raise fault("multi_dot needs two or more arrays, and matrices between its ends")
    return reduce(dot, terms)


class _Labelled(NamedTuple):
    labels: str
    term: Term

    def laid_out(self, labels: str) -> Term:
        """So that it broadcasts against an array with those labels, which include its own."""
        if len(self.labels) == 2:
            return self.term if self.labels == labels else transpose(self.term)
        return as_column(self.term) if labels[1:] and self.labels == labels[0] else self.term

    def summed(self, needed: str) -> _Labelled:
        gone = tuple(at for at, x in enumerate(self.labels) if x not in needed)
        kept = "".join(x for x in self.labels if x in needed)
        return _Labelled(kept, total(self.term, gone, self.term.dtype)) if gone else self


def _union(a: _Labelled, b: _Labelled) -> str:
    longer, shorter = sorted((a.labels, b.labels), key=len, reverse=True)
    return "".join(dict.fromkeys(longer + shorter))


def _contracted(a: _Labelled, b: _Labelled, needed: str) -> _Labelled:
    a, b = a.summed(needed + b.labels), b.summed(needed + a.labels)
    shared = [x for x in a.labels if x in b.labels]
    if len(shared) == 1 and (label := shared[0]) not in needed:
        left, right = (x.labels.replace(label, "") for x in (a, b))
        inner_lengths = [x.term.shape[x.labels.index(label)] for x in (a, b)]
        if 1 in inner_lengths:  # which broadcasts
            a, b = a.summed(left), b.summed(right)
            both = left + right
            return _Labelled(both, apply(np.multiply, a.laid_out(both), b.laid_out(both)))
        product = matmul(a.laid_out(left + label), b.laid_out(label + right))
        return _Labelled(left + right, product)
    require_dimensions(len(labels := _union(a, b)))
    cells = apply(np.multiply, a.laid_out(labels), b.laid_out(labels))
    return _Labelled(labels, cells).summed(needed)


def _labelled(labels: str, term: Term) -> _Labelled:
    if len(labels) != term.ndim:
        raise fault(f"the subscripts {labels!r} do not match an array of {term.ndim} dimensions")
    if len(set(labels)) == len(labels):
        return _Labelled(labels, term)
    rows, cols = lengths(term)
    square = axes.provided(term, rows, "==", cols, f"the subscripts {labels!r} need a square")
    return _Labelled(labels[0], diagonal(square))


def _einsum_copies(base: Term, result: Term, *operands: Any, **_: Any) -> bool | None:
    """One operand may come back as a view, unless it is summed."""
    is_diagonal = base.ndim == 2 and result.ndim == 1 and not differ(*base.shape)
    return None if len(operands) == 1 and (result.ndim == base.ndim or is_diagonal) else True


@implements(np.einsum, view=Viewing(read_only, _einsum_copies, position=1))
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Term:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise unsupported("np.einsum with '...' or with lists for subscripts")
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs, counts = given.split(","), Counter(given.replace(",", ""))
    output = output if arrow else "".join(sorted(x for x in counts if counts[x] == 1))
    is_valid = all(map(str.isalpha, counts)) and len(set(output) & set(counts)) == len(output)
    if not is_valid or len(inputs) != len(operands):
        raise fault(f"the subscripts {subscripts!r} do not fit {len(operands)} operands")
    require_dimensions(len(output))
    terms = [array_of(x) for x in operands]
    pending = [_labelled(x, cast(y, promoted(*terms))) for x, y in zip(inputs, terms, strict=True)]
    result = pending.pop(0)
    while pending:
        # One that shares a label comes first, as any other would add dimensions.
        at = max(range(len(pending)), key=lambda x: len({*pending[x].labels} & {*result.labels}))
        other = pending.pop(at)
        result = _contracted(result, other, output + "".join(x.labels for x in pending))
    return result.summed(output).laid_out(output)._replace(strides=None)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Term:
    return _tensordot(array_of(a), array_of(b), axes)


def _tensordot(a: Term, b: Term, summed: Any) -> Term:
    if isinstance(summed, int):
        summed = list(range(-summed, 0)), list(range(summed))
    ours, theirs = (
        [axes.one_axis(x, term.ndim) for x in (side if axes.is_sequence(side) else [side])]
        for side, term in zip(summed, (a, b), strict=True)
    )
    if len(ours) != len(theirs):
        raise fault("shape-mismatch for sum")
    left, right = "ij"[: a.ndim], list("kl"[: b.ndim])
    for x, y in zip(ours, theirs, strict=True):
        a = axes.provided(a, lengths(a)[x], "==", lengths(b)[y], "shape-mismatch for sum")
        right[y] = left[x]
    return einsum(f"{left},{''.join(right)}", a, b)
