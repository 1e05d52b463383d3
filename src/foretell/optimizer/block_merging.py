"""Joins neighbouring basic blocks, so that rewrites and fusion reach across them."""

from __future__ import annotations

from collections.abc import Sequence

from foretell import catalog
from foretell.ir.blocks import BasicBlock, Block, Body, Statement
from foretell.ir.hops import DEFINED, LEAVES, VARIABLE, Hop, rebuild
from foretell.ir.program import Program
from foretell.optimizer.deferred import BLOCK_MERGING
from foretell.optimizer.driver import PassContext
from foretell.optimizer.sizes.inference import infer_block
from foretell.support.recursion import recursive


def run(program: Program, context: PassContext) -> Program:
    @recursive
    def merged(body: Body) -> Body:
        runs: list[list[Block]] = []
        joinable = False
        for block in body:
            block = block.with_bodies(*[merged(inner) for inner in block.bodies])
            follows, joinable = joinable, _is_joinable(block)
            if follows and joinable:
                runs[-1].append(block)
                context.record(BLOCK_MERGING.name, block.span)
            else:
                runs.append([block])
        return tuple(blocks[0] if len(blocks) == 1 else _joined(blocks) for blocks in runs)

    return program.map_functions(lambda function: function._replace(body=merged(function.body)))


def _is_joinable(block: Block) -> bool:
    return isinstance(block, BasicBlock) and not any(
        hop.op == DEFINED or (hop.op not in LEAVES and catalog.operator(hop.op).is_barrier)
        for hop in block.hops
    )


def _joined(blocks: Sequence[Block]) -> BasicBlock:
    values: dict[str, Hop] = {}
    statements: list[Statement] = []

    def forwarded(hop: Hop) -> Hop:
        return values.setdefault(hop.payload, hop) if hop.op == VARIABLE else hop

    for block in blocks:
        assert isinstance(block, BasicBlock)
        replaced = rebuild(block.hops, forwarded)
        statements += [Statement(target, replaced[hop]) for target, hop in block.statements]
        values |= {name: replaced[hop] for name, hop in block.assigned.items()}

    # The lines of an inlined body are not part of the range.
    spans = [block.span for block in blocks]
    outermost = min(spans, key=lambda span: len(span.calls))
    last = max((x for x in spans if x.calls == outermost.calls), key=lambda span: span.end)
    return infer_block(BasicBlock(span=outermost.through(last), statements=tuple(statements)), {})
