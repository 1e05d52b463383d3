"""Folds of matrices, by DML's aggregates. Integers are checked, as those compute in float64."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.functions.axes import (
    cell_count,
)
from foretell.frontends.arrays.integers import BEYOND
from foretell.frontends.arrays.nodes import node
from foretell.frontends.arrays.terms import (
    BOOL,
    EXACT_INTEGERS,
    Term,
    exact,
)
from foretell.frontends.arrays.typed import suits_matrices

_BY_LINE = {"sum": "Sums", "mean": "Means", "prod": "Prods", "min": "Mins", "max": "Maxs"}
_BY_LINE["var"] = "Vars"


def folded(op: str, term: Term, axes: tuple[int, ...], keepdims: bool) -> Term:
    """By DML's aggregate `op`. An integer result still needs `exact` or `scalar`."""
    shape = tuple(1 if at in axes else x for at, x in enumerate(term.shape))
    if not axes:
        return layouts.like(Term(term.node, shape, term.dtype, term.is_row), term)
    if len(axes) == term.ndim:
        total = Term(node(op, term.node), (), term.dtype)
        return Term(total.column(), shape, term.dtype) if keepdims else total
    lines = node(f"{('col', 'row')[axes[0]]}{_BY_LINE[op]}", term.node)
    if keepdims:
        return Term(lines, shape, term.dtype)
    return Term(lines, (term.shape[1 - axes[0]],), term.dtype, is_row=axes[0] == 0)


def adds_as_a_matrix(term: Term, axes: Sequence[int], dtype: np.dtype[Any]) -> bool:
    bounds = None
    if term.dtype.kind in "biu":
        count, (least, most) = cell_count(term, axes).bounds[1], term.bounds
        bounds = count * min(least, 0), count * max(most, 0)
    return suits_matrices([term], term.dtype, dtype, bounds=bounds)


def added(fold: Callable[[Term], Term], term: Term, count: Term, name: str) -> Term:
    result = fold(term)
    if term.dtype.kind == "f":
        return result
    if term.dtype == BOOL:
        return result._replace(node=node("!=", result.node, 0))
    least, most = (count.bounds[1] * x for x in (min(term.bounds[0], 0), max(term.bounds[1], 0)))
    if least < 0 and max(-least, most) > EXACT_INTEGERS:  # a partial sum may be rounded
        sizes = fold(term._replace(node=node("abs", term.node)))
        result = result._replace(node=node("<exact sum>", result.node, sizes.node, name))
        least, most = max(least, -EXACT_INTEGERS), min(most, EXACT_INTEGERS)
    return exact(result, least, most, name)


def multiplied(result: Term, term: Term, name: str) -> Term:
    if term.dtype.kind not in "iu":
        return result
    most = 1 if max(map(abs, term.bounds)) <= 1 else BEYOND
    return exact(result, -most if term.bounds[0] < 0 else 0, most, name)
