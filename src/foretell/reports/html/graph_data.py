"""The page of an imported cost graph."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.graph import Recording
from foretell.reports.cost_graphs.buffers import described
from foretell.reports.cost_graphs.trace import memory_curves
from foretell.reports.html.columns import MICROSECONDS, device_name, graph_columns, memory_chart
from foretell.reports.html.folding import folding_tree
from foretell.reports.html.page import Json, figure, page
from foretell.reports.html.peak_data import Held, held_list
from foretell.reports.units import counted, duration, memory, printable


def graph_page(recording: Recording, budget: float | None = None) -> str:
    """`budget` is the bytes that each device may hold."""
    analysis = analyze(recording)
    charts = [
        memory_chart(
            device_name(device),
            [(time / MICROSECONDS, level) for time, level in curve],
            budget,
        )
        for device, curve in memory_curves(analysis).items()
    ]
    data = graph_columns(analysis, charts)
    data["nodes"]["runs"] = [analysis.runs[node] for node in range(len(analysis.nodes))]
    paths = (node.name.split("/") for node in analysis.nodes)
    simulated = analysis.timeline_is_simulated
    return page(
        data
        | {
            "title": printable(recording.file) or "cost graph",
            "context": _context(analysis),
            "figures": list(_figures(analysis, budget)),
            "notes": [{"label": label, "text": text} for label, text in _notes(analysis)],
            "tree": folding_tree(paths, "{}/{}".format),
            "legend": [],
            "peaks": list(_peaks(analysis)),
            "captions": {
                "memory": "modelled, with one node running at a time"
                + ", in file order" * simulated,
                "timeline": "simulated: one node at a time on each device, and free transfers"
                if simulated
                else "as recorded",
            },
        }
    )


def _peaks(analysis: Analysis) -> Iterator[Json]:
    """The fullest device first."""
    nodes = analysis.nodes
    for device, use in sorted(analysis.memory.items(), key=lambda entry: -entry[1].peak_bytes):
        held = [
            Held(nodes[x.node].name, x.bytes, described(x, analysis), node=x.node)
            for x in use.alive
        ]
        where = f" on {device_name(device)}" * bool(device)
        yield held_list(f"{memory(use.peak_bytes)}{where}, at {nodes[use.peak_node].name}", held)


def _time(microseconds: int) -> str:
    return duration(microseconds / MICROSECONDS)


def _context(analysis: Analysis) -> str:
    recording, devices = analysis.recording, len(set(filter(None, analysis.time_by_device)))
    parts = [
        recording.message,
        recording.tag,
        counted(len(analysis.nodes), "node"),
        counted(len(analysis.structure.edges), "edge"),
        counted(devices, "device") * bool(devices),
    ]
    return ", ".join(filter(None, parts))


def _figures(analysis: Analysis, budget: float | None) -> Iterator[Json]:
    basis = "all recorded runs" if analysis.costs_are_recorded else "each node once"
    yield figure("Total compute", _time(analysis.work_us), basis)
    length = counted(len(analysis.critical_path), "node")
    yield figure("Critical path", _time(analysis.span_us), length)
    yield figure("Parallelism", f"{analysis.parallelism:,.1f}", "the most that devices could gain")
    if analysis.memory:
        device, held = max(analysis.memory.items(), key=lambda entry: entry[1].peak_bytes)
        note = f"on {device_name(device)}" if device else "no device given"
        is_over = budget is not None and held.peak_bytes > budget
        if budget is not None:
            note += f", {'over the ' * is_over}budget {memory(budget)}"
        yield figure("Peak memory", memory(held.peak_bytes), note, warns=is_over)
    if traffic := analysis.traffic:
        links = f"over {counted(len(traffic), 'link')}"
        yield figure("Between devices", memory(sum(traffic.values())), links)


def _notes(analysis: Analysis) -> Iterator[tuple[str, str]]:
    if analysis.structure.cycles:
        once = ", and the file holds no iteration counts" * (not analysis.costs_are_recorded)
        yield "loops", f"a loop's body does not lead to its exit on the critical path{once}"
    if guessed := sum(node.inaccurate for node in analysis.nodes):
        yield "assumed", f"the cost of {counted(guessed, 'node')} is marked as inaccurate"
    for (source, target), size in analysis.traffic.items():
        yield "moved", f"{memory(size)} from {device_name(source)} to {device_name(target)}"
    for total in analysis.graph.costs:
        yield "cost", f"{total.dimension}: {total.cost:g}"
