"""What changed between two cost graphs. Nodes are matched by name, since ids do not last."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, fields, replace

from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.graph import CostGraph, Recording


@dataclass(frozen=True, slots=True)
class Totals:
    nodes: int
    work_us: int
    span_us: int
    peak_bytes: int  # of the fullest device
    traffic_bytes: int


@dataclass(frozen=True, slots=True)
class NodeState:
    cost_us: int
    device: str
    outputs: tuple[int, ...]  # bytes
    inputs: tuple[str, ...]  # `name:port`, or `^name` for a control edge
    temporary_bytes: int
    persistent_bytes: int


@dataclass(frozen=True, slots=True)
class NodeChange:
    name: str
    old: NodeState | None
    new: NodeState | None

    @property
    def delta_us(self) -> int:
        return (self.new.cost_us if self.new else 0) - (self.old.cost_us if self.old else 0)

    @property
    def changed_fields(self) -> list[str]:
        if self.old is None or self.new is None:
            return []
        names = (field.name for field in fields(NodeState))
        return [name for name in names if getattr(self.old, name) != getattr(self.new, name)]


@dataclass(frozen=True, slots=True)
class Difference:
    """The changes between two cost graphs. Each list has the largest change of time first."""

    old_file: str
    new_file: str
    old: Totals
    new: Totals
    added: list[NodeChange]
    removed: list[NodeChange]
    changed: list[NodeChange]
    costs_are_recorded: bool
    """True if both graphs have recorded executions. Otherwise times are `compute_cost`."""


def difference(old: CostGraph | Recording, new: CostGraph | Recording) -> Difference:
    before, after = analyze(old), analyze(new)
    if before.costs_are_recorded != after.costs_are_recorded:
        # A total over all iterations of a loop cannot be compared with the longest single
        # iteration.
        before, after = (analyze(replace(x.recording, executions=[])) for x in (before, after))
    was, now = _states(before), _states(after)
    changes = [
        NodeChange(key[0], was.get(key), now.get(key))
        for key in was | now
        if was.get(key) != now.get(key)
    ]
    changes.sort(key=lambda change: -abs(change.delta_us))
    return Difference(
        old_file=before.recording.file,
        new_file=after.recording.file,
        old=_totals(before),
        new=_totals(after),
        added=[change for change in changes if change.old is None],
        removed=[change for change in changes if change.new is None],
        changed=[change for change in changes if change.old and change.new],
        costs_are_recorded=before.costs_are_recorded,
    )


def _totals(analysis: Analysis) -> Totals:
    peak = max((device.peak_bytes for device in analysis.memory.values()), default=0)
    moved = sum(analysis.traffic.values())
    return Totals(len(analysis.nodes), analysis.work_us, analysis.span_us, peak, moved)


def _states(analysis: Analysis) -> dict[tuple[str, int], NodeState]:
    """Each node's state by name and occurrence, counted by device: partitions have no order."""
    structure, nodes = analysis.structure, analysis.nodes
    seen: Counter[str] = Counter()
    states = {}
    for index in sorted(range(len(nodes)), key=structure.devices.__getitem__):
        node = nodes[index]
        data = [f"{nodes[x.source].name}:{x.port}" for x in structure.data_inputs(index)]
        control = {
            f"^{nodes[x.source].name}" for x in structure.inputs[index] if x.kind == "control"
        }
        states[node.name, seen[node.name]] = NodeState(
            cost_us=analysis.costs[index],
            device=structure.devices[index],
            outputs=tuple(structure.sizes[index]),
            inputs=(*data, *sorted(control)),
            temporary_bytes=node.temporary_memory_size,
            persistent_bytes=node.persistent_memory_size,
        )
        seen[node.name] += 1
    return states
