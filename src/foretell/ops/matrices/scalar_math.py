"""Arithmetic on scalars that gives IEEE 754 results where Python would raise."""

from __future__ import annotations

import math
from collections.abc import Callable

from foretell.ops.number_text import INT64_RANGE
from foretell.ops.parameters import OperandError


def in_64_bits(exact: Callable[..., int]) -> Callable[..., int]:
    low, high = INT64_RANGE.start, INT64_RANGE.stop

    def checked(*integers: int) -> int:
        result = exact(*integers)
        if low <= result < high:
            return result
        raise OperandError(f"the integer {result} does not fit in 64 bits; use as.double on {{0}}")

    return checked


def non_raising(
    function: Callable[[float], float], *, odd: bool = False
) -> Callable[[float], float]:
    """Wraps a function of `math` to give NaN outside its domain, and infinity on overflow."""

    def never_raising(x: float) -> float:
        try:
            return function(x)
        except ValueError:
            return math.nan
        except OverflowError:
            return math.copysign(math.inf, x) if odd else math.inf

    return never_raising


def divide(x: float, y: float) -> float:
    return x / y if y else x * math.copysign(math.inf, y)


def power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and y % 1:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


def log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf if x == 0 else math.nan


def remainder(x: float, y: float) -> float:
    return math.fmod(x, y) if y and math.isfinite(x) else math.nan


def quotient(x: float, y: float) -> float:
    return math.modf(divide(x, y))[1] + 0.0


def integer_quotient(x: int, y: int) -> int:
    return x // y if (x < 0) == (y < 0) else -(-x // y)


def integer_remainder(x: int, y: int) -> int:
    return x - integer_quotient(x, y) * y


def floor(x: float) -> float:
    return float(math.floor(x)) if math.isfinite(x) else x


def ceil(x: float) -> float:
    return float(math.ceil(x)) if math.isfinite(x) else x


def round_half_up(x: float) -> float:
    below = floor(x)
    return below + (x - below >= 0.5)


def sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else x + 0.0


def minimum(x: float, y: float) -> float:
    return x if x < y or x != x else y


def maximum(x: float, y: float) -> float:
    return x if x > y or x != x else y


def to_integer(x: float) -> int:
    """Truncate as Java does: NaN gives 0, and what is too large gives the nearest integer."""
    if math.isnan(x):
        return 0
    return int(max(INT64_RANGE[0], min(x, INT64_RANGE[-1])))
