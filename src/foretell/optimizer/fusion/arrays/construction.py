"""Makes an array plan of the hops between some results and the arrays that are stored."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from foretell.ir.hops import Hop
from foretell.kernels.cplan import INPUT, ArrayNode, ArrayPlan, Fusion
from foretell.optimizer.fusion.dense.construction import FusedGroup


def members_of(result: Hop, inlined: Container[Hop]) -> set[Hop]:
    """The hops that the result's kernel computes."""
    members, pending = {result}, list(result.inputs)
    while pending:
        if (hop := pending.pop()) in inlined and hop not in members:
            members.add(hop)
            pending += hop.inputs
    return members


def needed_by(
    starts: Iterable[Hop],
    makers: Mapping[Hop, FusedGroup],
    ends: Container[Hop] = (),
    beyond: Sequence[Hop] = (),
) -> set[Hop]:
    """All that `starts` depend on. A kernel needs all its operands, and `ends` only `beyond`."""
    reached, pending = set(), list(starts)
    while pending:
        if (hop := pending.pop()) not in reached:
            reached.add(hop)
            maker = makers.get(hop)
            pending += beyond if hop in ends else maker.operands if maker else hop.inputs
    return reached


def construct(
    members: Collection[Hop], results: Collection[Hop], positions: Mapping[Hop, int]
) -> FusedGroup:
    """The plan's nodes are the group's operands, and then its members."""
    ordered = sorted(members, key=positions.__getitem__)
    read = (x for hop in ordered for x in hop.inputs if x.info.is_array and x not in members)
    operands = tuple(dict.fromkeys(read))
    numbers = {hop: at for at, hop in enumerate((*operands, *ordered))}
    nodes = [ArrayNode(INPUT, hop.info) for hop in operands]
    nodes += [
        ArrayNode(hop.op, hop.info, tuple([numbers.get(x, x.info) for x in hop.inputs]))
        for hop in ordered
    ]
    outputs = tuple([hop for hop in ordered if hop in results])
    plan = ArrayPlan(tuple(nodes), tuple([numbers[hop] for hop in outputs]))
    return FusedGroup(Fusion(plan, tuple([x.origin for x in numbers])), ordered, operands, outputs)


def plan_of(group: FusedGroup) -> ArrayPlan:
    plan = group.fusion.cplan
    assert isinstance(plan, ArrayPlan)
    return plan
