"""An external forecast as a cost graph: a node for each operation, over all its runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.costgraph.graph import CostGraph, Recording
from foretell.costgraph.model import InputInfo, Node, OutputInfo, Shape
from foretell.forecast.external import Basis, Operation, Result
from foretell.reports.external.contents import Contents
from foretell.reports.external.lines import Line
from foretell.reports.plan_graph.node_outputs import data_type, whole
from foretell.reports.plan_graph.nodes import (
    START_UP,
    Names,
    aggregated,
    microseconds,
    start_up_node,
    without_slashes,
)
from foretell.reports.plan_graph.workers import GPU_DEVICE, LOCAL_DEVICE, one_after_another


class NodeSubject(NamedTuple):
    """What a node other than start-up stands for."""

    operation: Operation
    line: Line
    actual_seconds: float | None


def steps_of(contents: Contents) -> list[NodeSubject]:
    """The nodes' subjects in the forecast's order, and then one for each line that ran but was not
    forecast.

    A line is measured as a whole, so its time is split among its operations in proportion to their
    forecasts.
    """
    steps: dict[int, NodeSubject] = {}
    unforeseen = []
    for line in contents.lines:
        weights = {at: x.seconds or 0 for at, x in line.operations.items()}
        weights = weights if any(weights.values()) else dict.fromkeys(weights, 1)
        each = contents.weight(line) / (sum(weights.values()) or 1)
        for at, operation in line.operations.items():
            steps[at] = NodeSubject(
                operation, line, weights[at] * each if contents.is_measured else None
            )
        if line.actual and not line.operations:
            operation = Operation("python", line.place, ("not forecast",), 0, 0, Basis.TIMED)
            unforeseen.append(NodeSubject(operation, line, line.actual.seconds))
    return [*(steps[at] for at in sorted(steps)), *unforeseen]


def recording_of(contents: Contents, steps: Sequence[NodeSubject]) -> Recording:
    forecast, names = contents.forecast, Names()
    nodes = [start_up_node(contents.rest, forecast.startup_bytes)]
    for step in steps:
        operation = step.operation
        path = [*operation.scope, contents.place_name(operation.place), operation.name]
        name = names.distinct("/".join(map(without_slashes, filter(None, path))))
        nodes.append(_node(step, name, len(nodes)))
    measured = contents.measured if contents.is_measured else None
    totals = aggregated(
        measured.seconds if measured else contents.totals.seconds,
        sum(operation.flops for operation in forecast.operations),
        sum(operation.traffic for operation in forecast.operations),
    )
    return Recording(
        CostGraph(nodes, totals),
        ops=dict(enumerate(["start-up", *(step.operation.name for step in steps)])),
        executions=one_after_another(nodes),
        file=forecast.title,
    )


def _node(step: NodeSubject, name: str, node_id: int) -> Node:
    operation, count = step.operation, step.line.counted
    is_measured = step.actual_seconds is not None
    cost = microseconds((step.actual_seconds if is_measured else operation.seconds) or 0)
    is_assumed = operation.seconds is None or count.at_most or count.per_iteration
    # An operation with no result of its own still needs a port, for those that read its view.
    view = OutputInfo(0, 0 if operation.inputs else -1, Shape(unknown_rank=True))
    return Node(
        name=name,
        device=GPU_DEVICE if operation.is_on_gpu else LOCAL_DEVICE,
        id=node_id,
        input_info=[InputInfo(position + 1) for position in operation.inputs],
        output_info=[*map(_output, operation.results)] or [view],
        control_input=[] if operation.inputs else [START_UP],
        compute_cost=cost,
        compute_time=cost,
        temporary_memory_size=whole(operation.scratch_bytes),
        inaccurate=not is_measured and (is_assumed or operation.basis is Basis.EXTRAPOLATED),
    )


def _output(result: Result) -> OutputInfo:
    lengths = result.shape
    shape = Shape(unknown_rank=True) if lengths is None else Shape.of(*map(whole, lengths))
    return OutputInfo(whole(result.bytes), shape=shape, dtype=data_type(result.dtype))
