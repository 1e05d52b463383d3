"""Ends a block after an operation whose result's size is known only at run time.

What follows is then recompiled by shape. So a loop over batches, `X[first:last, ]`, gets one plan
for each batch size, and not one for each batch.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import count

from foretell import catalog
from foretell.ir.blocks import BasicBlock, Block, Body, For, Statement, While
from foretell.ir.hops import LEAVES, VARIABLE, Hop
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.ops.operator import Effect
from foretell.optimizer.deferred import BLOCK_SPLITTING
from foretell.optimizer.driver import PassContext
from foretell.optimizer.effects import effect_of


def run(program: Program, context: PassContext) -> Program:
    names = (f"_part{number}" for number in count(1))

    def split(body: Body, changing: Container[str]) -> Body:
        blocks: list[Block] = []
        for block in body:
            if isinstance(block, BasicBlock):
                pieces = _pieces(block, changing, names)
                blocks += pieces
                for piece in pieces[1:]:
                    context.record(BLOCK_SPLITTING.name, piece.span)
            else:
                inner = block.usage.writes if isinstance(block, For | While) else changing
                blocks.append(block.with_bodies(*[split(x, inner) for x in block.bodies]))
        return tuple(blocks)

    return program.map_functions(lambda function: function._replace(body=split(function.body, ())))


def _pieces(block: BasicBlock, changing: Container[str], names: Iterator[str]) -> list[BasicBlock]:
    """Splits a block. Each hop goes into the last piece that it can, to stay with its consumers."""
    earliest: dict[Hop, int] = {}
    opens: set[Hop] = set()
    unsteady: set[Hop] = set()
    last_effect = final = 0
    for hop in block.hops:
        earliest[hop] = max((earliest[x] + (x in opens) for x in hop.inputs), default=0)
        if effect_of(hop) is Effect.ACTS:
            earliest[hop] = max(earliest[hop], final)
        if effect_of(hop) is not Effect.NONE:
            earliest[hop] = last_effect = max(earliest[hop], last_effect)
        if _is_unsteady(hop, changing, unsteady):
            unsteady.add(hop)
        if _opens_a_size(hop, unsteady):
            # Not before an effect above it, as it may fail.
            earliest[hop] = max(earliest[hop], last_effect)
            opens.add(hop)
        final = max(final, earliest[hop])
    if final == 0:
        return [block]

    piece = dict.fromkeys(block.hops, final)
    next_act = final
    for hop in reversed(block.hops):
        if hop in opens or effect_of(hop) is not Effect.NONE:
            piece[hop] = earliest[hop]
        # No work sinks below a print or a write, which its failure must prevent.
        piece[hop] = min(piece[hop], next_act)
        if effect_of(hop) is Effect.ACTS:
            next_act = piece[hop]
        for operand in hop.inputs:
            piece[operand] = min(piece[operand], piece[hop])
    return _cut(block, piece, final, names)


def _is_unsteady(hop: Hop, changing: Container[str], unsteady: Container[Hop]) -> bool:
    """Whether a hop is a scalar that depends on data, or changes between iterations."""
    if (
        hop.info.has_elements
        or hop.info.value is not None
        or (hop.inputs and catalog.operator(hop.op).gives_length)
    ):
        return False
    if hop.op == VARIABLE:
        return hop.payload in changing
    return any(x in unsteady or x.info.has_elements for x in hop.inputs)


def _opens_a_size(hop: Hop, unsteady: Container[Hop]) -> bool:
    if hop.op in LEAVES or hop.info.shape or not hop.info.has_elements:
        return False
    operator = catalog.operator(hop.inputs[0].op if hop.op == "<result>" else hop.op)
    return operator.sized_by_data or any(x in unsteady for x in operator.size_setters(hop.inputs))


def _cut(
    block: BasicBlock, piece: dict[Hop, int], final: int, names: Iterator[str]
) -> list[BasicBlock]:
    """Cuts a block into pieces joined by temporaries. Its own variables change only in the last."""
    for hop in block.hops:
        if hop.op == "<result>":
            piece[hop] = piece[hop.inputs[0]]
    statements: list[list[Statement]] = [[] for _ in range(final + 1)]
    made: dict[tuple[Hop, int], Hop] = {}
    passed: dict[Hop, str] = {}

    def seen_from(hop: Hop, at: int) -> Hop:
        if hop.op in LEAVES:
            return hop
        if (hop, at) not in made:
            if hop not in passed:
                passed[hop] = hop.origin.name + next(names)
                statements[piece[hop]].append(Statement(passed[hop], made[hop, piece[hop]]))
            made[hop, at] = Hop(VARIABLE, (), Origin(hop.span), hop.info, passed[hop])
        return made[hop, at]

    for hop in block.hops:
        at = piece[hop]
        made[hop, at] = hop.with_inputs(tuple([seen_from(x, at) for x in hop.inputs]))
    for target, hop in block.statements:
        at = piece[hop] if target is None else final
        statements[at].append(Statement(target, seen_from(hop, at)))
    # Each piece runs its work in the order that the whole block had.
    position = {made[hop, piece[hop]]: number for number, hop in enumerate(block.hops)}
    for own in statements[:-1]:
        own.sort(key=lambda statement: position[statement.hop])
    return [block.replace(statements=tuple(own)) for own in statements if own]
