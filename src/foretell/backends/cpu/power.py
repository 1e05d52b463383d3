"""Vector pow and fmod. A power that a double can hold exactly comes out exact."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable

from foretell.backends.cpu.exp_log import (
    LN2_HIGH,
    LN2_LOW,
    exp_of_sum,
    polynomial,
    split_exponent,
    two_sum,
)
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.libm import or_libm

# (2 atanh(s) / s - 2) / s^2 as a polynomial in s^2
_ATANH_TAIL = tuple(2 / (2 * n + 3) for n in range(11))
_LARGEST_LOGARITHM = 700.0
# The tail has only a double's precision, so its share of the logarithm must stay small.
_LARGEST_TAIL = 0.125
_EXACT_QUOTIENTS_BELOW = 2.0**52

_SHORT_CUTS: dict[float | None, Callable[[Lanes], Lanes]] = {
    -1.0: lambda x: 1.0 / x,
    0.5: lambda x: (x == -math.inf).select(math.inf, (x + 0.0).intrinsic("sqrt")),
    2.0: lambda x: x * x,
    3.0: lambda x: x * x * x,
    4.0: lambda x: (squared := x * x) * squared,
}


def power(x: Lanes, y: Lanes) -> Lanes:
    """exp(y log|x|), with the logarithm as the sum of two doubles."""
    if y.known in _SHORT_CUTS:
        return _SHORT_CUTS[y.known](x)
    size = x.intrinsic("fabs")
    high, low, tail = _precise_log(size)
    product = y * high
    quick = exp_of_sum(product, y.multiply_add(low, y.intrinsic("fma", high, -product)))

    whole = y.intrinsic("floor") == y
    odd = (y * 0.5).intrinsic("floor") * 2.0 != y
    ordinary = (
        (size >= sys.float_info.min)
        & (size < math.inf)
        & (whole | (x > 0))
        & (product.intrinsic("fabs") < _LARGEST_LOGARITHM)
        & ((y * tail).intrinsic("fabs") < _LARGEST_TAIL)
    )
    vanishes = (x == 0) & (y > 0)
    quick = vanishes.select(0.0, quick)
    quick = (whole & odd).select(quick.intrinsic("copysign", x), quick)
    return or_libm(ordinary | vanishes, quick, "pow", x, y)


def _precise_log(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """k ln(2) + 2 s + tail, for x = 2^k (1 + s) / (1 - s): as high and low parts, and the tail."""
    k, f = split_exponent(x)
    reciprocal = 1.0 / (f + 2.0)
    s = f * reciprocal
    s_low = (-s).intrinsic("fma", f, f - (s + s)) * reciprocal
    squared = s * s
    tail = polynomial(squared, _ATANH_TAIL) * (squared * s)
    leading, lost = two_sum(k * LN2_HIGH, s + s)
    small = (s_low + s_low).multiply_add(squared + 1.0, k.multiply_add(LN2_LOW, lost))
    high = leading + tail
    return high, ((leading - high) + tail) + small, tail


def fmod(x: Lanes, y: Lanes) -> Lanes:
    dividend, divisor = x.intrinsic("fabs"), y.intrinsic("fabs")
    # Rounding leaves a small quotient right or one too large. Either way the difference is a
    # multiple of the divisor's last place and no larger than the divisor, so an FMA is exact.
    quotient = (dividend / divisor).intrinsic("floor")
    rest = (-quotient).intrinsic("fma", divisor, dividend)
    quick = (rest < 0).select(rest + divisor, rest).intrinsic("copysign", x)
    exact = (quotient < _EXACT_QUOTIENTS_BELOW) & (divisor < math.inf)
    return or_libm(exact, quick, "fmod", x, y)
