"""What the arguments of `read` or `write`, and a `.mtd` file, say about a file."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.io.format_table import format_named
from foretell.ir.info import EXACT_INTEGERS, ElementType, Kind
from foretell.ops.frame_schema import canonical_type_name
from foretell.ops.number_text import format_scalar, parse_double
from foretell.ops.values import is_scalar

LARGEST_COUNT = EXACT_INTEGERS
"""Indexes are parsed as doubles, which are exact up to here."""
AS_ARRAY = "<array>"
"""The `data_type` by which lazy arrays read a .npy file in its own shape and dtype."""


class Options(NamedTuple):
    """The options of a read or a write. None means "not stated", so a reader may guess."""

    format: str | None = None
    kind: Kind | None = None
    element_type: ElementType | None = None
    rows: int | None = None
    cols: int | None = None
    nnz: int | None = None
    rows_in_block: int | None = None
    cols_in_block: int | None = None
    header: bool | None = None
    sep: str | None = None
    index_sep: str | None = None
    fill: bool | None = None
    default: float | None = None
    na_strings: tuple[str, ...] | None = None
    schema: tuple[str, ...] | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    footer: int | None = None
    labels: int | None = None
    columns: tuple[str | int, ...] | None = None
    """Column names, or numbers from 1. `cols` still counts all the columns in the file."""
    zero_based: bool | None = None
    sparse: bool | None = None
    description: str | None = None
    author: str | None = None
    checksum: str | None = None
    """The checksum of the start of the data that the `.mtd` was written for."""
    stored: frozenset[str] = frozenset()
    """The fields that came from the `.mtd` file."""


class _ExpectedError(Exception):
    """Says what an option must be."""


def _one_of(choices: Mapping[str, Any]) -> Callable[[Any], Any]:
    def choose(value: Any) -> Any:
        if not isinstance(value, str) or value.lower() not in choices:
            raise _ExpectedError(" or ".join(f'"{choice}"' for choice in choices))
        return choices[value.lower()]

    return choose


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _ExpectedError("a string")
    return value


def _encodable(text: str) -> str:
    """JSON's escapes, and arguments that are not UTF-8, can give half of a surrogate pair."""
    if any("\ud800" <= c <= "\udfff" for c in text):
        raise _ExpectedError("valid Unicode")
    return text


def _number(value: Any) -> float:
    number = parse_double(str(value))
    if isinstance(value, float):
        return value
    if number is None:
        raise _ExpectedError("a number")
    return number


def _count(value: Any) -> int | None:
    number = _number(value)
    if not (number.is_integer() and -1 <= number <= LARGEST_COUNT):
        raise _ExpectedError("a whole number from 0 to 2^53, or -1 for unknown")
    return None if number == -1 else int(number)


def _flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise _ExpectedError("true or false")
    return str(value).lower() == "true"


def _separator(value: Any) -> str:
    text = "\t" if value == "\\t" else _text(value)
    if not text or any(c in '"\r\n\0' or c.isdigit() for c in text):
        raise _ExpectedError("one or more characters other than digits, quotes and line breaks")
    return _encodable(text)


def _strings(value: Any) -> tuple[str, ...]:
    entries = value if isinstance(value, list) else [value]
    if not all(map(is_scalar, entries)):
        raise _ExpectedError("a list of strings")
    return tuple([_encodable(format_scalar(entry).strip()) for entry in entries])


def _columns(value: Any) -> tuple[str | int, ...]:
    entries = value if isinstance(value, list) else [value]
    numbers = [x for x in entries if not isinstance(x, str)]
    are_valid = all(is_scalar(x) and x is not True and x >= 1 and x % 1 == 0 for x in numbers)
    if not (entries and are_valid):
        raise _ExpectedError("a list of column names, or of column numbers from 1 up")
    return tuple([_encodable(x) if isinstance(x, str) else int(x) for x in entries])


def _schema(value: Any) -> tuple[str, ...] | None:
    names = ",".join(_strings(value)).rstrip(", ")
    if names in ("", "*", "NULL"):
        return None
    return tuple([canonical_type_name(name) for name in names.split(",")])


def _encoding(value: Any) -> str:
    try:
        "".encode(_text(value))
        return codecs.lookup(value).name
    except (LookupError, ValueError):
        raise _ExpectedError('the name of an encoding, such as "cp1252"') from None


_KINDS = {kind.value: kind for kind in (Kind.MATRIX, Kind.FRAME, Kind.SCALAR, Kind.LIST)}


def _kind(value: Any) -> Kind:
    kind: Kind = Kind.ARRAY if value == AS_ARRAY else _one_of(_KINDS)(value)
    return kind


_ELEMENTS = {
    **dict.fromkeys(["double", "fp64", "fp32"], ElementType.FP64),
    **dict.fromkeys(["int", "integer", "int64", "int32"], ElementType.INT64),
    "boolean": ElementType.BOOLEAN,
    "string": ElementType.STRING,
    "unknown": None,
}

# DML's name for each option, with its field and the function that checks it.
_KEYS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "format": ("format", lambda value: format_named(_text(value).lower()).name),
    "data_type": ("kind", _kind),
    "value_type": ("element_type", _one_of(_ELEMENTS)),
    "rows": ("rows", _count),
    "cols": ("cols", _count),
    "nnz": ("nnz", _count),
    "rows_in_block": ("rows_in_block", _count),
    "cols_in_block": ("cols_in_block", _count),
    "header": ("header", _flag),
    "sep": ("sep", _separator),
    "indSep": ("index_sep", _separator),
    "fill": ("fill", _flag),
    "default": ("default", _number),
    "naStrings": ("na_strings", _strings),
    "na.strings": ("na_strings", _strings),
    "schema": ("schema", _schema),
    "decimal": ("decimal", _one_of({".": ".", ",": ","})),
    "encoding": ("encoding", _encoding),
    "skip": ("skip", _count),
    "footer": ("footer", _count),
    "labels": ("labels", _count),
    "columns": ("columns", _columns),
    "zero_based": ("zero_based", _flag),
    "sparse": ("sparse", _flag),
    "description": ("description", str),
    "author": ("author", str),
}


def parse_options(given: Mapping[str, Any], where: str = "") -> Options:
    """Check options under their DML names. Other keys are ignored, as `.mtd` files have many."""
    fields = {}
    for key, value in given.items():
        if value is None or key not in _KEYS:
            continue
        field, check = _KEYS[key]
        try:
            fields[field] = check(value)
        except _ExpectedError as expected:
            raise ScriptError(f"{where}{key} must be {expected}, not {value!r:.60}") from None
        except ScriptError as error:
            raise ScriptError(where + error.message) from None
    return Options(**fields)


def combine(arguments: Options, stored: Options) -> Options:
    """The arguments, with what they leave out filled in from the `.mtd` file."""
    inherited = {
        field: value
        for field, value in stored._asdict().items()
        if value is not None and getattr(arguments, field) is None
    }
    # A program that writes nnz into the `.mtd` may leave its zeros empty.
    if arguments.fill is stored.fill is None and stored.nnz is not None:
        inherited["fill"] = True
    # The stored count does not hold for a file whose gaps or columns are read in another way.
    if any(
        getattr(arguments, field) not in (None, getattr(stored, field))
        for field in ("default", "na_strings", "columns")
    ):
        inherited.pop("nnz", None)
    return arguments._replace(**inherited, stored=frozenset(inherited))
