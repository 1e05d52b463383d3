"""The default report of an external forecast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from foretell.reports.external.contents import Contents
from foretell.reports.external.gpu import gpu_headlines, gpu_peak_lines
from foretell.reports.external.lines import Line
from foretell.reports.layout import MOST_LINES, Row, legend, note_lines, report_text
from foretell.reports.peak import peak_lines
from foretell.reports.units import duration, memory, printable

_COLUMNS = ("line", "code", "runs", "time", "bar", "memory", "how")
_WITH_MEASURED = (
    *("line", "code", "runs", "calls", "time", "actual", "bar"),
    *("memory", "peak", "actual peak", "how"),
)
_LEAST_SHARE_OF_TIME = 0.01
_LEAST_SHARE_OF_MEMORY = 0.1
_FEWEST_LINES = 5


def external_text(contents: Contents, width: int | None) -> str:
    columns: Sequence[str] = _WITH_MEASURED if contents.is_measured else _COLUMNS
    columns = columns if contents.has_lines else columns[1:]
    rows = [{x: row[x] for x in columns if x in row} for row in _rows(contents)]
    columns = [x for x in columns if any(x in row for row in rows)]
    peak = peak_lines(contents.forecast.peak, contents.place_name)
    notes = [
        *legend(rows),
        *peak,
        *gpu_peak_lines(contents),
        *note_lines(contents.remarks, contents.json_hint),
    ]
    text = report_text(map(printable, _headlines(contents)), columns, rows, notes, width)
    stop = contents.failure or contents.forecast.stop
    traceback = map(printable, stop.traceback.splitlines() if stop else ())
    return "\n\n".join(filter(None, [text, "\n".join(traceback)]))


def _headlines(contents: Contents) -> Iterator[str]:
    forecast, totals = contents.forecast, contents.totals
    peak = f"{memory(forecast.peak.bytes)} at peak; {_room(contents)}"
    if (stop := forecast.stop) is not None:
        place = contents.place_name(stop.place)
        event = "the script fails" if stop.is_scripts_error else "the forecast stops"
        yield f"{forecast.title}: no total, as {event}{f' at {place}' * bool(place)}: {stop.reason}"
        yield f"up to there: {peak}"
    elif totals.seconds is None:
        yield f"{forecast.title}: no total time; {next(contents.why_no_total())}"
        yield f"memory: {peak}"
    else:
        spread = f" ({totals.time_range})" * bool(totals.time_range)
        yield f"{forecast.title}: about {duration(totals.seconds)}{spread}, {peak}"
    yield from gpu_headlines(contents)
    if (measured := contents.measured) is not None:
        figures = f"{duration(measured.seconds)}, {memory(measured.peak_bytes)} at peak"
        figures += " (of the whole process so far)" * forecast.is_call
        if (failure := measured.failure) is None:
            yield f"measured: {figures}"
        else:
            place = contents.place_name(failure.place)
            yield f"measured until it failed{f' at {place}' * bool(place)}: {figures}"
            yield f"the failure: {failure.reason}"


def _room(contents: Contents) -> str:
    machine, peak = contents.machine, contents.forecast.peak
    budget = machine.budget()
    if machine.memory is None:
        room = f"this machine has {memory(budget)}"
    elif machine.memory != machine.installed_memory:
        room = f"the budget is {memory(budget)}"
    else:
        room = f"{machine.origin} has {memory(budget)}"
    if peak.bytes > budget:
        return f"{room}, so it does not fit"
    return room + f", and up to {memory(peak.high)} may not fit" * (peak.high > budget)


def _rows(contents: Contents) -> list[Row]:
    forecast, lines = contents.forecast, contents.lines
    peak = max(forecast.peak.bytes - forecast.startup_bytes, 1)
    ends = {x.place for x in (forecast.stop, contents.failure) if x and x.place and x.place.line}
    made = {x.place: x.bytes for x in reversed(forecast.peak.arrays) if x.place and x.place.line}
    iteration = sum(contents.weight(line) for line in lines if line.counted.per_iteration)

    def importance(line: Line) -> float:
        """A score. A line is important if it is 1 or more."""
        # One iteration of a loop of unknown length says nothing of its share of the whole.
        whole = (
            iteration if line.counted.per_iteration and not contents.is_measured else contents.work
        )
        size = max(line.largest.bytes if line.largest else 0, made.get(line.place, 0))
        is_open = contents.is_missed(line) or line.seconds is None
        return max(
            contents.weight(line) / (whole or 1) / _LEAST_SHARE_OF_TIME,
            size / peak / _LEAST_SHARE_OF_MEMORY,
            is_open / _LEAST_SHARE_OF_TIME,
            2 * (line.place in ends) / _LEAST_SHARE_OF_TIME,
        )

    ranked = sorted(((importance(x), at) for at, x in enumerate(lines)), key=lambda x: -x[0])
    fewest = 0 if contents.has_lines else _FEWEST_LINES
    shown = {at for rank, (x, at) in enumerate(ranked[:MOST_LINES]) if x >= 1 or rank < fewest}
    rows = [contents.row(lines[at]) for at in sorted(shown)]
    if hidden := [line for at, line in enumerate(lines) if at not in shown]:
        rows.append(contents.others(hidden))
    return [*rows, contents.start_up()]
