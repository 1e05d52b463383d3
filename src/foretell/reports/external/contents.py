"""The contents that all reports of an external forecast share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from foretell.cost.machine import Machine
from foretell.forecast.external import (
    Advice,
    Basis,
    ExternalForecast,
    Measured,
    MeasuredLine,
    Place,
)
from foretell.reports.external.lines import Line, lines_of
from foretell.reports.gains import gain_of, ranked
from foretell.reports.layout import (
    COMPILED,
    EXTRAPOLATED,
    MISSED,
    Remark,
    Remarks,
    Row,
    bar,
    json_hint,
)
from foretell.reports.places import label_of, name_of
from foretell.reports.summary.lines import is_far_off
from foretell.reports.summary.python_wording import with_keywords
from foretell.reports.totals import Totals
from foretell.reports.units import counted, duration, memory, outline, printable

_MARKS = {Basis.EXTRAPOLATED: EXTRAPOLATED, Basis.COMPILED: COMPILED}


def _with_its_operations_times(line: Line, measured: Measured) -> Line:
    seconds = sum(measured.operation_seconds[at] for at in line.operations)
    return line._replace(
        actual=MeasuredLine("", len(line.operations), seconds, measured.peak_bytes)
    )


class Contents:
    def __init__(self, forecast: ExternalForecast, machine: Machine) -> None:
        self.forecast, self.machine, self.measured = forecast, machine, forecast.measured
        self.failure = self.measured.failure if self.measured else None
        self.json_hint = json_hint(forecast.is_call)
        self.lines = lines_of(forecast)
        if self.measured and self.measured.operation_seconds:
            self.lines = [_with_its_operations_times(x, self.measured) for x in self.lines]
        self.has_lines = any(line.place.line for line in self.lines)
        self.is_measured = any(line.actual for line in self.lines)
        """Whether the run was measured line by line, and not only as a whole."""
        self.work = sum(map(self.weight, self.lines))
        self.rest = forecast.startup_seconds
        """The seconds that belong to no line, and so count as start-up."""
        if self.measured and self.is_measured:
            self.rest = max(0.0, self.measured.seconds - self.work)

    @property
    def totals(self) -> Totals:
        forecast, peak = self.forecast, self.forecast.peak
        if forecast.stop is not None:
            return Totals()
        times = forecast.seconds, forecast.seconds_low, forecast.seconds_high
        return Totals(*times, round(peak.bytes), round(peak.high))

    @property
    def advice(self) -> list[Advice]:
        return ranked(self.forecast.advice, self.totals)

    @property
    def remarks(self) -> Remarks:
        def remark(place: Place | None, text: str, gain: str = "") -> Remark:
            text = with_keywords(text) if self.forecast.is_call else text
            return Remark(self.place_name(place), text, [place], gain)

        return {
            "assumed": [remark(*note) for note in self.forecast.assumptions],
            "unknown": [remark(*note) for note in self.forecast.unknowns],
            "advice": [remark(x.place, x.text, str(gain_of(x, self.totals))) for x in self.advice],
        }

    def label(self, place: Place) -> str:
        return label_of(place, self.forecast.main)

    def place_name(self, place: Place | None) -> str:
        return name_of(place, self.forecast.main)

    def weight(self, line: Line) -> float:
        if self.is_measured:
            return line.actual.seconds if line.actual else 0.0
        return sum(operation.seconds or 0 for operation in line.operations.values())

    def is_missed(self, line: Line) -> bool:
        """Whether a line's forecast was far off. That cannot be judged if the run or the forecast
        ended early."""
        if not self.is_measured or self.failure or self.forecast.stop or line.counted.per_iteration:
            return False
        return line.seconds is not None and is_far_off(line.seconds, self.weight(line))

    def has_failed(self, line: Line) -> bool:
        return bool(self.failure and line.place.line and self.failure.place == line.place)

    def how(self, line: Line) -> str:
        largest = line.largest
        return printable(outline(largest.shape, largest.dtype)) if largest else ""

    def row(self, line: Line) -> Row:
        row = {
            "line": self.label(line.place),
            "code": " ".join(printable(line.counted.code).split()) or "(no source)",
            "bar": bar(self.weight(line), self.work + self.rest),
            "how": self.how(line),
        }
        if line.is_forecast:
            _, runs, at_most, per_iteration = line.counted
            row["runs"] = "≤ " * at_most + f"{runs:,.0f}" + "/iter" * per_iteration
        if line.operations:
            mark = _MARKS.get(line.basis or Basis.MODELLED, "")
            row["time"] = "?" if line.seconds is None else mark + duration(line.seconds)
        if line.largest is not None:
            row["memory"] = memory(line.largest.bytes)
        if line.peak_bytes is not None:
            row["peak"] = memory(line.peak_bytes)
        if line.actual is not None:
            row["actual"] = MISSED * self.is_missed(line) + duration(line.actual.seconds)
            if line.place.line:
                row["calls"] = f"{line.actual.calls:,}"
                row["actual peak"] = memory(line.actual.peak_bytes)
        elif self.is_measured and not self.failure:
            row["actual"] = MISSED * self.is_missed(line) + "not run"
        if self.has_failed(line):
            row["actual"] = ", ".join(filter(None, [row.get("actual"), "failed"]))
        return row

    def others(self, lines: Iterable[Line]) -> Row:
        lines = list(lines)
        times, weight = [line.seconds for line in lines], sum(map(self.weight, lines))
        count = len(lines) if self.has_lines else sum(len(line.operations) for line in lines)
        return {
            "code": counted(count, "other line" if self.has_lines else "other operation"),
            "time": "?" if None in times else duration(sum(filter(None, times))),
            "actual": duration(weight) * bool(weight),
            "bar": bar(weight, self.work + self.rest),
        }

    def start_up(self) -> Row:
        return {
            "code": "start-up",
            "time": duration(self.forecast.startup_seconds),
            "actual": duration(self.rest),
            "bar": bar(self.rest, self.work + self.rest),
            "memory": memory(self.forecast.startup_bytes),
        }

    def why_no_total(self) -> Iterator[Remark]:
        """At least one reason, the most informative first."""
        if (stop := self.forecast.stop) is not None:
            yield Remark(self.place_name(stop.place), stop.reason)
        yield from self.remarks["unknown"]
        for line in self.lines:
            place = self.place_name(line.place)
            for operation in line.operations.values():
                if operation.seconds is None:
                    yield Remark(place, f"{operation.name} has no cost model")
            if line.counted.per_iteration:
                yield Remark(place, "it is in a loop of unknown length")
        yield Remark("", "a part of it is unknown")
