"""The default report: the answer first, then time and memory for each source line."""

from __future__ import annotations

import os
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence

from foretell.ir.spans import Source, Span
from foretell.reports.summary_lines import Line
from foretell.reports.summary_view import Note, Summary
from foretell.reports.units import counted, duration, memory, printable, shortened, table

_MOST_LINES = 15
_LEAST_SHARE = 0.01
_MOST_NOTES = 5
_CODE_WIDTH = 44
_NARROWEST_CODE = 20
_NARROWEST_HOW = 8
_FIRST_TO_GO = ("result", "bar", "runs", "calls", "memory")
_BAR_WIDTH = 6
_NOTABLE_RANGE = 1.5
_LABEL_WIDTH = len("assumed  ")


def summary_text(summary: Summary, width: int | None = None) -> str:
    """Without a `width`, no line is cut or wrapped."""
    notes = [
        *_notes("assumed", summary.assumptions, summary.main),
        *_notes("unknown", summary.unknowns, summary.main),
        *_notes("changed", _changes(summary), summary.main),
        *_notes("advice", [(x.span, x.text) for x in summary.advice], summary.main),
    ]
    parts = [
        _wrapped(_headlines(summary), width, 2),
        _Table(summary).text(width),
        _wrapped(notes, width, _LABEL_WIDTH),
    ]
    return "\n\n".join(filter(None, parts))


def place_name(span: Span, main: Source) -> str:
    return "line " * (span.source is main) + _line_number(span.source, span.line, main)


def _line_number(source: Source, line: int, main: Source) -> str:
    return str(line) if source is main else f"{printable(os.path.basename(source.name))}:{line}"


def _wrapped(lines: Iterable[str], width: int | None, indent: int) -> str:
    if width is None:
        return "\n".join(lines)
    return "\n".join(textwrap.fill(line, width, subsequent_indent=" " * indent) for line in lines)


def _headlines(summary: Summary) -> list[str]:
    forecast, machine, actual = summary.forecast, summary.machine, summary.actual
    peak = "unknown memory" if forecast.peak_bytes is None else memory(forecast.peak_bytes)
    profile = {"built-in": "built-in profile", "calibrated": "this machine"}.get(machine.origin)
    where = f"{profile or printable(machine.origin)}, {counted(machine.threads, 'thread')}"
    lines = [
        f"{printable(summary.main.name)} ({where}): about {_time(summary)}, "
        f"{peak} at peak (budget {memory(machine.budget())}), all local"
    ]
    if actual is not None:
        measured = "" if actual.peak_bytes is None else f", {memory(actual.peak_bytes)} at peak"
        lines.append(f"measured: {duration(actual.seconds)}{measured}")
    return lines


def _time(summary: Summary) -> str:
    forecast = summary.forecast
    if forecast.seconds is not None:
        low, high = forecast.seconds_low, forecast.seconds_high
        wide = low is not None and high is not None and high > _NOTABLE_RANGE * low
        return (
            duration(forecast.seconds) + f" ({duration(low or 0)} to {duration(high or 0)})" * wide
        )
    by_loop: defaultdict[Span | None, float] = defaultdict(float, {None: forecast.startup.seconds})
    for step in forecast.steps:
        by_loop[step.open_loop] += step.seconds or 0
    loops = sorted(filter(None, by_loop), key=by_loop.__getitem__, reverse=True)
    terms = [duration(by_loop[None])]
    terms += [
        f"{duration(by_loop[loop])} per trip of the loop at {place_name(loop, summary.main)}"
        for loop in loops[:2]
    ]
    if len(loops) not in (1, 2) or any(step.seconds is None for step in forecast.steps):
        terms.append("an unknown time")
    return " + ".join(terms)


def _changes(summary: Summary) -> list[Note]:
    least = _LEAST_SHARE * (summary.forecast.seconds or 0)
    return [
        (
            x.span,
            f"{x.rule}: {x.before} → {x.after}"
            + f", saves {duration(abs(x.seconds_saved or 0))}" * bool(x.seconds_saved),
        )
        for x in summary.changes
        if x.seconds_saved is None or x.seconds_saved > least
    ]


def _notes(label: str, notes: Sequence[Note], main: Source) -> list[str]:
    lines = list(dict.fromkeys(f"{place_name(x, main)}: {printable(text)}" for x, text in notes))
    if len(lines) > _MOST_NOTES:
        lines[_MOST_NOTES - 1 :] = [f"{len(lines) - _MOST_NOTES + 1} more, with --format json"]
    return [label.ljust(_LABEL_WIDTH) + line for line in lines]


def _laid_out(columns: Sequence[str], rows: Sequence[dict[str, str]], code_width: int) -> list[str]:
    cut = [row | {"code": shortened(row["code"], code_width)} for row in rows]
    return table(columns, cut, left={"code", "bar", "result", "how"}, unnamed={"bar"})


