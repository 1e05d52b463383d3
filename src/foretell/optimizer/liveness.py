"""Finds where each variable is last needed, and removes work whose result is never needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from foretell.ir.blocks import BasicBlock, Block, Body, For, If, Statement, While
from foretell.ir.hops import Hop
from foretell.ir.program import Function, Program
from foretell.ir.spans import Span
from foretell.ops.operator import Effect
from foretell.optimizer.driver import Pass, PassContext
from foretell.optimizer.effects import effect_of
from foretell.support.recursion import recursive


class _BackwardWalk:
    def __init__(self, on_removal: Callable[[Span], None] | None = None) -> None:
        """Without `on_removal`, nothing is removed."""
        self._on_removal = on_removal

    def function(self, function: Function) -> Function:
        return function._replace(body=self._body(function.body, set(function.results)))

    @recursive
    def _body(self, body: Body, live: set[str]) -> Body:
        """Updates `live` from the variables needed after the body to those needed before it."""
        walked = [self._block(block, live) for block in reversed(body)]
        return tuple(block for block in reversed(walked) if block is not None)

    def _block(self, block: Block, live: set[str]) -> Block | None:
        if isinstance(block, BasicBlock) and self._on_removal:
            block = self._without_dead_statements(block, live)
            if not block.statements:
                return None
        usage = block.usage
        # Only the variables that a block touches are looked at, to keep this linear.
        after = {name for name in usage.reads | usage.writes if name in live}
        held = usage.reads | usage.writes
        if isinstance(block, If):
            block = block.with_bodies(*[self._body(body, set(after)) for body in block.bodies])
            held = block.usage.reads | after
        elif isinstance(block, While):
            head = after | usage.reads
            body = self._body(block.body, set(head))
            block = block.with_bodies(self._body(block.test, head | {block.condition}), body)
            held = frozenset(head | {block.condition})
        elif isinstance(block, For):
            head = (after | usage.reads).difference(block.bounds, [block.counter])
            outputs = usage.writes & after - {block.counter}
            block = block.replace(body=self._body(block.body, set(head)), outputs=outputs)
            held = usage.reads
        live -= block.usage.always_writes
        live |= block.usage.reads
        return block.replace(dead=held - after)

    def _without_dead_statements(self, block: BasicBlock, live: set[str]) -> BasicBlock:
        kept: list[Statement] = []
        needed: set[Hop] = set()
        overwritten: set[str] = set()
        for statement in reversed(block.statements):
            target, hop = statement
            if target is None:
                keep = effect_of(hop) is Effect.ACTS or hop in needed
            else:
                keep = target in live and target not in overwritten
                overwritten.add(target)
            if keep:
                kept.append(statement)
                _mark(hop, needed)
            elif hop.inputs and hop not in needed and self._on_removal:
                self._on_removal(hop.span)
        return block.replace(statements=tuple(reversed(kept)))


def _mark(root: Hop, needed: set[Hop]) -> None:
    pending = [root]
    while pending:
        hop = pending.pop()
        if hop not in needed:
            needed.add(hop)
            pending += hop.inputs


def with_liveness(program: Program) -> Program:
    return program.map_functions(_BackwardWalk().function)


def _remove_dead_code(program: Program, context: PassContext) -> Program:
    return program.map_functions(_BackwardWalk(partial(context.record, DEAD_CODE.name)).function)


DEAD_CODE = Pass("dead-code", _remove_dead_code)
LIVENESS = Pass("liveness", lambda program, _: with_liveness(program), optional=False)
