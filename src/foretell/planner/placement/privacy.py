"""Refuses a program that no placement can keep within its data sets' privacy levels."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.errors import ScriptError
from foretell.ir.blocks import Body, Call, If
from foretell.ir.program import Program
from foretell.planner.placement.at_sites import outcome_of
from foretell.runtime.allocations import reads_no_elements
from foretell.runtime.instructions import CodeBlock, Instruction


def require_privacy(plan: Program) -> None:
    """Tries the placement that leaves most at the sites. A step that is refused then is refused in
    every placement."""
    _check(plan, plan.main.body, set())


def _check(plan: Program, body: Body, called: set[str]) -> None:
    for block in body:
        if isinstance(block, CodeBlock):
            for instruction in _unless_stopping(block):
                infos = [x.info for x in instruction.operands]
                if refusal := outcome_of(instruction, infos).refusal:
                    raise ScriptError(refusal.message, instruction.origin.span.location())
        elif isinstance(block, Call) and block.function not in called:
            function = plan.functions[block.function]
            called.add(block.function)
            try:
                _check(plan, function.body, called)
            except ScriptError as error:
                error.calls.append((function.name, block.span.location()))
                raise
        elif isinstance(block, If) and block.known is not None:
            _check(plan, block.then if block.known else block.otherwise, called)
        elif not getattr(block, "never_runs", False):
            for inner in block.bodies:
                _check(plan, inner, called)


def _unless_stopping(block: CodeBlock) -> Iterator[Instruction]:
    """A step that only builds an error message is not refused in advance, as the run ends there
    anyway."""
    if not any(x.opcode == "stop" for x in block.instructions):
        yield from (x for x in block.instructions if not reads_no_elements(x))
