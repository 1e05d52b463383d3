"""The default report: the answer first, then time and memory for each source line."""

from __future__ import annotations

import math

from foretell.reports.layout import MOST_LINES, Row, legend, note_lines, report_text
from foretell.reports.peak import peak_lines
from foretell.reports.places import file_name
from foretell.reports.summary.contents import Summary
from foretell.reports.summary.gpu_wording import gpu_description, measured_on_gpu
from foretell.reports.summary.placement_wording import (
    store_description,
    where_it_runs,
)
from foretell.reports.summary.remarks import remarks_of
from foretell.reports.summary.savings import reuse_total
from foretell.reports.summary.site_wording import site_lines
from foretell.reports.summary.wording import (
    MOST_LINES_OF_A_FUNCTION,
    Rows,
    failure_place,
    forecast_time,
    jit_times,
    machine_name,
)
from foretell.reports.units import duration, memory, printable

_WIDE_RANGE = 2
_COLUMNS = ("line", "code", "runs", "calls", "time", "actual", "bar", "memory", "result", "how")
_MEASURED_COLUMNS = ("calls", "actual", "result")


def summary_text(summary: Summary, width: int | None = None) -> str:
    columns = [x for x in _COLUMNS if summary.actual is not None or x not in _MEASURED_COLUMNS]
    rows = _rows(summary)
    notes = [
        *legend(rows),
        *peak_lines(summary.peak, summary.name_of),
        *note_lines(remarks_of(summary), summary.json_hint),
    ]
    return report_text(_headlines(summary), columns, rows, notes, width)


def _headlines(summary: Summary) -> list[str]:
    forecast, machine, actual = summary.forecast, summary.machine, summary.actual
    peak = "unknown memory" if forecast.peak_bytes is None else memory(forecast.peak_bytes)
    where, budget, high = machine_name(machine), machine.budget(), summary.totals.peak_bytes_high
    may_not_fit = high is not None and (forecast.peak_bytes or 0) <= budget < high
    top = f"up to {memory(high or 0)}; " * may_not_fit
    lines = [
        f"{printable(file_name(summary.main.name))} ({where}): {_times(summary)}, "
        f"{peak} at peak ({top}budget {memory(budget)}), {where_it_runs(summary)}",
        *filter(None, [store_description(summary), gpu_description(summary)]),
        *site_lines(summary),
    ]
    if actual is not None:
        measured = "" if actual.peak_bytes is None else f", {memory(actual.peak_bytes)} at peak"
        if summary.is_from_python and actual.peak_bytes is not None:
            measured += " (of the whole process so far)"
        measured += measured_on_gpu(summary) + reuse_total(summary)
        if summary.left_to_python:
            measured += "; NumPy's lines were timed in foretell, which is slower on small steps"
        until = ""
        if actual.failure is not None:
            place = failure_place(actual.failure, summary.main)
            until = " until it failed" + f" at {place}" * bool(place)
        lines.append(f"measured{until}: {duration(actual.seconds)}{measured}")
    return lines


def _times(summary: Summary) -> str:
    totals, startup = summary.totals, summary.forecast.startup.seconds
    about = "no total, but " if totals.seconds is None else "about "
    if (times := jit_times(summary)) is None:
        return about + forecast_time(summary)
    high = (totals.seconds_high or 0) - startup
    is_wide = high > _WIDE_RANGE * (totals.seconds_of_later_calls or math.inf)
    top = f"up to {duration(high)}; " if is_wide else ""
    later = about * times[0][0].isdigit() + times[0]
    return f"{later} ({top}{times[1]} without jit), {duration(startup)} more in the first call"


def _rows(summary: Summary) -> list[Row]:
    cells = Rows(summary)
    lines = summary.lines
    ranked = sorted(filter(cells.matters, lines), key=cells.weight, reverse=True)
    ranked.sort(key=lambda line: (not line.has_failed, not cells.bears_on_failure(line)))
    shown = set(ranked[: MOST_LINES_OF_A_FUNCTION if summary.without_jit else MOST_LINES])
    heads = {(x.source, number) for x in shown if x.verdict for number in x.heads}
    shown.update(x for x in lines if (x.source, x.number) in heads)
    rows = []
    for line in (x for x in lines if x in shown):
        inside = map(cells.row, cells.inside(line))
        rows += [cells.row(line), *(row | {"code": f"└ {row['code']}"} for row in inside)]
    if hidden := [line for line in lines if line not in shown]:
        rows.append(cells.others(hidden))
    return [*rows, cells.start_up()]
