"""Products of vectors and matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.errors import ShapeError
from foretell.frontends.arrays import elementwise, layouts, matrix_cells
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.nodes import node
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    EXACT_INTEGERS,
    PACKED,
    Term,
    differ,
    exact,
    shape_text,
)
from foretell.frontends.arrays.typed import as_matrix_product, call, suits_matrices
from foretell.ops.core.products import MATMUL


def _product(left: Term, right: Term, dtype: np.dtype[Any]) -> Term:
    shape = left.shape[:-1] + right.shape[1:]
    if len(shape) == 2:
        made = node("%*%", left.node, right.node)
        return Term(made, shape, dtype, False, left.sparse and right.sparse)
    if not shape:  # as a sum, it joins the kernels around it
        if None in (*left.shape, *right.shape):
            return Term(node("as.scalar", node("%*%", left.row(), right.column())), (), dtype)
        return Term(node("sum", matrix_cells.cellwise("*", [left, right], dtype).node), (), dtype)
    if left.ndim == 1 and not left.is_row:  # so that the vector stays a column
        return Term(node("%*%", node("t", right.node), left.node), shape, dtype)
    return Term(node("%*%", left.row(), right.column()), shape, dtype, left.ndim == 1)


def _stacked_product(a: Term, b: Term) -> Term:
    left, right = axes.as_row(a) if a.ndim == 1 else a, axes.as_column(b) if b.ndim == 1 else b
    made: Term = call(MATMUL, left, right)
    *stack, rows, cols = axes.lengths(made)
    made = axes.rearranged(made, [*stack, *[rows] * (a.ndim > 1), *[cols] * (b.ndim > 1)])
    # The stack takes its order from the operands' stacks.
    stacks = [x._replace(shape=(*x.shape[:-2], 1, 1)) for x in (a, b) if x.ndim > 2]
    return made._replace(strides=PACKED if all(map(layouts.is_in_row_order, stacks)) else None)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any) -> Term:
    a, b = term_of(x1), term_of(x2)
    if not (a.shape and b.shape) or differ(a.shape[-1], b.shape[-2:][0]):
        shapes = f"{shape_text(a.shape)} by {shape_text(b.shape)}"
        raise here(ShapeError(f"cannot multiply {shapes}: the inner lengths must be equal"))
    dtype = np.promote_types(a.dtype, b.dtype)
    most = 0
    if dtype.kind in "iu":
        terms = a.shape[-1] or b.shape[0] or EXACT_INTEGERS
        most = terms * max(map(abs, a.bounds)) * max(map(abs, b.bounds))
    if a.ndim + b.ndim == 3 and dtype.kind == "f":
        given, (a, b) = (a, b), map(as_matrix_product, (a, b))
        if a is not given[0] or b is not given[1]:
            return _product(a, b, dtype)
    if not suits_matrices([a, b], dtype, bounds=(-most, most)):
        return _stacked_product(elementwise.cast(a, dtype), elementwise.cast(b, dtype))
    result = _product(a, b, dtype)
    if dtype.kind == "f":
        return result
    if dtype == BOOL:
        return result._replace(node=node("!=", result.node, 0))
    if most > EXACT_INTEGERS:  # a partial sum may be rounded, though the total is small
        left, right = (x._replace(node=node("abs", x.node)) for x in (a, b))
        sizes = _product(left, right, dtype)
        result = result._replace(node=node("<exact sum>", result.node, sizes.node, "matmul"))
        most = EXACT_INTEGERS
    return exact(result, -most, most, "matmul")


def conjugated(term: Term) -> Term:
    return elementwise.apply(np.conjugate, term) if term.dtype.kind == "c" else term
