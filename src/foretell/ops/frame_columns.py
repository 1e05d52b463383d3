"""Building frames, and converting their columns from one type to another."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from foretell.errors import ScriptError
from foretell.ir.info import ELEMENT_BYTES, Scalar
from foretell.ops import spellings
from foretell.ops.claims import claim, has_room
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN, arrow_type, default_names, type_name
from foretell.ops.number_text import (
    LONGEST_NUMBER,
    NA_SPELLINGS,
    format_double,
    parse_integer,
)
from foretell.ops.values import Dense
from foretell.support.lazy import np, pa, pc

Frame: TypeAlias = Any
Column: TypeAlias = Any
"""An Arrow array, chunked or not."""

_NARROWEST_FIRST = ("BOOLEAN", "INT32", "INT64", "FP32", "FP64", "STRING")
_SCALAR_TYPES = {bool: "BOOLEAN", int: "INT64", float: "FP64", str: "STRING"}
_LONGEST_QUOTE = 40
_ELEMENTS_IN_A_BATCH = 2**13
_BYTES_FOR_A_SLOT = 130
"""Bytes per value in Arrow's hash table, which is at most half full and grows fourfold."""
COPIES_OF_TAKEN_TEXT = 3
"""Arrow doubles its buffer as that fills, and holds the old one beside the new."""
BYTES_FOR_AN_OBJECT = 80
BYTES_TO_CONVERT_AN_ELEMENT = _BYTES_FOR_A_SLOT + 4 * LONGEST_NUMBER


def make_frame(columns: Sequence[Column], rows: int, names: Sequence[str] | None = None) -> Frame:
    if not columns:  # Arrow takes the number of rows from a column
        return pa.Table.from_arrays([pa.nulls(rows)], ["none"]).select([])
    return pa.Table.from_arrays(list(columns), list(names or default_names(len(columns))))


def with_columns(frame: Frame, columns: Sequence[Column]) -> Frame:
    """A frame with the same shape and column names, and new columns."""
    return make_frame(columns, frame.num_rows, frame.column_names)


def python_elements(column: Column) -> list[Any]:
    claim(len(column) * BYTES_FOR_AN_OBJECT + 2 * column.nbytes)
    elements: list[Any] = column.to_pylist()
    return elements


def python_batches(column: Column) -> Iterator[list[Any]]:
    """The elements in batches, since Python objects take ten times the memory."""
    for start in range(0, len(column), _ELEMENTS_IN_A_BATCH):
        yield python_elements(column.slice(start, _ELEMENTS_IN_A_BATCH))


def taken(column: Column, positions: Column) -> Column:
    """`column.take(positions)`. The text is measured first, as a long string may be repeated."""
    claim(len(positions) * (ELEMENT_BYTES + 1))
    if pa.types.is_string(column.type):
        claim(
            COPIES_OF_TAKEN_TEXT * (pc.sum(pc.binary_length(column).take(positions)).as_py() or 0)
        )
    return column.take(positions)


def distinct_bytes(column: Column) -> float:
    """An upper bound on the memory that Arrow needs to find a column's distinct values."""
    return float(len(column) * _BYTES_FOR_A_SLOT + 3 * column.nbytes)


def text_column(elements: Iterable[str | None]) -> Column:
    texts = elements if isinstance(elements, list) else list(elements)
    claim(2 * (sum(map(len, filter(None, texts))) + ELEMENT_BYTES * len(texts)))
    return pa.array(texts, pa.string())


def text_row(texts: Iterable[str]) -> Frame:
    elements = list(texts)
    claim(len(elements) * BYTES_FOR_A_COLUMN)
    return make_frame([text_column([text]) for text in elements], 1)


def scalar_column(value: Scalar) -> Column:
    if isinstance(value, str):
        return text_column([value])
    return pa.array([value], arrow_type(_SCALAR_TYPES[type(value)]))


def repeated(column: Column, rows: int) -> Column:
    """The column's first element, many times."""
    claim(rows * column.slice(0, 1).nbytes)
    return pa.repeat(column[0], rows)


def concatenated(columns: Sequence[Column]) -> Column:
    """Columns of one type, end to end, in one chunk so that repeated edits do not fragment it."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    joined = pa.chunked_array(chunks, columns[0].type)
    claim(joined.nbytes)
    return joined.combine_chunks()


def is_missing(column: Column) -> Column:
    return pc.is_null(column, nan_is_null=True)


def unless(mask: Column, column: Column) -> Column:
    """The column, missing wherever the mask is true."""
    claim(2 * column.nbytes)
    return pc.if_else(mask, pa.scalar(None, column.type), column)


def with_element_where(mask: Column, element: Column, column: Column) -> Column:
    """`element` has one entry, of the column's type. A missing flag counts as false."""
    mask = pc.fill_null(mask, False)
    if not pa.types.is_string(column.type):
        claim(column.nbytes)
        return pc.if_else(mask, element[0], column)
    # `if_else` would set aside room for the string in every row.
    claim(len(column) * (2 * ELEMENT_BYTES + 1))
    positions = np.where(np.asarray(mask, bool), len(column), np.arange(len(column)))
    return taken(concatenated([column, element]), positions)


def map_distinct(column: Column, function: Callable[[Any], Any], result_type: str) -> Column:
    """Calls `function` once for each distinct value: of the column, or of a batch of its rows if
    memory is short. Missing elements stay missing."""
    whole = concatenated([column])
    if has_room(distinct_bytes(whole)):
        return _by_dictionary(whole, function, result_type)
    starts = range(0, len(whole), _ELEMENTS_IN_A_BATCH)
    parts = (whole.slice(start, _ELEMENTS_IN_A_BATCH) for start in starts)
    return concatenated([_by_dictionary(x, function, result_type) for x in parts])


