"""Collects one function's statements into blocks, and tracks which variables have a value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.blocks import BasicBlock, Block, Body, Statement
from foretell.ir.hops import VARIABLE, Hop
from foretell.ir.spans import Origin, Span
from foretell.ops.operator import Builtin, Effect, Macro, Operator


class BodyBuilder:
    def __init__(self, parameters: Iterable[str]) -> None:
        self.assigned = set(parameters)
        """The variables that may have a value at this point."""
        self.assigned_above = set(self.assigned)
        """The assigned variables that do not depend on an earlier iteration for their value."""
        self.surplus_targets: dict[str, ScriptError] = {}
        """Targets that a call had no result for, each with the error for reading it."""
        self._blocks: list[Block] = []
        self._statements: list[Statement] = []
        self._values: dict[str, Hop] = {}
        self._temporaries = 0
        self._first: Span | None = None
        self._last: Span | None = None
        self.statement_span: Span | None = None

    def operation(self, op: str, inputs: tuple[Hop, ...], origin: Origin) -> Hop:
        hop = Hop(op, inputs, origin)
        if catalog.operator(op).effect is not Effect.NONE:
            self.assign(None, hop)
        return hop

    def value_of(self, variable: str, span: Span) -> Hop:
        if variable not in self._values:
            self._values[variable] = Hop(VARIABLE, (), Origin(span), payload=variable)
        return self._values[variable]

    def is_set_in_this_block(self, variable: str) -> bool:
        hop = self._values.get(variable)
        return hop is not None and (hop.op, hop.payload) != (VARIABLE, variable)

    def always_assigns(self, variable: str) -> bool:
        """Whether every path through the body that is being collected has assigned it."""
        earlier = any(variable in block.usage.always_writes for block in self._blocks)
        return earlier or self.is_set_in_this_block(variable)

    def assign(self, variable: str | None, hop: Hop) -> None:
        self._statements.append(Statement(variable, hop))
        self._last = self.statement_span or hop.span
        self._first = self._first or self._last
        if variable is not None:
            self._values[variable] = hop
            self.declare([variable])

    def declare(self, variables: Sequence[str]) -> None:
        self.assigned.update(variables)
        self.assigned_above.update(variables)

    def temporary(self, purpose: str, hop: Hop | None = None) -> str:
        self._temporaries += 1
        variable = f"_{purpose}{self._temporaries}"
        if hop is not None:
            self.assign(variable, hop)
        return variable

    def end_block(self) -> None:
        if self._first and self._last:
            span = self._first.through(max(self._first, self._last, key=lambda x: x.end))
            self._blocks.append(BasicBlock(span=span, statements=tuple(self._statements)))
        self._statements, self._values = [], {}
        self._first = self._last = None

    def add(self, block: Block) -> None:
        self.end_block()
        self._blocks.append(block)

    def collect(self, fill: Callable[[], object]) -> Body:
        """The blocks that `fill` adds, as a body of their own."""
        self.end_block()
        outer, self._blocks = self._blocks, []
        fill()
        self.end_block()
        body, self._blocks = tuple(self._blocks), outer
        return body


def must_end_block(builtin: Builtin) -> bool:
    """Whether the code after a call of this builtin must be planned in a separate block."""
    operator = catalog.find_operator(builtin.name) if isinstance(builtin, Macro) else builtin
    return isinstance(operator, Operator) and (operator.sized_by_data or operator.is_barrier)
