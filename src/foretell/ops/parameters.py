"""Signatures: what each parameter of an operator accepts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.ir.info import (
    ANY_MATRIX,
    ANY_SCALAR,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    STRING,
    UNKNOWN,
    ElementType,
    Info,
    Kind,
    constant,
)
from foretell.ops.values import Value

REQUIRED: Any = object()


class OperandError(ScriptError):
    """An error whose message names operands as {0}, {1}...

    Each becomes the user's own expression with its size or value, such as `X (3 x 2)`. For a
    message that quotes the user's text, raise a plain ScriptError.
    """


class Accepts(NamedTuple):
    description: str
    kinds: frozenset[Kind]
    assumed: Info = UNKNOWN
    """The info that a rule gets for an operand of unknown kind."""
    element_types: frozenset[ElementType] = frozenset(ElementType)
    convert: Callable[[Any], Value] | None = None
    """Applied to a scalar before the rule and the kernel see it."""


def _whole_number(number: float) -> int:
    if not math.isfinite(number):
        raise ValueError
    return int(number)


_SCALARS = frozenset({Kind.SCALAR})
_NUMBERS = frozenset(ElementType) - {ElementType.STRING}

ANY = Accepts("a value", frozenset(Kind) - {Kind.NOTHING, Kind.RESULTS})
MATRIX = Accepts("a matrix", frozenset({Kind.MATRIX}), ANY_MATRIX)
FRAME = Accepts("a frame", frozenset({Kind.FRAME}), Info(Kind.FRAME))
LIST = Accepts("a list", frozenset({Kind.LIST}), Info(Kind.LIST))
SCALAR = Accepts("a scalar", _SCALARS, ANY_SCALAR)
NUMBER = Accepts("a number", _SCALARS, DOUBLE, _NUMBERS, float)
WHOLE = Accepts("a finite number", _SCALARS, INTEGER, _NUMBERS, _whole_number)
"""Truncated to an integer."""
FLAG = Accepts("TRUE or FALSE", _SCALARS, BOOLEAN, _NUMBERS, bool)
TEXT = Accepts("a string", _SCALARS, STRING, frozenset({ElementType.STRING, ElementType.UNKNOWN}))
NUMERIC = Accepts("a number or a matrix", frozenset({Kind.SCALAR, Kind.MATRIX}), UNKNOWN, _NUMBERS)


class Parameter(NamedTuple):
    name: str
    accepts: Accepts = ANY
    default: Any = REQUIRED
    """If the default is None, an omitted argument is None to a kernel and `NOTHING` to a rule."""

    def admit(self, operand: Info, position: int, owner: str) -> Info:
        """The operand as a rule sees it: checked, converted, and with its kind filled in."""
        accepts = self.accepts
        if operand.kind is Kind.UNKNOWN:
            return accepts.assumed
        if operand.is_absent and self.default is None:
            return operand
        try:
            if operand.kind not in accepts.kinds:
                raise ValueError
            if not operand.is_scalar:
                return operand
            if operand.element_type not in accepts.element_types:
                raise ValueError
            if accepts.convert is None:
                return operand
            known = operand.value is not None
            return constant(accepts.convert(operand.value)) if known else accepts.assumed
        except ValueError:
            role = f" for {self.name}" if len(self.name) > 1 else ""
            hint = "; convert it with as.matrix" * (
                operand.is_frame and Kind.MATRIX in accepts.kinds
            )
            raise OperandError(
                f"{owner} needs {accepts.description}{role}, but got {{{position}}}{hint}"
            ) from None
