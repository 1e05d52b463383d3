"""Printing, stopping and the clock."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

from foretell.errors import ScriptError
from foretell.ir.info import INTEGER, NOTHING, STRING, ElementType, Info
from foretell.ops.language.value_text import TextStyle, most_characters, value_text
from foretell.ops.number_text import format_scalar
from foretell.ops.operator import Context, Effect, Operator
from foretell.ops.parameters import ANY, FLAG, SCALAR, TEXT, WHOLE, OperandError, Parameter
from foretell.ops.values import Value, is_scalar
from foretell.ops.work import Pace, Work, no_work

_DEFAULT_STYLE = TextStyle()
_MOST_DECIMALS = 340
_USUAL_ELEMENT_LENGTH = 6
_WIDEST_FIELD = 10_500
"""A width or a precision has up to four digits."""


def _text_cost(rows: int, cols: int, value: Info) -> Work:
    elements = min(value.max_rows, rows) * min(value.max_cols, cols)
    pieces_and_whole = 2 * elements * _USUAL_ELEMENT_LENGTH * value.has_elements
    return Work(elements, 0, pieces_and_whole, Pace.FORMAT, claims=True)


def _printed_length(lengths: Sequence[float], *operands: Info) -> float:
    texts = [most_characters(*x, _DEFAULT_STYLE) for x in zip(operands, lengths, strict=True)]
    if len(texts) < 2:
        return sum(texts)
    template = operands[0].value
    fields = lengths[0] / 2 if template is None else template.count("%")
    return texts[0] + fields * (max(texts[1:]) + _WIDEST_FIELD)


def _shown_length(lengths: Sequence[float], target: Info, *options: Info) -> float:
    """Bounds the length of `toString`. An option that is not yet known is taken at its largest."""
    largest: Sequence[Any] = (math.inf, math.inf, _MOST_DECIMALS, True, None, None)
    style = TextStyle(
        *[y if x.value is None else x.value for x, y in zip(options, largest, strict=True)]
    )
    if style.sep is None or style.linesep is None:
        return math.inf
    return most_characters(target, lengths[0], style)


def _print_rule(first: Info = NOTHING, *others: Info) -> Info:
    if others and (
        first.has_elements or first.element_type not in (ElementType.STRING, ElementType.UNKNOWN)
    ):
        raise OperandError("with several arguments print needs a format first, but got {0}")
    return NOTHING


def _print(context: Context, first: Value = "", *others: Value) -> None:
    if not others:
        context.print(value_text(first, _DEFAULT_STYLE))
        return
    from foretell.ops.language.java_format import java_format

    if "%" not in first:
        context.warn("print's first argument has no %, so the others are not shown; join with +")
    scalars = [x if is_scalar(x) else value_text(x, _DEFAULT_STYLE) for x in others]
    context.print(java_format(first, scalars))


PRINT = Operator(
    name="print",
    parameters=(Parameter("x", ANY, ""),),
    variadic=True,
    rule=_print_rule,
    kernel=_print,
    text_length=_printed_length,
    cost=lambda _, first=NOTHING, *others: _text_cost(*_DEFAULT_STYLE[:2], first),
    effect=Effect.ACTS,
    needs_context=True,
    self_checking=True,
    shown_as=("u(print)", "print"),
)


def _to_string_rule(target: Info, rows: Info, cols: Info, decimal: Info, *_: Info) -> Info:
    for position, count in enumerate((rows, cols), 1):
        if count.value is not None and count.value < 0:
            raise OperandError(f"toString cannot show {{{position}}} rows or columns")
    if decimal.value is not None and not 0 <= decimal.value <= _MOST_DECIMALS:
        raise OperandError(f"toString shows 0 to {_MOST_DECIMALS} decimals, not {{3}}")
    return STRING


TO_STRING = Operator(
    name="toString",
    parameters=(
        Parameter("target"),
        *map(Parameter, TextStyle._fields, (WHOLE, WHOLE, WHOLE, FLAG, TEXT, TEXT), _DEFAULT_STYLE),
    ),
    rule=_to_string_rule,
    text_length=_shown_length,
    kernel=lambda target, *style: value_text(target, TextStyle(*style)),
    cost=lambda _, target, rows, cols, *style: _text_cost(
        rows.value or target.max_rows, cols.value or target.max_cols, target
    ),
    shown_as=("TOSTRING", "toString"),
)


def _stop(message: Value) -> None:
    raise ScriptError(format_scalar(message))


def _assert(condition: Value) -> None:
    if type(condition) not in (bool, int, float):
        raise TypeError(type(condition))
    if not condition:
        raise OperandError("assertion failed: {0}")


STOP = Operator(
    name="stop",
    parameters=(Parameter("message", SCALAR, "stopped"),),
    rule=lambda _: NOTHING,
    kernel=_stop,
    cost=no_work,
    effect=Effect.ACTS,
    shown_as=("u(stop)", "stop"),
)
ASSERT = Operator(
    name="assert",
    parameters=(Parameter("condition", FLAG),),
    rule=lambda _: NOTHING,
    kernel=_assert,
    self_checking=True,
    cost=no_work,
    effect=Effect.ACTS,
    shown_as=("u(assert)", "assert"),
)
TIME = Operator(
    name="time",
    parameters=(),
    rule=lambda: INTEGER,
    kernel=time.perf_counter_ns,
    cost=no_work,
    effect=Effect.OBSERVES,
    is_barrier=True,
    self_checking=True,
    shown_as=("dg(time)", "time"),
)
