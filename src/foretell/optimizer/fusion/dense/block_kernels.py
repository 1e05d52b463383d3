"""Decides which kernels a block would have: it splits groups, and computes shared values twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence

from foretell import catalog
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.kernels.cplan import Layout
from foretell.kernels.rounding import rounds_alike
from foretell.kernels.shapes import is_elementwise
from foretell.ops.fusion_roles import Elementwise
from foretell.optimizer.comparisons import compared_with_themselves
from foretell.optimizer.fusion.dense.candidates import Candidate, is_matrix_product, keeps_one_shape
from foretell.optimizer.fusion.dense.construction import FusedGroup, construct
from foretell.optimizer.fusion.dense.grouping import MOST_OPERATORS, groups
from foretell.optimizer.fusion.dense.margins import with_margins
from foretell.optimizer.fusion.dense.pricing import FusionPricing

_Members = Sequence[Hop]


class BlockKernels:
    def __init__(
        self,
        block: BasicBlock,
        candidates: Mapping[Hop, Candidate],
        pricing: FusionPricing,
        *,
        reassociates: bool,
    ) -> None:
        self._reassociates = reassociates
        self._candidates = candidates
        self._pricing = pricing
        self._position = {hop: at for at, hop in enumerate(block.hops)}
        self._assigned = {statement.hop for statement in block.statements}
        self._compared = compared_with_themselves(block)
        self._users: defaultdict[Hop, list[Hop]] = defaultdict(list)
        for hop in block.hops:
            for operand in hop.inputs:
                self._users[operand].append(hop)
        self.groups = [self._built(members) for members in groups(block.hops, candidates)]
        self.split_from: list[FusedGroup] = []
        """The groups that were found to be quicker in parts."""

    def _built(self, members: _Members) -> FusedGroup:
        inside = set(members)
        needed = {
            x for x in members if x in self._assigned or not inside.issuperset(self._users[x])
        }
        return self._rebuilt(inside, needed)

    def split_where_quicker(self) -> None:
        self.groups = [part for group in self.groups for part in self._best_parts(group)]

    def _best_parts(self, group: FusedGroup) -> list[FusedGroup]:
        if is_elementwise(group.fusion.on_matrices) or not self._pricing.can_pay(group.members):
            return [group]
        options = [[group], *[[*map(self._built, x)] for x in self._splits(group.members)]]
        best = max(options, key=lambda parts: sum(max(self._pricing.gain(x), 0) for x in parts))
        if best is not options[0]:
            self.split_from.append(group)
        return best

    def _splits(self, members: _Members) -> Iterator[list[list[Hop]]]:
        """Ways to split a group: separate readers, products in BLAS, or only cell templates."""
        every = {hop: self._candidates[hop] for hop in members}
        if len(chains := groups(members, every, merges_readers=False)) > 1:
            yield chains
        for stays in (lambda hop: not is_matrix_product(hop), keeps_one_shape):
            kept = {hop: found for hop, found in every.items() if stays(hop)}
            if 0 < len(kept) < len(every):
                yield groups(members, kept)

    def recompute_where_quicker(self) -> None:
        """A value that only later kernels read need not be stored, if they can make it again."""
        holders: defaultdict[Hop, set[int]] = defaultdict(set)
        for number, group in enumerate(self.groups):
            for hop in group.members:
                holders[hop].add(number)
        for number, group in enumerate(list(self.groups)):
            if not self._pricing.can_pay(group.members):
                continue
            for hop in reversed(group.outputs):
                changed = self._without_storing(hop, number, holders)
                before = [self.groups[at] for at in changed]
                if changed and self._seconds(list(changed.values())) < self._seconds(before):
                    for at, new in changed.items():
                        for member in self.groups[at].members:
                            holders[member].discard(at)
                        for member in new.members:
                            holders[member].add(at)
                        self.groups[at] = new
        self.groups = [group for group in self.groups if group.outputs]

    def leave_margins(self) -> None:
        outputs = [hop for group in self.groups for hop in group.outputs]
        only_user = {
            hop: self._users[hop][0]
            for hop in outputs
            if len(self._users[hop]) == 1 and hop not in self._assigned
        }
        self.groups = [with_margins(group, only_user) for group in self.groups]

    def _without_storing(
        self, hop: Hop, maker: int, holders: Mapping[Hop, set[int]]
    ) -> dict[int, FusedGroup]:
        """The groups that would change, by their numbers; none if the value must be stored."""
        if hop in self._assigned or not all(self._streams(hop, x) for x in self._users[hop]):
            return {}
        if not all(holders.get(user) for user in self._users[hop]):
            return {}
        source = self.groups[maker]
        stored = [x for x in source.outputs if x is not hop]
        repeated = self._behind([hop], set(source.members).difference(stored))
        # Two kernels may sum in different orders, and either may be left to NumPy or to a GPU.
        must_agree = self._pricing.may_use_gpu or hop in self._compared
        if must_agree and not all(map(_rounds_alike, repeated)):
            return {}
        changed = {maker: self._rebuilt(self._behind(stored, set(source.members)), stored)}
        for at in {at for user in self._users[hop] for at in holders[user]} - {maker}:
            reader = self.groups[at]
            members = repeated.union(reader.members)
            if len(members) > MOST_OPERATORS:
                return {}
            changed[at] = self._rebuilt(members, reader.outputs)
        return changed

    def _streams(self, hop: Hop, user: Hop) -> bool:
        sink = self._candidates.get(user)
        if sink is None or self._candidates[hop].layout is not Layout.ROWS:
            return False
        uses = zip(user.inputs, sink.operand_layouts, strict=True)
        return all(layout is Layout.ROWS for operand, layout in uses if operand is hop)

    def _behind(self, roots: _Members, among: set[Hop]) -> set[Hop]:
        reached, pending = set(), list(roots)
        while pending:
            if (hop := pending.pop()) in among and hop not in reached:
                reached.add(hop)
                pending += hop.inputs
        return reached

    def _rebuilt(self, members: set[Hop], outputs: Container[Hop]) -> FusedGroup:
        ordered = sorted(members, key=self._position.__getitem__)
        return construct(
            ordered, self._candidates, outputs, views=True, reassociates=self._reassociates
        )

    def _seconds(self, kernels: Sequence[FusedGroup]) -> float:
        return sum(
            self._pricing.fused(x) + self._pricing.compiling(x) for x in kernels if x.outputs
        )


def _rounds_alike(hop: Hop) -> bool:
    role = catalog.operator(hop.op).fusion
    return isinstance(role, Elementwise) and rounds_alike(role, len(hop.inputs))
