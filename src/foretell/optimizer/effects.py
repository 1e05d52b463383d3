"""The effect of any hop, and which code reads the clock."""

from __future__ import annotations

from collections.abc import Container

from foretell import catalog
from foretell.ir.blocks import BasicBlock, Block, Call, all_blocks
from foretell.ir.hops import FUSED, LEAVES, Hop
from foretell.ir.program import Program
from foretell.ops.operator import Effect


def effect_of(hop: Hop) -> Effect:
    return Effect.NONE if hop.op in LEAVES or hop.op == FUSED else catalog.operator(hop.op).effect


def reads_the_clock(outer: Block, timed: Container[str]) -> bool:
    return any(
        (isinstance(block, Call) and block.function in timed)
        or (isinstance(block, BasicBlock) and any(hop.op == "time" for hop in block.hops))
        for block in all_blocks((outer,))
    )


def functions_that_read_the_clock(program: Program) -> set[str]:
    timed: set[str] = set()
    for key, function in reversed(list(program.pruned().functions.items())):
        if any(reads_the_clock(block, timed) for block in function.body):
            timed.add(key)
    return timed
