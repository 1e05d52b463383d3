"""Turns contractions of arrays with labelled axes into steps for BLAS or a fused kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.elementwise import apply
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.diagonals import diagonal
from foretell.frontends.arrays.functions.products import matmul
from foretell.frontends.arrays.functions.reductions import total
from foretell.frontends.arrays.terms import Term, shape_text

_LIKELY_LENGTH = 1000
"""The length to assume when ordering the steps, if it depends on data."""


class Labelled(NamedTuple):
    labels: str
    """One character for each axis."""
    term: Term

    def length(self, label: str) -> Term:
        return axes.length(self.term, self.labels.index(label))

    def ordered(self, labels: str) -> Term:
        return axes.permuted(self.term, [*map(self.labels.index, labels)])

    def grouped(self, groups: Sequence[str]) -> Term:
        """The array with one axis for each group of labels. An empty group has length 1."""
        term = self.ordered("".join(groups))
        if all(len(x) == 1 for x in groups):
            return term
        return axes.rearranged(term, [axes.product_of([*map(self.length, x)]) for x in groups])

    def matrices(self, stack: str, rows: str, cols: str) -> Term:
        """The array as a stack of matrices. Axes are merged in their own order, to avoid a copy."""
        if not (rows and cols) or self.labels.index(rows[0]) < self.labels.index(cols[0]):
            return self.grouped([*stack, rows, cols])
        last = len(stack) + 1
        return axes.permuted(self.grouped([*stack, cols, rows]), [*range(last - 1), last, last - 1])

    def against(self, labels: str) -> Term:
        """The array reshaped to broadcast against one with those labels, which include its own."""
        first = min(map(labels.index, self.labels), default=len(labels))
        return self.grouped([x * (x in self.labels) for x in labels[first:]])

    def summed(self, needed: str) -> Labelled:
        gone = tuple(at for at, x in enumerate(self.labels) if x not in needed)
        kept = "".join(x for x in self.labels if x in needed)
        return Labelled(kept, total(self.term, gone, self.term.dtype)) if gone else self

    def requiring(self, label: str, length: Term) -> Labelled:
        message = "axes that are summed together must have the same length"
        checked = axes.provided(self.term, self.length(label), "==", length, message)
        return self._replace(term=checked)


def _without_repeats(operand: Labelled) -> Labelled:
    labels, term = operand
    for first, label in enumerate(labels):
        if (last := labels.rindex(label)) != first:
            term = operand.requiring(label, axes.length(term, last)).term
            others = labels[:first] + labels[first + 1 : last] + labels[last + 1 :]
            return _without_repeats(Labelled(others + label, diagonal(term, 0, first, last)))
    return operand


def _unbroadcast(operands: Sequence[Labelled]) -> list[Labelled]:
    """Drops each axis of length 1 for which another operand has a different length."""
    found: dict[str, set[int | None]] = {}
    for labels, term in operands:
        for label, length in zip(labels, term.shape, strict=True):
            found.setdefault(label, set()).update({length} - {1})
    if any(len(x - {None}) > 1 for x in found.values()):
        shapes = " ".join(shape_text(x.term.shape) for x in operands)
        raise axes.shape_error(
            f"operands with shapes {shapes} differ in the length of a shared axis"
        )

    def narrowed(operand: Labelled) -> Labelled:
        pairs = zip(operand.labels, operand.term.shape, strict=True)
        kept = "".join(label for label, length in pairs if length != 1 or not found[label])
        if kept == operand.labels:
            return operand
        return Labelled(kept, axes.rearranged(operand.term, [*map(operand.length, kept)]))

    return [*map(narrowed, operands)]


def _pair(a: Labelled, b: Labelled, needed: str) -> Labelled:
    """Contracts two operands as a stack of matrix products, unless those would reuse no element."""
    a, b = a.summed(needed + b.labels), b.summed(needed + a.labels)
    stack = "".join(x for x in a.labels if x in b.labels and x in needed)
    inner = "".join(x for x in a.labels if x in b.labels and x not in needed)
    rows, cols = ("".join(x for x in y.labels if x not in stack + inner) for y in (a, b))
    for label in inner:
        a = a.requiring(label, b.length(label))
    sides = [*map(a.length, rows), *map(b.length, cols)]
    # Joining the axes of windows, or of a transposed array, would copy it.
    is_copied = max(map(len, (rows, cols, inner))) > 1 and not (
        layouts.is_contiguous(a.term, "C") and layouts.is_contiguous(b.term, "C")
    )
    if not inner or (not sides and len(stack + inner) > 1) or (is_copied and not (rows and cols)):
        larger, smaller = sorted((a.labels, b.labels), key=len, reverse=True)
        labels = "".join(dict.fromkeys((needed if not inner else "") + larger + smaller))
        labels = "".join(x for x in labels if x in larger + smaller)
        elements = apply(np.multiply, a.against(labels), b.against(labels))
        return Labelled(labels, elements).summed(needed)
    left = a.matrices(stack, rows, inner) if rows or stack else a.grouped([inner])
    right = b.matrices(stack, inner, cols) if cols or stack else b.grouped([inner])
    product = matmul(left, right)
    if product.ndim != len(labels := stack + rows + cols) or max(len(rows), len(cols)) > 1:
        product = axes.rearranged(product, [*axes.lengths(product)[: len(stack)], *sides])
    return Labelled(labels, product)


def _order(operands: Sequence[Labelled], output: str) -> Sequence[tuple[int, ...]]:
    """The positions of the operands that each step takes. A step's result is appended."""
    if len(operands) < 3:
        return [tuple(range(len(operands)))]
    from opt_einsum import contract_path

    formula = f"{','.join(x.labels for x in operands)}->{output}"
    shapes = [[_LIKELY_LENGTH if n is None else max(n, 1) for n in x.term.shape] for x in operands]
    steps: Sequence[tuple[int, ...]] = contract_path(formula, *shapes, shapes=True)[0]
    return steps


def contracted(operands: Sequence[Labelled], output: str) -> Term:
    """Contracts operands of one dtype to the output's labels."""
    pending = _unbroadcast([*map(_without_repeats, operands)])
    for step in _order(pending, output):
        result, *others = [pending[at] for at in sorted(step)]
        pending = [x for at, x in enumerate(pending) if at not in step]
        while others:
            other = others.pop(0)
            result = _pair(result, other, output + "".join(x.labels for x in pending + others))
        pending.append(result)
    return pending[0].summed(output).ordered(output)
