"""The fusion pass for arrays."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from foretell.cost.capacity import room
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ir.program import Program
from foretell.kernels.loops.launches import expected_launch
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.partition import array_partition
from foretell.optimizer.deferred import ARRAY_FUSION
from foretell.optimizer.driver import PassContext
from foretell.optimizer.fusion.arrays.candidates import is_candidate, is_free, is_product_for_blas
from foretell.optimizer.fusion.arrays.construction import construct, members_of, plan_of
from foretell.optimizer.fusion.arrays.merging import merged
from foretell.optimizer.fusion.arrays.row_passes import RowPasses
from foretell.optimizer.fusion.arrays.storing import stored_hops
from foretell.optimizer.fusion.dense.construction import FusedGroup
from foretell.optimizer.fusion.dense.offers import Offer, take_best
from foretell.optimizer.fusion.dense.pricing import FusionPricing
from foretell.settings import forces_blocks

_MOST_SHARE_OF_THE_BUDGET = 1 / 2


def run(program: Program, context: PassContext) -> Program:
    return take_best(program, context, ARRAY_FUSION.name, _offers_in)


def _offers_in(block: BasicBlock, context: PassContext) -> list[Offer]:
    candidates = {hop for hop in block.hops if is_candidate(hop)}
    pricing = FusionPricing(
        context.machine, block.runs, charges_compiling=context.settings.fusion == "auto"
    )
    if not pricing.can_pay(candidates.union(filter(is_product_for_blas, block.hops))):
        return []
    positions = {hop: at for at, hop in enumerate(block.hops)}
    kernels = merged(_kernels(block, candidates, positions, context), block, positions, pricing)
    fits = partial(_can_be_placed, context=context)
    finder = RowPasses(block, candidates, positions, reassociates=not context.settings.strict_math)
    if passes := finder.quicker_than(kernels, pricing, fits):
        candidates -= {hop for x in passes for hop in x.members if not is_free(hop)}
        rest = _kernels(block, candidates, positions, context)
        kernels = passes + merged(rest, block, positions, pricing, passes)
    return [Offer(block, x, pricing.saving(x)) for x in kernels if fits(x)]


def _kernels(
    block: BasicBlock, candidates: set[Hop], positions: Mapping[Hop, int], context: PassContext
) -> list[FusedGroup]:
    """A kernel for each stored array. If one cannot be built, it stores more or fuses less."""
    forced: set[Hop] = set()
    while True:
        stored = stored_hops(block, candidates, forced, context.machine)
        results = [x for x in block.hops if x in stored and x in candidates and not is_free(x)]
        inlined = candidates - stored
        kernels = [construct(members_of(x, inlined), [x], positions) for x in results]
        obstacles = [(kernel, _obstacle(kernel)) for kernel in kernels]
        if not any(obstacle for _, obstacle in obstacles):
            return kernels
        for kernel, obstacle in obstacles:
            if obstacle is kernel.outputs[0]:
                candidates = candidates - {obstacle}
            elif obstacle is not None:
                forced.add(obstacle)


def _obstacle(kernel: FusedGroup) -> Hop | None:
    """The member that keeps a kernel from being built: its result, if no other would help."""
    try:
        expected_launch(plan_of(kernel))
    except UnfitError as error:
        others = [x for x in kernel.members[:-1] if not is_free(x)]
        blamed = None if error.node is None else (*kernel.operands, *kernel.members)[error.node]
        return (
            blamed
            if blamed in others
            else others[len(others) // 2]
            if others
            else kernel.outputs[0]
        )
    return None


def _can_be_placed(kernel: FusedGroup, context: PassContext) -> bool:
    """If a kernel's arrays may be split into blocks, it must be able to run on those."""
    size = sum(x.info.bytes for x in (*kernel.operands, *kernel.outputs))
    is_small = size <= _MOST_SHARE_OF_THE_BUDGET * room(context.machine)
    if is_small and not (forces_blocks(context.settings) or context.machine.cluster):
        return True
    return array_partition(plan_of(kernel)) is not None
