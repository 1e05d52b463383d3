"""The page of an external forecast."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator

from foretell.reports.external.contents import Contents
from foretell.reports.external.gpu import gpu_figures
from foretell.reports.external.graph import NodeSubject, recording_of, steps_of
from foretell.reports.html.columns import memory_chart
from foretell.reports.html.page import Json
from foretell.reports.html.peak_data import plan_peak
from foretell.reports.html.plan_data import PageNode, line_scope, plan_page, positions
from foretell.reports.html.plan_figures import (
    alarm,
    measured_figures,
    peak_figure,
    time_figure,
)
from foretell.reports.places import file_name

_START_UP = "start-up"


def external_page(contents: Contents) -> str:
    forecast, steps = contents.forecast, steps_of(contents)
    rows = _rows(contents) if contents.has_lines else {}
    actual = (contents.rest, 1) if contents.is_measured else (None, None)
    start_up = PageNode([_START_UP], [_START_UP], 1, forecast.startup_seconds, False, *actual)
    return plan_page(
        title=forecast.title,
        machine=contents.machine,
        figures=_figures(contents),
        remarks=contents.remarks,
        json_hint=contents.json_hint,
        rows=rows,
        recording=recording_of(contents, steps),
        nodes=[start_up, *(_node(contents, step) for step in steps)],
        charts=_charts(contents),
        peaks=plan_peak(
            forecast.peak,
            contents.place_name,
            positions(rows).get,
            is_partial=forecast.stop is not None,
        ),
    )


def _rows(contents: Contents) -> dict[Hashable, Json]:
    figures = {"seconds": contents.forecast.startup_seconds, "weight": contents.rest}
    rows: dict[Hashable, Json] = {
        _START_UP: {**contents.start_up(), **figures, "place": _START_UP, "how": ""}
    }
    file = contents.forecast.main
    folder = os.path.join(os.path.dirname(file_name(file)), "")
    for line in contents.lines:
        rows[line.key] = {
            **contents.row(line),
            "line": str(line.place.line or ""),
            "place": contents.place_name(line.place) or line.counted.code,
            "heading": file_name(line.place.file).removeprefix(folder)
            if line.place.file != file
            else None,
            "seconds": line.seconds,
            "weight": contents.weight(line),
            "missed": contents.is_missed(line),
        }
        file = line.place.file
    return rows


def _node(contents: Contents, step: NodeSubject) -> PageNode:
    operation, line, actual_seconds = step
    label = contents.label(line.place)
    around = [line_scope(label, contents.row(line)["code"])] if label else []
    return PageNode(
        [line.key],
        [*operation.scope, *around, operation.name],
        operation.runs,
        operation.seconds,
        line.counted.per_iteration,
        actual_seconds,
        line.actual.calls if line.actual else None,
    )


def _charts(contents: Contents) -> list[Json]:
    """The curve is stretched to the length of the timeline, which may be a measured one."""
    if not (curve := contents.forecast.memory_curve):
        return []
    scale = (contents.work + contents.rest) / (curve[-1][0] or 1)
    points = [(time * scale, level) for time, level in curve]
    return [memory_chart("the process", points, contents.machine.budget())]


def _figures(contents: Contents) -> Iterator[Json]:
    forecast, totals = contents.forecast, contents.totals
    yield time_figure(totals, forecast.is_call)
    yield peak_figure(totals, contents.machine.budget())
    yield from gpu_figures(contents)
    for label, stop in (("The forecast stops", forecast.stop), ("Failed", contents.failure)):
        if stop is not None:
            yield alarm(label, contents.place_name(stop.place) or "early", stop.reason)
    if (measured := contents.measured) is not None:
        yield from measured_figures(
            totals,
            measured.seconds,
            measured.peak_bytes,
            has_failed=contents.failure is not None,
            is_call=forecast.is_call,
        )
