"""The page of a plan."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from foretell.costgraph.analysis import analyze
from foretell.reports.cost_graphs.trace import retimed
from foretell.reports.html.columns import MICROSECONDS, graph_columns, memory_chart
from foretell.reports.html.folding import folding_tree
from foretell.reports.html.page import Json, figure, page
from foretell.reports.html.plan_source import Place, source_rows
from foretell.reports.plan_graph.building import PlanGraph, PlanStep
from foretell.reports.summary.contents import Summary
from foretell.reports.summary.gpu_wording import gpu_description
from foretell.reports.summary.placement_wording import (
    placement_notes,
    store_description,
    where_it_runs,
)
from foretell.reports.summary.savings import reuse_notes
from foretell.reports.summary.site_wording import site_lines
from foretell.reports.summary.wording import (
    failure_place,
    forecast_time,
    jit_times,
    machine_name,
    notable_changes,
    place_name,
    source_name,
)
from foretell.reports.units import duration, memory, printable, shortened

_MOST_NOTES = 50
_LONGEST_LABEL = 120
_LONGEST_MESSAGE = 200


def plan_page(summary: Summary, plan_graph: PlanGraph) -> str:
    analysis, steps = analyze(plan_graph.recording), plan_graph.steps
    rows = source_rows(summary)
    positions = {place: position for position, place in enumerate(rows)}
    data = graph_columns(analysis, _memory(plan_graph))
    data["nodes"] |= {
        "seconds": [step.seconds for step in steps],
        "runs": [step.runs for step in steps],
        "per_trip": [int(step.per_trip) for step in steps],
        "line": [positions.get((step.source, step.line)) for step in steps],
    }
    if summary.actual:
        data["nodes"]["actual"] = [step.actual_seconds or 0 for step in steps]
        data["nodes"]["calls"] = [step.actual_calls or 0 for step in steps]
    machine = summary.machine
    basis = "measured" if summary.actual else "forecast"
    return page(
        data
        | {
            "title": printable(source_name(summary.main)),
            "context": machine_name(machine),
            "figures": list(_figures(summary, rows)),
            "notes": list(_notes(summary, positions)),
            "tree": folding_tree(map(_path, steps), _joined),
            "source": list(rows.values()),
            "budget": machine.budget(),
            "captions": {
                "memory": f"forecast, against a budget of {memory(machine.budget())}",
                "timeline": f"{basis}, with all runs of an operator drawn as one"
                + ", one trip of an open loop, and no unknown time"
                * (not summary.actual and _is_open(summary)),
            },
        }
    )


def _is_open(summary: Summary) -> bool:
    return summary.forecast.seconds is None


def _path(step: PlanStep) -> list[str]:
    """A line of the user's is known by its text, and a library's only by its number."""
    scope = list(step.scope)
    if step.joins_line is not None:
        scope.append(f"line {step.joins_line}")
    if scope[-1:] == [f"line {step.line}"]:
        text = step.source.lines[step.line - 1].strip()
        if step.code[:8] in text:
            scope[-1] = f"{step.line}: {shortened(text, _LONGEST_LABEL)}"
    return [*scope, step.code]


def _joined(outer: str, inner: str) -> str:
    if outer[:1].isdigit():
        return outer
    if outer.endswith(f" at line {inner.partition(':')[0]}"):  # a loop or branch on one line
        return inner
    return f"{outer.removeprefix('line ')}: {inner}"


def _memory(plan_graph: PlanGraph) -> list[Json]:
    """The forecast curve, moved to the timeline's clock, which may be a measured one."""
    if not plan_graph.memory:
        return []
    clock = list(accumulate((step.seconds or 0.0 for step in plan_graph.steps), initial=0.0))
    executions = plan_graph.recording.executions
    end = executions[-1].start_us + executions[-1].duration_us
    times = [time / MICROSECONDS for time in (*[x.start_us for x in executions], end)]
    return [memory_chart("the process", retimed(plan_graph.memory, clock, times))]


def _figures(summary: Summary, rows: dict[Place, Json]) -> Iterator[Json]:
    forecast, actual, budget = summary.forecast, summary.actual, summary.machine.budget()
    time = forecast_time(summary)
    if _is_open(summary):
        yield figure("Forecast time", time, "no total is known")
    else:
        expected, _, spread = time.partition(" (")
        whole = "this call" if summary.is_from_python else "the whole process"
        yield figure("Forecast time", f"about {expected}", spread[:-1] or whole)
    if (times := jit_times(summary)) is not None:
        yield figure("Later calls", times[0], f"{times[1]} without jit")
    peak = forecast.peak_bytes
    is_over = peak is not None and peak > budget
    note = f"{'over the ' * is_over}budget {memory(budget)}"
    yield figure("Forecast peak", "unknown" if peak is None else memory(peak), note, warns=is_over)
    if (store := store_description(summary)) is not None:
        yield figure("Runs", where_it_runs(summary), store)
    if sites := list(site_lines(summary)):
        yield figure("Runs", where_it_runs(summary), ". ".join(x.strip() for x in sites))
    if (gpu := gpu_description(summary)) is not None:
        yield figure("GPU", memory(summary.forecast.gpu_peak_bytes), gpu.removeprefix("gpu: "))
    if (failure := summary.failure) is not None:
        place = failure_place(failure, summary.main) or "the run"
        message = shortened(printable(failure.message), _LONGEST_MESSAGE)
        yield figure("Failed", place, message, warns=True)
    if actual:
        note = "until it failed" if failure else _against(actual.seconds, forecast.seconds)
        yield figure("Measured time", duration(actual.seconds), note)
        if actual.peak_bytes is not None:
            note = "until it failed" if failure else _against(actual.peak_bytes, peak)
            note = "the whole process so far" if summary.is_from_python else note
            yield figure("Measured peak", memory(actual.peak_bytes), note)
    total = sum(row.get("weight", 0) for row in rows.values())
    if total and (actual or not _is_open(summary)):
        most = max(rows.values(), key=lambda row: row.get("weight", 0))
        note = ", ".join(filter(None, [f"{most['weight'] / total:.0%} of the time", most["how"]]))
        yield figure("Costliest", most["place"], note)


def _against(actual: float, expected: float | None) -> str:
    if not expected:
        return ""
    if actual > 2 * expected:
        return f"{actual / expected:,.1f} times the forecast"
    side = "over" if actual > expected else "under"
    return f"{abs(actual / expected - 1):.0%} {side} the forecast"


def _notes(summary: Summary, positions: dict[Place, int]) -> Iterator[Json]:
    kinds = {
        "advice": [(advice.span, advice.text) for advice in summary.advice],
        "reused": reuse_notes(summary),
        "placed": placement_notes(summary),
        "python": summary.left_to_python,
        "why": summary.reasons,
        "memory": summary.memory_notes,
        "unknown": summary.unknowns,
        "assumed": summary.assumptions,
        "changed": notable_changes(summary),
    }
    for label, notes in kinds.items():
        distinct = {(place_name(x, summary.main), text): x for x, text in notes}
        for (place, text), span in list(distinct.items())[:_MOST_NOTES]:
            shown = summary.shown_at(span)
            line = positions.get((shown.source, shown.line))
            yield {"label": label, "place": place, "line": line, "text": text}
        if len(distinct) > _MOST_NOTES:
            yield {
                "label": label,
                "text": f"{len(distinct) - _MOST_NOTES} more, with {summary.json_hint}",
            }