def _by_dictionary(column: Column, function: Callable[[Any], Any], result_type: str) -> Column:
    def array(results: list[Any]) -> Column:
        is_text = result_type == "STRING"
        return text_column(results) if is_text else pa.array(results, arrow_type(result_type))

    claim(distinct_bytes(column))
    coded = pc.dictionary_encode(column)
    batches = [array(list(map(function, x))) for x in python_batches(coded.dictionary)]
    return taken(concatenated([array([]), *batches]), coded.indices)


def quoted(text: str) -> str:
    return f'"{text[:_LONGEST_QUOTE]}{"..." * (len(text) > _LONGEST_QUOTE)}"'


# Conversions


def common_type(types: Iterable[str]) -> str:
    """The narrowest type that holds values of all these."""
    distinct = set(types)
    widest = max(distinct, key=_NARROWEST_FIRST.index)
    return "FP64" if widest == "FP32" and distinct & {"INT32", "INT64"} else widest


def in_common_type(columns: Sequence[Column]) -> list[Column]:
    shared = common_type(type_name(column.type) for column in columns)
    return [converted(column, shared) for column in columns]


def as_texts(column: Column) -> Column:
    """The elements as text, formatted as in Java."""
    if pa.types.is_floating(column.type):
        return map_distinct(_widened(column), format_double, "STRING")
    claim(2 * LONGEST_NUMBER * len(column) * (column.type != pa.string()))
    return pc.cast(column, pa.string())


def _widened(column: Column) -> Column:
    """The column as float64. FP32 is converted through its shortest text, so that 0.1 stays 0.1."""
    if column.type == pa.float32():
        claim(2 * LONGEST_NUMBER * len(column))
        column = pc.cast(column, pa.string())
    return pc.cast(column, pa.float64(), safe=False)


def parse_number(text: str) -> int | float | None:
    """The number that an element's text stands for, if any. Booleans count as 0 and 1."""
    word = text.strip()
    if (plain := spellings.plain_number(word)) is None:
        truth = spellings.parse_boolean(word)
        return None if truth is None else int(truth)
    exact = parse_integer(plain)
    return float(plain) if exact is None else exact


def element_as(value: Scalar, column_type: str) -> Scalar | None:
    """Converts a value to a type other than STRING. Raises ValueError if that would change it."""
    if isinstance(value, str) and (not value.strip() or value.strip() in NA_SPELLINGS):
        return None
    number = parse_number(value) if isinstance(value, str) else value
    if number is None:
        raise ValueError(value)
    if column_type.startswith("FP"):
        return float(number)
    if math.isnan(number):
        return None
    if isinstance(value, str):  # a double would round a long integer
        number = spellings.parse_whole(value.strip()) or number
    half = 2**31 if column_type == "INT32" else 2**63
    low, high = (0, 2) if column_type == "BOOLEAN" else (-half, half)
    if not low <= number < high or number != int(number):
        raise ValueError(value)
    return bool(number) if column_type == "BOOLEAN" else int(number)


def converted(column: Column, column_type: str, name: str = "") -> Column:
    """Casts a column. If an element does not fit the type, the error names the column `name`."""
    source = type_name(column.type)
    if source == column_type:
        return column
    if column_type == "STRING":
        return as_texts(column)
    if column_type == "FP64" and source != "STRING":
        return _widened(column)
    # Arrow would take any number as a boolean, and hexadecimal text as an integer.
    if column_type.startswith("FP") or (column_type != "BOOLEAN" and source != "STRING"):
        try:
            return pc.cast(column, arrow_type(column_type))
        except pa.ArrowInvalid:
            pass

    def convert(value: Scalar) -> Scalar | None:
        try:
            return element_as(value, column_type)
        except ValueError:
            shown = quoted(value) if isinstance(value, str) else value
            wanted = "a number" if column_type.startswith("FP") else f"of type {column_type}"
            place = f" in column {name}" if name else ""
            is_unread = isinstance(value, str) and parse_number(value) is None
            hint = spellings.decimal_hint(str(value).strip()) * is_unread
            raise ScriptError(f"the value {shown}{place} is not {wanted}{hint}") from None

    return map_distinct(column, convert, column_type)


def numbers_in(column: Column) -> Column:
    """The column as float64, missing wherever its text is not a number."""
    if type_name(column.type) == "STRING":  # so that words are not parsed one by one
        column = unless(pc.invert(pc.match_substring_regex(column, r"(?i)\d|inf")), column)
    claim(2 * ELEMENT_BYTES * len(column))
    try:
        return _widened(column)
    except pa.ArrowInvalid:
        return map_distinct(column, lambda text: spellings.parse_number(text.strip()), "FP64")


def is_exact(numbers: Column) -> Column:
    """Whether each double is present, and too small to be a rounded integer."""
    return pc.fill_null(pc.less(pc.abs(numbers), 2.0**53), False)


def as_doubles(column: Column, name: str = "") -> Dense:
    """The column as a float64 array, with NaN for a missing element."""
    numbers = pc.fill_null(converted(column, "FP64", name), math.nan)
    return np.asarray(numbers, np.float64)


def as_matrix(frame: Frame) -> Dense:
    matrix = np.empty(frame.shape)
    for at, (column, name) in enumerate(zip(frame.columns, frame.column_names, strict=True)):
        matrix[:, at] = as_doubles(column, name)
    return matrix


def first_value(column: Column) -> Scalar:
    """The first element. A missing string gives "null", as it prints; other missing values, NaN."""
    value: Scalar | None = (_widened(column) if column.type == pa.float32() else column)[0].as_py()
    if value is None:
        return "null" if pa.types.is_string(column.type) else math.nan
    return value
