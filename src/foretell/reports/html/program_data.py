"""The page of a program that foretell itself runs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from foretell.cost.machine import Machine
from foretell.reports.cost_graphs.trace import retimed
from foretell.reports.html.columns import MICROSECONDS, memory_chart
from foretell.reports.html.page import Json, figure
from foretell.reports.html.peak_data import plan_peak
from foretell.reports.html.plan_data import PageNode, line_scope, plan_page, positions
from foretell.reports.html.plan_figures import (
    alarm,
    measured_figures,
    peak_figure,
    time_figure,
)
from foretell.reports.html.plan_source import Listing
from foretell.reports.places import file_name
from foretell.reports.plan_graph.building import PlanGraph, PlanStep
from foretell.reports.summary.contents import RowKey, Summary
from foretell.reports.summary.gpu_wording import gpu_description
from foretell.reports.summary.placement_wording import (
    store_description,
    where_it_runs,
)
from foretell.reports.summary.remarks import remarks_of
from foretell.reports.summary.site_wording import site_lines
from foretell.reports.summary.wording import (
    failure_place,
    forecast_time,
    jit_times,
)
from foretell.reports.units import memory


def program_page(summary: Summary, plan_graph: PlanGraph) -> str:
    listing, peak = Listing(summary), summary.peak
    known = positions(listing.rows)
    lines = {place: known[key] for place, key in listing.keys.items()}
    nodes = [
        PageNode(
            summary.row_keys(x.span, x.caller) if x.span else [RowKey(summary.main, 0)],
            _path(x),
            x.runs,
            x.seconds,
            x.per_iteration,
            x.actual_seconds,
            x.actual_calls,
        )
        for x in plan_graph.steps
    ]
    return plan_page(
        title=file_name(summary.main.name),
        machine=summary.machine,
        figures=_figures(summary),
        remarks=remarks_of(summary),
        json_hint=summary.json_hint,
        rows=listing.rows,
        recording=plan_graph.recording,
        nodes=nodes,
        charts=_memory(plan_graph, summary.machine),
        peaks=plan_peak(peak, summary.name_of, lines.get) if peak else [],
    )


def _path(step: PlanStep) -> list[str]:
    """A step's scopes and label. A line's scope is named by its number and its text."""
    scope, span = list(step.scope), step.span
    if step.joins_line is not None:
        scope.append(f"line {step.joins_line}")
    if span is not None and scope[-1:] == [f"line {span.line}"]:
        text = span.source.lines[span.line - 1].strip()
        if step.code[:8] in text:
            scope[-1] = line_scope(str(span.line), text)
    return [*scope, step.code]


def _memory(plan_graph: PlanGraph, machine: Machine) -> list[Json]:
    """The forecast curves, moved to the timeline's clock, which may be a measured one."""
    clock = list(accumulate((step.seconds or 0.0 for step in plan_graph.steps), initial=0.0))
    executions = plan_graph.recording.executions
    end = executions[-1].start_us + executions[-1].duration_us
    times = [time / MICROSECONDS for time in (*[x.start_us for x in executions], end)]
    curves = [
        ("the process", plan_graph.memory, machine.budget()),
        ("the GPU", plan_graph.gpu_memory, machine.gpu.room() if machine.gpu else None),
    ]
    return [memory_chart(name, retimed(x, clock, times), budget) for name, x, budget in curves if x]


def _figures(summary: Summary) -> Iterator[Json]:
    totals, actual = summary.totals, summary.actual
    if totals.seconds is None:
        yield figure("Forecast time", "no total", forecast_time(summary))
    else:
        yield time_figure(totals, summary.is_from_python)
    if (times := jit_times(summary)) is not None:
        yield figure("Later calls", times[0], f"{times[1]} without jit")
    yield peak_figure(totals, summary.machine.budget())
    if (store := store_description(summary)) is not None:
        yield figure("Runs", where_it_runs(summary), store)
    if sites := list(site_lines(summary)):
        yield figure("Runs", where_it_runs(summary), ". ".join(x.strip() for x in sites))
    if (gpu := gpu_description(summary)) is not None:
        yield figure("GPU", memory(summary.forecast.gpu_peak_bytes), gpu.removeprefix("gpu: "))
    if (failure := summary.failure) is not None:
        yield alarm("Failed", failure_place(failure, summary.main) or "the run", failure.message)
    if actual:
        yield from measured_figures(
            totals,
            actual.seconds,
            actual.peak_bytes,
            has_failed=failure is not None,
            is_call=summary.is_from_python,
        )
