"""Lists how a loop's body reads and writes each variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from foretell.frontends.dml import syntax
from foretell.frontends.dml.parfor.overlap import Access, Axis, Extent
from foretell.frontends.dml.parfor.polynomials import Interval, counted_interval, interval_of
from foretell.frontends.dml.syntax import (
    Assignment,
    Call,
    Expression,
    Literal,
    Name,
    Operation,
    Statement,
)
from foretell.ir.spans import Span
from foretell.support.recursion import recursive

_SIZE_QUERIES = ("nrow", "ncol", "length")


def assigned_in(body: list[Statement]) -> set[str]:
    names = set()
    for statement in syntax.all_statements(body):
        if isinstance(statement, Assignment):
            names |= {target.variable.name for target in statement.targets}
        elif isinstance(statement, syntax.For):
            names.add(statement.counter.name)
    return names


class Accesses:
    def __init__(self, loop: syntax.For) -> None:
        self.reads: defaultdict[str, list[Access]] = defaultdict(list)
        self.writes: defaultdict[str, list[Access]] = defaultdict(list)
        self.additions: defaultdict[str, list[Span]] = defaultdict(list)
        """Each `M += ...`, which counts as neither a read nor a write."""
        self.set_in_inner_loops: set[str] = set()
        self._unit_counters: set[str] = set()
        """The counters of inner loops that take every value between their bounds."""
        counter = loop.counter.name
        self.changing = assigned_in(loop.body) | {counter}
        self._known: dict[str, Interval | None] = {counter: Interval.point(counter)}
        self._body(loop.body)

    @recursive
    def _body(self, body: list[Statement]) -> None:
        for statement in body:
            match statement:
                case Assignment():
                    self._assignment(statement)
                case syntax.If(_, condition, then, otherwise):
                    self._read(condition, in_condition=True)
                    self._maybe(then)
                    self._maybe(otherwise)
                case syntax.While(_, condition, inner):
                    self._enter_loop(inner)
                    self._read(condition, in_condition=True)
                    self._maybe(inner)
                case syntax.For():
                    self._inner_for(statement)

    def _inner_for(self, loop: syntax.For) -> None:
        for bound in loop.bounds:
            self._read(bound)
        counter = loop.counter.name
        first, last = map(self._interval, loop.bounds[:2])
        self._enter_loop(loop.body)
        self._known[counter] = first and last and counted_interval(first, last)
        if len(loop.bounds) == 2:
            self._unit_counters.add(counter)
        self._maybe(loop.body)
        self._unit_counters.discard(counter)
        self._forget([counter])

    def _enter_loop(self, body: list[Statement]) -> None:
        names = assigned_in(body)
        self.set_in_inner_loops |= names
        self._forget(names)

    def _interval(self, expression: Expression) -> Interval | None:
        return interval_of(expression, self._known, self.changing)

    def _maybe(self, body: list[Statement]) -> None:
        self._body(body)
        self._forget(assigned_in(body))

    def _forget(self, names: Iterable[str]) -> None:
        self._known.update(dict.fromkeys(names))

    def _assignment(self, statement: Assignment) -> None:
        targets, value = statement.targets, statement.value
        if statement.accumulates and targets[0].indexed is None:
            self.additions[targets[0].variable.name].append(statement.span)
            self._read(syntax.operands_of(value)[1])
        else:
            self._read(value)
            for variable, indexed in targets:
                for index in indexed.operands[1:] if indexed else ():
                    self._read(index)
                access = self._indexed(indexed) if indexed else Access(statement.span, ())
                self.writes[variable.name].append(access)
        plain = len(targets) == 1 and targets[0].indexed is None
        known = self._interval(value) if plain else None
        self._known.update({target.variable.name: known for target in targets})

    def _read(self, expression: Expression, *, in_condition: bool = False) -> None:
        """Records reads. As in SystemDS, a conflict within a condition is not an error."""
        pending = [expression]
        while pending:
            match part := pending.pop():
                case Name(span, name):
                    self.reads[name].append(Access(span, (), not in_condition))
                case Operation(_, "<index>", (Name(_, name), *indices)):
                    access = self._indexed(part)
                    self.reads[name].append(
                        access._replace(is_definite=False) if in_condition else access
                    )
                    pending += indices
                case Call(_, name, (Name(),)) | Operation(_, name, (Name(),)) if (
                    name in _SIZE_QUERIES
                ):
                    pass
                case _:
                    pending += syntax.operands_of(part)

    def _indexed(self, index: Operation) -> Access:
        _, row, last_row, col, last_col = index.operands
        axes = (self._between(row, last_row), self._between(col, last_col))
        return Access(index.span, axes, not any(map(self._may_skip_values, index.operands[1:])))

    def _may_skip_values(self, index: Expression) -> bool:
        """Whether an index skips some values between its bounds, as 2 * j does."""
        if isinstance(index, Name) and index.name in self._unit_counters:
            return False
        bounds = self._interval(index)
        return bounds is not None and not bounds.is_point

    def _between(self, first: Expression, last: Expression) -> Axis:
        if _is_absent(first):
            return Extent.WHOLE
        low = self._interval(first)
        high = low if _is_absent(last) else self._interval(last)
        return Interval(low.low, high.high) if low and high else Extent.UNKNOWN


def _is_absent(index: Expression) -> bool:
    return isinstance(index, Literal) and index.value is None
