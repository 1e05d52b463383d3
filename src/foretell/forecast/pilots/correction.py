"""Corrects a forecast with the times of pilot runs, and extrapolates where the plan is no guide."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foretell.cost.machine import Startup
from foretell.forecast.external import Place
from foretell.forecast.pilots.expected import Expected, expected_of, line_of, place_of
from foretell.forecast.pilots.growth import error_factor
from foretell.forecast.pilots.line_times import Timed, line_times
from foretell.forecast.pilots.peaks import peak_of
from foretell.forecast.pilots.profile import Profile
from foretell.forecast.program import Forecast
from foretell.forecast.tally import ExpectedRun

FASTEST, SLOWEST = 0.68, 1.6
"""Nine runs in ten take between these shares of a time that the plan and a pilot agree on."""


class Corrected(NamedTuple):
    forecast: Forecast
    times: Mapping[Place, Timed]
    modelled_seconds: float
    """The model's own estimate for the lines that are not extrapolated."""
    is_peak_extrapolated: bool


def corrected(
    forecast: Forecast, profiles: Sequence[Profile], small: Expected, pace: float = 1.0
) -> Corrected:
    """`forecast` is for the job, and `small` for the largest pilot run. Both use the learned
    assumptions."""
    last = profiles[-1]
    full = expected_of(forecast, last.native_loops)
    times = line_times(profiles, small.lines, full.lines, pace)
    startup = _startup(forecast.startup, small.startup, profiles, pace)
    seconds = startup.seconds + sum(x.seconds for x in times.values())
    low, high = FASTEST, SLOWEST
    if forecast.seconds and forecast.seconds_low and forecast.seconds_high:
        of_lines = sum(x.seconds for x in full.lines.values())
        seconds += max(0.0, forecast.seconds - forecast.startup.seconds - of_lines)
        if not last.has_every_line:  # so what is still assumed may be in doubt
            low, high = (
                x / forecast.seconds for x in (forecast.seconds_low, forecast.seconds_high)
            )
    doubtful = sum(x.seconds for x in times.values() if x.is_extrapolated)
    doubt = error_factor(profiles[-1].size, len(profiles))
    peak = peak_of(forecast, full, small, profiles)
    is_complete = last.has_every_line or (
        full.lines.keys() <= times.keys() and (forecast.seconds is not None or doubtful > 0)
    )
    made = forecast._replace(
        startup=startup,
        steps=_steps(forecast.steps, times, last),
        peak_bytes=peak.bytes,
        peak_bytes_high=peak.high,
    )
    if peak.place is not None:
        spans = (x.instruction.origin.span for x in forecast.steps)
        span = next((x for x in spans if place_of(x) == peak.place), None)
        made = made._replace(peak_span=span, alive_at_peak=())
    elif sum(x.bytes for x in made.alive_at_peak) > (peak.bytes or math.inf):
        made = made._replace(alive_at_peak=())
    if is_complete:
        made = made._replace(
            seconds=seconds,
            seconds_low=(seconds - doubtful * (1 - 1 / doubt)) * low,
            seconds_high=(seconds + doubtful * (doubt - 1)) * high,
            unknowns=forecast.unknowns if peak.bytes is None else (),
        )
    modelled = (full.lines.get(k) for k, x in times.items() if not x.is_extrapolated)
    return Corrected(made, times, sum(x.seconds for x in modelled if x), peak.place is not None)


def _startup(full: Startup, small: Startup, profiles: Sequence[Profile], pace: float) -> Startup:
    """Start-up does not grow with the size, but a larger job may load and compile more."""
    if (measured := profiles[-1].startup) is None:
        return full
    seconds = max(
        measured.seconds * pace + max(0.0, full.seconds - small.seconds) / 2, full.seconds
    )
    return Startup(seconds, max(full.bytes, measured.bytes))


def _steps(
    steps: Sequence[ExpectedRun], times: Mapping[Place, Timed], last: Profile
) -> list[ExpectedRun]:
    """Shares each line's time among its steps. The time of a line without steps goes to the line
    before."""
    by_line: defaultdict[Place, list[ExpectedRun]] = defaultdict(list)
    for step in steps:
        by_line[line_of(place_of(step.instruction.origin.span), last.native_loops)].append(step)
    seconds: defaultdict[Place | None, float] = defaultdict(float)
    charged = next(iter(by_line), None)
    for place, timed in times.items():
        charged = place if place in by_line else charged
        seconds[charged] += timed.seconds
    made = []
    for place, own in by_line.items():
        if place not in times and not last.has_every_line:
            made += own
            continue
        timed = times.get(place, Timed(0.0, 0.0))
        weights = [x.seconds or 0.0 for x in own]
        weights = weights if all(weights) else [x.runs or 1.0 for x in own]
        runs, is_native = sum(x.runs for x in own), place in last.native_loops
        for step, weight in zip(own, weights, strict=True):
            count = timed.calls * step.runs / runs if runs else timed.calls / len(own)
            made.append(
                step._replace(
                    runs=(step.runs if step.open_loop is None else timed.calls)
                    if is_native
                    else count,
                    seconds=seconds[place] * weight / sum(weights),
                    at_most=False,
                    open_loop=None,
                )
            )
    return made
