"""Vector functions of float32, within a few ULPs. Taylor's series are mostly short enough."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from foretell.backends.cpu.nests.vectors import Vector

_FRACTION_BITS = 23
_BIAS = 127
_SIGN_BIT = 31
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS
"""Adding this rounds to an integer, and leaves it in the low bits."""
_SMALLEST_NORMAL = 2.0**-126
_SUBNORMAL_SHIFT = 25
_LN2_HIGH = 355 / 512
"""So few bits that its product with an exponent is exact."""
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXP_IS_ZERO_AT = -104.0
_EXP_IS_INFINITE_AT = 89.0
_TANH_IS_ONE_AT = 10.0
_ERF_IS_ONE_AT = 4.0
LARGEST_ANGLE = 2.0**15

_EXP_TAIL = tuple(1 / math.factorial(n) for n in range(2, 8))
_LOG_TAIL = tuple(2 / (2 * n + 3) for n in range(4))
_SIN_TAIL = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7))
# Chebyshev interpolants, lowest power first.
# erf(x) / x - 1 as a polynomial in x^2, for |x| <= 1
_ERF_NEAR = (
    0.128379166,
    -0.376126267,
    0.112835947,
    -0.026854212,
    0.00518908742,
    -0.000801686429,
    7.87587506e-05,
)
# log(erfc(1 + t)), for 0 <= t <= 3
_ERF_FAR = (
    -1.84960551,
    -2.6389677,
    -0.843104742,
    -0.0415757404,
    0.010077808,
    -0.00205430096,
    0.000320239568,
    -3.29608318e-05,
    1.63715145e-06,
)


def _rounded(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack("<f", number), "little")


def _parts_of_pi() -> tuple[float, float, float]:
    first = _rounded(math.pi)
    second = _rounded(math.pi - first)
    return first, second, (math.pi - first - second) + math.sin(math.pi)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The coefficients are in order of increasing power."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total


def _reduced(x: Vector, bias: int) -> tuple[Vector, Vector]:
    """r, and k + `bias` in the low bits, where x = k ln(2) + r."""
    shifted = x.multiply_add(1 / math.log(2), _ROUNDER + bias)
    k = shifted - (_ROUNDER + bias)
    return k.multiply_add(-_LN2_LOW, k.multiply_add(-_LN2_HIGH, x)), shifted.viewed("uint32")


def exp(x: Vector) -> Vector:
    # Some CPUs are slow to underflow, and masks of large negative numbers are common.
    vanishes = x < _EXP_IS_ZERO_AT
    x = vanishes.select(0.0, (x > _EXP_IS_INFINITE_AT).select(_EXP_IS_INFINITE_AT, x))
    r, both = _reduced(x, 2 * _BIAS)
    near_one = _polynomial(r, (1.0, 1.0, *_EXP_TAIL))
    # 2^k may be out of range, but its two halves are not.
    half = both >> 1
    first, second = ((part << _FRACTION_BITS).viewed("float32") for part in (half, both - half))
    result: Vector = vanishes.select(0.0, near_one * first * second)
    return result


def tanh(x: Vector) -> Vector:
    size = abs(x)
    size = (size > _TANH_IS_ONE_AT).select(_TANH_IS_ONE_AT, size)
    r, biased = _reduced(size + size, _BIAS)
    scale = (biased << _FRACTION_BITS).viewed("float32")
    grown = _polynomial(r, _EXP_TAIL).multiply_add(r * r, r).multiply_add(scale, scale - 1.0)
    ratio: Vector = grown / (grown + 2.0)
    return ratio.intrinsic("copysign", x)


def erf(x: Vector) -> Vector:
    size = (abs(x) > _ERF_IS_ONE_AT).select(_ERF_IS_ONE_AT, abs(x))
    r, biased = _reduced(_polynomial(size - 1.0, _ERF_FAR), _BIAS)
    scale = (biased << _FRACTION_BITS).viewed("float32")
    far = (-_polynomial(r, (1.0, 1.0, *_EXP_TAIL))).multiply_add(scale, 1.0)
    near = _polynomial(size * size, _ERF_NEAR).multiply_add(size, size)
    return (size > 1.0).select(far, near).intrinsic("copysign", x)


def log(x: Vector) -> Vector:
    """k ln(2) + 2 atanh(s), where x = 2^k (1 + f) and s = f / (2 + f)."""
    is_subnormal, lowest = x < _SMALLEST_NORMAL, _bits(math.sqrt(0.5))
    bits = is_subnormal.select(x * 2.0**_SUBNORMAL_SHIFT, x).viewed("int32") - lowest
    f = ((bits & (2**_FRACTION_BITS - 1)) + lowest).viewed("float32") - 1.0
    k = (bits >> _FRACTION_BITS).converted("sitofp", "float32")
    k = is_subnormal.select(k - _SUBNORMAL_SHIFT, k)
    s = f / (f + 2.0)
    squared, half_square = s * s, 0.5 * f * f
    inner = _polynomial(squared, _LOG_TAIL).multiply_add(squared, half_square)
    ordinary = k.multiply_add(_LN2_HIGH, f + (s.multiply_add(inner, k * _LN2_LOW) - half_square))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    result: Vector = ((x > 0) & (x < math.inf)).select(ordinary, special)
    return result


def sin(x: Vector) -> Vector:
    """Valid up to LARGEST_ANGLE, as is `cos`."""
    shifted = abs(x).multiply_add(1 / math.pi, _ROUNDER)
    sine = _sine_past(abs(x), shifted - _ROUNDER, shifted)
    result: Vector = sine * x.like(1.0).intrinsic("copysign", x)
    return result


def cos(x: Vector) -> Vector:
    size = abs(x)
    shifted = size.multiply_add(1 / math.pi, 0.5) + _ROUNDER
    cosine = _sine_past(size, (shifted - _ROUNDER) - 0.5, shifted)
    # Near 0 the polynomial is at the end of its range, and could miss 1 by an ULP.
    result: Vector = (size < 2.0**-6).select((size * size).multiply_add(-0.5, 1.0), cosine)
    return result


def _sine_past(angle: Vector, half_turns: Vector, parity: Vector) -> Vector:
    """sin(angle - half_turns * pi), negated where the lowest bit of `parity` is set."""
    r = angle
    for part in _parts_of_pi():
        r = half_turns.intrinsic("fma", -part, r)
    squared = r * r
    sine = _polynomial(squared, _SIN_TAIL).multiply_add(squared * r, r)
    sine = (sine > 1.0).select(1.0, (sine < -1.0).select(-1.0, sine))
    flipped: Vector = sine.viewed("uint32") ^ (parity.viewed("uint32") << _SIGN_BIT)
    return flipped.viewed("float32")
