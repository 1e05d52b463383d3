"""Functions that move cells without computing on them."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.arrays.conversion import term_of
from foretell.arrays.functions import implements
from foretell.arrays.nodes import transposed
from foretell.arrays.sites import here
from foretell.arrays.terms import Term
from foretell.errors import ShapeError


def _transposed_back(_: Term, view: Term, axes: Any = None) -> Term:
    return transpose(view, axes)


@implements(np.transpose, inverse=_transposed_back)
def transpose(a: Any, axes: Any = None) -> Term:
    term = term_of(a)
    order = range(term.ndim)[::-1] if axes is None else [x + term.ndim * (x < 0) for x in axes]
    if sorted(order) != list(range(term.ndim)):
        raise here(ShapeError(f"the axes {axes} do not match an array of {term.ndim} dimensions"))
    return term.moved(transposed(term.node), term.shape[::-1]) if [*order] == [1, 0] else term
