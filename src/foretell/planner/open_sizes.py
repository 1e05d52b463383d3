"""Finds what a block could learn about its sizes at run time."""

from __future__ import annotations

from foretell import catalog
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import LEAVES, VARIABLE, Hop
from foretell.ir.info import Info, Kind
from foretell.ops.operator import Effect
from foretell.optimizer.effects import effect_of
from foretell.runtime.instructions import Recompilation

_FEWEST_ELEMENTS_WORTH_A_REVIEW = 10_000


def open_sizes(block: BasicBlock, number: int) -> Recompilation | None:
    """None unless knowing sizes, or the number of runs, could improve the block's plan."""
    operations = [
        hop for hop in block.hops if hop.op not in LEAVES and effect_of(hop) is Effect.NONE
    ]
    operands = [operand.info for hop in operations for operand in hop.inputs]
    if not any(map(_is_open, operands)):
        large = sum(info.elements >= _FEWEST_ELEMENTS_WORTH_A_REVIEW for info in operands)
        return Recompilation(number, (), ()) if block.runs_guessed and large > 1 else None

    sets_a_size: set[Hop] = set()
    for hop in reversed(operations):
        if hop in sets_a_size:
            sets_a_size.update(x for x in hop.inputs if x.info.is_scalar)
        elif _is_open(hop.info):
            setters = catalog.operator(hop.op).size_setters(hop.inputs)
            sets_a_size.update(x for x in setters if x.info.is_scalar)

    variables = [hop for hop in block.hops if hop.op == VARIABLE]
    sized = tuple(hop.payload for hop in variables if _is_open(hop.info))
    valued = tuple(hop.payload for hop in variables if hop in sets_a_size)
    return Recompilation(number, sized, valued) if sized or valued else None


def _is_open(info: Info) -> bool:
    if info.has_elements:
        return info.shape is None
    return info.kind is Kind.UNKNOWN or (info.kind is Kind.LIST and not _is_settled_list(info))


def _is_settled_list(info: Info) -> bool:
    return info.items is not None and not any(map(_is_open, info.items))
