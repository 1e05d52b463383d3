"""What a cost graph says about time, parallelism, memory and traffic."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from operator import add

from foretell.costgraph.figures import Figures, figures_of
from foretell.costgraph.flops import flops_of
from foretell.costgraph.graph import CostGraph, Execution, Recording
from foretell.costgraph.groups import Rollup, rolled_up
from foretell.costgraph.memory import DeviceMemory, device_memory
from foretell.costgraph.paths import Progress, earliest_starts, longest_path, tails
from foretell.costgraph.structure import Structure
from foretell.support.lazy import cached_property


def analyze(source: CostGraph | Recording | Analysis) -> Analysis:
    """Each figure is worked out when first asked for, so leave the graph as it is until then."""
    return source if isinstance(source, Analysis) else Analysis(source)


class Analysis:
    """Nodes are named by their index in `nodes`, and times are microseconds.

    `figures` always uses `compute_cost`. Every other time uses `costs`.
    """

    def __init__(self, source: CostGraph | Recording) -> None:
        self.recording = source if isinstance(source, Recording) else Recording(source)
        self.graph = self.recording.graph
        self.nodes = self.graph.nodes

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.recording)

    @cached_property
    def figures(self) -> Figures:
        return figures_of(self.structure)

    @property
    def costs_are_recorded(self) -> bool:
        return bool(self.recording.executions)

    @cached_property
    def runs(self) -> Counter[int]:
        """How many executions of each node were recorded."""
        return Counter(execution.node for execution in self.recording.executions)

    @cached_property
    def costs(self) -> list[int]:
        """The total of each node's recorded executions, or else its `compute_cost`."""
        costs = [max(node.compute_cost, 0) for node in self.nodes]
        for node in self.runs:
            costs[node] = 0
        for execution in self.recording.executions:
            costs[execution.node] += max(execution.duration_us, 0)
        return costs

    def costliest(self, count: int) -> list[int]:
        """The `count` costliest nodes, costliest first, with ties in file order."""
        return heapq.nlargest(count, range(len(self.nodes)), key=self.costs.__getitem__)

    @cached_property
    def work_us(self) -> int:
        return sum(self.costs)

    @cached_property
    def span_us(self) -> int:
        """The length of `critical_path`."""
        return max(map(add, self.earliest_start, self.costs), default=0)

    @property
    def parallelism(self) -> float:
        """Work over span: the most that any number of devices could speed the graph up."""
        return self.work_us / self.span_us if self.span_us else 1.0

    @cached_property
    def earliest_start(self) -> list[int]:
        return earliest_starts(self.structure, self.costs)

    @cached_property
    def slack(self) -> list[int]:
        """How much longer each node could take before the critical path grows."""
        through = map(add, self.earliest_start, tails(self.structure, self.costs))
        return [self.span_us - length for length in through]

    @cached_property
    def critical_path(self) -> list[int]:
        return longest_path(self.structure, self.costs, self.earliest_start)

    @cached_property
    def time_by_op(self) -> dict[str, int]:
        """The time of each op type, costliest first. Nodes of unknown type are left out."""
        return _totals((op, self.costs[node]) for node, op in self.recording.ops.items())

    @cached_property
    def rollup(self) -> Rollup:
        return rolled_up(self.nodes, self.costs)

    def flops(self, node: int) -> int | None:
        """The FLOPs of all a node's runs, if it is a product or convolution with known shapes."""
        flops = flops_of(self.structure, node)
        return flops and flops * max(self.runs[node], 1)

    @cached_property
    def time_by_device(self) -> dict[str, int]:
        """Each device's time, costliest first, without the pseudo-devices that stand for links."""
        devices, is_channel = self.structure.devices, self.structure.is_channel
        return _totals((devices[x], cost) for x, cost in enumerate(self.costs) if not is_channel(x))

    @cached_property
    def traffic(self) -> dict[tuple[str, str], int]:
        """Bytes by (from, to). A tensor counts once for each device that it goes to."""
        structure, devices = self.structure, self.structure.devices
        moved: dict[tuple[int, int, str], int] = {}
        by_channel: dict[tuple[int, int, str], int] = {}
        for edge in structure.edges:
            if edge.kind == "control" or structure.is_channel(edge.target):
                continue
            is_channel = structure.is_channel(edge.source)
            is_relayed = is_channel or edge.kind == "transfer"
            for sent in structure.data_inputs(edge.source) if is_relayed else (edge,):
                origin, destination = devices[sent.source], devices[edge.target]
                if origin != destination and origin and destination:
                    route = by_channel if is_channel else moved
                    route[sent.source, sent.port, destination] = sent.bytes
        # An analytical Send always names port 0, so the consumers' edges are more reliable.
        direct = {(source, destination) for source, _, destination in moved}
        moved |= {key: size for key, size in by_channel.items() if (key[0], key[2]) not in direct}
        pairs: Counter[tuple[str, str]] = Counter()
        for (source, _, destination), size in moved.items():
            pairs[devices[source], destination] += size
        return dict(pairs.most_common())

    @cached_property
    def memory_order(self) -> list[int]:
        """The order that `memory` assumes: as recorded, or else as in the file."""
        if not self.costs_are_recorded:
            return self.structure.order
        # Send and Recv leave no record, and run as soon as they can.
        starts = [math.inf if node in self.runs else -math.inf for node in range(len(self.nodes))]
        for execution in self.recording.executions:
            starts[execution.node] = min(starts[execution.node], execution.start_us)
        return self.structure.ordered_by(starts)

    @cached_property
    def memory(self) -> dict[str, DeviceMemory]:
        """The memory of each device that holds any bytes."""
        return device_memory(self.structure, self.memory_order, self.costs)

    @property
    def timeline_is_simulated(self) -> bool:
        return not self.costs_are_recorded

    @cached_property
    def timeline(self) -> list[Execution]:
        """The recorded executions, or simulated ones: one at a time per device, free transfers."""
        if self.costs_are_recorded:
            return self.recording.executions
        structure, executions = self.structure, []
        progress, free = Progress(structure), Counter[str]()
        for node in structure.ordered_by(self.earliest_start, whole_loops=True):
            device, cost = structure.devices[node], self.costs[node]
            start = max(
                (progress.ready(x) for x in structure.inputs[node] if not x.is_back), default=0
            )
            if cost:
                start = max(start, free[device])
                free[device] = start + cost
            progress.finish(node, start + cost)
            if cost or not structure.is_channel(node):
                executions.append(Execution(node, device, start, cost))
        return executions


def _totals(costs: Iterable[tuple[str, int]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for key, cost in costs:
        totals[key] += cost
    return dict(totals.most_common())
