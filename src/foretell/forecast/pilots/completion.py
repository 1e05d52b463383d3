"""Fills the gaps in the forecast of plain Python with each line's growth in a pilot."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from foretell.forecast.external import (
    Basis,
    ExternalForecast,
    LineCount,
    Measured,
    MeasuredLine,
    Note,
    Operation,
    Peak,
    Place,
)
from foretell.forecast.pilots.correction import FASTEST, SLOWEST
from foretell.forecast.pilots.growth import (
    error_factor,
    extrapolated_amount,
    extrapolated_count,
    extrapolated_seconds,
    growth_exponent,
    linear_extrapolation,
)
from foretell.forecast.program import PEAK_MARGIN

_Runs = Sequence[tuple[float, Measured]]
_Lines = Sequence[tuple[float, MeasuredLine]]

_IMPORT = re.compile(r"(?:import|from)\s")
_MOST_OF_ITS_RUNS = 0.6
_TELLING_SECONDS = 0.05
_NOISE_BYTES, _TELLING_BYTES = 1e5, 3e6
_NEAR_A_WHOLE_POWER = 0.2
_MORE_THAN_LINEAR = 1.25


def completed(forecast: ExternalForecast, runs: _Runs, pace: float) -> ExternalForecast:
    """`runs` have their sizes, in rising order."""
    size, last = runs[-1]
    by_line: defaultdict[Place, list[Operation]] = defaultdict(list)
    for operation in forecast.operations:
        by_line[operation.place].append(operation)
    seen = {
        place: [(at, x.lines[place]) for at, x in runs if place in x.lines] for place in last.lines
    }
    gaps = {k: x for k, x in seen.items() if _is_gap(forecast, k, by_line.get(k, ()), x)}
    is_partial = forecast.seconds is None
    if not (gaps or is_partial):
        return forecast
    counts = {k: LineCount(x[-1][1].code, round(_calls(x))) for k, x in gaps.items()}
    added = [
        Operation("python", place, (), counts[place].runs, _seconds(x) * pace, Basis.EXTRAPOLATED)
        for place, x in gaps.items()
    ]
    # The others keep their positions, by which they name their inputs.
    operations = [
        x._replace(seconds=0.0) if x.place in gaps or x.seconds is None else x
        for x in forecast.operations
    ]
    known = forecast.startup_seconds + sum(x.seconds or 0 for x in operations)
    doubtful, doubt = sum(x.seconds or 0 for x in added), error_factor(size, len(runs))
    low, high = FASTEST, SLOWEST
    if forecast.seconds and forecast.seconds_low and forecast.seconds_high:
        low, high = (x / forecast.seconds for x in (forecast.seconds_low, forecast.seconds_high))
    peaks = {place: _peak_bytes(runs, place) for place in gaps}
    lines = {k: x._replace(per_iteration=False) for k, x in forecast.lines.items()}
    return forecast._replace(
        seconds=known + doubtful,
        seconds_low=known * low + doubtful * FASTEST / doubt,
        seconds_high=known * high + doubtful * SLOWEST * doubt,
        peak=_peak(forecast.peak, peaks, last.peak_bytes, doubt),
        operations=[*operations, *added],
        lines=lines | counts,
        line_peaks={**forecast.line_peaks, **peaks},
        memory_curve=(),
        assumptions=[*_notes(forecast), *(x for x in forecast.assumptions if x.place not in gaps)],
        unknowns=(),
        stop=None,
    )


def _is_gap(
    forecast: ExternalForecast, place: Place, operations: Sequence[Operation], seen: _Lines
) -> bool:
    """Whether the pilot should replace the forecast of a line. That includes a library call that
    the dry run timed only on generated samples."""
    is_telling = len(seen) > 1 and seen[-1][1].seconds > _TELLING_SECONDS
    if is_telling and any(x.basis is Basis.EXTRAPOLATED for x in operations):
        return True
    if forecast.seconds is not None:
        return False
    counted = forecast.lines.get(place)
    if counted is None or counted.per_iteration or any(x.seconds is None for x in operations):
        return True
    if forecast.stop is None:
        return any(x.place == place for x in forecast.unknowns)
    return place == forecast.stop.place or counted.runs < _MOST_OF_ITS_RUNS * _calls(seen)


def _calls(seen: _Lines) -> float:
    return extrapolated_count([(size, x.calls) for size, x in seen])


def _seconds(seen: _Lines) -> float:
    last = seen[-1][1]
    if _IMPORT.match(last.code):
        return min(x.seconds for _, x in seen)
    seconds = extrapolated_seconds([(size, x.seconds) for size, x in seen])
    if (growth_exponent([(size, x.calls) for size, x in seen]) or 0) > _MORE_THAN_LINEAR:
        return max(seconds, last.seconds * _calls(seen) / last.calls)
    return seconds


def _peak_bytes(runs: _Runs, place: Place) -> float:
    """Extrapolates a line's peak. The memory of Python and its libraries does not grow."""
    points, fixed = [], 0.0
    for size, run in (x for x in runs if place in x[1].lines):
        imports = (x.peak_bytes for x in run.lines.values() if _IMPORT.match(x.code))
        least = min((x.peak_bytes for x in run.lines.values() if x.peak_bytes > 0), default=0)
        fixed = min(max(imports, default=least), run.lines[place].peak_bytes)
        points.append((size, run.lines[place].peak_bytes - fixed + _NOISE_BYTES))
    power = growth_exponent(points) or 1.0
    if points[0][1] < _TELLING_BYTES or abs(power - round(power)) > _NEAR_A_WHOLE_POWER:
        # The resident size is sampled, so a short line's may seem to leap.
        return (
            fixed
            + (linear_extrapolation(points) if len(points) > 1 else points[0][1] / size)
            - _NOISE_BYTES
        )
    return fixed + extrapolated_amount(points, 1.0) - _NOISE_BYTES


def _peak(known: Peak, peaks: Mapping[Place, float], measured: float, doubt: float) -> Peak:
    place = max(peaks, key=peaks.__getitem__, default=None)
    if place is None:
        return known
    high = (peaks[place] + max(0.0, peaks[place] - measured) * (doubt - 1)) * PEAK_MARGIN
    if peaks[place] <= known.bytes:
        return known._replace(high=max(known.high, high))
    return Peak(peaks[place], high, place, ())


def _notes(forecast: ExternalForecast) -> list[Note]:
    if (stop := forecast.stop) is None:
        return [Note(None, "the lines marked ~ are extrapolated from the pilot")]
    text = f"the dry run stopped ({stop.reason}), so the rest is extrapolated from the pilot"
    return [Note(stop.place, text)]
