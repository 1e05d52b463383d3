"""The command `graph`."""

from __future__ import annotations

import json
import os
import shutil
import sys

from foretell.cli.output import deliver, refuse_binary_on_terminal, warn
from foretell.cli.request import GraphCommand
from foretell.costgraph import Recording, Schedule, difference, read, read_all, schedule
from foretell.costgraph.advice import HOW_TO_RECORD
from foretell.costgraph.graph import FORMATS
from foretell.costgraph.reading import listed
from foretell.errors import ScriptError, UsageError
from foretell.reports.cost_graphs.dot import graph_dot
from foretell.reports.cost_graphs.json_report import difference_json, graph_json
from foretell.reports.cost_graphs.text import compared_graphs, difference_text, graph_text

_DIFF_FORMATS = ("text", "json", "html")


def graph(request: GraphCommand) -> None:
    on_terminal = request.output is None and sys.stdout.isatty()
    _check(request)
    recordings = _recordings(request)
    if complaint := _lack_of_graph(recordings):
        if request.format != "json" or request.diff is not None:
            raise ScriptError(complaint)
        warn(complaint)
    width = shutil.get_terminal_size().columns if on_terminal else None
    if request.format in FORMATS:
        report: str | bytes = _converted(recordings[-1], request)
    elif request.diff is not None:
        report = _compared(request.diff, recordings[-1], request, width)
    else:
        report = _report(recordings, request, width)
    deliver(report, request.format, request.output)


def _check(request: GraphCommand) -> None:
    refuse_binary_on_terminal(request.format, request.output)
    if request.format == "slurm":
        raise UsageError("--format slurm works only with foretell explain")
    if request.diff is not None and (request.format not in _DIFF_FORMATS or request.devices):
        raise UsageError(
            "--diff writes only text, JSON or HTML, and cannot be combined with --devices"
        )
    if request.file == request.diff == "-":
        raise UsageError("only one of the two graphs can come from standard input")
    if request.devices is None and (request.link_speed, request.latency) != (None, None):
        raise UsageError("--link-speed and --latency need --devices")
    if request.devices is not None and request.link_speed is None:
        raise UsageError("--devices needs --link-speed, such as 10GB/s or 25Gbit/s")
    if request.devices is not None and request.format not in ("text", "json", *FORMATS):
        raise UsageError(f"--format {request.format} does not show the schedule of --devices")
    if request.memory is not None and request.format != "html":
        raise UsageError("--memory works only with --format html, which draws it as a line")


def _recordings(request: GraphCommand) -> list[Recording]:
    """The recordings, with the one to report last. A log may have thousands, so the others are read
    only if needed."""
    if request.tag is not None:
        return [read(request.file, request.tag)]
    if request.format != "json" and (os.path.isfile(request.file) or os.path.isdir(request.file)):
        last = read(request.file)
        if last.graph.nodes or last.tag is None:
            return [last]
    return read_all(request.file)


def _lack_of_graph(recordings: list[Recording]) -> str | None:
    last = recordings[-1]
    if last.graph.nodes or last.graph.costs:
        return None
    lack = "is empty, and so holds" if last.message == "CostGraphDef" else "holds"
    said = f"{last.file} {lack} no cost graph" + f" under the tag {last.tag!r}" * bool(last.tag)
    if others := [x.tag for x in recordings if x.tag is not None and x.graph.nodes]:
        return f"{said}; choose with --tag from {listed(others)}"
    return f"{said}. {HOW_TO_RECORD}"


def _simulated(recording: Recording, request: GraphCommand) -> Schedule | None:
    if request.devices is None or request.link_speed is None:
        return None
    return schedule(recording, request.devices, request.link_speed, (request.latency or 0) * 1e6)


def _converted(recording: Recording, request: GraphCommand) -> bytes:
    simulated = _simulated(recording, request)
    return (simulated.placed_graph() if simulated else recording.graph).to_bytes(request.format)


def _compared(other: str, recording: Recording, request: GraphCommand, width: int | None) -> str:
    old = read(other)
    if complaint := _lack_of_graph([old]):
        raise ScriptError(complaint)
    changes = difference(old, recording)
    if request.format == "json":
        return json.dumps(difference_json(changes), indent=1)
    if request.format == "html":
        from foretell.reports.html.difference_page import difference_page

        return difference_page(compared_graphs(changes, request.top))
    return difference_text(changes, top=request.top, width=width)


def _report(recordings: list[Recording], request: GraphCommand, width: int | None) -> str:
    recording = recordings[-1]
    simulated = _simulated(recording, request)
    match request.format:
        case "json":
            return json.dumps(graph_json(recordings, simulated), indent=1)
        case "dot":
            return graph_dot(recording)
        case "html":
            from foretell.reports.html import graph_page

            return graph_page(recording, budget=request.memory)
        case "trace":
            from foretell.reports.cost_graphs.trace import trace_json

            return trace_json(recording)
    return graph_text(recording, top=request.top, schedule=simulated, width=width)
