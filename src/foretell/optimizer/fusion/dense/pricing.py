"""What a group costs as a kernel, and as separate operators."""

from __future__ import annotations

from collections.abc import Iterable

from foretell import catalog
from foretell.cost.estimates import compile_seconds, kernel_estimate, operator_estimate
from foretell.cost.machine import Machine
from foretell.ir.hops import Hop
from foretell.optimizer.fusion.dense.construction import FusedGroup


class FusionPricing:
    """Seconds over the whole run, for the groups of one block."""

    def __init__(self, machine: Machine, runs: float, *, charges_compiling: bool = True) -> None:
        self._machine = machine
        self._runs = runs
        self.may_use_gpu = machine.gpu is not None
        self._seconds: dict[Hop, float] = {}
        self._charges_compiling = charges_compiling

    def apart(self, hops: Iterable[Hop]) -> float:
        return self._runs * sum(map(self._operator_seconds, hops))

    def _operator_seconds(self, hop: Hop) -> float:
        if hop not in self._seconds:
            operator, operands = catalog.operator(hop.op), [x.info for x in hop.inputs]
            self._seconds[hop] = operator_estimate(
                self._machine, operator, hop.info, operands
            ).seconds
        return self._seconds[hop]

    def fused(self, group: FusedGroup) -> float:
        results, operands = [x.info for x in group.outputs], [x.info for x in group.operands]
        kernel = kernel_estimate(self._machine, group.fusion.cplan, results, operands)
        return self._runs * kernel.seconds + self.apart(
            x for x in group.operands if x.op == "<dense>"
        )

    def compiling(self, group: FusedGroup) -> float:
        return compile_seconds(self._machine, group.fusion.cplan) * self._charges_compiling

    def saving(self, group: FusedGroup) -> float:
        """The seconds saved, not counting compile time."""
        return self.apart([*group.members, *group.slices, *group.assignments]) - self.fused(group)

    def gain(self, group: FusedGroup) -> float:
        return self.saving(group) - self.compiling(group)

    def can_pay(self, hops: Iterable[Hop]) -> bool:
        """False where even a free kernel would not make up for compiling it."""
        return self.apart(hops) > self._machine.compile_seconds * self._charges_compiling
