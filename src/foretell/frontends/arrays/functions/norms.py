"""Norms of vectors and matrices, along any axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays.elementwise import (
    apply,
    cast,
    squared_magnitude,
)
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import floating, shape_error
from foretell.frontends.arrays.functions.linalg import svdvals
from foretell.frontends.arrays.functions.reductions import count_nonzero, greatest, least, total
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import Term


def _of_elements(term: Term, order: Any, chosen: tuple[int, ...]) -> Term:
    if isinstance(order, str):
        raise shape_error(f"invalid norm order {order!r} for vectors")
    if order in (None, 2):
        return apply(np.sqrt, total(squared_magnitude(term), chosen))
    if order == 0:
        return cast(count_nonzero(term, chosen), np.finfo(term.dtype).dtype)
    sizes = apply(np.absolute, term)
    if math.isinf(order):
        return greatest(sizes, chosen, initial=0) if order > 0 else least(sizes, chosen)
    if order == 1:
        return total(sizes, chosen)
    return apply(np.power, total(apply(np.power, sizes, float(order)), chosen), 1 / float(order))


def _of_matrices(term: Term, order: Any, rows: int, cols: int) -> Term:
    if order in (None, "fro", "f"):
        return _of_elements(term, 2, (rows, cols))
    if order in ("nuc", 2, -2):
        stack = [at for at in range(term.ndim) if at not in (rows, cols)]
        lines, axis = svdvals(axes.permuted(term, [*stack, *sorted((rows, cols))])), -1
        if order == "nuc":
            return total(lines, axis)
    elif order in (1, -1, math.inf, -math.inf):
        summed, other = (rows, cols) if abs(order) == 1 else (cols, rows)
        lines, axis = total(apply(np.absolute, term), summed), other - (other > summed)
    else:
        raise shape_error(f"invalid norm order {order!r} for matrices")
    return greatest(lines, axis, initial=0) if order > 0 else least(lines, axis)


def _with_axes(result: Term, term: Term, chosen: Sequence[int]) -> Term:
    return axes.rearranged(result, axes.lengths_left(term, chosen, True))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Term:
    term = floating(x)
    chosen = axes.some_axes(axis, term.ndim)
    if len(chosen) == 2:
        rows, cols = chosen if axis is None else (at % term.ndim for at in axis)
        result = _of_matrices(term, ord, rows, cols)
    elif len(chosen) == 1 or (ord is None and axis is None):
        result = _of_elements(term, ord, chosen)
    else:
        raise shape_error("improper number of dimensions to norm")
    return _with_axes(result, term, chosen) if keepdims else result


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Term:
    term = floating(x)
    result = _of_elements(term, ord, chosen := axes.some_axes(axis, term.ndim))
    return _with_axes(result, term, chosen) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Term:
    return norm(x, ord, (-2, -1), keepdims)
