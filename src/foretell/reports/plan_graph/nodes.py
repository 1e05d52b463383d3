"""What the cost graphs of all plans have in common."""

from __future__ import annotations

from collections import Counter

from foretell.costgraph.model import AggregatedCost, Node
from foretell.reports.plan_graph.node_outputs import whole
from foretell.reports.plan_graph.workers import LOCAL_DEVICE

START_UP = 0
"""The id of the first node."""

_LARGEST_FLOAT = 3.4e38


class Names:
    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def distinct(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name} ({self._uses[name]})"


def without_slashes(name: str) -> str:
    """Replaces slashes, as each would start a new scope."""
    return name.replace("/", "÷")


def microseconds(seconds: float) -> int:
    return whole(seconds * 1e6)


def start_up_node(seconds: float, size: float) -> Node:
    return Node(
        name="start-up",
        device=LOCAL_DEVICE,
        id=START_UP,
        compute_cost=microseconds(seconds),
        compute_time=microseconds(seconds),
        persistent_memory_size=whole(size),
    )


def aggregated(seconds: float | None, flops: float, traffic: float) -> list[AggregatedCost]:
    if seconds is None:
        return []
    totals = {"seconds": seconds, "flops": flops, "bytes": traffic}
    return [AggregatedCost(min(x, _LARGEST_FLOAT), name) for name, x in totals.items()]
