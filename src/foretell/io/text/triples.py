"""Lines of `row column value`, as in the text and Matrix Market formats."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from foretell.errors import ScriptError
from foretell.io.matrices import Elements, as_indexes, join_elements, non_zero_elements
from foretell.io.options import LARGEST_COUNT
from foretell.io.sink import Sink
from foretell.io.source import Source, quoted
from foretell.io.text.fields import Fields, parse_chunks, split_words
from foretell.io.text.lines import Chunk
from foretell.io.text.output import DOUBLE, INDEX, Numbers, write_numbers
from foretell.ops.spellings import parse_number
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

_COMMENT_LINE = re.compile(rb"^[ \t]*[%#].*", re.MULTILINE)
# Fortran writes 1.5D+02, and 1.5-100 with no room for the letter, and once wrote 1.5E 02.
_FORTRAN_EXPONENT = re.compile(rb"([\d.](?=[DdQq][-+]?\d)|\.\d*+(?=[-+]\d{3}\b))[DdQq]?")
_BLANK_FOR_PLUS = re.compile(rb"(\.\d*+[DdEe]) (?=\d\d\b)")


def error_at(chunk: Chunk, fields: Fields, position: int, message: str) -> ScriptError:
    return chunk.part.error(message, chunk.first_line + fields.line_of(position))


def require_numbers(chunk: Chunk, fields: Fields, with_arrow: bool) -> Dense:
    numbers = fields.numbers(with_arrow)
    if numbers is not None:
        return numbers
    values = []
    for at in range(len(fields.starts)):
        values.append(parse_number(fields.at(at).strip().decode(errors="replace")))
        if values[-1] is None:
            raise error_at(chunk, fields, at, f"expected a number, found {quoted(fields.at(at))}")
    return np.array(values)


def lines_of_numbers(chunk: Chunk, width: int, with_arrow: bool) -> tuple[Dense, Fields]:
    """A row for each line that is not blank or a comment."""
    text = chunk.text
    text = _COMMENT_LINE.sub(b"", text) if b"%" in text or b"#" in text else text
    with suppress(ScriptError):  # Fortran's exponents are rare, so try without first
        return _table(chunk, split_words(text), width, with_arrow)
    plain = _FORTRAN_EXPONENT.sub(rb"\1e", _BLANK_FOR_PLUS.sub(rb"\1+", text))
    return _table(chunk, split_words(plain), width, with_arrow)


def _table(chunk: Chunk, fields: Fields, width: int, with_arrow: bool) -> tuple[Dense, Fields]:
    counts = fields.per_line()
    if (is_ragged := (counts != width) & (counts != 0)).any():
        at = int(is_ragged.argmax())
        message = f"expected {width} number{'s' * (width > 1)} between blanks, found {counts[at]}"
        raise chunk.part.error(message, chunk.first_line + at)
    return require_numbers(chunk, fields, with_arrow).reshape(-1, width), fields


def first_bad_index(indexes: Dense, limit: int | None, lowest: int = 1) -> int | None:
    highest = LARGEST_COUNT if limit is None else limit
    is_good = (indexes >= lowest) & (indexes <= highest) & (indexes == np.floor(indexes))
    return None if is_good.all() else int(is_good.argmin())


def bad_index(noun: str, limit: int | None, found: bytes | str, lowest: int = 1) -> str:
    allowed = f"from {lowest} up" if limit is None else f"from {lowest} to {limit:,}"
    return f"expected a {noun} number {allowed}, found {quoted(found)}"


def read_triples(
    source: Source,
    chunks: Iterable[Chunk],
    shape: tuple[int | None, int | None],
    *,
    has_values: bool = True,
) -> Elements:
    width = 3 if has_values else 2

    def parse(chunk: Chunk, with_arrow: bool) -> Elements:
        table, fields = lines_of_numbers(chunk, width, with_arrow)
        kept: Any = np.arange(len(table))
        if not table[:, 0].all():  # SystemDS writes 0 0 0 for a matrix of zeros
            kept = np.flatnonzero(table.any(axis=1))
            table = table[kept]
        for axis, noun in enumerate(("row", "column")):
            if (at := first_bad_index(table[:, axis], shape[axis])) is not None:
                position = kept[at] * width + axis
                message = bad_index(noun, shape[axis], fields.at(position))
                raise error_at(chunk, fields, position, message)
        values = table[:, 2].copy() if has_values else np.ones(len(table))
        return Elements(as_indexes(table[:, 0] - 1), as_indexes(table[:, 1] - 1), values)

    return join_elements(list(parse_chunks(source, chunks, parse)))


def write_triples(matrix: Matrix, top: int, sink: Sink) -> None:
    def lay_out(block: Matrix, first_row: int) -> Numbers:
        rows, cols, values = non_zero_elements(block)
        table = np.column_stack([rows + (top + first_row + 1.0), cols + 1.0, values])
        styles = np.tile(np.array([INDEX, INDEX, DOUBLE], np.int8), len(values))
        ends_line = np.tile(np.array([0, 0, 1], np.int8), len(values))
        return Numbers(table.reshape(-1), styles, ends_line, (" ", "\n"))

    write_numbers(matrix, sink, lay_out, with_zeros=False)
