"""Translates a call of a builtin, once its operands are hops."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.errors import ScriptError, suggestion
from foretell.frontends.body_builder import BodyBuilder
from foretell.frontends.dml.binding import bind
from foretell.frontends.dml.sources import argument_value
from foretell.frontends.dml.syntax import Argument, Call, Expression
from foretell.ir.hops import LITERAL, Hop, literal
from foretell.ir.info import Scalar
from foretell.ir.spans import Origin, Span
from foretell.ops.language.unsupported import LEFT_OUT
from foretell.ops.number_text import format_scalar
from foretell.ops.operator import Builtin, Macro
from foretell.ops.parameters import FLAG, NUMBER, REQUIRED, TEXT, WHOLE, Parameter

SPECIAL_FORMS = frozenset({"ifdef", "exists", "list", "eval", "evalList", *LEFT_OUT})
"""Builtins that need more than their operands' values."""
_ELEMENT_VALUES = ("pattern", "replacement")


def builtin_call(body: BodyBuilder, builtin: Builtin, call: Call, operands: Sequence[Hop]) -> Hop:
    names = [parameter.name for parameter in builtin.parameters]
    extra: list[int] = []
    if builtin.variadic:
        extra = [at for at, name in enumerate(call.names) if name is None][len(names) :]
    kept = sorted(set(range(len(operands))).difference(extra))
    fixed = call._replace(
        operands=tuple(call.operands[at] for at in kept), names=tuple(call.names[at] for at in kept)
    )
    required = {parameter.name for parameter in builtin.parameters if parameter.default is REQUIRED}
    fixed = _without_idle_labels(fixed, builtin)
    positional = fixed.names.count(None)
    bound = bind(fixed, names, required, builtin.forms.get(positional, names))

    positions = [kept[bound[name]] if name in bound else None for name in names] + list(extra)
    inputs = [
        literal(builtin.parameter_at(slot).default, call.span)
        if at is None
        else _respelled(operands[at], call.operands[at], builtin.parameter_at(slot))
        for slot, at in enumerate(positions)
    ]
    spans = tuple(None if at is None else call.operands[at].span for at in positions)
    if not isinstance(builtin, Macro):
        return body.operation(builtin.name, tuple(inputs), Origin(call.span, spans))

    written: dict[Hop, Span | None] = dict(zip(inputs, spans, strict=True))

    def build(op: str, *parts: Hop | Scalar | None) -> Hop:
        hops = tuple(part if isinstance(part, Hop) else literal(part, call.span) for part in parts)
        return body.operation(op, hops, Origin(call.span, tuple(map(written.get, hops))))

    return builtin.expand(build, *inputs)


def _respelled(operand: Hop, written: Expression, parameter: Parameter) -> Hop:
    """Converts a literal, as SystemDS passes options as text: "TRUE" is TRUE, and 1 a path."""
    if operand.op != LITERAL:
        return operand
    accepts, value = parameter.accepts, operand.payload
    if isinstance(value, str) and accepts in (NUMBER, WHOLE, FLAG):
        return literal(argument_value(value), operand.span)
    if isinstance(value, str) and parameter.name in _ELEMENT_VALUES:
        # Convert only if the number would still match a frame's text.
        number = argument_value(value)
        return literal(number, operand.span) if format_scalar(number) == value else operand
    if isinstance(written, Argument) and accepts.element_types == TEXT.element_types:
        return literal(format_scalar(value), operand.span)
    return operand


def _without_idle_labels(call: Call, builtin: Builtin) -> Call:
    """Drops invented labels, as SystemDS reads most builtins by position and ignores labels.

    An unknown label is dropped only where the position leaves no doubt, so a typo stays an error.
    """
    names = [parameter.name for parameter in builtin.parameters]
    if all(label is None or label.name in names for label in call.names):
        return call
    count = len(call.names)
    required = [x.name for x in builtin.parameters if x.default is REQUIRED]
    meant = builtin.forms.get(count, required)
    labelled = [(label.name, name) for label, name in zip(call.names, meant, strict=False) if label]
    in_order = count <= len(meant) and all(_may_mean(x, name, names) for x, name in labelled)
    return call._replace(names=(None,) * count) if in_order else call


def _may_mean(label: str, parameter: str, parameters: Sequence[str]) -> bool:
    """Whether a label may mean the parameter: not if it resembles another, as ncol does cols."""
    return suggestion(label, parameters) in ("", suggestion(parameter, parameters))


def in_hash_order(call: Call, entries: Sequence[Hop]) -> tuple[Call, Sequence[Hop]]:
    """A named list in SystemDS's order, as its library takes some entries by position."""
    if not call.names or None in call.names:
        return call, entries
    from foretell.ops.frames.java_hash import hash_map_order

    order = hash_map_order([label.name for label in call.names if label])
    operands = tuple(call.operands[at] for at in order)
    names = tuple(call.names[at] for at in order)
    return call._replace(operands=operands, names=names), [entries[at] for at in order]


def list_of(body: BodyBuilder, call: Call, entries: Sequence[Hop]) -> Hop:
    names: dict[str, None] = {}
    for label, operand in zip(call.names, call.operands, strict=True):
        if (label is None) != (call.names[0] is None):
            message = "name either all the entries of a list or none"
            raise ScriptError(message, (label or operand).span.location())
        if label is not None:
            if label.name in names:
                raise ScriptError(f"the name {label.name} is used twice", label.span.location())
            names[label.name] = None
    inputs = (literal(",".join(names) or None, call.span), *entries)
    return body.operation(
        "<list>", inputs, Origin(call.span, (None, *[x.span for x in call.operands]))
    )
