"""Finds the user's line on whose behalf a library's code runs."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.ir.blocks import Call, all_blocks
from foretell.ir.program import Program, callees
from foretell.ir.spans import Source, Span
from foretell.runtime.instructions import CodeBlock


class LibraryCalls:
    """The callers of library code. A function has a copy for each set of argument sizes, which is
    charged to its first caller."""

    def __init__(self, plan: Program) -> None:
        self._by_step: dict[int, Span] = {}
        self._by_file: dict[Source, Span] = {}
        self.charged_to: dict[Span, Span] = {}
        """For each of the user's calls, the first that reaches the same copy."""
        first: dict[str, Span] = {}
        for call in (x for x in plan.blocks() if isinstance(x, Call)):
            if (own := call.span.outside_library) is None:
                continue
            self.charged_to.setdefault(own, first.get(call.function, own))
            pending = [call.function]
            while pending:
                function = plan.functions[key := pending.pop()]
                if key not in first and function.span.source.in_library:
                    first[key] = own
                    self._by_file.setdefault(function.span.source, own)
                    for step in _steps_in(plan, key):
                        self._by_step.setdefault(id(step), own)
                    pending += callees(function)

    def caller_of(self, step: object) -> Span | None:
        """The user's call that an instruction or a block of the plan runs for."""
        return self._by_step.get(id(step))

    def shown_at(self, span: Span, caller: Span | None = None) -> Span:
        """The user's own line for a place that may lie in a library."""
        outermost = span.calls[-1][1] if span.calls else span
        return span.outside_library or caller or self._by_file.get(outermost.source, span)


def _steps_in(plan: Program, function: str) -> Iterator[object]:
    for block in all_blocks(plan.functions[function].body):
        yield block
        yield from block.instructions if isinstance(block, CodeBlock) else ()
