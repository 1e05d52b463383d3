"""Keeps the groups that pay for their compile time, and puts fused hops in their place."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from foretell.cost.estimates import code_of, compile_seconds
from foretell.cost.machine import Machine
from foretell.errors import InternalError
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import FUSED, Hop, literal
from foretell.ir.info import ElementType, results_info
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.kernels.cplan import CPlan
from foretell.optimizer.driver import NOT_WORTH_COMPILING, PassContext
from foretell.optimizer.fusion.dense.construction import FusedGroup
from foretell.optimizer.sizes.inference import make

_NO_QUICKER = "the separate operators are as quick as one kernel"


class Offer(NamedTuple):
    block: BasicBlock
    group: FusedGroup
    saving: float
    """Seconds over the whole run, before compiling."""


OffersIn = Callable[[BasicBlock, PassContext], list[Offer]]


def take_best(program: Program, context: PassContext, name: str, offers_in: OffersIn) -> Program:
    """The body of the fusion pass called `name`."""
    mode = context.settings.fusion
    if mode == "never":
        return program
    blocks = [block for block in program.blocks() if isinstance(block, BasicBlock)]
    offers = [offer for block in blocks for offer in offers_in(block, context)]
    offers = [offer for offer in offers if _suits_sites(offer.group)]
    paying = _worth_compiling(offers, context.machine)

    chosen: dict[BasicBlock, list[FusedGroup]] = {}
    for block, group, saving in offers:
        span = _main_output(group).span
        if mode == "always" or (saving > 0 and code_of(group.fusion.cplan) in paying):
            chosen.setdefault(block, []).append(group)
            context.record(name, span, saving=saving / (block.runs or 1))
        elif len(group.members) > 1 or group.fusion.cplan.sparse:
            too_small = saving > -context.machine.kernel_call_seconds * block.runs
            context.record(name, span, NOT_WORTH_COMPILING if too_small else _NO_QUICKER)
    return program.map_basic_blocks(lambda b: _with_kernels(b, chosen[b]) if b in chosen else b)


def _suits_sites(group: FusedGroup) -> bool:
    cplan = group.fusion.cplan
    if not (isinstance(cplan, CPlan) and any(x.info.spread for x in group.operands)):
        return True
    from foretell.optimizer.sizes.spreads import may_fuse

    return may_fuse(cplan, group.operands, group.outputs)


def _worth_compiling(offers: Sequence[Offer], machine: Machine) -> set[Hashable]:
    """Code is compiled once, however many places use it."""
    gains: dict[Hashable, float] = {}
    for offer in offers:
        if offer.saving > 0:
            plan = offer.group.fusion.cplan
            if (code := code_of(plan)) not in gains:
                gains[code] = -compile_seconds(machine, plan)
            gains[code] += offer.saving
    paying = {code for code, gain in gains.items() if gain > 0}
    return paying if sum(gains[x] for x in paying) > machine.kernel_compiler.seconds else set()


def _with_kernels(block: BasicBlock, chosen: Sequence[FusedGroup]) -> BasicBlock:
    group_of = {hop: group for group in chosen for hop in group.outputs}
    surrounding = {hop for group in chosen for hop in group.assignments}
    replaced: dict[Hop, Hop] = {}
    waiting: set[Hop] = set()
    pending = [statement.hop for statement in reversed(block.statements)]
    while pending:
        hop = pending.pop()
        if hop in replaced:
            continue
        group = group_of.get(hop)
        operands = group.operands if group else hop.inputs
        if missing := [operand for operand in operands if operand not in replaced]:
            if hop in waiting:
                raise InternalError("a kernel would need its own result", hop.span.location())
            waiting.add(hop)
            pending += [hop, *missing]
        elif group:
            replaced |= _kernel_results(group, [replaced[operand] for operand in operands])
        elif hop in surrounding:
            inputs = tuple([replaced[operand] for operand in operands])
            replaced[hop] = Hop("<surround>", inputs, hop.origin, hop.info)
        else:
            replaced[hop] = hop.with_inputs(tuple([replaced[operand] for operand in operands]))
    return block.with_hops(replaced)


def _main_output(group: FusedGroup) -> Hop:
    """The output that most of the kernel's work is for. Reports charge the kernel to its line."""
    inner = set(group.members) - set(group.outputs)

    def elements_read(output: Hop) -> float:
        steps = {output}
        for hop in reversed(group.members):
            if hop in steps:
                steps.update(inner.intersection(hop.inputs))
        return sum(x.info.elements for hop in steps for x in hop.inputs if x.info.has_elements)

    return max(reversed(group.outputs), key=elements_read)


def _kernel_results(group: FusedGroup, operands: Sequence[Hop]) -> dict[Hop, Hop]:
    checked = tuple(
        make("<number>", (x,), Origin(x.span, (x.span,)))
        if x.info.element_type is ElementType.UNKNOWN and not x.info.is_array
        else x
        for x in operands
    )
    origin = Origin(_main_output(group).span)
    kernel = Hop(
        FUSED, checked, origin, results_info(*[x.info for x in group.outputs]), group.fusion
    )
    return {
        hop: Hop("<result>", (kernel, literal(position, hop.span)), Origin(hop.span), hop.info)
        for position, hop in enumerate(group.outputs)
    }
