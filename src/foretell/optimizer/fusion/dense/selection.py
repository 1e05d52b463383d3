"""The fusion pass for dense matrices."""

from __future__ import annotations

from foretell.ir.blocks import BasicBlock
from foretell.ir.program import Program
from foretell.optimizer.deferred import FUSION
from foretell.optimizer.driver import PassContext
from foretell.optimizer.fusion.dense.block_kernels import BlockKernels
from foretell.optimizer.fusion.dense.candidates import candidate
from foretell.optimizer.fusion.dense.offers import Offer, take_best
from foretell.optimizer.fusion.dense.pricing import FusionPricing

_QUICKER_IN_PARTS = "one kernel would be slower than its parts"


def run(program: Program, context: PassContext) -> Program:
    return take_best(program, context, FUSION.name, _offers_in)


def _offers_in(block: BasicBlock, context: PassContext) -> list[Offer]:
    candidates = {hop: found for hop in block.hops if (found := candidate(hop))}
    if not candidates:
        return []
    by_cost = context.settings.fusion == "auto"
    pricing = FusionPricing(context.machine, block.runs, charges_compiling=by_cost)
    kernels = BlockKernels(
        block, candidates, pricing, reassociates=not context.settings.strict_math
    )
    if by_cost:
        kernels.split_where_quicker()
    kernels.recompute_where_quicker()
    kernels.leave_margins()
    for group in kernels.split_from:
        context.record(FUSION.name, group.outputs[-1].span, _QUICKER_IN_PARTS)
    return [Offer(block, group, pricing.saving(group)) for group in kernels.groups]
