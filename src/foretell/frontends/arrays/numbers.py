"""Arithmetic on Python's numbers, lengths and loop counters.

Simple operations use the IR's scalars, which cost less than arrays, and which the compiler can use
as sizes and iteration counts. Bounds on integers show when a slice is certain to be in range.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from foretell.frontends.arrays.nodes import node
from foretell.frontends.arrays.terms import BOOL, FLOAT, INT, Affine, Term
from foretell.ops.core.elementwise import COMPARISON_SYMBOLS

Bounds = tuple[int, int]

_PLAIN = {"add": "+", "subtract": "-", "multiply": "*", "negative": "<minus>"}
_OF_NATURALS = {"remainder": "%%", "floor_divide": "%/%"}
_OPERATORS = {
    INT: {**_PLAIN, **_OF_NATURALS, "minimum": "pmin", "maximum": "pmax"},
    FLOAT: {**_PLAIN, "divide": "<divide>"},
    BOOL: {
        **COMPARISON_SYMBOLS,
        "logical_not": "!",
        "invert": "!",
        "logical_and": "&",
        "bitwise_and": "&",
        "logical_or": "|",
        "bitwise_or": "|",
    },
}
"""The scalar operator for each ufunc, by the dtype of the result."""
_AT_THE_CORNERS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "minimum": min,
    "maximum": max,
    "floor_divide": operator.floordiv,
}
"""Functions whose extremes occur at the extremes of their operands."""


def stay_numbers(dtype: np.dtype[Any]) -> bool:
    """Whether a scalar of the IR computes as that dtype does."""
    return dtype in _OPERATORS


def on_numbers(name: str, terms: Sequence[Term], dtype: np.dtype[Any]) -> Term | None:
    """Applies a ufunc with a scalar operator, or returns None if that could differ from NumPy."""
    op = _OPERATORS.get(dtype, {}).get(name)
    if op is None or not all(x.is_number and stay_numbers(x.dtype) for x in terms):
        return None
    if dtype == INT and not _suits_integers(name, terms):
        return None
    made = node(op, *[x.node for x in terms])
    return Term(node("as.integer", made) if name in _OF_NATURALS else made, (), dtype)


def _suits_integers(name: str, terms: Sequence[Term]) -> bool:
    """Whether the IR's integers, which never wrap and divide towards zero, match NumPy here."""
    if any(x.dtype != INT for x in terms):
        return False
    if name in _OF_NATURALS:
        return terms[0].bounds[0] >= 0 and terms[1].bounds[0] > 0
    counts = name in ("add", "subtract") and any(x.constant is not None for x in terms)
    return counts or all(x.weak for x in terms) or _limits(name, terms, INT) is not None


def with_known_facts(name: str, terms: Sequence[Term], result: Term) -> Term:
    """Adds what is known of a 0-d result: whether it is weak, its limits and its affine form."""
    weak = result.dtype != BOOL and all(x.weak for x in terms)
    if result.dtype != INT or any(x.dtype != INT for x in terms):
        return result._replace(weak=weak)
    limits = _limits(name, terms, result.dtype)
    return result._replace(weak=weak, limits=limits, affine=limits and _affine(name, terms))


def _limits(name: str, terms: Sequence[Term], dtype: np.dtype[Any]) -> Bounds | None:
    """The bounds of the result, or None if they are unknown or it may overflow."""
    if name in _OF_NATURALS and terms[1].bounds[0] <= 0:
        return None
    if name == "remainder":
        return 0, terms[1].bounds[1] - 1
    if name not in _AT_THE_CORNERS:
        return None
    function: Any = _AT_THE_CORNERS[name]
    ends = [function(*corner) for corner in product(*[x.bounds for x in terms])]
    whole = np.iinfo(dtype)
    return (min(ends), max(ends)) if whole.min <= min(ends) and max(ends) <= whole.max else None


def _affine(name: str, terms: Sequence[Term]) -> Affine | None:
    if name not in ("add", "subtract", "multiply"):
        return None
    a, b = (x.as_affine for x in terms)
    if name == "multiply":
        a, b = (a, b) if b.variable is None else (b, a)
        return None if b.variable else Affine(a.variable, a.slope * b.offset, a.offset * b.offset)
    if a.variable and b.variable and a.variable is not b.variable:
        return None
    sign = 1 if name == "add" else -1
    return Affine(a.variable or b.variable, a.slope + sign * b.slope, a.offset + sign * b.offset)
