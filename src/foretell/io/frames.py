"""Gives a frame's columns their types, and spells them out for text formats."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from foretell.errors import ScriptError
from foretell.io.arrow import bytes_of, from_numpy, string
from foretell.io.matrices import require_room
from foretell.io.options import Options
from foretell.io.source import Source, quoted
from foretell.io.text.output import spell_doubles
from foretell.io.text.spellings import (
    ambiguous_mark,
    parse_boolean,
    parse_number,
    parse_whole,
    ungrouped,
)
from foretell.ir.info import CELL_BYTES, Scalar
from foretell.lazy import np, pa, pc
from foretell.ops.frame_schema import (
    MOST_COLUMNS,
    arrow_type,
    default_names,
    notes_of,
    type_name,
    with_notes,
)
from foretell.ops.number_text import NA_SPELLINGS
from foretell.ops.storage import dense
from foretell.ops.values import Matrix, Value


def require_frame_room(source: Source, rows: int, cols: int, cell_bytes: int = CELL_BYTES) -> None:
    if cols > MOST_COLUMNS:
        raise source.fault(f"a frame may have {MOST_COLUMNS:,} columns, found {cols:,}")
    require_room(source, rows, cols, rows * cols * cell_bytes)


def frame_of_matrix(matrix: Matrix, source: Source) -> Value:
    require_frame_room(source, *map(int, matrix.shape))
    columns = [from_numpy(column) for column in dense(matrix).T]
    return pa.Table.from_arrays(columns, default_names(len(columns)))


def stated_types(source: Source, cols: int) -> tuple[str, ...] | None:
    """The call's schema is of the chosen columns. A `.mtd`'s is of all, and left to the format."""
    options = source.options
    schema = None if options.columns and "schema" in options.stored else options.schema
    if schema is None or len(schema) == cols:
        return schema
    if len(schema) == 1:
        return schema * cols
    says = source.who_says("schema")
    raise source.fault(f"{says} has a schema of {len(schema)} columns, found {cols}")


def with_schema(
    frame: Value, source: Source, place_of_row: Callable[[int], str] | None = None
) -> Value:
    """The frame with the types that the options state, if they do."""
    types = stated_types(source, frame.num_columns)
    if types is None:
        return frame

    def place(col: int, row: int) -> str:
        where = place_of_row(row) if place_of_row else f"{source.path}, row {row + 1}"
        return f"{where}, column {col + 1}"

    columns = [
        _converted(column, name, source, partial(place, at))
        for at, (column, name) in enumerate(zip(frame.columns, types, strict=True))
    ]
    converted = pa.Table.from_arrays(columns, frame.column_names)
    return with_notes(converted, map(notes_of, frame.schema))


def parse_cell(text: str, column_type: str, decimal: str = ".") -> Scalar | None:
    """None if the text is no value of that type."""
    if column_type == "STRING":
        return text
    if column_type == "BOOLEAN":
        return parse_boolean(text)
    if column_type.startswith("FP"):
        return parse_number(text, decimal)
    whole = parse_whole(text, decimal)
    return None if column_type == "INT32" and whole and not -(2**31) <= whole < 2**31 else whole


def _converted(column: Any, name: str, source: Source, place: Callable[[int], str]) -> Any:
    if type_name(column.type) == name:
        return column
    texts, decimal = spell_column(column), source.options.decimal or "."
    try:
        if (decimal == "." or not name.startswith("FP")) and not _may_mislead_arrow(texts):
            return pc.cast(texts, arrow_type(name))
    except pa.ArrowInvalid:
        pass
    values, reported = [], set()
    for row, text in enumerate(texts.to_pylist()):
        value = None if text is None else parse_cell(text, name, decimal)
        if value is None and text is not None:
            try:
                value, guess = _guessed_cell(text, name, source.options)
            except ScriptError as error:
                raise ScriptError(f"{place(row)}: {error.message}") from None
            if guess not in reported:
                reported.add(guess)
                source.warn(f"{place(row)}: {quoted(text)} is read {guess}")
        values.append(value)
    return pa.array(values, arrow_type(name))


def _guessed_cell(text: str, column_type: str, options: Options) -> tuple[Scalar | None, str]:
    """The value of text that is not spelled plainly, and how it was read."""
    if options.na_strings is None and text in NA_SPELLINGS:
        return None, "as missing; see naStrings"
    decimal = options.decimal or "."
    plain = ungrouped(text, decimal)
    if plain is not None and (value := parse_cell(plain, column_type, decimal)) is not None:
        if options.decimal is None and parse_number(text, ",") is not None:
            raise ScriptError(ambiguous_mark(text))
        return value, "with its digits grouped in thousands"
    hint = '; for decimal commas, pass decimal=","' * ("," in text and decimal == ".")
    raise ScriptError(f"expected {column_type}, found {quoted(text)}{hint}")


def _may_mislead_arrow(texts: Any) -> bool:
    """It takes nan(anything), and hexadecimal integers, with 0xFFFFFFFF as -1."""
    contents = (bytes_of(chunk) for chunk in texts.chunks if len(chunk))
    return any(mark in content for content in contents for mark in b"xX(")


def spell_column(column: Any) -> Any:
    """Strings as Java would spell the values, with null for a missing one."""
    if not pa.types.is_floating(column.type):
        return pc.cast(column, pa.string())
    if column.type == pa.float32():  # by way of its own shortest digits
        column = pc.cast(pc.cast(column, pa.string()), pa.float64())
    texts = spell_doubles(np.asarray(column.fill_null(0)))
    return pc.if_else(pc.is_valid(column), texts, string(None))
