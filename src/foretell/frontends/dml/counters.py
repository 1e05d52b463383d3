"""Finds the loop counters whose last value may be read after their loop."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.frontends.dml import syntax
from foretell.frontends.dml.syntax import Assignment, Call, Expression, For, If, Name, Statement


def outliving_counters(body: list[Statement]) -> set[str]:
    """Names that are read outside the loops that count them, or that nested loops share."""
    names: set[str] = set()
    pending: list[tuple[Statement, frozenset[str]]] = [(x, frozenset()) for x in body]
    while pending:
        statement, counting = pending.pop()
        for expression in _expressions(statement):
            parts = syntax.subexpressions(expression, _evaluated_operands)
            names |= {part.name for part in parts if isinstance(part, Name)} - counting
        if isinstance(statement, For):
            names |= counting & {statement.counter.name}
            counting |= {statement.counter.name}
        if isinstance(statement, If):
            pending += [(inner, counting) for inner in statement.then + statement.otherwise]
        elif not isinstance(statement, Assignment):
            pending += [(inner, counting) for inner in statement.body]
    return names


def _expressions(statement: Statement) -> Sequence[Expression]:
    if isinstance(statement, Assignment):
        return [statement.value, *[x.indexed for x in statement.targets if x.indexed]]
    return statement.bounds if isinstance(statement, For) else [statement.condition]


def _evaluated_operands(expression: Expression) -> Sequence[Expression]:
    is_query = isinstance(expression, Call) and expression.name == "exists"
    return () if is_query else syntax.operands_of(expression)
