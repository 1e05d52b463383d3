"""The page of a plan, whatever runs its program."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.costgraph.analysis import analyze
from foretell.costgraph.graph import Recording
from foretell.reports.html.columns import graph_columns
from foretell.reports.html.folding import folding_tree
from foretell.reports.html.page import Json, page
from foretell.reports.layout import Remarks, at_most, legend
from foretell.reports.summary.wording import machine_name
from foretell.reports.units import printable, shortened

_LINE_SCOPE = re.compile(r"(\S+:)?\d+: ")
_MOST_NOTES = 50
_LONGEST_LABEL = 120


class PageNode(NamedTuple):
    rows: Sequence[Hashable]
    """Candidate keys for the node's source row. The first that exists is used."""
    path: Sequence[str]
    """The node's enclosing scopes, and then its own label."""
    runs: float
    seconds: float | None
    per_iteration: bool
    actual_seconds: float | None
    actual_calls: int | None


def plan_page(
    *,
    title: str,
    machine: Machine,
    figures: Iterable[Json],
    remarks: Remarks,
    json_hint: str,
    rows: Mapping[Hashable, Json],
    recording: Recording,
    nodes: Sequence[PageNode],
    charts: list[Json],
    peaks: list[Json],
) -> str:
    """`rows` are the lines of the source, if there is one. `nodes` are those of the recording."""
    known = positions(rows)

    def position(keys: Iterable[Hashable]) -> int | None:
        return next((known[key] for key in keys if key in known), None)

    data = graph_columns(analyze(recording), charts)
    data["nodes"] |= {
        "seconds": [node.seconds for node in nodes],
        "runs": [node.runs for node in nodes],
        "per_trip": [int(node.per_iteration) for node in nodes],
        "line": [position(node.rows) for node in nodes],
    }
    if is_measured := any(node.actual_seconds is not None for node in nodes):
        data["nodes"]["actual"] = [node.actual_seconds or 0 for node in nodes]
        data["nodes"]["calls"] = [node.actual_calls or 0 for node in nodes]
    is_open = any(node.per_iteration or node.seconds is None for node in nodes)
    notes = [
        {"label": label, "place": x.place, "line": position(x.rows), "text": x.text, "gain": x.gain}
        for label in remarks
        for x in at_most(remarks[label], _MOST_NOTES, json_hint)
    ]
    return page(
        data
        | {
            "title": printable(title),
            "context": machine_name(machine),
            "figures": list(figures),
            "notes": notes,
            "tree": folding_tree((x.path for x in nodes), _joined if rows else "{}/{}".format),
            "source": list(rows.values()) or None,
            "legend": legend(rows.values()),
            "peaks": peaks,
            "captions": {
                "memory": "forecast",
                "timeline": ("measured" if is_measured else "forecast")
                + ", with all runs of an operator drawn as one"
                + ", counting an unbounded loop once and leaving out unknown times"
                * (is_open and not is_measured),
            },
        }
    )


def positions(rows: Iterable[Hashable]) -> dict[Hashable, int]:
    return {key: position for position, key in enumerate(rows)}


def line_scope(label: str, code: str) -> str:
    return f"{label}: {shortened(code, _LONGEST_LABEL)}"


def _joined(outer: str, inner: str) -> str:
    if _LINE_SCOPE.match(outer):
        return outer
    if outer.endswith(f" at line {inner.partition(':')[0]}"):  # a loop or branch on one line
        return inner
    return f"{outer.removeprefix('line ')}: {inner}"