def _fitted(columns: list[str], rows: Sequence[dict[str, str]], width: int) -> list[str]:
    """No figure is cut: a result moves below its row, and then whole columns go."""

    def excess(shown: Sequence[str], code_width: int) -> int:
        return max(0, max(map(len, _laid_out(shown, rows, code_width))) - width)

    figures, dropped = [x for x in columns if x != "how"], []
    for column in _FIRST_TO_GO:
        if column in figures and excess(figures, _NARROWEST_CODE):
            figures.remove(column)
            dropped.append(column)
    has_how = not dropped and not excess(figures, _NARROWEST_CODE + _NARROWEST_HOW)
    shown = figures + ["how"] * has_how
    cut = max(excess(shown, _CODE_WIDTH) // 2, excess(figures, _CODE_WIDTH))
    code_width = max(_NARROWEST_CODE, _CODE_WIDTH - cut)
    while code_width > _NARROWEST_CODE and excess(figures, code_width + _NARROWEST_HOW * has_how):
        code_width -= 1
    heading, *body = _laid_out(shown, rows, code_width)
    lines = [heading]
    for row, line in zip(rows, body, strict=True):
        lines.append(line)
        if "result" in dropped and "result" in row:
            lines.append(f"{' ' * heading.index('code')}→ {row['result']}")
    return [shortened(line, width) for line in lines]


class _Table:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._measured = summary.actual is not None
        self._work = sum(map(self._weight, summary.lines))
        self._trip = sum(x.seconds or 0 for x in summary.lines if x.has("per_trip"))
        actual, startup = summary.actual, summary.forecast.startup
        self._rest = max(0.0, actual.seconds - self._work) if actual else startup.seconds

    def text(self, width: int | None) -> str:
        lines = self._summary.lines
        ranked = sorted(filter(self._matters, lines), key=self._weight, reverse=True)
        shown = set(ranked[:_MOST_LINES])
        rows = [self._row(line) for line in lines if line in shown]
        if hidden := [line for line in lines if line not in shown]:
            rows.append(self._others(hidden))
        rows.append(self._startup())
        columns = ["line", "code", "runs", "time", "bar", "memory", "how"]
        if self._measured:
            columns = [
                "line",
                "code",
                "runs",
                "calls",
                "time",
                "actual",
                "bar",
                "memory",
                "result",
                "how",
            ]

        if width is None:
            return "\n".join(_laid_out(columns, rows, _CODE_WIDTH))
        return "\n".join(_fitted(columns, rows, width))

    def _weight(self, line: Line) -> float:
        return line.actual.seconds if self._measured else line.seconds or 0

    def _matters(self, line: Line) -> bool:
        few = len(self._summary.lines) <= _MOST_LINES // 2
        open_question = line.is_missed if self._measured else line.seconds is None
        # One trip of a loop of unknown length says nothing of its share of the whole.
        whole = self._trip if line.has("per_trip") and not self._measured else self._work
        return few or open_question or self._weight(line) >= _LEAST_SHARE * whole

    def _row(self, line: Line) -> dict[str, str]:
        largest, runs = line.largest, line.runs
        per_trip = "/trip" * line.has("per_trip")
        row = {
            "line": _line_number(line.source, line.number, self._summary.main),
            "code": printable(line.code),
            "runs": "" if runs is None else f"{'≤ ' * line.has('at_most')}{runs:,.0f}{per_trip}",
            "time": "?" if line.seconds is None else duration(line.seconds) + per_trip * (not runs),
            "bar": self._bar(self._weight(line)),
            "how": line.how,
        }
        if largest is not None and (largest.has_cells or not largest.is_bounded):
            row["memory"] = memory(largest.bytes) if largest.is_bounded else "?"
        if self._measured:
            calls, seconds, result = line.actual
            row["calls"] = f"{calls:,}" * bool(calls)
            row["actual"] = "! " * line.is_missed + duration(seconds)
            if result is not None and result.shape is not None:
                nnz = f", {'~' * result.nnz_sampled}{result.nnz or 0:,} nnz" * (
                    result.nnz is not None
                )
                row["result"] = (
                    f"{memory(result.bytes)}, {result.shape[0]:,} x {result.shape[1]:,}{nnz}"
                )
            row["how"] = "" if line.how[:1].isdigit() else line.how
        return row

    def _others(self, lines: Sequence[Line]) -> dict[str, str]:
        times, weight = [line.seconds for line in lines], sum(map(self._weight, lines))
        return {
            "code": counted(len(lines), "other line"),
            "time": "?" if None in times else duration(sum(filter(None, times))),
            "actual": duration(weight),
            "bar": self._bar(weight),
        }

    def _startup(self) -> dict[str, str]:
        forecast = self._summary.forecast
        counts = {"kernel": forecast.kernels, "loop": forecast.native_loops}
        compiled = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        return {
            "code": "start-up",
            "time": duration(forecast.startup.seconds),
            "actual": duration(self._rest),
            "bar": self._bar(self._rest),
            "memory": memory(forecast.startup.bytes),
            "how": compiled and f"compiles {compiled}",
        }

    def _bar(self, seconds: float) -> str:
        return "█" * round(_BAR_WIDTH * seconds / (self._work + self._rest or 1))
