"""A cost graph for Graphviz: a cluster for each device, heat for time, and the critical path."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.graph import Recording
from foretell.costgraph.structure import Edge
from foretell.reports.graphviz import DEFAULTS, heat, quoted
from foretell.reports.units import duration, memory

_CRITICAL = ('color="#b2182b"', "penwidth=2.5")
_STYLES = {"data": (), "control": ('style="dotted"',), "transfer": ('style="dashed"',)}


def graph_dot(recording: Recording | Analysis) -> str:
    """`_SOURCE` and `_SINK` are left out: their edges would cross the whole picture."""
    analysis = analyze(recording)
    structure, path = analysis.structure, analysis.critical_path
    critical_nodes, critical_edges = set(path), set(pairwise(path))
    most = max(analysis.costs, default=0) or 1
    clusters: defaultdict[str, list[str]] = defaultdict(list)
    for node, cost in enumerate(analysis.costs):
        if not structure.is_marker(node):
            attributes = [f"label={_label(analysis, node)}", f'fillcolor="{heat(cost / most)}"']
            attributes += _CRITICAL * (node in critical_nodes)
            clusters[structure.devices[node]].append(f"n{node} [{', '.join(attributes)}];")
    lines = [*DEFAULTS, f'label={quoted(analysis.recording.file)}; labelloc="t";']
    lines += clusters.pop("", [])
    for number, (device, nodes) in enumerate(clusters.items()):
        body = (f"  {line}" for line in (f"label={quoted(device)};", *nodes))
        lines += [f"subgraph cluster_{number} {{", *body, "}"]
    lines += [
        _edge(edge, is_critical=(edge.source, edge.target) in critical_edges)
        for edge in structure.edges
        if not (structure.is_marker(edge.source) or structure.is_marker(edge.target))
    ]
    return "\n".join(["digraph costs {", *(f"  {line}" for line in lines), "}"])


def _label(analysis: Analysis, node: int) -> str:
    runs = analysis.runs[node]
    time = duration(analysis.costs[node] / 1e6) + f" in {runs:,} runs" * (runs > 1)
    op = analysis.recording.ops.get(node)
    return quoted(analysis.nodes[node].name, f"{op}, {time}" if op else time)


def _edge(edge: Edge, *, is_critical: bool) -> str:
    attributes = [*_STYLES[edge.kind], *_CRITICAL * is_critical]
    attributes += [f'label=" {memory(edge.bytes)}"'] * (edge.bytes > 0)
    tail, head = edge.source, edge.target
    if edge.is_back:
        # Drawn in reverse, so that the layout follows the order of execution.
        tail, head = head, tail
        attributes += ['style="dashed"', 'dir="back"']
    listed = f" [{', '.join(attributes)}]" * bool(attributes)
    return f"n{tail} -> n{head}{listed};"
