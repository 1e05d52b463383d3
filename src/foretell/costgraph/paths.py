"""Longest paths through a cost graph, with its back edges cut."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.costgraph.structure import Structure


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
    """First node first. Of paths that tie it prefers data edges, which say more to a reader."""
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
