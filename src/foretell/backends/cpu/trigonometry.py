"""Vector circular and hyperbolic functions. Arguments far out of the usual range go to libm."""

from __future__ import annotations

import math

from foretell.backends.cpu.exp_log import ROUNDER, exp, expm1, polynomial
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.libm import or_libm

_PI_PARTS = (math.pi, 1.2246467991473532e-16, -2.9947698097183397e-33)
_LARGEST_REDUCED_ANGLE = 2.0**30
_SIGN_BIT = 63
_TANH_IS_ONE_AT = 20.0
_EXP_IS_FINITE_AT = 709.0

# (sin(r) / r - 1) / r^2 as a polynomial in r^2: Taylor's series suffices for |r| <= pi / 2.
_SIN_TAIL = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11))
# (atan(t) / t - 1) / t^2 as a polynomial in t^2, for |t| <= tan(pi / 8); from mpmath.chebyfit.
_ATAN_TAIL = (
    -0.3333333333333333,
    0.19999999999995505,
    -0.1428571428466294,
    0.1111111101496664,
    -0.09090904566354399,
    0.07692182917461161,
    -0.06664507597561675,
    0.05858115476299884,
    -0.050852748016420944,
    0.03922660551087136,
    -0.01917070039374299,
)


def sin(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    shifted = size.multiply_add(1 / math.pi, ROUNDER)
    quick = _sine_past(size, shifted - ROUNDER, shifted) * x.like(1.0).intrinsic("copysign", x)
    return or_libm(~(size > _LARGEST_REDUCED_ANGLE), quick, "sin", x)


def cos(x: Lanes) -> Lanes:
    """cos(x) is sin(x + pi / 2)."""
    size = x.intrinsic("fabs")
    shifted = size.multiply_add(1 / math.pi, 0.5) + ROUNDER
    quick = _sine_past(size, (shifted - ROUNDER) - 0.5, shifted)
    # Near 0 the polynomial is at the end of its range, and could miss 1 by an ULP.
    quick = (size < 2.0**-14).select((size * size).multiply_add(-0.5, 1.0), quick)
    return or_libm(~(size > _LARGEST_REDUCED_ANGLE), quick, "cos", x)


def _sine_past(angle: Lanes, half_turns: Lanes, parity: Lanes) -> Lanes:
    """sin(angle - half_turns * pi), negated where the lowest bit of `parity` is set."""
    r = angle
    for part in _PI_PARTS:
        r = half_turns.intrinsic("fma", -part, r)
    squared = r * r
    sine = polynomial(squared, _SIN_TAIL).multiply_add(squared * r, r)
    # Rounding must not carry it past 1, or asin and sqrt(1 - s^2) would give NaN.
    sine = (sine > 1.0).select(1.0, (sine < -1.0).select(-1.0, sine))
    # Adding to the top bit flips it.
    flipped: Lanes = (sine.as_bits() + (parity.as_bits() << _SIGN_BIT)).as_lanes()
    return flipped


def atan(x: Lanes) -> Lanes:
    """The angle from the nearest of 0, pi / 4 and pi / 2."""
    size = x.intrinsic("fabs")
    steep, slanted = size > math.tan(3 * math.pi / 8), size > math.tan(math.pi / 8)
    rise = steep.select(-1.0, slanted.select(size - 1.0, size))
    t = rise / steep.select(size, slanted.select(size + 1.0, 1.0))
    turns = steep.select(0.5, slanted.select(0.25, 0.0))
    squared = t * t
    small = polynomial(squared, _ATAN_TAIL).multiply_add(squared * t, turns * _PI_PARTS[1])
    angle: Lanes = turns.multiply_add(math.pi, t + small)
    return angle.intrinsic("copysign", x)


def tanh(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    size = (size > _TANH_IS_ONE_AT).select(_TANH_IS_ONE_AT, size)
    grown = expm1(size + size)
    ratio: Lanes = grown / (grown + 2.0)
    return ratio.intrinsic("copysign", x)


def sinh(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    grown = expm1(size)
    quick = (0.5 * (grown + grown / (grown + 1.0))).intrinsic("copysign", x)
    return or_libm(~(size > _EXP_IS_FINITE_AT), quick, "sinh", x)


def cosh(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    grown = exp(size)
    return or_libm(~(size > _EXP_IS_FINITE_AT), 0.5 * (grown + 1.0 / grown), "cosh", x)
