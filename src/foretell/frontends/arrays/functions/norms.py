"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import fault, floating
from foretell.frontends.arrays.functions.linalg import svdvals
from foretell.frontends.arrays.functions.reductions import count_nonzero, greatest, least, total
from foretell.frontends.arrays.functions.shapes import expand_dims
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import Term


def _of_cells(term: Term, order: Any, chosen: tuple[int, ...]) -> Term:
    if isinstance(order, str):
        raise fault(f"invalid norm order {order!r} for vectors")
    if order in (None, 2):
        return apply(np.sqrt, total(apply(np.square, term), chosen))
    if order == 0:
        return cast(count_nonzero(term, chosen), term.dtype)
    sizes = apply(np.absolute, term)
    if math.isinf(order):
        return greatest(sizes, chosen, initial=0) if order > 0 else least(sizes, chosen)
    if order == 1:
        return total(sizes, chosen)
    return apply(np.power, total(apply(np.power, sizes, float(order)), chosen), 1 / float(order))


def _of_matrix(term: Term, order: Any, row_axis: int) -> Term:
    if order in (None, "fro", "f"):
        return _of_cells(term, 2, (0, 1))
    if order == "nuc":
        return total(svdvals(term))
    if order in (2, -2):
        lines = svdvals(term)
    elif order in (1, -1, math.inf, -math.inf):
        lines = total(apply(np.absolute, term), row_axis if abs(order) == 1 else 1 - row_axis)
    else:
        raise fault(f"invalid norm order {order!r} for matrices")
    return greatest(lines, initial=0) if order > 0 else least(lines)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Term:
    term = floating(x)
    chosen = axes.some_axes(axis, term.ndim)
    if len(chosen) == 2:
        result = _of_matrix(term, ord, 0 if axis is None else axis[0] % 2)
    elif chosen or (ord is None and axis is None):
        result = _of_cells(term, ord, chosen)
    else:
        raise fault("improper number of dimensions to norm")
    return expand_dims(result, chosen) if keepdims else result
