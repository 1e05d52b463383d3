"""The column types of a frame: DML's names for them, and Arrow's.

A frame is a `pyarrow.Table` whose columns have these types. Null is a missing value.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from foretell.errors import ScriptError, suggestion

BYTES_FOR_A_COLUMN = 2000
"""The overhead of Arrow's and Python's objects for one column, while a frame is built."""
MOST_COLUMNS = 1_000_000

_ARROW_ALIASES = {
    "STRING": "string",
    "FP64": "double",
    "FP32": "float",
    "INT64": "int64",
    "INT32": "int32",
    "BOOLEAN": "bool",
}
_TYPE_NAMES = {alias: name for name, alias in _ARROW_ALIASES.items()}
_SPELLINGS = {
    **{name: name for name in _ARROW_ALIASES},
    "DOUBLE": "FP64",
    "FLOAT": "FP32",
    "INT": "INT64",
    "INTEGER": "INT64",
    "LONG": "INT64",
    "UINT8": "INT32",
    "BOOL": "BOOLEAN",
    "CHARACTER": "STRING",
    "HASH32": "STRING",
    "HASH64": "STRING",
    "UNKNOWN": "STRING",
    "*": "STRING",
}


def canonical_type_name(spelling: str) -> str:
    """FP64 for "double", and so on."""
    name = _SPELLINGS.get(spelling.strip().upper())
    if name is None:
        hint = suggestion(spelling, _ARROW_ALIASES) or f"; use {', '.join(_ARROW_ALIASES)}"
        raise ScriptError(f'"{spelling}" is not a column type{hint}')
    return name


def arrow_type(spelling: str) -> Any:
    import pyarrow

    return pyarrow.type_for_alias(_ARROW_ALIASES[canonical_type_name(spelling)])


def type_name(column_type: Any) -> str:
    """DML's name for an Arrow type that a frame may hold."""
    return _TYPE_NAMES[str(column_type)]


def type_names(frame: Any) -> list[str]:
    return [type_name(column_type) for column_type in frame.schema.types]


def default_names(count: int) -> list[str]:
    return [f"C{number}" for number in range(1, count + 1)]


def filled_names(names: Iterable[str]) -> list[str]:
    """The names, with the default for each that is empty."""
    return [name or f"C{number}" for number, name in enumerate(names, 1)]


class ColumnNotes(NamedTuple):
    """What a transform's metadata frame holds beside a column's elements, in its Arrow field."""

    code_count: int | None = None
    replacement: str | None = None
    """The value to impute."""


NO_NOTES = ColumnNotes()
_NOTE_KEYS = (b"ND", b"MV")


def notes_of(field: Any) -> ColumnNotes:
    count, replacement = map((field.metadata or {}).get, _NOTE_KEYS)
    return ColumnNotes(
        int(count) if count and count.isdigit() else None,
        None if replacement is None else replacement.decode(errors="replace"),
    )


def with_notes(frame: Any, notes: Iterable[ColumnNotes]) -> Any:
    import pyarrow

    notes = list(notes)
    if all(note == NO_NOTES for note in notes):
        return frame
    fields = []
    for field, note in zip(frame.schema, notes, strict=True):
        present = {key: str(x) for key, x in zip(_NOTE_KEYS, note, strict=True) if x is not None}
        fields.append(field.with_metadata(present) if present else field)
    return pyarrow.Table.from_arrays(frame.columns, schema=pyarrow.schema(fields))
