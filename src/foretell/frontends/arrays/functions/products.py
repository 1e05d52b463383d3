"""Products of vectors and matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.errors import ShapeError
from foretell.frontends.arrays import elementwise, layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import PACKED, Term, differ, shape_text
from foretell.frontends.arrays.typed import call, side
from foretell.ops.core.products import MATMUL
from foretell.ops.core.shapes import RESHAPE


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any) -> Term:
    a, b = term_of(x1), term_of(x2)
    if not (a.shape and b.shape) or differ(a.shape[-1], b.shape[-2:][0]):
        shapes = f"{shape_text(a.shape)} by {shape_text(b.shape)}"
        raise here(ShapeError(f"cannot multiply {shapes}: the inner lengths must be equal"))
    dtype = np.promote_types(a.dtype, b.dtype)
    left, right = elementwise.cast(a, dtype), elementwise.cast(b, dtype)
    left = call(RESHAPE, left, 1, side(left, 0)) if a.ndim == 1 else left
    right = call(RESHAPE, right, side(right, 0), 1) if b.ndim == 1 else right
    made: Term = call(MATMUL, left, right)
    if 1 in (a.ndim, b.ndim):
        are_kept = [*[True] * (made.ndim - 2), a.ndim > 1, b.ndim > 1]
        made = call(RESHAPE, made, *[side(made, at) for at, kept in enumerate(are_kept) if kept])
    # The stack takes its order from the operands' stacks.
    stacks = [x._replace(shape=(*x.shape[:-2], 1, 1)) for x in (a, b) if x.ndim > 2]
    made = made._replace(strides=PACKED if all(map(layouts.is_in_row_order, stacks)) else None)
    return made.sparse_if(a.sparse and b.sparse)


def conjugated(term: Term) -> Term:
    return elementwise.apply(np.conjugate, term) if term.dtype.kind == "c" else term
