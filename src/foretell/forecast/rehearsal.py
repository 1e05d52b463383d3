"""The plan that will really run: blocks recompiled for the sizes that they are expected to meet."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from foretell.forecast.assumed_flow import AssumedFlow
from foretell.forecast.assumed_sizes import AssumingSizer, Notes, Sizer
from foretell.forecast.assumptions import Assumptions
from foretell.ir.blocks import BasicBlock, Block, For, all_blocks
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.optimizer.driver import PassContext
from foretell.planner.lowering import BlockIds, lower, numbered
from foretell.planner.pipeline import Compiled, optimize_block
from foretell.planner.placement.need import placed
from foretell.planner.plan_cache import is_trivial
from foretell.runtime.instructions import CodeBlock

MIDWAY = 0.5
AT_THE_END = 1.0


class Rehearsal(NamedTuple):
    plan: Program
    notes: Notes
    replanned_hops: int = 0
    has_growth: bool = False
    """A matrix changes its size in a loop, so the plan holds for one point of that loop."""


class _Planned(BasicBlock):
    """A block before its kernels were chosen, with the plan that the compiler made of it."""

    general: BasicBlock
    code: CodeBlock
    ids: BlockIds


def expected_plan(
    compiled: Compiled, context: PassContext, given: Assumptions, progress: float
) -> Rehearsal:
    if not given and _is_settled(compiled) and not _follows_a_counter(compiled.hops):
        return Rehearsal(compiled.plan, {})
    flow = expected_flow(_unlowered(compiled), compiled.inputs, given, progress)
    program = flow.propagate(compiled.inputs)
    replanned, free_ids = 0, count(compiled.free_id)

    def plan(block: BasicBlock) -> CodeBlock:
        nonlocal replanned
        assert isinstance(block, _Planned)
        if _is_unchanged(block):
            return block.code
        keys = block.code.recompile
        is_recompiled = keys is not None and bool(keys.sized or keys.valued)
        is_recompiled &= context.settings.fusion == "always" or not _is_trivial(block)
        # Native code takes arrays of any size, and only small matrices.
        is_recompiled &= not block.native or any(x.info.is_matrix for x in block.hops)
        hops: BasicBlock = block
        if is_recompiled or any(x.fusion for x in block.code.instructions):
            replanned += len(block.hops) * is_recompiled
            hops = optimize_block(block, context if is_recompiled else context._replace(firings=[]))
        ids = numbered(hops, free_ids, block.ids)
        return lower(hops, keys, ids=ids, overwrites=context.settings.optimize)

    whole = placed(
        program.map_basic_blocks(plan), compiled.inputs, context.settings, context.machine
    )
    return Rehearsal(whole, flow.sizer.notes, replanned, flow.has_growth or flow.sizer.has_averages)


def expected_flow(
    program: Program, inputs: Mapping[str, Info], given: Assumptions, progress: float
) -> AssumedFlow:
    if not _follows_a_counter(program):
        return AssumedFlow(program, AssumingSizer(given), given, progress)
    from foretell.forecast.middle_trips import MiddleTrips

    usual = MiddleTrips(program)
    usual.propagate(inputs)
    sizer = AssumingSizer(given, usual, prefers_bounds=progress == AT_THE_END)
    return AssumedFlow(program, sizer, given, progress, usual.trips)


def _follows_a_counter(program: Program) -> bool:
    """Whether the trips of a loop, or the shape of an array, may."""
    inner = (x for loop in program.blocks() if isinstance(loop, For) for x in all_blocks(loop.body))
    return any(
        any(hop.info.is_array and not hop.info.shape for hop in x.hops)
        if isinstance(x, BasicBlock)
        else isinstance(x, For) and x.trips.times is None
        for x in inner
    )


def limiting_plan(compiled: Compiled) -> Program:
    """With sizes that are certain. Blocks stay as they are, as recompiling only spares memory."""
    if _is_settled(compiled):
        return compiled.plan
    given = Assumptions((), compiled.plan.main.span.source)
    program = AssumedFlow(_unlowered(compiled), Sizer(), given, None).propagate(compiled.inputs)

    def plan(block: BasicBlock) -> CodeBlock:
        assert isinstance(block, _Planned)
        return block.code if _is_unchanged(block) else lower(block, overwrites=False)

    return program.map_basic_blocks(plan)


def _is_settled(compiled: Compiled) -> bool:
    return all(
        hop.op != "read"
        and not (hop.op == "rand" and hop.info.sparse)
        and hop.info.is_bounded
        and (hop.info.shape or not hop.info.has_cells)
        for block in compiled.blocks
        for hop in block.hops
    )


def _unlowered(compiled: Compiled) -> Program:
    codes = [block for block in compiled.plan.blocks() if isinstance(block, CodeBlock)]
    generals = dict(
        zip(codes, zip(compiled.blocks, compiled.ids.items(), strict=True), strict=True)
    )

    def unlowered(block: Block) -> list[Block]:
        if not isinstance(block, CodeBlock):
            return [block]
        general, (marked, ids) = generals[block]
        fields = {name: getattr(general, name) for name in BasicBlock._fields}
        fields["native"] = marked.native
        return [_Planned(**fields, general=general, code=block.unplaced or block, ids=ids)]

    return compiled.plan.map_blocks(unlowered)


def _is_unchanged(block: _Planned) -> bool:
    pairs = zip(block.hops, block.general.hops, strict=True)
    return all(
        new.info == old.info or (new.info.is_scalar and old.info.is_scalar) for new, old in pairs
    )


def _is_trivial(block: BasicBlock) -> bool:
    return is_trivial([hop.info for hop in block.hops if hop.info.has_cells])
