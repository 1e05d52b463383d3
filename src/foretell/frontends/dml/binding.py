"""Matches the arguments of a call to parameters."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from foretell.errors import ScriptError, suggestion
from foretell.frontends.dml.syntax import Call


def bind(
    call: Call,
    parameters: Sequence[str],
    required: Collection[str],
    by_position: Sequence[str],
) -> dict[str, int]:
    """For each parameter that is given, the position of its argument."""
    bound: dict[str, int] = {}
    after_named = False
    for position, (label, operand) in enumerate(zip(call.names, call.operands, strict=True)):
        place = (label or operand).span
        if label is not None:
            name, after_named = label.name, True
            if name not in parameters:
                hint = suggestion(name, parameters) or f"; it has {', '.join(parameters) or 'none'}"
                raise ScriptError(f"{call.name} has no parameter {name}{hint}", place.location())
        elif position >= len(by_position):
            count = f"{len(by_position)} argument{'s' * (len(by_position) != 1)}"
            message = f"{call.name} takes at most {count}, but got {len(call.operands)}"
            raise ScriptError(message, place.location())
        else:
            name = by_position[position]
            if after_named and name in bound:
                raise ScriptError("after a named argument, name this one too", place.location())
        if name in bound:
            raise ScriptError(f"{call.name} is given {name} twice", place.location())
        bound[name] = position
    missing = [name for name in parameters if name in required and name not in bound]
    if missing:
        shown = [name for name in parameters if name in required]
        shown += ["..."] * (len(shown) < len(parameters))
        signature = f"{call.name}({', '.join(shown)})"
        raise ScriptError(
            f"{signature} needs a value for {', '.join(missing)}", call.span.location()
        )
    return bound
