"""`map`: a Java lambda on each element, row, column or pair of elements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from foretell.errors import ScriptError
from foretell.ops.claims import SMALLEST_CLAIM, NoRoomError, claim
from foretell.ops.frame_columns import (
    BYTES_FOR_AN_OBJECT,
    Column,
    Frame,
    as_texts,
    concatenated,
    make_frame,
    map_distinct,
    python_batches,
    python_elements,
    quoted,
    text_column,
)
from foretell.ops.frames import disguised_values, smoothing
from foretell.ops.frames.construction import claim_width
from foretell.ops.frames.java.interpreter import Lambda, compile_lambda
from foretell.ops.frames.java.values import text_of, type_name

_ELEMENTS, _ROWS = 0, 1
_LONGEST_UNCLAIMED = 256
_PROCEDURE = re.compile(r"\s*UtilFunctions\.(\w+)\((.*)\)\s*", re.DOTALL)
_PROCEDURES = {
    "syntacticalPatternDiscovery": disguised_values.replace_outliers,
    "exponentialMovingAverageImputation": smoothing.smooth,
}
"""Calls that may replace the lambda. Each takes the whole frame and its arguments as text."""


def _procedure(source: str) -> re.Match[str] | None:
    match = _PROCEDURE.fullmatch(source)
    return match if match and match[1] in _PROCEDURES else None


def parameter_count(source: str) -> int:
    """Raises for a lambda that cannot run on any frame."""
    if _procedure(source):
        return 1
    try:
        count = compile_lambda(source).parameters
    except ScriptError as error:
        raise ScriptError(f"map cannot use the lambda {quoted(source)}: {error.message}") from None
    if count > 2:
        raise ScriptError(f"map takes a lambda of one or two parameters, not {count}")
    return count


def keeps_to_a_row(source: str, margin: int) -> bool:
    """Whether each row of the result depends only on the same row of the frame."""
    return margin in (_ELEMENTS, _ROWS) and not _procedure(source) and parameter_count(source) == 1


def map_frame(frame: Frame, source: str, margin: int) -> Frame:
    if match := _procedure(source):
        return _PROCEDURES[match[1]](frame, match[2])
    function = compile_lambda(source)
    texts = [as_texts(column) for column in frame.columns]
    try:
        return make_frame(_mapped(function, texts, margin), frame.num_rows)
    except UnicodeEncodeError:
        raise ScriptError("the lambda of map gave half of a surrogate pair") from None


def _mapped(function: Lambda, columns: list[Column], margin: int) -> list[Column]:
    if function.parameters == 2:
        return _pairwise(function, python_elements(columns[0]))
    if margin == _ELEMENTS:
        return [
            map_distinct(x, lambda element: _text(function, element), "STRING") for x in columns
        ]
    if margin != _ROWS:
        return [text_column(_texts(function, python_elements(column))) for column in columns]
    parts = [[text_column([])] for _ in columns]
    for elements in zip(*map(python_batches, columns), strict=True):
        rows = [_texts(function, list(map(text_of, row))) for row in zip(*elements, strict=True)]
        for at, part in enumerate(parts):
            part.append(text_column([row[at] for row in rows]))
    return list(map(concatenated, parts))


def _pairwise(function: Lambda, elements: list[str | None]) -> list[Column]:
    """Only the elements above the diagonal are computed; the others are 0.0."""
    claim_width("map", len(elements))

    def column(at: int, y: str | None) -> Column:
        above = ["0.0" if x is None or y is None else _text(function, x, y) for x in elements[:at]]
        return text_column(above + ["0.0"] * (len(elements) - at))

    return [column(at, element) for at, element in enumerate(elements)]


def _failure(arguments: Sequence[Any], error: Exception) -> ScriptError:
    shown = [x if isinstance(x, str) else f"[{', '.join(map(text_of, x[:20]))}]" for x in arguments]
    reason = error.message if isinstance(error, ScriptError) else str(error)
    return ScriptError(f"the lambda of map failed on {' and '.join(map(quoted, shown))}: {reason}")


def _text(function: Lambda, *arguments: str) -> str | None:
    try:
        result = function.evaluate(arguments)
        text = None if result is None else text_of(result)
    except NoRoomError:
        raise
    except (ScriptError, ArithmeticError) as error:
        raise _failure(arguments, error) from None
    if text and len(text) > _LONGEST_UNCLAIMED:  # for the next text, as a whole batch is held
        claim(max(len(text), SMALLEST_CLAIM))
    return text


def _texts(function: Lambda, elements: list[Any]) -> list[str | None]:
    claim(2 * len(elements) * BYTES_FOR_AN_OBJECT)
    try:
        results = function.evaluate([elements])
        if type(results) is not list:
            raise ScriptError(f"with a margin it must give an array, not {type_name(results)}")
        if len(results) != len(elements):
            raise ScriptError(f"it must give {len(elements)} values, not {len(results)}")
        return [None if result is None else text_of(result) for result in results]
    except NoRoomError:
        raise
    except (ScriptError, ArithmeticError) as error:
        raise _failure([elements], error) from None
