"""The sparse fusion pass: keeps the groups that pay for their compile time, as fused hops."""

from __future__ import annotations

from foretell import catalog
from foretell.cost.estimates import kernel_estimate, operator_estimate
from foretell.ir.blocks import BasicBlock
from foretell.ir.program import Program
from foretell.optimizer.deferred import SPARSE_FUSION
from foretell.optimizer.driver import PassContext
from foretell.optimizer.fusion.dense.offers import Offer, take_best
from foretell.optimizer.fusion.sparse.construction import construct
from foretell.optimizer.fusion.sparse.forms import forms_of
from foretell.optimizer.fusion.sparse.grouping import Grouping


def run(program: Program, context: PassContext) -> Program:
    return take_best(program, context, SPARSE_FUSION.name, _offers_in)


def _offers_in(block: BasicBlock, context: PassContext) -> list[Offer]:
    if not any(hop.info.sparse for hop in block.hops):
        return []
    machine = context.machine
    grouping = Grouping(block, forms_of(block.hops, strict_math=context.settings.strict_math))
    offers = []
    for group in (construct(found, grouping) for found in grouping.groups):
        spared = [x for x in group.members if x in group.outputs or x not in grouping.stored]
        apart = sum(
            operator_estimate(
                machine, catalog.operator(x.op), x.info, [y.info for y in x.inputs]
            ).seconds
            for x in spared
        )
        results, operands = [x.info for x in group.outputs], [x.info for x in group.operands]
        fused = kernel_estimate(machine, group.fusion.cplan, results, operands).seconds
        offers.append(Offer(block, group, (apart - fused) * block.runs))
    return offers
