"""The analysis of a cost graph, and the difference between two, as JSON data."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.difference import Difference
from foretell.costgraph.graph import CostGraph, Recording
from foretell.costgraph.memory import Buffer
from foretell.costgraph.schedule import Schedule
from foretell.reports.cost_graphs.buffers import dtype_of, lengths_of, output_in

SCHEMA_VERSION = 1
_MOST_LISTED = 20


def graph_json(recordings: Sequence[Recording], schedule: Schedule | None = None) -> dict[str, Any]:
    """The last recording's figures. `runs` has those of each recording in an event file."""
    last = analyze(recordings[-1])
    is_events = last.recording.message.startswith("Event")
    report = {
        "schema_version": SCHEMA_VERSION,
        "file": os.path.basename(last.recording.file),
        "message": "Event records" if is_events else last.recording.message,
        **_own_figures(last),
        "from_step_stats": asdict(last.figures) if last.recording.is_traced else None,
    }
    if is_events:
        analyses = [*map(analyze, recordings[:-1]), last]
        report["runs"] = {x.recording.tag or "": _own_figures(x) for x in analyses}
    report["time"] = _time(last)
    report["memory"] = _memory(last)
    report["traffic"] = [
        {"from": origin, "to": destination, "bytes": size}
        for (origin, destination), size in last.traffic.items()
    ]
    report["aggregated_costs"] = [
        {"dimension": total.dimension, "cost": _finite(total.cost)} for total in last.graph.costs
    ]
    if schedule is not None:
        report["schedule"] = _schedule(schedule)
    return report


def _own_figures(analysis: Analysis) -> dict[str, Any]:
    """The figures of the `CostGraphDef` in the file."""
    return asdict((analyze(CostGraph()) if analysis.recording.is_traced else analysis).figures)


def difference_json(difference: Difference) -> dict[str, Any]:
    groups = {
        "added": difference.added,
        "removed": difference.removed,
        "changed": difference.changed,
    }
    return {
        "schema_version": SCHEMA_VERSION,
        "time_source": _time_source(difference.costs_are_recorded),
        "old": {"file": difference.old_file, **asdict(difference.old)},
        "new": {"file": difference.new_file, **asdict(difference.new)},
        **{
            label: [asdict(change) | {"delta_us": change.delta_us} for change in changes]
            for label, changes in groups.items()
        },
    }


def _time_source(is_recorded: bool) -> str:
    return "step_stats" if is_recorded else "compute_cost"


def _finite(number: float) -> float | None:
    """JSON has no NaN or infinity."""
    return number if math.isfinite(number) else None


def _time(analysis: Analysis) -> dict[str, Any]:
    return {
        "source": _time_source(analysis.costs_are_recorded),
        "work_us": analysis.work_us,
        "span_us": analysis.span_us,
        "parallelism": analysis.parallelism,
        "critical_path": [analysis.nodes[node].name for node in analysis.critical_path],
        "costliest": [
            {
                "name": analysis.nodes[node].name,
                "op": analysis.recording.ops.get(node),
                "device": analysis.nodes[node].device,
                "cost_us": analysis.costs[node],
                "runs": analysis.runs.get(node),
                "earliest_start_us": analysis.earliest_start[node],
                "slack_us": analysis.slack[node],
                "shapes": [lengths_of(x) for x in analysis.nodes[node].output_info],
                "flops": analysis.flops(node),
            }
            for node in analysis.costliest(_MOST_LISTED)
        ],
        "by_op_us": analysis.time_by_op,
        "by_group_us": {group.name: group.cost_us for group in analysis.rollup.groups},
        "by_device_us": analysis.time_by_device,
    }


def _memory(analysis: Analysis) -> dict[str, Any]:
    nodes = analysis.nodes
    return {
        "order": "recorded" if analysis.costs_are_recorded else "file",
        "devices": {
            device: {
                "peak_bytes": use.peak_bytes,
                "peak_node": nodes[use.peak_node].name,
                "persistent_bytes": use.persistent_bytes,
                "alive": [_buffer(buffer, analysis) for buffer in use.alive],
            }
            for device, use in analysis.memory.items()
        },
    }


def _buffer(buffer: Buffer, analysis: Analysis) -> dict[str, Any]:
    output = output_in(buffer, analysis)
    return {
        "node": analysis.nodes[buffer.node].name,
        "port": buffer.port,
        "bytes": buffer.bytes,
        "kind": buffer.kind,
        "shape": lengths_of(output),
        "dtype": dtype_of(output) or None,
    }


def _schedule(schedule: Schedule) -> dict[str, Any]:
    return {
        "devices": schedule.devices,
        "link_bytes_per_second": _finite(schedule.link_bytes_per_second),
        "latency_us": schedule.latency_us,
        "makespan_us": schedule.makespan_us,
        "speedup": schedule.speedup,
        "lower_bound_us": schedule.lower_bound_us,
        "bytes_moved": schedule.bytes_moved,
        "placement": [
            {"name": node.name, "device": device}
            for node, device in zip(schedule.graph.nodes, schedule.placement, strict=True)
        ],
    }
