"""Naming, detecting and applying the types of a frame's columns."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from foretell.ir.info import Info
from foretell.ops.claims import has_room
from foretell.ops.frame_columns import (
    Column,
    Frame,
    converted,
    distinct_bytes,
    python_batches,
    text_row,
    with_columns,
)
from foretell.ops.frame_family import X, per_element, require_entry_per_column, same_shape
from foretell.ops.frame_schema import canonical_type_name, type_name, type_names
from foretell.ops.frames.construction import texts_in
from foretell.ops.number_text import parse_double, parse_integer
from foretell.ops.operator import Operator
from foretell.ops.parameters import FRAME, Parameter
from foretell.ops.partition import PartitionRule, by_first_operand, unsplittable
from foretell.ops.values import frame_info
from foretell.ops.work import Pace, no_work
from foretell.support.lazy import np, pa, pc

_NARROWEST_FIRST = ("BOOLEAN", "INT32", "INT64", "FP32", "FP64")
_BOOLEAN = r"t|f|true|false|[01](\.0+)?"
_NOT_FINITE = r"[+-]?(inf|infinity|nan)"
# SystemDS's bounds for FP32: any short text, or a longer one of a moderate size.
_SHORT_TEXT, _LONG_TEXT, _MODERATE = 7, 13, (1e-5, 1e4)


def _is_exact_in_fp32(number: float) -> bool:
    """Whether FP32 gives back the same digits."""
    with np.errstate(over="ignore"):
        return not math.isfinite(number) or float(str(np.float32(number))) == number


def _integer_type(number: int) -> str:
    return "INT32" if -(2**31) <= number < 2**31 else "INT64"


def type_of_text(text: str) -> str:
    word = text.strip().lower()
    if re.fullmatch(_BOOLEAN, word):
        return "BOOLEAN"
    if (whole := parse_integer(re.sub(r"\.0+$", "", word))) is not None:
        return _integer_type(whole)
    if re.fullmatch(_NOT_FINITE, word):
        return "FP32"
    number = parse_double(word)
    if number is None:
        return "CHARACTER" if len(text) == 1 else "STRING"
    is_short = len(word.lstrip("-")) <= _SHORT_TEXT
    is_moderate = len(word) < _LONG_TEXT and _MODERATE[0] <= number < _MODERATE[1]
    return "FP32" if (is_short or is_moderate) and _is_exact_in_fp32(number) else "FP64"


def _type_of_double(number: float) -> str:
    if number in (0, 1):
        return "BOOLEAN"
    if number.is_integer() and abs(number) < 2**63:
        return _integer_type(int(number))
    return "FP32" if _is_exact_in_fp32(number) else "FP64"


def _filled_elements(column: Column) -> Iterator[Any]:
    return (x for batch in python_batches(column) for x in batch if x is not None and x != "")


def _narrowest_type(column: Column) -> str:
    is_text = pa.types.is_string(column.type)
    if not is_text and column.type != pa.float64():
        return type_name(column.type)
    distinct = pc.unique(column) if has_room(distinct_bytes(column)) else column
    type_of: Callable[..., str] = type_of_text if is_text else _type_of_double
    found, fit_in_fp32 = set(), True
    for value in _filled_elements(distinct):
        kind = type_of(value)
        if kind in ("STRING", "CHARACTER"):
            return (
                "CHARACTER"
                if all(len(text) == 1 for text in _filled_elements(distinct))
                else "STRING"
            )
        found.add(kind)
        if kind.startswith("INT"):
            fit_in_fp32 = fit_in_fp32 and _is_exact_in_fp32(float(value))
    widest = max(found, key=_NARROWEST_FIRST.index, default=type_name(column.type))
    return "FP64" if widest == "FP32" and not fit_in_fp32 else widest


def stated_types(schema: Frame) -> list[str]:
    return [canonical_type_name(text) for text in texts_in(schema, "a schema")]


def with_schema(
    name: str, kernel: Callable[[Frame, list[str]], Frame], partition: PartitionRule = unsplittable
) -> Operator:
    """An operator on a frame and a row of type names."""

    def rule(frame: Info, schema: Info) -> Info:
        require_entry_per_column(name, frame, schema)
        return same_shape(frame)

    return Operator(
        name=name,
        parameters=(X, Parameter("schema", FRAME)),
        rule=rule,
        kernel=lambda frame, schema: kernel(frame, stated_types(schema)),
        cost=per_element(pace=Pace.PARSE),
        partition=partition,
    )


def _apply_schema(frame: Frame, types: list[str]) -> Frame:
    return with_columns(frame, list(map(converted, frame.columns, types, frame.column_names)))


APPLY_SCHEMA = with_schema("applySchema", _apply_schema, by_first_operand())
DETECT_SCHEMA = Operator(
    name="detectSchema",
    parameters=(X,),
    rule=lambda frame: frame_info(1, frame.cols),
    kernel=lambda frame: text_row(map(_narrowest_type, frame.columns)),
    cost=per_element(10, Pace.PARSE),
    shown_as=("u(detectSchema)", "detectSchema"),
)
TYPE_OF = Operator(
    name="typeof",
    aliases=("typeOf",),
    parameters=(X,),
    rule=lambda frame: frame_info(1, frame.cols),
    kernel=lambda frame: text_row(type_names(frame)),
    cost=no_work,
    shown_as=("u(typeOf)", "typeOf"),
)
