"""Turns what a user asks of a pilot into the inputs that it runs on."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from foretell.api.inputs import input_info, to_input
from foretell.errors import NoValueError, UsageError, suggestion
from foretell.execution.executable import Executable
from foretell.execution.pilots.attempts import limit_of
from foretell.execution.pilots.trials import Confine, Pilot
from foretell.frontends.dml.sources import argument_value
from foretell.ir.info import Kind, Scalar, constant
from foretell.ir.spans import Source
from foretell.ops.values import Value

_COMMENT_OR_ARGUMENT = re.compile(
    r"""\#.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
    r"""|\$(\w+)(?:\s*,\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*\))?"""
)


def arguments_in(script: Source) -> dict[str, Scalar | None]:
    """The arguments that a script uses, with the numbers that `ifdef` gives them."""
    found: dict[str, Scalar | None] = {}
    for name, default in _COMMENT_OR_ARGUMENT.findall(script.text):
        if name and found.get(f"${name}") is None:
            found[f"${name}"] = argument_value(default) if default else None
    return found


def pilot_for(
    asked: object,
    given: Mapping[str, Any],
    kinds: Mapping[str, Kind | None],
    defaults: Mapping[str, Scalar | None],
    program_for: Callable[[Mapping[str, Value]], Executable],
    time_limit: float | None,
    unguarded: bool,
) -> Pilot:
    """The pilot that the user asked for. `given` has the inputs, and the arguments with a `$`."""
    if asked is not True and not isinstance(asked, Mapping):
        raise UsageError(f"pilot must be True, or map names to smaller values, not {asked!r:.40}")
    limit, confine = limit_of(time_limit), _confiner(unguarded)
    full = {name: constant(x) for name, x in defaults.items()}
    full |= {name: input_info(name, x, kinds.get(name)) for name, x in given.items()}
    small: dict[str, Value] = {}
    for key, value in asked.items() if isinstance(asked, Mapping) else ():
        name = key if key in full else f"${key}"
        if name not in full:
            hint = suggestion(str(key), [x.lstrip("$") for x in full])
            raise UsageError(f"the pilot sets {key}, but the full job does not{hint}")
        small[name] = to_input(name, value, kinds.get(name))
        if name not in given and defaults[name] is None and type(small[name]) in (int, float):
            raise UsageError(f"to scale the pilot's {key}, give its full value too, as {key}=N")
    try:
        others = {
            k: small[k] if k in small else to_input(k, x, kinds.get(k)) for k, x in given.items()
        }
    except NoValueError as error:
        raise NoValueError(f"a pilot needs real data, and {error.message}") from None
    return Pilot(full, small, others, program_for, confine, limit)


def _confiner(unguarded: bool) -> Confine:
    from foretell.frontends.scripts import sandbox

    if not unguarded and (reason := sandbox.missing_support()) is not None:
        raise UsageError(
            f"a pilot could change files here, as {reason}. If the job writes nothing, or its "
            "output does not matter, use --unguarded (unguarded=True)"
        )
    return lambda scratch, keep: sandbox.confine(scratch, keep=keep, enforce=not unguarded)
