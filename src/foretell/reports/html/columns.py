"""The data that plans and imported graphs share: nodes, edges, the timeline and memory curves."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from foretell.costgraph.analysis import Analysis
from foretell.costgraph.graph import Execution
from foretell.costgraph.model import Node
from foretell.reports.cost_graphs.buffers import output_outline
from foretell.reports.cost_graphs.trace import Point, in_lanes, origin_us
from foretell.reports.html.page import Json

MICROSECONDS = 1e6

_MOST_LANES = 8
_MOST_POINTS = 2000
_MOST_OUTPUTS = 3
_USUAL_PARTS = re.compile(r"/job:localhost/replica:0/task:0/|/job:|replica:0/|device:")


def device_name(device: str) -> str:
    return _USUAL_PARTS.sub("", device).lstrip("/") or "no device"


def graph_columns(analysis: Analysis, memory: list[Json]) -> Json:
    """The page's data for a graph. Nodes and edges are stored by column, which keeps a large page
    small."""
    nodes, structure = analysis.nodes, analysis.structure
    devices: dict[str, int] = {}
    shapes: dict[str, int] = {}
    columns = {
        "name": [node.name for node in nodes],
        "op": [analysis.recording.ops.get(node, "") for node in range(len(nodes))],
        "device": [devices.setdefault(device, len(devices)) for device in structure.devices],
        "shape": [shapes.setdefault(_outputs(node), len(shapes)) for node in nodes],
        "seconds": [cost / MICROSECONDS for cost in analysis.costs],
        "slack": [slack / MICROSECONDS for slack in analysis.slack],
        "bytes": [sum(sizes) for sizes in structure.sizes],
        "scratch": [max(node.temporary_memory_size, 0) for node in nodes],
        "inaccurate": [int(node.inaccurate) for node in nodes],
    }
    # _SOURCE and _SINK touch every root and leaf, and their edges would bury the rest.
    is_marker = structure.is_marker
    edges = [x for x in structure.edges if not (is_marker(x.source) or is_marker(x.target))]
    origin = origin_us(analysis)
    ends = [(x.start_us + x.duration_us - origin) / MICROSECONDS for x in analysis.timeline]
    return {
        "nodes": columns,
        "devices": [device and device_name(device) for device in devices],
        "shapes": list(shapes),
        "edges": {
            "source": [edge.source for edge in edges],
            "target": [edge.target for edge in edges],
            "kind": ["back" if edge.is_back else edge.kind for edge in edges],
            "bytes": [edge.bytes for edge in edges],
        },
        "critical": analysis.critical_path,
        "timeline": _tracks(analysis.timeline, origin),
        "memory": memory,
        "end": max([0, *ends, *(chart["points"][-1][0] for chart in memory)]),
    }


def memory_chart(name: str, curve: Sequence[Point], budget: float | None) -> Json:
    """A long curve keeps the highest point of each stretch, so its peak stays true."""
    stride = -(-len(curve) // _MOST_POINTS)
    stretches = (curve[start : start + stride] for start in range(0, len(curve), stride))
    points = [max(stretch, key=lambda point: point[1]) for stretch in stretches]
    peak = max(level for _, level in points)
    return {"name": name, "points": points, "peak": peak, "budget": budget}


def _outputs(node: Node) -> str:
    texts = map(output_outline, node.output_info[:_MOST_OUTPUTS])
    return "; ".join(filter(None, texts)) + "; …" * (len(node.output_info) > _MOST_OUTPUTS)


def _tracks(timeline: Iterable[Execution], origin: int) -> list[Json]:
    by_device: defaultdict[str, list[Execution]] = defaultdict(list)
    for execution in timeline:
        if execution.duration_us > 0:
            by_device[execution.device].append(execution)
    tracks = []
    for device, executions in sorted(by_device.items()):
        spans = [
            (
                x.node,
                (x.start_us - origin) / MICROSECONDS,
                x.duration_us / MICROSECONDS,
                lane % _MOST_LANES,
            )
            for x, lane in in_lanes(executions)
        ]
        lanes = 1 + max(lane for *_, lane in spans)
        tracks.append({"name": device_name(device), "lanes": lanes, "spans": spans})
    return tracks
