"""Rewrites an operator's error so that it names the user's source line and expressions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from foretell.errors import ForetellError, ScriptError
from foretell.ir.info import Info
from foretell.ir.spans import Origin, Span
from foretell.ops.number_text import format_scalar
from foretell.ops.parameters import OperandError

_LONGEST_VALUE = 40


def located(error: ForetellError, origin: Origin, operands: Sequence[Info]) -> ForetellError:
    """The error with its source location, and with {0}, {1}... replaced by the operands."""
    if error.location is not None:
        return error
    if isinstance(error, OperandError):

        def name(match: re.Match[str]) -> str:
            at = int(match[1])
            if at >= len(operands):
                return match[0]
            return _operand(
                origin.operands[at] if at < len(origin.operands) else None, operands[at]
            )

        kind = ScriptError if type(error) is OperandError else type(error)
        error = kind(re.sub(r"\{(\d+)\}", name, error.message))
    error.location = origin.span.location()
    return error


def _operand(span: Span | None, info: Info) -> str:
    detail = str(info)
    if isinstance(info.value, str):
        cut = "..." if len(info.value) > _LONGEST_VALUE else ""
        detail = f'"{info.value[:_LONGEST_VALUE]}{cut}"'
    elif info.value is not None:
        detail = format_scalar(info.value)
    if span is None:
        return detail if info.value is not None else f"a {detail}"
    return detail if span.text() == detail else f"{span.text()} ({detail})"
