"""Checks that a pass left valid IR."""

from __future__ import annotations

from foretell import catalog
from foretell.errors import InternalError, ScriptError
from foretell.ir.blocks import BasicBlock, Call
from foretell.ir.hops import FUSED, LEAVES, Hop
from foretell.ir.info import Kind
from foretell.ir.program import Program
from foretell.ops.operator import Effect
from foretell.optimizer.effects import effect_of


def check_program(program: Program, after: str, checked: set[BasicBlock | Hop]) -> None:
    """Skips the blocks and hops in `checked`, since they are immutable, and adds the new ones."""
    for block in program.blocks():
        faults = []
        if isinstance(block, BasicBlock) and block not in checked:
            faults = [_hop_fault(hop) for hop in block.hops if hop not in checked]
            faults.append(_order_fault(block))
            checked.update(block.hops, [block])
        elif isinstance(block, Call):
            faults = [_call_fault(block, program)]
        for fault in filter(None, faults):
            raise InternalError(f"after the pass {after}: {fault}", block.span.location())


def _call_fault(call: Call, program: Program) -> str | None:
    function = program.functions.get(call.function)
    if function is None:
        return f"{call.function} is called but missing"
    if len(call.arguments) != len(function.parameters) or len(call.results) > len(function.results):
        return f"a call does not fit {function.name}"
    return None


def _order_fault(block: BasicBlock) -> str | None:
    roots = {statement.hop for statement in block.statements}
    for hop in block.hops:
        if hop not in roots and effect_of(hop) is not Effect.NONE:
            return f"{hop} has lost its place in the order of effects"
    return None


def _hop_fault(hop: Hop) -> str | None:
    if hop.op in LEAVES:
        return f"{hop} has inputs" if hop.inputs else None
    if hop.op == FUSED:
        fits = len(hop.inputs) == len(hop.payload.cplan.operands)
        return None if fits else f"{hop} does not fit its CPlan"
    operator = catalog.operator(hop.op)
    if not operator.variadic and len(hop.inputs) != len(operator.parameters):
        return f"{hop} has {len(hop.inputs)} inputs"
    if hop.info.kind is Kind.UNKNOWN:
        return None
    try:
        inferred = operator.infer([operand.info for operand in hop.inputs])
    except ScriptError as error:
        return f"{hop} has invalid operands: {error.message}"
    contradicts = inferred.rows.differs(hop.info.rows) or inferred.cols.differs(hop.info.cols)
    if inferred.kind not in (Kind.UNKNOWN, hop.info.kind) or contradicts:
        return f"{hop} should be a {inferred}"
    return None
