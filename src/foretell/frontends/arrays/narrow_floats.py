"""Matrices hold float64, so a sparse float32 or float16 is rounded after each cellwise step."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays.nodes import DATA, NUMBER, PARAMETER, Node, node, number
from foretell.frontends.arrays.terms import Term, promoted

NARROW_FLOATS = frozenset(map(np.dtype, (np.float32, np.float16)))
_COMPARISONS = frozenset(("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"))
_STEPS = _COMPARISONS | {
    "floor", "ceil", "rint", "trunc", "floor_divide", "remainder", "fmod", "isinf", "isfinite",
}  # fmt: skip
"""An operand's last bit can change their result by much."""


def with_narrow_numbers(terms: list[Term], name: str) -> list[Term]:
    """Beside float32, Python's 0.1 is the nearest float32, so that `x == 0.1` can hold."""
    dtype = promoted(*terms)
    asks_sign = name in _COMPARISONS and any(x.weak and x.node.payload == 0 for x in terms)
    is_step = name in _STEPS and not asks_sign

    def narrowed(term: Term) -> Term:
        if term.weak and (is_step or term.node.op == NUMBER):
            return term._replace(node=rounded(term.node, dtype))
        return as_stored(term) if is_step else term

    return [*map(narrowed, terms)]


def as_stored(term: Term) -> Term:
    """What was computed in float64, as its own dtype would hold it."""
    is_rounded = term.is_typed or term.node.op in (PARAMETER, DATA)
    if term.dtype not in NARROW_FLOATS or is_rounded or term.node.op == f"<{term.dtype.name}>":
        return term
    return term._replace(node=rounded(term.node, term.dtype))


def rounded(value: Node, dtype: np.dtype[Any]) -> Node:
    if value.op != NUMBER:
        return node(f"<{dtype.name}>", value)
    with np.errstate(over="ignore"):
        nearest = float(dtype.type(value.payload))
    return value if nearest == value.payload else number(nearest)
