"""Gathers hops into groups, each of which can be one pass over a driver.

A hop's level rises wherever a kernel's result must be complete before its consumer starts. All
outputs of a group have one level, so a path that leaves the group never comes back to it. Values
at entries are computed anew in each group that needs them, which costs less than storing them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.kernels.sparse_shapes import ENTRIES, ROWS, signature
from foretell.ops.operator import Effect
from foretell.optimizer.effects import effect_of
from foretell.optimizer.fusion.sparse.forms import Form, may_inline

_MOST_MEMBERS_JOINED = 64


@dataclass
class Group:
    driver: Hop
    level: int
    outputs: list[Hop] = field(default_factory=list)
    members: set[Hop] = field(default_factory=set)


class Grouping:
    def __init__(self, block: BasicBlock, forms: Mapping[Hop, Form]) -> None:
        self.forms = forms
        self.position = {hop: at for at, hop in enumerate(block.hops)}
        self.stored = {statement.hop for statement in block.statements}
        """The hops that have a value of their own, if all groups become kernels."""
        self.groups: list[Group] = []
        self._level: dict[Hop, int] = {}
        self._period: dict[Hop, int] = {}
        self._rank(block.hops)
        self._gather(block.hops)

    def computes(self, group: Group, consumer: Hop, position: int) -> bool:
        """Whether the group computes that input of a member, rather than being given it."""
        hop = consumer.inputs[position]
        if self.forms[consumer].uses[position] is ROWS:
            return self._streams(consumer, position) and self._level[hop] == group.level
        return hop is not group.driver and may_inline(
            self.forms.get(hop), self.forms[consumer].uses[position]
        )

    def _rank(self, order: list[Hop]) -> None:
        effects = 0
        complete: dict[Hop, int] = {}  # the first level that can be given a hop's value
        for hop in order:
            # No group has outputs on both sides of an effect, which so keep their order.
            self._period[hop] = effects
            effects += effect_of(hop) is not Effect.NONE
            self._level[hop] = max(
                (
                    self._level[x] if self._streams(hop, at) else complete[x]
                    for at, x in enumerate(hop.inputs)
                ),
                default=0,
            )
            # One that no kernel can give is computed outside, once its inputs are complete.
            outside = max((complete[x] for x in hop.inputs), default=0)
            complete[hop] = self._level[hop] + 1 if self._can_be_output(hop) else outside

    def _can_be_output(self, hop: Hop) -> bool:
        return hop in self.forms and self.forms[hop].can_be_output

    def _streams(self, consumer: Hop, position: int) -> bool:
        """Whether an input can go straight to its consumer, within one pass."""
        hop, form = consumer.inputs[position], self.forms.get(consumer)
        if form is None or not may_inline(self.forms.get(hop), form.uses[position]):
            return False
        if self.forms[hop].driver is not form.driver:
            return False
        if form.uses[position] is ENTRIES:
            return True
        found = signature(consumer.op, form.layout, form.uses)
        as_it_is = found is not None and not found.transposed_inputs[position]
        return (
            form.layout is not ENTRIES and as_it_is and self._period[hop] == self._period[consumer]
        )

    def _gather(self, order: list[Hop]) -> None:
        open_groups: dict[tuple[Hop, int, int], Group] = {}
        for hop in reversed(order):
            if hop not in self.stored:
                continue
            driver = self.forms[hop].driver if self._can_be_output(hop) else None
            if driver is None:
                self.stored.update(hop.inputs)
                continue
            place = (driver, self._level[hop], self._period[hop])
            group = open_groups.get(place)
            if group is None or (
                len(group.members) > _MOST_MEMBERS_JOINED and hop not in group.members
            ):
                group = open_groups[place] = Group(driver, self._level[hop])
                self.groups.append(group)
            group.outputs.insert(0, hop)
            self._include(group, hop)
        self.groups.reverse()

    def _include(self, group: Group, output: Hop) -> None:
        pending = [output]
        while pending:
            hop = pending.pop()
            if hop not in group.members:
                group.members.add(hop)
                for position, operand in enumerate(hop.inputs):
                    if self.computes(group, hop, position):
                        pending.append(operand)
                    else:
                        self.stored.add(operand)
