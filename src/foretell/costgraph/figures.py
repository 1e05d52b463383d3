"""Figures that a `CostGraphDef` alone decides, whatever else its container recorded."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import dataclass
from operator import add

from foretell.costgraph.paths import earliest_starts
from foretell.costgraph.structure import Structure


@dataclass(frozen=True, slots=True)
class Figures:
    """Times are sums of `compute_cost`, so the body of a loop counts once."""

    nodes: int
    data_edges: int
    control_edges: int
    devices: int
    total_compute_cost_us: int
    total_output_bytes: int
    has_cycle: bool
    top3_by_compute_cost: list[str]
    top3_has_tie: bool
    critical_path_us: int | None
    critical_path_without_transfers_us: int | None
    partitions: int
    transfer_edges: int
    back_edges: int
    inaccurate_nodes: int
    ids_unique: bool


def figures_of(structure: Structure) -> Figures:
    if set(structure.transfers) != set(structure.named_transfers):
        structure = Structure(structure.recording.graph)
    nodes = structure.nodes
    costs = [node.compute_cost for node in nodes]
    kinds = Counter(edge.kind for edge in structure.edges)
    top = heapq.nlargest(4, nodes, key=lambda node: node.compute_cost)

    def longest(*, transfers: bool) -> int | None:
        starts = earliest_starts(structure, costs, transfers=transfers)
        return max(map(add, starts, costs), default=None)

    critical = longest(transfers=True)
    return Figures(
        nodes=len(nodes),
        data_edges=kinds["data"],
        control_edges=kinds["control"],
        devices=len({node.device for node in nodes} - {""}),
        total_compute_cost_us=sum(costs),
        total_output_bytes=sum(max(x.size, 0) for node in nodes for x in node.output_info),
        has_cycle=bool(structure.cycles),
        top3_by_compute_cost=[node.name for node in top[:3]],
        top3_has_tie=len({node.compute_cost for node in top}) < len(top),
        critical_path_us=critical,
        critical_path_without_transfers_us=(
            longest(transfers=False) if kinds["transfer"] else critical
        ),
        partitions=len(structure.partitions),
        transfer_edges=kinds["transfer"],
        back_edges=sum(edge.is_back for edge in structure.edges),
        inaccurate_nodes=sum(node.inaccurate for node in nodes),
        ids_unique=len({node.id for node in nodes}) == len(nodes),
    )
