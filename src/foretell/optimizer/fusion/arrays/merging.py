"""Merges kernels with the same loops over the same arrays into one with several results."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.kernels.loops.launches import expected_launch
from foretell.kernels.loops.lowering import domain_of
from foretell.kernels.loops.nest import UnfitError
from foretell.ops.roles import Role
from foretell.optimizer.fusion.arrays.construction import construct, needed_by, plan_of
from foretell.optimizer.fusion.dense.construction import FusedGroup
from foretell.optimizer.fusion.dense.pricing import FusionPricing
from foretell.optimizer.roles import role_of

_KERNELS_LOOKED_BACK_ON = 6
_MOST_MEMBERS = 120
_MOST_ADDED_WORK = 1.15
"""More work than this means that one kernel recomputes the other's result at other positions."""


def merged(
    kernels: Sequence[FusedGroup],
    block: BasicBlock,
    positions: Mapping[Hop, int],
    pricing: FusionPricing,
    others: Sequence[FusedGroup] = (),
) -> list[FusedGroup]:
    """`kernels` are in the order of their results. The `others` of the block stay as they are."""
    merging = _Merging(kernels, others, block, positions)
    for at in range(len(kernels)):
        for earlier in merging.kernels[max(0, at - _KERNELS_LOOKED_BACK_ON) : at][::-1]:
            later = merging.kernels[at]
            both = earlier and later and merging.joined(earlier, later)
            if both and earlier and later and _is_quicker(both, (earlier, later), pricing):
                merging.replace(earlier, later, both)
    return [*filter(None, merging.kernels)]


def _is_quicker(both: FusedGroup, apart: Sequence[FusedGroup], pricing: FusionPricing) -> bool:
    try:
        joined, *own = (expected_launch(plan_of(x)) for x in (both, *apart))
    except UnfitError:
        return False
    if joined.flops > _MOST_ADDED_WORK * sum(x.flops for x in own):
        return False
    if joined.parts == 1 and any(x.parts > 1 for x in own):  # it would pass over memory twice
        return False
    return pricing.fused(both) < sum(map(pricing.fused, apart))


def _is_read_elsewhere(results: Container[Hop], members: Sequence[Hop]) -> bool:
    """Whether a member shifts or gathers from a result, which it would have to recompute."""
    following: set[Hop] = set()
    for hop in members:
        if any(x in results or x in following for x in hop.inputs):
            following.add(hop)
            if role_of(hop) is Role.VIEW and hop.info.elements < hop.inputs[0].info.elements:
                return True
    return any(role_of(x) is Role.GATHER and x.inputs[0] in members for x in members)


class _Merging:
    def __init__(
        self,
        kernels: Sequence[FusedGroup],
        others: Sequence[FusedGroup],
        block: BasicBlock,
        positions: Mapping[Hop, int],
    ) -> None:
        self.kernels: list[FusedGroup | None] = list(kernels)
        self._positions = positions
        self._roots = [statement.hop for statement in block.statements]
        self._makers = {hop: kernel for kernel in (*kernels, *others) for hop in kernel.outputs}

    def replace(self, earlier: FusedGroup, later: FusedGroup, both: FusedGroup) -> None:
        self.kernels[:] = [
            both if x is later else None if x is earlier else x for x in self.kernels
        ]
        for hop in (*earlier.outputs, *later.outputs):
            del self._makers[hop]
        self._makers.update(dict.fromkeys(both.outputs, both))

    def joined(self, earlier: FusedGroup, later: FusedGroup) -> FusedGroup | None:
        results, members = {*earlier.outputs, *later.outputs}, {*earlier.members, *later.members}
        is_related = not {*earlier.operands, *earlier.outputs}.isdisjoint(later.operands)
        if not is_related or len(members) > _MOST_MEMBERS:
            return None
        if domain_of([x.info for x in results]) is None:
            return None
        if _is_read_elsewhere(results, sorted(members, key=self._positions.__getitem__)):
            return None
        outside = [x for x in (*earlier.operands, *later.operands) if x not in members]
        if not needed_by(outside, self._makers).isdisjoint(results):
            return None  # it would need its own result
        needed = needed_by(self._roots, self._makers, results, outside).intersection(results)
        return construct(members, needed, self._positions)
