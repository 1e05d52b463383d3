"""The contents of the default report, for the text and JSON printers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.forecast.external import Peak, Place
from foretell.forecast.program import Forecast
from foretell.forecast.tally import Tally
from foretell.ir.program import Program
from foretell.ir.spans import Source, Span
from foretell.reports.layout import json_hint
from foretell.reports.places import name_of
from foretell.reports.summary.advice import Advice, advice_for
from foretell.reports.summary.changes import Change, changes_of
from foretell.reports.summary.library_calls import LibraryCalls
from foretell.reports.summary.line_gathering import Lines
from foretell.reports.summary.lines import Line
from foretell.reports.totals import Totals, whole_bytes
from foretell.runtime.placement import Traffic
from foretell.runtime.profiler import Profiler

Note = tuple[Span, str]


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int | None
    profiler: Profiler
    traffic: tuple[Traffic, ...] = ()
    failure: ScriptError | None = None
    """The error that ended the run early."""


class RowKey(NamedTuple):
    """Names a row of the HTML page's source."""

    source: Source
    line: int
    call: RowKey | None = None
    """For a library's line, the call that it lies inside."""


class Summary(NamedTuple):
    main: Source
    machine: Machine
    forecast: Forecast
    actual: Measurement | None
    lines: list[Line]
    assumptions: list[Note]
    unknowns: list[Note]
    changes: list[Change]
    advice: list[Advice]
    calls: LibraryCalls
    is_from_python: bool = False
    """The forecast is for one call, in a process that does other things too."""
    without_gpu: Forecast | None = None
    """The forecast of the same program without a GPU, if this one may use one."""
    left_to_python: Sequence[Note] = ()
    """The lines of a jitted function that no plan runs, and why."""
    is_partial: bool = False
    """Whether the time and memory of some of those lines are unknown."""
    reasons: Sequence[Note] = ()
    """Why a line of a jitted function is not fused, or a loop is unrolled or not native."""
    memory_notes: Sequence[Note] = ()
    without_jit: Tally | None = None

    @property
    def totals(self) -> Totals:
        forecast = self.forecast
        return Totals(
            forecast.seconds,
            forecast.seconds_low,
            forecast.seconds_high,
            whole_bytes(forecast.peak_bytes),
            whole_bytes(forecast.peak_bytes and forecast.peak_bytes_high),
            whole_bytes(forecast.peak_bytes_bound),
            self.seconds_of_later_calls,
            self.seconds_without_jit,
        )

    @property
    def peak(self) -> Peak | None:
        forecast, span = self.forecast, self.forecast.peak_span
        if forecast.peak_bytes is None:
            return None
        high, place = forecast.peak_bytes_high, span and Place(span.source.name, span.line)
        return Peak(forecast.peak_bytes, high or forecast.peak_bytes, place, forecast.alive_at_peak)

    def name_of(self, place: Place | None) -> str:
        return name_of(place, self.main.name)

    def row_keys(self, span: Span, caller: Span | None = None) -> list[RowKey]:
        """The candidate rows for a source position, the most exact first."""
        shown = self.calls.shown_at(span, caller)
        call = RowKey(shown.source, shown.line)
        return [RowKey(span.source, span.line, call), call]

    @property
    def seconds_without_jit(self) -> float | None:
        plain = self.without_jit
        return plain.seconds if plain and plain.is_complete and not self.is_partial else None

    @property
    def seconds_of_later_calls(self) -> float | None:
        """The time of a jitted function's calls after the first."""
        first = self.forecast.seconds
        return (
            None if first is None or not self.without_jit else first - self.forecast.startup.seconds
        )

    @property
    def failure(self) -> ScriptError | None:
        return self.actual.failure if self.actual else None

    @property
    def json_hint(self) -> str:
        return json_hint(self.is_from_python)


def summarize(
    plan: Program,
    forecast: Forecast,
    machine: Machine,
    actual: Measurement | None,
    *,
    gathers: bool = True,
) -> Summary:
    main = plan.main.span.source
    lines = Lines(forecast, actual.profiler if actual else None, machine.cluster, gathers=gathers)
    if actual and actual.failure:
        lines.mark_failure(actual.failure.shown_at)
    runs: defaultdict[Span, float] = defaultdict(float)
    for step in forecast.steps:
        fusion = step.instruction.fusion
        for origin in fusion.origins if fusion else [step.instruction.origin]:
            runs[origin.span] = max(runs[origin.span], step.runs)
    changes = [_qualified(x, forecast) for x in changes_of(forecast.firings, runs, machine)]
    return Summary(
        main,
        machine,
        forecast,
        actual,
        lines.in_order(main),
        list(forecast.assumptions),
        list(forecast.unknowns),
        [change for change in changes if not change.span.source.in_library],
        [x._replace(span=lines.calls.shown_at(x.span)) for x in advice_for(forecast, machine)],
        lines.calls,
    )


def _qualified(change: Change, forecast: Forecast) -> Change:
    """Adds a caveat if a loop is marked as native, but is expected to end before compiling pays."""
    if change.rule != "native-loops":
        return change
    loop = change.span
    compiled = (step.instruction.origin.span for step in forecast.steps if step.native)
    places = (x for span in compiled for x in (span, *[call for _, call in span.calls]))
    if any(x.source is loop.source and loop.start <= x.start < loop.end for x in places):
        return change
    return change._replace(after=f"{change.after}, only if the loop runs longer than forecast")
