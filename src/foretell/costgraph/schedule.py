"""The gain from more devices: a simulated schedule, and the placement behind it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from foretell.costgraph.aliases import aliased_input, is_variable
from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.graph import CostGraph, Execution, Recording
from foretell.costgraph.paths import Progress
from foretell.costgraph.structure import MARKERS, Edge, Structure
from foretell.errors import UsageError


@dataclass(frozen=True, slots=True)
class Schedule:
    """A good schedule on equal devices. The best one lies between it and `lower_bound_us`."""

    graph: CostGraph
    devices: int
    link_bytes_per_second: float
    latency_us: float
    work_us: int
    makespan_us: int
    lower_bound_us: int
    placement: list[int]
    """The number of each node's device."""
    executions: list[Execution]
    bytes_moved: int

    @property
    def speedup(self) -> float:
        """The speedup over one device."""
        return self.work_us / self.makespan_us if self.makespan_us else 1.0

    def placed_graph(self) -> CostGraph:
        """The graph with the suggested devices. It shares its edges and outputs with `graph`."""
        nodes = [
            replace(node, device="" if node.name in MARKERS else _name(device))
            for node, device in zip(self.graph.nodes, self.placement, strict=True)
        ]
        return replace(self.graph, nodes=nodes)


def schedule(
    source: CostGraph | Recording | Analysis,
    devices: int,
    link_bytes_per_second: float,
    latency_us: float = 0,
) -> Schedule:
    """List scheduling: the node with the longest path ahead goes next, where it ends first.

    A device runs one node at a time. A transfer occupies no device, and links do not contend.
    """
    if devices < 1:
        raise UsageError(f"a schedule needs at least 1 device, not {devices}")
    if not link_bytes_per_second > 0:
        raise UsageError(f"the link speed must be above 0, not {link_bytes_per_second}")
    if not 0 <= latency_us < math.inf:
        raise UsageError(f"the latency must be finite and not negative, not {latency_us}")
    analysis = analyze(source)
    structure, costs, work = analysis.structure, analysis.costs, analysis.work_us
    planner = _Planner(analysis, link_bytes_per_second, latency_us)
    placement, ends = planner.place(min(devices, len(costs)))
    if devices > 1 and max(ends, default=0) >= work:
        placement, ends = planner.place(1)
    return Schedule(
        graph=analysis.graph,
        devices=devices,
        link_bytes_per_second=link_bytes_per_second,
        latency_us=latency_us,
        work_us=work,
        makespan_us=max(ends, default=0),
        lower_bound_us=max(analysis.span_us, -(-work // devices)),
        placement=placement,
        executions=[
            Execution(node, _name(placement[node]), ends[node] - costs[node], costs[node])
            for node in planner.order
        ],
        bytes_moved=_bytes_moved(structure, placement),
    )


def _name(device: int) -> str:
    return f"/device:CPU:{device}"


def _bytes_moved(structure: Structure, placement: list[int]) -> int:
    moved = {
        (edge.source, edge.port, placement[edge.target]): edge.bytes
        for edge in structure.edges
        if placement[edge.source] != placement[edge.target]
    }
    return sum(moved.values())


def _groups(structure: Structure) -> list[int]:
    """For each node, the representative of the group that must share its device."""
    leaders = list(range(len(structure.nodes)))

    def leader(node: int) -> int:
        while leaders[node] != node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    def join(one: int, other: int) -> None:
        leaders[leader(other)] = leader(one)

    # A loop that spans devices would pay for its transfers on every iteration.
    for cycle in structure.cycles:
        for node in cycle:
            join(cycle[0], node)
    # The old placement's Sends and Recvs stay with their producer, where they cost nothing.
    for send, receive in structure.transfers:
        join(send, receive)
    sends = {send for send, _ in structure.transfers}
    for node, sizes in enumerate(structure.sizes):
        relays = node in sends or structure.is_channel(node) or structure.is_channel_end(node)
        for edge in structure.data_inputs(node):
            if relays or is_variable(structure, edge):
                join(edge.source, node)
        for port in range(len(sizes)):
            if alias := aliased_input(structure, node, port):
                join(alias.source, node)
    return [leader(node) for node in range(len(leaders))]


class _Planner:
    def __init__(self, analysis: Analysis, link_bytes_per_second: float, latency_us: float) -> None:
        self._structure = structure = analysis.structure
        self._costs = analysis.costs
        self._link, self._latency = link_bytes_per_second, latency_us
        self._longest_delay = analysis.work_us + 1
        self._groups = _groups(structure)
        ranks = [0] * len(self._costs)
        for node in reversed(structure.order):
            ranks[node] += self._costs[node]
            for edge in structure.inputs[node]:
                if not edge.is_back:
                    ranks[edge.source] = max(ranks[edge.source], ranks[node] + self._delay(edge))
        self.order = structure.ordered_by([-rank for rank in ranks], whole_loops=True)

    def place(self, devices: int) -> tuple[list[int], list[int]]:
        """Each node's device, and when it ends."""
        placement, progress = [0] * len(self._costs), Progress(self._structure)
        free, homes = [0] * devices, dict[int, int]()
        for node in self.order:
            # When the inputs from each device are ready there, and when anywhere else.
            there: dict[int, int] = {}
            elsewhere: dict[int, int] = {}
            for edge in self._structure.inputs[node]:
                if not edge.is_back:
                    origin, end = placement[edge.source], progress.ready(edge)
                    there[origin] = max(there.get(origin, 0), end)
                    elsewhere[origin] = max(elsewhere.get(origin, 0), end + self._delay(edge))
            latest = sorted(elsewhere, key=elsewhere.__getitem__)[-2:]
            cost, home = self._costs[node], homes.get(self._groups[node])
            options = []
            for device in [*there, free.index(min(free))] if home is None else [home]:
                arrivals = [elsewhere[origin] for origin in latest if origin != device]
                start = max(free[device] if cost else 0, there.get(device, 0), *arrivals)
                options.append((start, device not in there, device))
            start, _, device = min(options)
            placement[node] = homes[self._groups[node]] = device
            progress.finish(node, start + cost)
            if cost:
                free[device] = start + cost
        return placement, progress.ends

    def _delay(self, edge: Edge) -> int:
        """The edge's time if it crosses devices. Past the total work, more changes nothing."""
        structure = self._structure
        if self._groups[edge.source] == self._groups[edge.target]:
            return 0
        if edge.kind == "control" and (
            structure.is_marker(edge.source) or structure.is_marker(edge.target)
        ):
            return 0
        return math.ceil(min(self._latency + edge.bytes * 1e6 / self._link, self._longest_delay))
