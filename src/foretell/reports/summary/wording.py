"""The phrases and table cells that the text report and the HTML page share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.forecast.external import Place
from foretell.forecast.tally import ExpectedRun
from foretell.ir.spans import Source, Span
from foretell.reports.layout import MISSED, MOST_LINES, bar
from foretell.reports.places import label_of, name_of
from foretell.reports.summary.contents import Note, Summary
from foretell.reports.summary.kernel_wording import places_of
from foretell.reports.summary.lines import Line
from foretell.reports.units import counted, duration, memory, outline, printable
from foretell.runtime.placement import Home

MOST_LINES_OF_A_FUNCTION = 30

_LEAST_SHARE = 0.01
_LARGE_SHARE = 0.1
_LEAST_SECONDS_OF_A_TERM = 1e-6
_MOST_LINES_INSIDE = 5
_LEAST_SHARE_INSIDE = 0.03
_HOMES = {
    Home.DISK: " streamed",
    Home.CLUSTER: " on workers",
    Home.GPU: " on GPU",
    Home.SITES: " at sites",
}


def place_name(span: Span, main: Source) -> str:
    return name_of(Place(span.source.name, span.line), main.name)


def line_label(source: Source, line: int, main: Source) -> str:
    return label_of(Place(source.name, line), main.name)


def failure_place(failure: ScriptError, main: Source) -> str:
    place = failure.shown_at
    return name_of(place and Place(place.file, place.line), main.name)


def machine_name(machine: Machine) -> str:
    profile = {"built-in": "built-in profile", "calibrated": "this machine"}.get(machine.origin)
    return f"{profile or printable(machine.origin)}, {counted(machine.threads, 'thread')}"


def forecast_time(summary: Summary) -> str:
    forecast = summary.forecast
    if forecast.seconds is not None:
        spread = summary.totals.time_range
        return duration(forecast.seconds) + f" ({spread})" * bool(spread)
    return _in_terms(summary, forecast.steps, forecast.startup.seconds)


def jit_times(summary: Summary) -> tuple[str, str] | None:
    """For a jitted function, the time of a call after the first, and of a call without `jit`."""
    if summary.without_jit is None:
        return None
    later, plain = summary.seconds_of_later_calls, summary.seconds_without_jit
    return (
        _in_terms(summary, summary.forecast.steps) if later is None else duration(later),
        _in_terms(summary, summary.without_jit.steps.values())
        if plain is None
        else duration(plain),
    )


def _in_terms(summary: Summary, steps: Collection[ExpectedRun], start: float = 0.0) -> str:
    by_loop: defaultdict[Span | None, float] = defaultdict(float, {None: start})
    for step in steps:
        by_loop[step.open_loop] += step.seconds or 0
    loops = sorted(filter(None, by_loop), key=by_loop.__getitem__, reverse=True)
    terms = [duration(by_loop[None])] * (by_loop[None] >= _LEAST_SECONDS_OF_A_TERM)
    terms += [
        f"{duration(by_loop[loop])} per iteration of the loop at {place_name(loop, summary.main)}"
        for loop in loops[:2]
    ]
    is_open = summary.is_partial or any(step.seconds is None for step in steps)
    if len(loops) not in (1, 2) or is_open:
        terms.append("an unknown time")
    return " + ".join(terms)


def notable_changes(summary: Summary) -> list[Note]:
    least = _LEAST_SHARE * (summary.seconds_of_later_calls or summary.forecast.seconds or 0)
    return [
        (
            x.span,
            f"{x.rule}: {x.before} → {x.after}"
            + f", saves {duration(abs(x.seconds_saved or 0))}" * bool(x.seconds_saved),
        )
        for x in summary.changes
        if x.seconds_saved is None or x.seconds_saved > least
    ]


def _runs_text(line: Line, runs: float) -> str:
    if not line.has("per_iteration") or (line.verdict and line.verdict.is_loop):
        return f"{runs:,.0f}"
    outside = line.runs_outside
    return (
        f"{outside:,.0f} + {runs - outside:,.0f}/iter"
        if 0 < outside < runs
        else f"{runs:,.0f}/iter"
    )


class Rows:
    """The cells of the table, by column."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._measured = summary.actual is not None
        self._work = sum(map(self.weight, summary.lines))
        self._iteration = sum(x.seconds or 0 for x in summary.lines if x.has("per_iteration"))
        actual, startup = summary.actual, summary.forecast.startup
        self.rest = max(0.0, actual.seconds - self._work) if actual else startup.seconds
        """The seconds that belong to no line, and so count as start-up."""
        results = [x.actual.largest for x in summary.lines] if summary.failure else []
        self._most_bytes = max((x.bytes for x in results if x), default=0)
        self._kernel_lines = {
            place: line.place
            for call in summary.lines
            for line in (call.inside.values() or [call])
            for operation in line.operations.values()
            if operation.instruction.fusion and (operation.actual or not actual)
            for place in places_of(operation.spans)
            if place != line.place
        }

    def counted_at(self, place: Place) -> str:
        """For a line whose work another line's kernel does: where its time is counted."""
        kernel = self._kernel_lines.get(place)
        return "" if kernel is None else f"in {name_of(kernel, place.file)}"

    def inside(self, call: Line) -> list[Line]:
        """The lines that take most of a library call's time, the costliest first."""
        lines = sorted(call.inside.values(), key=self.weight, reverse=True)[:_MOST_LINES_INSIDE]
        least = max(_LEAST_SHARE_INSIDE * self._work, _LEAST_SHARE * (self._work + self.rest))
        return [line for line in lines if self.weight(line) > least]

    def weight(self, line: Line) -> float:
        return line.actual.seconds if self._measured else line.seconds or 0

    def matters(self, line: Line) -> bool:
        few = len(self._summary.lines) <= (
            MOST_LINES_OF_A_FUNCTION if line.verdict else MOST_LINES // 2
        )
        open_question = line.is_missed if self._measured else line.seconds is None
        # One iteration of a loop of unknown length says nothing of its share of the whole.
        whole = self._iteration if line.has("per_iteration") and not self._measured else self._work
        is_costly = self.weight(line) >= _LEAST_SHARE * whole
        return few or open_question or is_costly or self.bears_on_failure(line)

    def bears_on_failure(self, line: Line) -> bool:
        """Whether a line may explain a failure. A run that is out of memory may have spent no time
        on the lines that used the memory."""
        if not self._most_bytes:
            return line.has_failed
        result = line.actual.largest
        return line.has_failed or bool(result and result.bytes >= _LARGE_SHARE * self._most_bytes)

    def row(self, line: Line) -> dict[str, str]:
        largest, runs = line.largest, line.runs
        is_limit = line.has("at_most") and not (line.verdict and line.verdict.is_loop)
        per_iteration = "/iter" * line.has("per_iteration")
        row = {
            "line": line_label(line.source, line.number, self._summary.main),
            "code": "  " * len(line.heads if line.verdict else ())
            + (printable(line.code) or "(no source)"),
            "runs": "" if runs is None else "≤ " * is_limit + _runs_text(line, runs),
            "time": "?"
            if line.seconds is None
            else duration(line.seconds) + per_iteration * (not runs),
            "bar": self._bar(self.weight(line)),
            "how": line.how,
        }
        if line.seconds == 0 and (line.verdict or not line.has("runs")):
            row["time"] = ""
        largest = None if line.verdict and line.verdict.is_loop else largest
        if largest is not None and (largest.axes or not largest.is_bounded):
            row["memory"] = memory(largest.bytes) if largest.is_bounded else "?"
            row["memory"] += _HOMES.get(line.home, "")
        if self._measured:
            calls, seconds, result = line.actual
            row["calls"] = f"{calls:,}" * bool(calls)
            row["actual"] = MISSED * line.is_missed + duration(seconds)
            if line.has_failed:
                row["actual"] = f"{duration(seconds)}, failed" if seconds else "failed"
            elif not (calls or seconds):
                said = self.counted_at(line.place) or MISSED * line.is_missed + "not run"
                row["actual"] = "" if self._summary.failure or line.verdict else said
            if result is not None and result.shape is not None:
                nnz = f", {'~' * result.nnz_sampled}{result.nnz or 0:,} nnz" * (
                    result.nnz is not None
                )
                row["result"] = (
                    f"{memory(result.bytes)}, {outline(result.shape, result.dtype)}{nnz}"
                )
            if not line.verdict and (line.how[:1].isdigit() or line.how[:1] == "?"):
                row["how"] = ""
        return row

    def others(self, lines: Sequence[Line]) -> dict[str, str]:
        times, weight = [line.seconds for line in lines], sum(map(self.weight, lines))
        return {
            "code": counted(len(lines), "other line"),
            "time": "?" if None in times else duration(sum(filter(None, times))),
            "actual": duration(weight) * bool(weight),
            "bar": self._bar(weight),
        }

    def start_up(self) -> dict[str, str]:
        forecast = self._summary.forecast
        counts = {"kernel": forecast.kernels, "loop": forecast.native_loops}
        compiled = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        compiled = "the whole function" if forecast.is_native else compiled
        return {
            "code": "start-up" + ", and unfinished work" * bool(self._summary.failure),
            "time": duration(forecast.startup.seconds),
            "actual": duration(self.rest),
            "bar": self._bar(self.rest),
            "memory": memory(forecast.startup.bytes),
            "how": compiled and f"compiles {compiled}",
        }

    def _bar(self, seconds: float) -> str:
        return bar(seconds, self._work + self.rest)
