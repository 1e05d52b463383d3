"""Bounds on the integers that a ufunc gives, so that only a possible overflow is checked."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from foretell.frontends.arrays.terms import EXACT_INTEGERS, Line, Term, exact, scalar

Bounds = tuple[int, int]
BEYOND = 2 * EXACT_INTEGERS


def integral(name: str, terms: Sequence[Term], result: Term) -> Term:
    least, most = _bounds(name, *[x.bounds for x in terms])
    is_plain = not result.shape and all(x.dtype == np.int64 == result.dtype for x in terms)
    if is_plain and name in ("add", "subtract", "multiply", "negative"):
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
