"""Longest paths through a cost graph, with its back edges cut."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.costgraph.structure import Edge, Structure


def earliest_starts(
    structure: Structure, costs: Sequence[int], *, transfers: bool = True
) -> list[int]:
    """When each node could start, given devices without limit and free transfers."""
    starts = [0] * len(costs)
    for node in structure.order:
        end = starts[node] + costs[node]
        for edge in structure.outputs[node]:
            counts = not edge.is_back and (transfers or edge.kind != "transfer")
            if counts and end > starts[edge.target]:
                starts[edge.target] = end
    return starts


def tails(structure: Structure, costs: Sequence[int]) -> list[int]:
    """The longest path that starts at each node, its own cost included."""
    lengths = [0] * len(costs)
    for node in reversed(structure.order):
        lengths[node] += costs[node]
        length = lengths[node]
        for edge in structure.inputs[node]:
            if length > lengths[edge.source] and not edge.is_back:
                lengths[edge.source] = length
    return lengths


def longest_path(structure: Structure, costs: Sequence[int], starts: Sequence[int]) -> list[int]:
    """The critical path, in order. On a tie it prefers data edges, which say more to a reader."""
    if not costs:
        return []
    path = [max(structure.order, key=lambda node: starts[node] + costs[node])]
    while start := starts[path[-1]]:
        path.append(
            next(
                edge.source
                for edge in structure.inputs[path[-1]]
                if not edge.is_back and starts[edge.source] + costs[edge.source] == start
            )
        )
    return path[::-1]


class Progress:
    """When the nodes of a simulated run end. What leaves a loop is ready once all of it has run."""

    def __init__(self, structure: Structure) -> None:
        self.ends = [0] * len(structure.nodes)
        self._structure = structure
        self._loop_ends = [0] * len(structure.cycles)

    def finish(self, node: int, end: int) -> None:
        self.ends[node] = end
        if (cycle := self._structure.cycle_of.get(node)) is not None:
            self._loop_ends[cycle] = max(self._loop_ends[cycle], end)

    def ready(self, edge: Edge) -> int:
        cycle = self._structure.loop_left_by(edge)
        return self.ends[edge.source] if cycle is None else self._loop_ends[cycle]
