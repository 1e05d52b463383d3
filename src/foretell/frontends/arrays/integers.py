"""Bounds on the integers that a ufunc gives, which tell whether a matrix can hold them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from foretell.frontends.arrays.terms import BOOL, EXACT_INTEGERS, INT, Line, Term, exact, scalar

Bounds = tuple[int, int]
BEYOND = 2 * EXACT_INTEGERS
_ON_PLAIN_INTEGERS = ("add", "subtract", "multiply", "negative")


def bounds_of(name: str, terms: Sequence[Term]) -> Bounds:
    return _bounds(name, *[x.bounds for x in terms])


def hull(terms: Sequence[Term]) -> Bounds:
    return min(x.bounds[0] for x in terms), max(x.bounds[1] for x in terms)


def is_scalar_arithmetic(name: str, terms: Sequence[Term], dtype: np.dtype[Any]) -> bool:
    """Whether the IR's own 64-bit integers can take it."""
    is_plain = all(x.dtype == INT and not (x.shape or x.is_typed) for x in terms)
    return is_plain and (name in _ON_PLAIN_INTEGERS if dtype == INT else dtype == BOOL)


def integral(name: str, terms: Sequence[Term], result: Term) -> Term:
    least, most = bounds_of(name, terms)
    if is_scalar_arithmetic(name, terms, result.dtype):
        # The IR's own integers are exact, and it can follow them into indices.
        return result._replace(limits=(least, most), line=_line(name, terms))
    if not result.shape and max(-least, most) <= 1:
        return scalar(result.node, result.dtype)._replace(weak=result.weak)
    return exact(result, least, most, name)


def _bounds(name: str, x: Bounds, y: Bounds = (0, 0)) -> Bounds:
    largest = max(map(abs, x))
    if name in ("add", "subtract", "multiply"):
        ends = [int(getattr(a, f"__{name[:3]}__")(b)) for a, b in product(x, y)]
        return max(min(ends), -BEYOND), min(max(ends), BEYOND)
    if name in ("negative", "invert"):
        return -x[1] - (name == "invert"), -x[0] - (name == "invert")
    if name == "remainder":
        return min(0, y[0] + 1), max(0, y[1] - 1)
    if name in ("square", "power"):
        largest = min(max(largest, 1) ** (2 if name == "square" else max(0, min(y[1], 55))), BEYOND)
    elif name.startswith("bitwise"):
        largest = 2 ** max(largest, *map(abs, y)).bit_length() - (min(*x, *y) >= 0)
    elif name != "floor_divide":
        largest = max(largest, *map(abs, y))
    return 0 if name in ("absolute", "square") or min(*x, *y) >= 0 else -largest, largest


def _line(name: str, terms: Sequence[Term]) -> Line | None:
    if name == "negative":
        return None
    a, b = (x.line or Line(x.node, 1, 0) for x in terms)
    if name == "multiply":
        a, b = (a, b) if b.variable is None else (b, a)
        return None if b.variable else Line(a.variable, a.slope * b.offset, a.offset * b.offset)
    if a.variable and b.variable and a.variable is not b.variable:
        return None
    sign = 1 if name == "add" else -1
    return Line(a.variable or b.variable, a.slope + sign * b.slope, a.offset + sign * b.offset)
