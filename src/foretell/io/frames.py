"""Gives a frame's columns their types, and converts them to text for text formats."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from foretell.errors import ScriptError
from foretell.io.arrow import bytes_of, from_numpy, string
from foretell.io.matrices import require_room
from foretell.io.source import Source, quoted
from foretell.io.text.output import spell_doubles
from foretell.ir.info import ELEMENT_BYTES, Scalar
from foretell.ops.frame_columns import element_as, map_distinct
from foretell.ops.frame_schema import (
    BYTES_FOR_A_COLUMN,
    MOST_COLUMNS,
    arrow_type,
    default_names,
    notes_of,
    type_name,
    type_names,
    with_notes,
)
from foretell.ops.spellings import decimal_hint, parse_number
from foretell.ops.storage import dense
from foretell.ops.values import Matrix, Value
from foretell.support.lazy import np, pa, pc


def require_frame_room(
    source: Source, rows: int, cols: int, element_bytes: int = ELEMENT_BYTES
) -> None:
    if cols > MOST_COLUMNS:
        raise source.error(f"a frame may have {MOST_COLUMNS:,} columns, found {cols:,}")
    require_room(source, rows, cols, cols * (rows * element_bytes + BYTES_FOR_A_COLUMN))


def frame_of_matrix(matrix: Matrix, source: Source) -> Value:
    require_frame_room(source, *map(int, matrix.shape))
    columns = [from_numpy(column) for column in dense(matrix).T]
    return pa.Table.from_arrays(columns, default_names(len(columns)))


def stated_types(source: Source, cols: int) -> tuple[str, ...] | None:
    """The types of the chosen columns. A `.mtd`'s schema covers all, and is left to the format."""
    options = source.options
    schema = None if options.columns and "schema" in options.stored else options.schema
    if schema is None or len(schema) == cols:
        return schema
    if len(schema) == 1:
        return schema * cols
    says = source.who_says("schema")
    raise source.error(f"{says} has a schema of {len(schema)} columns, found {cols}")


def with_schema(frame: Value, source: Source, first_row: int = 0) -> Value:
    """The frame with the types that the options state, if they do."""

    def place(col: int, row: int) -> str:
        return f"{source.path}, row {first_row + row + 1}, column {col + 1}"

    return with_types(frame, stated_types(source, frame.num_columns), place)


def with_types(
    frame: Value, types: Sequence[str] | None, place: Callable[[int, int], str]
) -> Value:
    """Casts the columns. `place` describes a column and a row for an error message."""
    if not types or list(types) == type_names(frame):
        return frame
    columns = [
        _converted(column, name, partial(place, at))
        for at, (column, name) in enumerate(zip(frame.columns, types, strict=True))
    ]
    converted = pa.Table.from_arrays(columns, frame.column_names)
    return with_notes(converted, map(notes_of, frame.schema))


def _converted(column: Any, name: str, place: Callable[[int], str]) -> Any:
    if type_name(column.type) == name:
        return column
    texts = spell_column(column)
    if not _may_mislead_arrow(texts):
        with suppress(pa.ArrowInvalid):
            return pc.cast(texts, arrow_type(name))

    def convert(text: str) -> Scalar | None:
        try:
            return element_as(text, name)
        except ValueError:
            where = place(pc.index(texts, string(text)).as_py())
            hint = decimal_hint(text) * (parse_number(text) is None)
            raise ScriptError(f"{where}: expected {name}, found {quoted(text)}{hint}") from None

    return map_distinct(texts, convert, name)


def _may_mislead_arrow(texts: Any) -> bool:
    """Whether Arrow might accept bad text: nan(anything), or 0xFFFFFFFF, which it reads as -1."""
    contents = (bytes_of(chunk) for chunk in texts.chunks if len(chunk))
    return any(mark in content for content in contents for mark in b"xX(")


def spell_column(column: Any) -> Any:
    """The values as strings in Java's format, with null for a missing value."""
    if not pa.types.is_floating(column.type):
        return pc.cast(column, pa.string())
    if column.type == pa.float32():  # through its own shortest text
        column = pc.cast(pc.cast(column, pa.string()), pa.float64())
    texts = spell_doubles(np.asarray(column.fill_null(0)))
    return pc.if_else(pc.is_valid(column), texts, string(None))
