"""Gathers candidates into groups, each of which can be one kernel.

Each hop gets a stage, which rises wherever a candidate's result must be complete before its
consumer starts. A path that leaves a group therefore never comes back to it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from foretell.ir.hops import Hop
from foretell.kernels.cplan import Layout
from foretell.ops.operator import Effect
from foretell.optimizer.effects import effect_of
from foretell.optimizer.fusion.dense.candidates import Candidate

MOST_OPERATORS = 40


def groups(
    order: Sequence[Hop], candidates: Mapping[Hop, Candidate], *, merges_readers: bool = True
) -> list[list[Hop]]:
    """`candidates` is in `order`, and so are the members of each group.

    `order` may be part of a block, if no path leaves that part and comes back.
    """
    # No group reaches across a print or a write, so a later error cannot come before one.
    period: dict[Hop, int] = {}
    effects = 0
    for hop in order:
        period[hop] = effects
        effects += effect_of(hop) is Effect.ACTS

    def streams(producer: Hop, consumer: Hop, position: int) -> bool:
        source, sink = candidates[producer], candidates.get(consumer)
        return (
            sink is not None
            and source.layout is sink.operand_layouts[position] is Layout.ROWS
            and period[producer] == period[consumer]
        )

    uses: defaultdict[Hop, list[tuple[Hop, bool]]] = defaultdict(list)
    stage: dict[Hop, int] = {}
    for hop in order:
        stage[hop] = 0
        for position, operand in enumerate(hop.inputs):
            waits = operand in candidates and not streams(operand, hop, position)
            uses[operand].append((hop, waits))
            stage[hop] = max(stage[hop], stage.get(operand, 0) + waits)

    # Delay a producer to its first consumer's stage, where that saves storing its result.
    for hop in reversed(list(candidates)):
        latest = min((stage[user] - waits for user, waits in uses[hop]), default=0)
        if any(stage[user] == latest and not waits for user, waits in uses[hop]):
            stage[hop] = latest

    # Hops in one stage join if one feeds the other, or if both read the same operand.
    sets = _DisjointSets()
    for hop, found in candidates.items():
        place = (period[hop], stage[hop])
        for operand, layout in zip(hop.inputs, found.operand_layouts, strict=True):
            if layout is Layout.ROWS and (merges_readers or operand in candidates):
                sets.join((hop, place), (operand, place))
    members: defaultdict[object, list[Hop]] = defaultdict(list)
    for hop in candidates:
        members[sets.find((hop, (period[hop], stage[hop])))].append(hop)
    return [
        group[first : first + MOST_OPERATORS]
        for group in members.values()
        for first in range(0, len(group), MOST_OPERATORS)
    ]


class _DisjointSets:
    def __init__(self) -> None:
        self._parent: dict[object, object] = {}

    def find(self, item: object) -> object:
        while (parent := self._parent.get(item, item)) != item:
            self._parent[item] = item = self._parent.get(parent, parent)
        return item

    def join(self, a: object, b: object) -> None:
        self._parent[self.find(a)] = self.find(b)
