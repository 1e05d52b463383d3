"""Estimates each line's time at full size from its time in the small runs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foretell.forecast.external import Place
from foretell.forecast.pilots.growth import (
    extrapolated_amount,
    extrapolated_count,
    extrapolated_seconds,
    growth_exponent,
)
from foretell.forecast.pilots.profile import Profile, Work

_CLOSE_ENOUGH = 1.5
_ELEMENTS_WORTH_A_CALL = 3e4
_SAME_CALLS = 0.05
_LARGEST_FACTOR = 4
_NOISE_SECONDS = 0.003
_TELLING_SECONDS = 0.3
"""For a line that takes this long, its measured growth weighs as much as what its sizes suggest."""
_STEEPEST_POWER_OF_ELEMENTS = 1.5
"""The exponent for a matrix product or a factorization."""
_NEARLY_LINEAR = 1.25
_NOTABLE_GROWTH = 1.3


class Timed(NamedTuple):
    seconds: float
    calls: float
    is_extrapolated: bool = False
    """Whether the time is extrapolated, because the plan does not show what the line really
    does."""


def line_times(
    profiles: Sequence[Profile],
    small: Mapping[Place, Work],
    full: Mapping[Place, Work],
    pace: float,
) -> dict[Place, Timed]:
    """`small` is the forecast for the largest pilot run, and `full` that for the job. `pace` is the
    time on the job's machine for each measured second."""
    last, times = profiles[-1], dict[Place, Timed]()
    for place, measured in last.lines.items():
        expected, wanted = small.get(place, Work()), full.get(place, Work())
        runs = [(x.size, x.lines[place]) for x in profiles if place in x.lines]
        is_planned = bool(expected.calls) and not math.isnan(expected.seconds + wanted.seconds)
        calls = extrapolated_count([(size, x.calls) for size, x in runs])
        if place in last.native_loops and is_planned:
            seconds = wanted.seconds * _factor(expected, measured.seconds, _TELLING_SECONDS)
            times[place] = Timed(seconds, wanted.calls)
        elif place in last.native_loops:
            native = (x for x in profiles if place in x.native_loops and place in x.lines)
            seconds = extrapolated_seconds([(x.size, x.lines[place].seconds) for x in native])
            times[place] = Timed(seconds * pace, calls, is_extrapolated=True)
        elif is_planned and wanted.is_native:  # so its time in the small run tells nothing
            times[place] = Timed(wanted.seconds, wanted.calls)
        elif is_planned and _is_followed(expected, wanted, measured, calls):
            times[place] = _corrected(wanted, expected, measured)
        else:
            most = math.inf
            if is_planned and wanted.calls and expected.elements:
                most = wanted.elements_of_a_call * max(
                    1, measured.elements_of_a_call / expected.elements_of_a_call
                )
                calls = measured.calls * wanted.calls / expected.calls if len(runs) == 1 else calls
            seconds = calls * _seconds_of_a_call(runs, most * _CLOSE_ENOUGH)
            times[place] = Timed(seconds * pace, calls, is_extrapolated=True)
    for place, wanted in full.items():
        if place not in times and place in small:
            times[place] = Timed(0.0, 0.0)  # it was expected in the small run too
        elif place not in times and not math.isnan(wanted.seconds):
            times[place] = Timed(wanted.seconds, wanted.calls)
    return times


def _is_close(a: float, b: float) -> bool:
    return a <= b * _CLOSE_ENOUGH and b <= a * _CLOSE_ENOUGH


def _is_followed(expected: Work, wanted: Work, measured: Work, grown_calls: float) -> bool:
    """Whether the plan has the right sizes, and misses no growth in the number of calls."""
    elements = expected.elements_of_a_call, measured.elements_of_a_call
    has_sizes = max(elements) < _ELEMENTS_WORTH_A_CALL / 10 or _is_close(*elements)
    if math.isclose(expected.calls, measured.calls, rel_tol=_SAME_CALLS):
        return has_sizes
    growth = max(1.0, wanted.calls / expected.calls)
    return has_sizes and grown_calls / measured.calls < growth * _CLOSE_ENOUGH


def _share_for_elements(work: Work) -> float:
    """The share of a line's time that depends on the number of elements, and not on the number of
    calls."""
    return work.elements / (work.elements + _ELEMENTS_WORTH_A_CALL * work.calls or 1)


def _factor(expected: Work, seconds: float, noise: float) -> float:
    """The ratio of measured to expected time, damped: a large excess is more often a pause than an
    error in the model."""
    excess = seconds - expected.seconds
    return 1 + excess / (expected.seconds + noise + max(0.0, excess) / _LARGEST_FACTOR)


def _corrected(wanted: Work, expected: Work, measured: Work) -> Timed:
    """Corrects a line's forecast. Part of the model's error grows with the work, and part only with
    the calls."""
    more_calls = measured.calls / expected.calls
    excess = measured.seconds / more_calls - expected.seconds
    of_calls = max(0.0, excess) * (1 - _share_for_elements(measured))
    factor = _factor(expected, expected.seconds + excess - of_calls, _NOISE_SECONDS)
    seconds = wanted.seconds * factor + of_calls * wanted.calls / expected.calls
    return Timed(seconds * more_calls, wanted.calls * more_calls)


def _seconds_of_a_call(runs: Sequence[tuple[float, Work]], most_elements: float) -> float:
    """The time of one call at full size. It follows from the extrapolated elements of a call, which
    are free of noise."""
    last = runs[-1][1]
    if not last.elements:
        return sum(x.seconds for _, x in runs) / sum(x.calls for _, x in runs)
    seen = [(x.elements_of_a_call, x.seconds / x.calls) for _, x in runs]
    (fewer, less), (elements, seconds) = seen[0], seen[-1]
    grown = extrapolated_amount([(size, x.elements_of_a_call) for size, x in runs], 1.0)
    growth, share = min(grown, most_elements) / elements, _share_for_elements(last)
    if elements > _NOTABLE_GROWTH * fewer and (power := growth_exponent(seen)) is not None:
        trust = last.seconds / (last.seconds + _TELLING_SECONDS)
        if power > _NEARLY_LINEAR and seconds > _TELLING_SECONDS:
            power = 1 + trust * (min(power, _STEEPEST_POWER_OF_ELEMENTS) - 1)
            return float(seconds * growth**power)
        shown = (1 - less / seconds) / (1 - fewer / elements)
        share += trust * (min(max(shown, 0.0), 1.0) - share)
    return seconds * (1 + share * (growth - 1))
