"""Vector exp and log, without branches or tables, for every double."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

from foretell.backends.cpu.lanes import Bits, Lanes, bits_of

_FRACTION_BITS = 52
_BIAS = 1023
ROUNDER = 1.5 * 2.0**_FRACTION_BITS
"""Adding this rounds to an integer, and leaves it in the low bits."""
# The high part has 32 bits, so its product with an exponent is exact.
LN2_HIGH = 0.6931471803691238
LN2_LOW = 1.9082149292705877e-10

# Chebyshev fits from mpmath.chebyfit, lowest power first.
# (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2
_EXP_TAIL = (
    0.5000000000000001,
    0.16666666666666669,
    0.041666666666623824,
    0.008333333333330039,
    0.0013888888917367081,
    0.00019841269863171557,
    2.4801521057868204e-05,
    2.7557268276905696e-06,
    2.7620201591031547e-07,
    2.5100472505694996e-08,
)
# (2 atanh(s) / s - 2) / s^2 as a polynomial in s^2, for |s| <= 3 - 2 sqrt(2)
_LOG_TAIL = (
    0.666666666666667,
    0.3999999999989889,
    0.28571428626253836,
    0.22222211089379496,
    0.1818289243253687,
    0.15331611722055008,
    0.14617807153417325,
)

_EXP_IS_ZERO_AT = -746.0
_EXP_IS_INFINITE_AT = 710.0
_SUBNORMAL_SHIFT = 54


def exp(x: Lanes) -> Lanes:
    """2^k exp(r), where x = k ln(2) + r. A NaN passes through the clamps and the polynomial."""
    x = (x < _EXP_IS_ZERO_AT).select(_EXP_IS_ZERO_AT, x)
    x = (x > _EXP_IS_INFINITE_AT).select(_EXP_IS_INFINITE_AT, x)
    k, both = _nearest_power(x, 2 * _BIAS)
    r = k.multiply_add(-LN2_LOW, k.multiply_add(-LN2_HIGH, x))
    near_one = polynomial(r, _EXP_TAIL).multiply_add(r, 1.0).multiply_add(r, 1.0)
    # 2^k may be out of range, but its two halves are not, and their product over- or underflows
    # just as exp does.
    half = both >> 1
    first, second = ((part << _FRACTION_BITS).as_lanes() for part in (half, both - half))
    result: Lanes = near_one * first * second
    return result


def expm1(x: Lanes) -> Lanes:
    """exp(x) - 1 without cancellation, for 0 <= x <= 709 or NaN."""
    k, biased = _nearest_power(x, _BIAS)
    r = k.multiply_add(-LN2_LOW, k.multiply_add(-LN2_HIGH, x))
    scale = (biased << _FRACTION_BITS).as_lanes()
    return polynomial(r, _EXP_TAIL).multiply_add(r * r, r).multiply_add(scale, scale - 1.0)


def exp_of_sum(high: Lanes, low: Lanes) -> Lanes:
    """For |high| < 700 and a tiny `low`. It errs by well under half an ULP before it rounds."""
    k, biased = _nearest_power(high, _BIAS)
    r, r_low = two_sum(k.multiply_add(-LN2_HIGH, high), k.multiply_add(-LN2_LOW, low))
    leading = r + 1.0
    lost = r_low.multiply_add(leading, (1.0 - leading) + r)
    near_one = leading + polynomial(r, _EXP_TAIL).multiply_add(r * r, lost)
    result: Lanes = near_one * (biased << _FRACTION_BITS).as_lanes()
    return result


def two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _nearest_power(x: Lanes, bias: int) -> tuple[Lanes, Bits]:
    """The integer k nearest to x / ln(2), and k + `bias` in the low bits."""
    rounder = ROUNDER + bias
    shifted = x.multiply_add(1 / math.log(2), rounder)
    return shifted - rounder, shifted.as_bits()


def split_exponent(normal: Lanes, scaled_by: Lanes | float = 0.0) -> tuple[Lanes, Lanes]:
    """k and f, where `normal` = 2^(k + scaled_by) (1 + f) and sqrt(1/2) <= 1 + f < sqrt(2)."""
    # The offset carries into the exponent just where the fraction reaches sqrt(2).
    lowest = bits_of(math.sqrt(0.5))
    bits = normal.as_bits() + (bits_of(1.0) - lowest)
    f = ((bits & (2**_FRACTION_BITS - 1)) + lowest).as_lanes() - 1.0
    # AVX2 cannot convert 64-bit integers, but one can be read as the low bits of 2^52.
    carrier = 2.0**_FRACTION_BITS
    biased = ((bits >> _FRACTION_BITS) | bits_of(carrier)).as_lanes()
    return biased - (scaled_by + (carrier + _BIAS)), f


def log(x: Lanes) -> Lanes:
    """k ln(2) + log(1 + f), where x = 2^k (1 + f)."""
    subnormal = x < sys.float_info.min
    normal = subnormal.select(x * 2.0**_SUBNORMAL_SHIFT, x)
    k, f = split_exponent(normal, subnormal.select(_SUBNORMAL_SHIFT, 0.0))

    # log(1 + f) = 2 atanh(s) = f - f^2/2 + s (f^2/2 + tail), which keeps the large term exact.
    s = f / (f + 2.0)
    squared = s * s
    half_square = 0.5 * f * f
    inner = polynomial(squared, _LOG_TAIL).multiply_add(squared, half_square)
    small = s.multiply_add(inner, k * LN2_LOW) - half_square
    ordinary = k.multiply_add(LN2_HIGH, f + small)

    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    result: Lanes = ((x > 0) & (x < math.inf)).select(ordinary, special)
    return result


def log1p(x: Lanes) -> Lanes:
    """The logarithm of the rounded sum, and to first order what the rounding lost."""
    rounded, lost = two_sum(x, x.like(1.0))
    is_finite = (rounded > 0) & (rounded < math.inf)
    result: Lanes = (x == 0).select(x, log(rounded) + is_finite.select(lost / rounded, 0.0))
    return result


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Horner's rule on the even and the odd powers apart, which halves the chain of latencies."""
    squared = x * x

    def horner(terms: Sequence[float]) -> Lanes:
        total = x.like(terms[-1])
        for term in reversed(terms[:-1]):
            total = total.multiply_add(squared, term)
        return total

    return horner(coefficients[1::2]).multiply_add(x, horner(coefficients[::2]))
