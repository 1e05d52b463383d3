"""Extrapolates a figure from one or two small runs to the full size, which is 1."""

from __future__ import annotations

import math
from collections.abc import Sequence

Points = Sequence[tuple[float, float]]
"""Sizes, in rising order, each with its figure."""

_STEEPEST_COUNT, _STEEPEST_AMOUNT = 2.0, 3.0
_NEAR_A_WHOLE_POWER = 0.12
_LEAST_REAL_POWER = 0.5
_LEAST_SECONDS_FOR_A_POWER = 0.02
_DOUBT_OF_A_POWER = 0.2
_NOISE_IN_A_TIME = 0.1
_CHANCE_IN_A_POWER = 0.25
"""Noise and caches can add this much to the measured exponent of linear work."""


def growth_exponent(points: Points) -> float | None:
    """The exponent with which the figure grows with the size. None if the runs cannot show it."""
    (small, low), (large, high) = points[0], points[-1]
    if not (low > 0 and high > 0 and large > small):
        return None
    return math.log(high / low) / math.log(large / small)


def extrapolated_count(points: Points) -> float:
    """Extrapolates a count, such as iterations. Counts also vary by chance, so slow growth is
    assumed to level off."""
    size, count = points[-1]
    if (power := growth_exponent(points)) is None:
        return float(count)
    if power <= 0:
        return math.sqrt(count * points[0][1])
    if round(power) and abs(power - round(power)) < _NEAR_A_WHOLE_POWER:
        power = round(power)
    power *= min(1.0, power / _LEAST_REAL_POWER)
    return float(count / size ** min(power, _STEEPEST_COUNT))


def extrapolated_amount(points: Points, usual_power: float = 0.0) -> float:
    """Extrapolates elements or bytes, as a constant part and one that grows at least linearly. A
    jump between the runs is taken for a change of method, which happens only once."""
    size, amount = points[-1]
    if (power := growth_exponent(points)) is None:
        return float(amount / size**usual_power)
    is_cubic = abs(power - _STEEPEST_AMOUNT) < _NEAR_A_WHOLE_POWER
    if 1 + _NEAR_A_WHOLE_POWER < power < 2 + _CHANCE_IN_A_POWER or is_cubic:
        return float(amount / size**power)
    return linear_extrapolation(points)


def extrapolated_seconds(points: Points) -> float:
    """Extrapolates the time of work about which nothing else is known. Times are noisy."""
    size, seconds = points[-1]
    if (power := growth_exponent(points)) is None:
        return seconds / size
    if power > 1 + _CHANCE_IN_A_POWER and seconds > _LEAST_SECONDS_FOR_A_POWER:
        whole = round(power)
        power = whole if abs(power - whole) < _CHANCE_IN_A_POWER else power
        return float(seconds / size ** min(power, _STEEPEST_AMOUNT))
    (small, low), noise = points[0], _NOISE_IN_A_TIME * seconds
    return linear_extrapolation([(small, low + noise * (power < _LEAST_REAL_POWER)), points[-1]])


def error_factor(size: float, runs: int) -> float:
    """The factor by which a figure that is extrapolated from `size` may be wrong."""
    return math.exp(abs(math.log(size)) * _DOUBT_OF_A_POWER * (1 if runs > 1 else 3))


def linear_extrapolation(points: Points) -> float:
    """Extrapolates linearly. The result neither falls nor grows faster than the size."""
    (small, low), (size, high) = points[0], points[-1]
    return min(high + max(0.0, high - low) * (1 - size) / (size - small), high / size)
