"""What crosses the network to and from each federated site, for the default report and JSON."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from foretell.ir.spread import Label, Level
from foretell.reports.summary.contents import Summary
from foretell.reports.units import counted, memory, printable
from foretell.runtime.placement import Traffic


class SiteSummary(NamedTuple):
    expected: Traffic
    measured: Traffic | None
    data_sets: list[Label]
    per_iteration: bool
    """Whether the figures count one iteration of a loop of unknown length."""


def site_summaries(summary: Summary) -> list[SiteSummary]:
    expected: dict[str, Traffic] = {}
    labels: dict[str, dict[str, Label]] = {}
    open_ended = set()
    for step in summary.forecast.steps:
        instruction = step.instruction
        for site, *figures in instruction.placement.traffic if instruction.placement else ():
            _, *before = expected.get(site, Traffic(site))
            totals = [x + y * step.runs for x, y in zip(before, figures, strict=True)]
            expected[site] = Traffic(site, *totals)
            open_ended.update([site] * (step.open_loop is not None))
        for value in (*instruction.operands, *instruction.results):
            for site, _, label in value.info.spread.shares if value.info.spread else ():
                labels.setdefault(site, {}).setdefault(label.data_set, label)
    measured = {x.site: x for x in summary.actual.traffic} if summary.actual else {}
    return [
        SiteSummary(
            expected.get(site, Traffic(site)),
            measured.get(site, Traffic(site)) if summary.actual else None,
            [x for name, x in labels.get(site, {}).items() if name],
            site in open_ended,
        )
        for site in {**labels, **expected, **measured}
    ]


def site_lines(summary: Summary) -> Iterable[str]:
    sites = site_summaries(summary)
    for expected, measured, data_sets, per_iteration in sites:
        note = " (counting one iteration of an unbounded loop)" * per_iteration
        names = ", ".join(f"{printable(x.data_set)} ({level_name(x)})" for x in data_sets)
        yield f"site {expected.site}: {_figures(expected)}{note}" + f"; {names}" * bool(names)
        if measured is not None:
            yield f"  measured: {_figures(measured)}"
    if summary.actual is None and any(y.min_rows > 1 for x in sites for y in x.data_sets):
        yield "a site refuses an aggregate to which too few rows contribute; only the run can tell"


def _figures(traffic: Traffic) -> str:
    requests = counted(round(traffic.requests), "request")
    return f"{memory(traffic.sent)} to it and {memory(traffic.received)} from it, in {requests}"


def level_name(label: Label) -> str:
    is_limited = label.level is Level.AGGREGATES
    return f"aggregates of {label.min_rows:,}+ rows" if is_limited else label.level.value


def sites_json(summary: Summary) -> list[dict[str, Any]]:
    return [
        {
            "site": x.expected.site,
            "data_sets": [
                {"name": y.data_set, "level": y.level.value, "min_rows": y.min_rows}
                for y in x.data_sets
            ],
            "per_trip": x.per_iteration,
            **_traffic_json(x.expected),
            **({"actual": _traffic_json(x.measured)} if x.measured else {}),
        }
        for x in site_summaries(summary)
    ]


def _traffic_json(traffic: Traffic) -> dict[str, int]:
    return {
        "bytes_to": round(traffic.sent),
        "bytes_from": round(traffic.received),
        "requests": round(traffic.requests),
    }
