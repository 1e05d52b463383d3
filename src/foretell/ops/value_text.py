"""Matrices, frames and lists as `toString` shows them."""

from __future__ import annotations

import math
from typing import NamedTuple

from foretell.ops.frame_schema import type_names
from foretell.ops.number_text import format_double, format_scalar
from foretell.ops.storage import dense
from foretell.ops.values import ListValue, Matrix, Value, is_frame, is_matrix, is_scalar

_DOUBLE_DIGITS = 15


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
        entries = ", ".join([_heading(item) + value_text(item, style) for item in value.items])
        return f"List containing:\n[{entries}]"
    return (
        frame_text(value, value.num_rows, style) if is_frame(value) else _matrix_text(value, style)
    )


def _heading(entry: Value) -> str:
    return "\nMatrix:\n" if is_matrix(entry) else "\n" if is_frame(entry) else ""


def cell_text(cell: float, decimals: int) -> str:
    if not math.isfinite(cell):
        return format_double(cell)
    if decimals <= _DOUBLE_DIGITS and abs(cell) < 10 ** (_DOUBLE_DIGITS - decimals):
        return f"{cell + 0.0:.{decimals}f}"
    from decimal import Decimal

    # Past a double's precision Java pads the shortest digits with zeros.
    return f"{Decimal(repr(cell + 0.0)):.{decimals}f}"


def _matrix_text(matrix: Matrix, style: TextStyle) -> str:
    shown = matrix[: style.rows, : style.cols]
    if style.sparse:
        rows, cols = shown.nonzero()
        cells = zip(
            rows + 1, cols + 1, shown[rows, cols].tolist() if len(rows) else [], strict=True
        )
        lines = [[str(row), str(col), cell_text(cell, style.decimal)] for row, col, cell in cells]
    else:
        lines = [[cell_text(cell, style.decimal) for cell in row] for row in dense(shown).tolist()]
    return "".join(style.sep.join(line) + style.linesep for line in lines)


def frame_text(frame: Value, all_rows: int, style: TextStyle) -> str:
    """`frame` need only have the rows that are shown."""
    from foretell.ops.frames.columns import as_texts

    def spelled(column: Value, type_name: str) -> list[str]:
        cells = (as_texts(column) if type_name == "FP32" else column).to_pylist()
        return [_frame_cell_text(cell, style.decimal) for cell in cells]

    shown = frame.select(range(min(style.cols, frame.num_columns))).slice(0, style.rows)
    types = type_names(shown)
    lines = [
        [f"# FRAME: nrow = {all_rows}, ncol = {frame.num_columns}"],
        ["#", *shown.column_names],
        ["#", *types],
        *zip(*map(spelled, shown.columns, types), strict=True),
    ]
    return "".join(style.sep.join(line) + style.linesep for line in lines)


def _frame_cell_text(cell: Value, decimals: int) -> str:
    if cell is None:
        return "null"
    return cell_text(cell, decimals) if type(cell) is float else format_scalar(cell)
