"""The structure of a cost graph: its edges, loops, devices and an order to run in."""

from __future__ import annotations

import heapq
import re
from collections.abc import Sequence

from foretell.costgraph.edges import Edge, listed_edges, partitions_of, transfers_by_name
from foretell.costgraph.graph import CostGraph, Recording
from foretell.costgraph.model import DataType, OutputInfo
from foretell.errors import ScriptError

__all__ = ["Edge", "Structure"]

MARKERS = ("_SOURCE", "_SINK")
_CHANNEL = "Channel_from_"
_OLD_SPELLING = re.compile(r"/(cpu|gpu):([0-9]+)$")
_NAMES_SHOWN = 4


class Structure:
    """Everything here names a node by its index in `nodes`.

    Raises:
        ScriptError: An edge leads nowhere, or a cycle has no back edge to break it.
    """

    def __init__(self, source: CostGraph | Recording) -> None:
        self.recording = source if isinstance(source, Recording) else Recording(source)
        self.nodes = self.recording.graph.nodes
        try:
            self._connect()
        except ScriptError as error:
            file = self.recording.file
            raise ScriptError(f"{file}: " * bool(file) + error.message) from None
        self.devices = self._devices()
        self.sizes = [[_size(output) for output in node.output_info] for node in self.nodes]
        """Bytes of each output, from its shape or its Send where `size` says nothing."""
        self._weigh_edges()

    def size(self, node: int, port: int) -> int:
        sizes = self.sizes[node]
        return sizes[port] if 0 <= port < len(sizes) else 0

    def data_inputs(self, node: int) -> list[Edge]:
        """A node's data edges, in the order of `input_info`."""
        return self.inputs[node][: len(self.nodes[node].input_info)]

    def is_marker(self, node: int) -> bool:
        return self.nodes[node].name in MARKERS

    def is_channel(self, node: int) -> bool:
        """Whether it is the Send of an analytical graph, which sits on a pseudo-device."""
        return self.devices[node].startswith(_CHANNEL)

    def is_channel_end(self, node: int) -> bool:
        """Whether it is the Recv of an analytical graph: a dead end that repeats bytes."""
        inputs = self.inputs[node]
        return len(inputs) == 1 and not self.outputs[node] and self.is_channel(inputs[0].source)

    def loop_left_by(self, edge: Edge) -> int | None:
        """The index in `cycles` of the loop that the edge leads out of, if any."""
        cycle = self.cycle_of.get(edge.source)
        return None if cycle == self.cycle_of.get(edge.target) else cycle

    def ordered_by(self, priorities: Sequence[float], *, whole_loops: bool = False) -> list[int]:
        """A topological order: of the nodes that are ready, the lowest priority goes first.

        Args:
            whole_loops: What reads from a loop comes after all of that loop.
        """
        waiting = [0] * len(self.nodes)
        for edge in self.edges:
            waiting[edge.target] += not edge.is_back
        ready = sorted((priorities[node], node) for node, count in enumerate(waiting) if not count)
        order, to_run = [], list(map(len, self.cycles))
        while ready:
            _, node = heapq.heappop(ready)
            order.append(node)
            released = self.outputs[node]
            if whole_loops and (cycle := self.cycle_of.get(node)) is not None:
                released = [edge for edge in released if self.loop_left_by(edge) is None]
                to_run[cycle] -= 1
                if not to_run[cycle]:
                    edges = (edge for member in self.cycles[cycle] for edge in self.outputs[member])
                    released += [edge for edge in edges if self.loop_left_by(edge) is not None]
            for edge in released:
                if not edge.is_back:
                    waiting[edge.target] -= 1
                    if not waiting[edge.target]:
                        heapq.heappush(ready, (priorities[edge.target], edge.target))
        return order

    def _connect(self) -> None:
        nodes = self.nodes
        self.partitions = partitions_of(nodes)
        self.named_transfers = transfers_by_name(nodes, self.partitions)
        self.transfers = self.recording.transfers or self.named_transfers
        self.edges = [edge for part in self.partitions for edge in listed_edges(nodes, part)]
        self.edges += [Edge(send, receive, 0, "transfer") for send, receive in self.transfers]
        self.inputs: list[list[Edge]] = [[] for _ in nodes]
        self.outputs: list[list[Edge]] = [[] for _ in nodes]
        for edge in self.edges:
            self.inputs[edge.target].append(edge)
            self.outputs[edge.source].append(edge)

        is_sorted = all(edge.source < edge.target for edge in self.edges)
        self.cycles = [] if is_sorted else self._cycles()
        """The sets of nodes that lie on a cycle together, each in file order."""
        self.cycle_of = {node: at for at, cycle in enumerate(self.cycles) for node in cycle}
        for node, cycle in self.cycle_of.items():
            for edge in self.data_inputs(node):
                edge.is_back = edge.source >= node and self.cycle_of.get(edge.source) == cycle
        indexes = range(len(nodes))
        self.order = list(indexes) if is_sorted else self.ordered_by(indexes)
        """File order, as far as the edges allow. Back edges do not count."""
        if len(self.order) < len(nodes):
            raise self._deadlock()

    def _cycles(self) -> list[list[int]]:
        """Strongly connected components, by Kosaraju's two passes."""
        seen, finished = [False] * len(self.nodes), []
        stack = list(range(len(self.nodes)))
        while stack:
            node = stack.pop()
            if node < 0:
                finished.append(~node)
            elif not seen[node]:
                seen[node] = True
                stack.append(~node)
                stack += [edge.target for edge in self.outputs[node] if not seen[edge.target]]
        taken, cycles = [False] * len(self.nodes), []
        for root in reversed(finished):
            if taken[root]:
                continue
            taken[root], members = True, [root]
            for node in members:
                for edge in self.inputs[node]:
                    if not taken[edge.source]:
                        taken[edge.source] = True
                        members.append(edge.source)
            if len(members) > 1 or any(edge.source == root for edge in self.inputs[root]):
                cycles.append(sorted(members))
        return sorted(cycles)

    def _deadlock(self) -> ScriptError:
        stuck = set(range(len(self.nodes))).difference(self.order)
        node, visited = min(stuck), dict[int, int]()
        while node not in visited:
            visited[node] = len(visited)
            node = next(x.source for x in self.inputs[node] if not x.is_back and x.source in stuck)
        names = [repr(self.nodes[x].name) for x in list(visited)[visited[node] :]]
        shown = [*names[:_NAMES_SHOWN], *["..."] * (len(names) > _NAMES_SHOWN), names[0]]
        return ScriptError(
            f"node {' waits for '.join(shown)}: this cycle is not a loop, "
            "since none of its data edges leads to an earlier node"
        )

    def _devices(self) -> list[str]:
        """One spelling for each device. `_SOURCE` and `_SINK` take their partition's."""
        first: dict[str, str] = {}
        spelling = {
            name: first.setdefault(
                _OLD_SPELLING.sub(lambda match: f"/device:{match[1].upper()}:{match[2]}", name),
                name,
            )
            for name in dict.fromkeys(node.device for node in self.nodes)
        }
        devices = [spelling[node.device] for node in self.nodes]
        for partition in self.partitions:
            own = next((devices[node] for node in partition if devices[node]), "")
            for node in partition:
                if not devices[node] and self.is_marker(node):
                    devices[node] = own
        return devices

    def _weigh_edges(self) -> None:
        # In order, since what one Recv delivers may be sent on.
        for node in self.order if self.transfers else ():
            for edge in self.inputs[node]:
                if edge.kind == "transfer":
                    sent = self.data_inputs(edge.source)
                    edge.bytes = sum(self.size(x.source, x.port) for x in sent)
                    if self.sizes[node] and not self.sizes[node][0]:
                        self.sizes[node][0] = edge.bytes
        for edge in self.edges:
            if edge.kind == "data":
                edge.bytes = self.size(edge.source, edge.port)


def _size(output: OutputInfo) -> int:
    if output.size > 0 or output.shape is None:
        return max(output.size, 0)
    return (output.shape.elements or 0) * (DataType.element_size(output.dtype) or 0)
