"""Estimates the peak memory at full size from the peaks of the small runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from foretell.forecast.external import Place
from foretell.forecast.pilots.expected import Expected
from foretell.forecast.pilots.growth import error_factor, extrapolated_amount
from foretell.forecast.pilots.profile import Profile
from foretell.forecast.program import PEAK_MARGIN, Forecast

_WITHIN, _GIVE_OR_TAKE = 1.35, 3e6
"""The factor and the bytes by which the data at a small run's peak may differ from their
forecast."""
_BYTES_FOR_PLANS = 30e6
"""The most that a run holds for its syntax trees, plans and kernels, which do not grow."""
_UNSEEN_SHARE, _LARGEST_UNSEEN_SHARE = 0.15, 1.5
"""Scratch space and holes in the heap, as a share of the live values."""
_LARGEST_UNTOUCHED_SHARE = 0.5
_LARGEST_DISAGREEMENT = 2.5
_NOTABLY_LESS = 0.88
_TELLING_BYTES = 10e6
_BYTES_TO_COMPILE = 75e6
"""A longer run may find a kernel worth compiling, which neither the plan nor a small run did."""


class PeakRange(NamedTuple):
    bytes: float | None
    high: float | None
    place: Place | None = None
    """The line of the peak, if the peak is extrapolated."""


def peak_of(
    forecast: Forecast, full: Expected, small: Expected, profiles: Sequence[Profile]
) -> PeakRange:
    last, is_placed = profiles[-1], any(x.placement for x in forecast.instructions)
    if last.startup is None or (is_placed and forecast.peak_bytes is not None):
        return PeakRange(forecast.peak_bytes, forecast.peak_bytes_high)
    loading = max(0.0, full.startup.bytes - max(small.startup.bytes, last.startup.bytes))
    growth, place = _extrapolated(profiles)
    base, least, doubt = last.peak_bytes + loading, 0.0, error_factor(last.size, len(profiles))
    before, after = small.data_bytes, full.data_bytes
    if before is not None and after is not None and _is_like(before, after, last):
        share = (sum(_data_bytes(last)) / 2 + _TELLING_BYTES) / (before + _TELLING_BYTES)
        share = math.sqrt(share) if share < _NOTABLY_LESS else 1.0
        planned = (after - before) * share
        # A larger plan often fuses temporaries away, so the live values count only for the upper
        # end.
        most = max(planned, min(growth, planned * _LARGEST_DISAGREEMENT))
        growth, top, place = planned, max((planned + most) / 2, after - before), None
        least = full.startup.bytes + after * share
    else:
        if before and after is not None:
            growth = min(growth, max(_data_bytes(last)) * max(1 / last.size, after / before))
        top = growth * doubt
    peak, bound = max(least, base + growth), forecast.peak_bytes_bound or math.inf
    may_load = _BYTES_TO_COMPILE * (not (forecast.kernels or last.has_compiled))
    high = max(max(peak, base + top) * PEAK_MARGIN, peak + may_load)
    return PeakRange(min(peak, bound), min(high, bound), place)


def _extrapolated(profiles: Sequence[Profile]) -> tuple[float, Place | None]:
    """The growth of the peak, extrapolated from each line's live values, and the line where it will
    be."""
    by_line = {
        place: extrapolated_amount([(x.size, x.lines[place].held_bytes) for x in seen], 1.0)
        for place in profiles[-1].lines
        if (seen := [x for x in profiles if place in x.lines])
    }
    growth = max(0.0, max(by_line.values(), default=0.0) - _held(profiles[-1]))
    place = max(by_line, key=by_line.__getitem__, default=None)
    return growth * (1 + _unseen_share(profiles)), place


def _held(run: Profile) -> float:
    return max((x.held_bytes for x in run.lines.values()), default=0.0)


def _beyond_startup(run: Profile) -> float:
    return run.peak_bytes - (run.startup.bytes if run.startup else 0.0)


def _data_bytes(run: Profile) -> tuple[float, float]:
    """The least and the most bytes that a run's data may have taken at its peak."""
    held, beyond = _held(run), _beyond_startup(run)
    return max(min(held, beyond), beyond - _BYTES_FOR_PLANS), max(held, beyond)


def _is_like(small: float, full: float, run: Profile) -> bool:
    """Whether the forecast of a run's data was right. A small error counts if it would grow a
    lot."""
    least, most = _data_bytes(run)
    slack = min(_GIVE_OR_TAKE, _TELLING_BYTES * small / max(full, 1.0))
    return least / _WITHIN - slack <= small <= most * _WITHIN + _GIVE_OR_TAKE


def _unseen_share(profiles: Sequence[Profile]) -> float:
    """By how much more the process grew between the runs than its live values did."""
    first, last = profiles[0], profiles[-1]
    held = _held(last) - _held(first)
    if held <= 0 or first.has_compiled != last.has_compiled:
        return _UNSEEN_SHARE
    shown = (_beyond_startup(last) - _beyond_startup(first)) / held - 1
    trust = held / (held + _TELLING_BYTES)
    return _UNSEEN_SHARE + trust * (
        min(max(shown, -_LARGEST_UNTOUCHED_SHARE), _LARGEST_UNSEEN_SHARE) - _UNSEEN_SHARE
    )
