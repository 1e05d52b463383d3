"""The syntax tree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from foretell.ir.info import Scalar
from foretell.ir.spans import Source, Span


class Literal(NamedTuple):
    span: Span
    value: Scalar | None


class Name(NamedTuple):
    span: Span
    name: str


class Argument(NamedTuple):
    """`$name` or `$1`."""

    span: Span
    name: str


class Operation(NamedTuple):
    """An operator written as a symbol, by its name in the catalog."""

    span: Span
    op: str
    operands: tuple[Expression, ...]


class Call(NamedTuple):
    span: Span
    name: str
    operands: tuple[Expression, ...]
    names: tuple[Name | None, ...]
    """For each operand, the parameter that it names."""


Expression: TypeAlias = Literal | Name | Argument | Operation | Call


class Target(NamedTuple):
    variable: Name
    indexed: Operation | None
    """The `X[...]` on the left of the assignment."""


class Assignment(NamedTuple):
    span: Span
    targets: tuple[Target, ...]
    """Empty for a call that stands alone."""
    value: Expression
    accumulates: bool = False


class If(NamedTuple):
    span: Span
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement]


class While(NamedTuple):
    span: Span
    condition: Expression
    body: list[Statement]


class For(NamedTuple):
    span: Span
    counter: Name
    bounds: tuple[Expression, ...]
    body: list[Statement]
    options: dict[str, Expression] | None
    """None unless it is a parfor."""


Statement: TypeAlias = Assignment | If | While | For


class Declaration(NamedTuple):
    variable: Name
    type_name: str
    """A key of `DECLARED_TYPES`."""
    default: Expression | None


class FunctionDefinition(NamedTuple):
    span: Span
    name: str
    parameters: list[Declaration]
    results: list[Declaration]
    body: list[Statement]


class Import(NamedTuple):
    span: Span
    path: str
    """The path, with any `setwd` folder in front."""
    namespace: str


class Script(NamedTuple):
    source: Source
    statements: list[Statement]
    functions: dict[str, FunctionDefinition]
    imports: list[Import]


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    return expression.operands if isinstance(expression, Operation | Call) else ()


def subexpressions(
    expression: Expression, operands: Callable[[Expression], Sequence[Expression]] = operands_of
) -> list[Expression]:
    """Each part after its operands, left to right. A sum of 5,000 terms is too deep to recurse."""
    order, pending = [], [expression]
    while pending:
        order.append(pending.pop())
        pending += operands(order[-1])
    return order[::-1]


def all_statements(body: list[Statement]) -> list[Statement]:
    order, pending = [], body[::-1]
    while pending:
        order.append(statement := pending.pop())
        if isinstance(statement, If):
            pending += (statement.then + statement.otherwise)[::-1]
        elif not isinstance(statement, Assignment):
            pending += statement.body[::-1]
    return order


def assign(variable: Name, value: Expression) -> Assignment:
    return Assignment(variable.span, (Target(variable, None),), value)


def if_exists(variable: Name, then: Statement) -> If:
    return If(variable.span, Call(variable.span, "exists", (variable,), (None,)), [then], [])
