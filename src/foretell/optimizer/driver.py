"""Runs named passes in order, and records what they change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.settings import Settings

NOT_WORTH_COMPILING = "compiling would cost more than it saves"


class Rewrite(NamedTuple):
    result: Hop
    added: Sequence[Hop]
    removed: Sequence[Hop]
    in_words: str


class Firing(NamedTuple):
    """One change to the program. With `declined`, one that was considered and not made."""

    name: str
    span: Span
    declined: str | None = None
    saving: float | None = None
    """The seconds saved each time that this code runs, if the pass estimated them."""
    rewrite: Rewrite | None = None
    """None for a rule that fired within another rule's result."""


class PassContext(NamedTuple):
    settings: Settings
    machine: Machine
    firings: list[Firing]
    runs: int = 1
    """How often the whole program is expected to run."""

    def record(
        self, name: str, span: Span, declined: str | None = None, saving: float | None = None
    ) -> None:
        self.firings.append(Firing(name, span, declined, saving))


class Pass(NamedTuple):
    name: str
    run: Callable[[Program, PassContext], Program]
    optional: bool = True
    """False for an analysis that every plan needs."""


def run_passes(program: Program, passes: Iterable[Pass], context: PassContext) -> Program:
    settings = context.settings
    checked: set[BasicBlock | Hop] = set()
    for step in passes:
        if step.optional and (not settings.optimize or step.name in settings.disable):
            continue
        program = step.run(program, context)
        if settings.verify:
            from foretell.optimizer.validity import check_program

            check_program(program, step.name, checked)
    return program
