"""The statements that `eval` runs: a call of one function, with its results gathered in a list."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.frontends.dml.binding import bind
from foretell.frontends.dml.modules import Module, Modules, UserFunction
from foretell.frontends.dml.syntax import (
    Assignment,
    Call,
    Declaration,
    Expression,
    Literal,
    Name,
    Operation,
    Statement,
    Target,
    assign,
    if_exists,
)
from foretell.ir.spans import Span, span_of_text

OUTPUT = "_output"
_SOURCE_NAME = "eval"
_CASTS = {"matrix": "as.matrix", "frame": "as.frame", "list": None, "value": None}


def input_names(count: int) -> tuple[str, ...]:
    return tuple(f"_input{position}" for position in range(count))


def span_showing(text: str) -> Span:
    return span_of_text(_SOURCE_NAME, text)


def scope_of(modules: Modules, caller: Module, name: str) -> Module:
    """The module in which to look up a name. Library functions such as gridSearch are passed the
    names of the main script's functions."""
    is_own = caller.library is None and name in caller.script.functions
    return modules.main if name in modules.main.script.functions and not is_own else caller


def eval_statements(
    modules: Modules, scope: Module, name: str, labels: Sequence[str | None]
) -> list[Statement]:
    span = span_showing(f"{name}(...)")
    inputs = [
        Name(span_showing(label or f"argument {number}"), variable)
        for number, (label, variable) in enumerate(
            zip(labels, input_names(len(labels)), strict=True), 1
        )
    ]
    call = Call(span, name, tuple(inputs), tuple(Name(span, x) if x else None for x in labels))
    output = Name(span, OUTPUT)
    callee = None if name == "list" else modules.resolve(scope, name, span)
    if not isinstance(callee, UserFunction):
        return [assign(output, _list(span, [None], [call]))]

    definition = callee.definition
    if [parameter.type_name for parameter in definition.parameters] == ["list"]:
        # A lone list is spread over the parameters, except for a function that takes just a list.
        call = Call(span, name, (_list(span, labels, inputs),), (None,))
    else:
        call = _with_casts(call, definition.parameters)
    results = {
        x.name: Name(span_showing(f"the result {x.name} of {name}"), f"_result_{x.name}")
        for x, _, _ in definition.results
    }
    statements: list[Statement] = [
        Assignment(span, tuple(Target(result, None) for result in results.values()), call),
        assign(output, _list(span, [], [])),
    ]
    for position, (label, result) in enumerate(results.items()):
        append = assign(output, Operation(span, "cbind", (output, _list(span, [label], [result]))))
        # Only the first result must have been assigned.
        statements.append(if_exists(result, append) if position else append)
    return statements


def _list(span: Span, labels: Sequence[str | None], entries: Sequence[Expression]) -> Operation:
    names = ",".join(filter(None, labels)) or None
    return Operation(span, "<list>", (Literal(span, names), *entries))


def _with_casts(call: Call, parameters: Sequence[Declaration]) -> Call:
    """Casts the arguments to the declared types, as SystemDS does, since `eval` gives matrices."""
    names = [parameter.variable.name for parameter in parameters]
    bound = bind(call, names, (), names)
    operands = list(call.operands)
    for variable, type_name, _ in parameters:
        cast = _CASTS.get(type_name, "as.scalar")
        if cast and (at := bound.get(variable.name)) is not None:
            operands[at] = Call(operands[at].span, cast, (operands[at],), (None,))
    return call._replace(operands=tuple(operands))
