"""Says what a pilot ran and what was learned from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from foretell.forecast.assumptions import Assumption
from foretell.forecast.external import Place
from foretell.forecast.pilots.correction import Corrected
from foretell.forecast.pilots.expected import place_of
from foretell.forecast.pilots.profile import PilotRun, Profile
from foretell.ir.spans import Span
from foretell.reports.units import duration, memory

_NOTABLE_SHARE = 0.05
_NOTABLE_FACTOR = 1.15


def what_ran(runs: Sequence[PilotRun]) -> str:
    parts = [f"{x.label} ({duration(x.seconds)}, {memory(x.peak_bytes)})" for x in runs]
    is_blind = len(runs) == 1 and runs[0].size < 1
    return "ran " + ", and ".join(parts) + "; with no second size, growth is a guess" * is_blind


def runs_json(runs: Sequence[PilotRun], setbacks: Sequence[str]) -> dict[str, Any]:
    listed = [x._replace(peak_bytes=round(x.peak_bytes))._asdict() for x in runs]
    return {"runs": listed, "setbacks": [*setbacks]}


def notes_on(
    made: Corrected, learned: Sequence[Assumption], profiles: Sequence[Profile], *, is_pilot: bool
) -> list[tuple[Span, str]]:
    """The notes that replace the forecast's assumptions, those that affect the time most first."""
    source = "the pilot" if is_pilot else "the earlier run"
    by_text = {(Place(x.file or "", x.line or 0), x.described()): x for x in learned}
    from_runs, others = [], []
    for span, text in made.forecast.assumptions:
        if assumption := by_text.get((place_of(span), text)):
            if span.source.in_library and assumption.key == "taken" and assumption.value in (0, 1):
                continue  # such as a library function's check of its arguments
            from_runs.append(
                (assumption.key != "trips", span, worded(assumption, profiles, source))
            )
        elif not ((timed := made.times.get(place_of(span))) and timed.is_extrapolated):
            others.append((span, text))
    from_runs.sort(key=lambda x: (x[0], -_seconds_within(x[1], made)))
    return [*_on_lines(made, source), *((span, text) for _, span, text in from_runs), *others]


def worded(assumption: Assumption, profiles: Sequence[Profile], source: str) -> str:
    said, place = (
        assumption.described().rpartition(", as ")[0],
        Place(assumption.file or "", assumption.line or 0),
    )
    seen = []
    if assumption.key == "trips":
        seen = [round(x.iterations[place].mean) for x in profiles if place in x.iterations]
    elif assumption.key in ("rows", "cols"):
        seen = [getattr(x.shapes[place], assumption.key) for x in profiles if place in x.shapes]
    if all(x == assumption.value for x in seen):
        return f"{said}, as in {source}"
    return f"{said}, judging by {' and '.join(f'{x:,.0f}' for x in seen)} in {source}"


def _seconds_within(span: Span, made: Corrected) -> float:
    first, last = span.line_range
    inside = (
        x for k, x in made.times.items() if k.file == span.source.name and first <= k.line <= last
    )
    return sum(x.seconds for x in inside)


def _on_lines(made: Corrected, source: str) -> Iterator[tuple[Span, str]]:
    forecast, total = made.forecast, made.forecast.seconds or 0.0
    spans: defaultdict[bool, list[tuple[float, Span]]] = defaultdict(list)
    for step in forecast.steps:
        span = step.instruction.origin.span
        timed = made.times.get(place_of(span))
        spans[bool(timed and timed.is_extrapolated)].append((step.seconds or 0.0, span))
    costliest = {k: max(x, key=lambda pair: pair[0])[1] for k, x in spans.items()}
    extrapolated = sum(x.seconds for x in made.times.values() if x.is_extrapolated)
    followed = sum(x.seconds for x in made.times.values()) - extrapolated
    if total and extrapolated > _NOTABLE_SHARE * total and costliest:
        share = f"{extrapolated / total:.0%} of the time"
        text = f"the work of lines like this depends on the data, so {share}"
        yield costliest.get(True) or costliest[False], f"{text} is extrapolated from {source}"
    if made.is_peak_extrapolated:
        yield (
            forecast.peak_span or forecast.plan.main.span,
            f"the peak is extrapolated from {source}",
        )
    if total and followed > _NOTABLE_SHARE * total and made.modelled_seconds and False in costliest:
        factor = followed / made.modelled_seconds
        if not 1 / _NOTABLE_FACTOR < factor < _NOTABLE_FACTOR:
            times = f"{duration(followed)} instead of {duration(made.modelled_seconds)}"
            text = f"judging by the times in {source}, this line and others take {times}"
            yield costliest[False], text
