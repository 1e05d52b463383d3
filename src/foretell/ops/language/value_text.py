"""Matrices, frames and lists as `toString` shows them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

from foretell.ir.info import Info
from foretell.ops.claims import claim
from foretell.ops.frame_schema import type_names
from foretell.ops.number_text import LONGEST_NUMBER, format_double, format_scalar, joined_text
from foretell.ops.storage import dense
from foretell.ops.values import ListValue, Matrix, Value, is_frame, is_matrix, is_scalar, is_sparse

_DOUBLE_DIGITS = 15
_LONGEST_WHOLE_PART = 311
"""The characters in the largest double's whole part, with its sign and the point."""
_ELEMENTS_IN_A_PIECE = 2**13
_BYTES_FOR_A_SHOWN_ELEMENT = 150


class TextStyle(NamedTuple):
    rows: int = 100
    cols: int = 100
    decimal: int = 3
    sparse: bool = False
    sep: str = " "
    linesep: str = "\n"


def value_text(value: Value, style: TextStyle) -> str:
    if is_scalar(value):
        return format_scalar(value)
    if isinstance(value, ListValue):
        entries = [
            (", " * (at > 0), _heading(x), value_text(x, style)) for at, x in enumerate(value.items)
        ]
        return joined_text(["List containing:\n[", *chain.from_iterable(entries), "]"])
    if is_frame(value):
        return frame_text(value, value.num_rows, style)
    return joined_text(list(_matrix_pieces(value, style)))


def frame_text(frame: Value, all_rows: int, style: TextStyle) -> str:
    """`frame` need only have the rows that are shown."""
    return joined_text(list(_frame_pieces(frame, all_rows, style)))


def _heading(entry: Value) -> str:
    return "\nMatrix:\n" if is_matrix(entry) else "\n" if is_frame(entry) else ""


def element_text(element: float, decimals: int) -> str:
    if not math.isfinite(element):
        return format_double(element)
    if decimals <= _DOUBLE_DIGITS and abs(element) < 10 ** (_DOUBLE_DIGITS - decimals):
        return f"{element + 0.0:.{decimals}f}"
    from decimal import Decimal

    # Past a double's precision Java pads the shortest digits with zeros.
    return f"{Decimal(repr(element + 0.0)):.{decimals}f}"


def _lines(lines: Iterable[Sequence[str]], style: TextStyle, end: str | None = None) -> str:
    ending = style.linesep if end is None else end
    return joined_text([joined_text(line, style.sep) + ending for line in lines])


def _matrix_pieces(matrix: Matrix, style: TextStyle) -> Iterator[str]:
    """The text in small pieces, as each element becomes a Python object on the way."""
    rows, cols = min(matrix.shape[0], style.rows), min(matrix.shape[1], style.cols)
    width = max(1, cols if style.sparse and is_sparse(matrix) else min(cols, _ELEMENTS_IN_A_PIECE))
    height = max(1, _ELEMENTS_IN_A_PIECE // width)
    for top, left in product(range(0, rows, height), range(0, max(cols, 1), width)):
        shown = matrix[top : min(rows, top + height), left : min(cols, left + width)]
        claim(shown.size * _BYTES_FOR_A_SHOWN_ELEMENT)
        if style.sparse:
            down, across = shown.nonzero()
            values = shown[down, across].tolist() if len(down) else []
            elements = zip(down + top + 1, across + left + 1, values, strict=True)
            yield _lines(
                ([str(i), str(j), element_text(x, style.decimal)] for i, j, x in elements), style
            )
        else:
            lines = ([element_text(x, style.decimal) for x in row] for row in dense(shown).tolist())
            yield _lines(lines, style, style.sep if left + width < cols else None)


def _frame_pieces(frame: Value, all_rows: int, style: TextStyle) -> Iterator[str]:
    from foretell.ops.frame_columns import as_texts, python_elements

    def spelled(column: Value, type_name: str) -> list[str]:
        elements = python_elements(as_texts(column) if type_name == "FP32" else column)
        return [_frame_element_text(element, style.decimal) for element in elements]

    shown = frame.select(range(min(style.cols, frame.num_columns))).slice(0, style.rows)
    types, size = type_names(shown), f"# FRAME: nrow = {all_rows}, ncol = {frame.num_columns}"
    yield _lines([[size], ["#", *shown.column_names], ["#", *types]], style)
    height = max(1, _ELEMENTS_IN_A_PIECE // max(1, len(types)))
    for top in range(0, shown.num_rows, height):
        columns = shown.slice(top, height).columns
        yield _lines(zip(*map(spelled, columns, types), strict=True), style)


def most_characters(value: Info, strings: float, style: TextStyle) -> float:
    """Bounds the length of a value's text. `strings` bounds that of the strings in it."""
    if value.is_frame:
        return math.inf  # its columns' names may have any length
    if value.items is not None:
        return strings + sum(most_characters(x, 0, style) + LONGEST_NUMBER for x in value.items)
    if not value.is_matrix:
        return strings + LONGEST_NUMBER
    rows, cols = min(value.max_rows, style.rows), min(value.max_cols, style.cols)
    gaps = 2 * len(style.sep) + len(style.linesep) + 2 * LONGEST_NUMBER * style.sparse
    return rows * max(cols, 1) * (_LONGEST_WHOLE_PART + style.decimal + gaps)


def _frame_element_text(element: Value, decimals: int) -> str:
    if element is None:
        return "null"
    return element_text(element, decimals) if type(element) is float else format_scalar(element)
