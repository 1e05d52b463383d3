"""Reads a CSV file as a frame. Arrow parses it, a piece at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from foretell.io.arrow import bytes_of, from_numpy, string, strings, validate_utf8
from foretell.io.costs import COPIES_TO_PARSE_A_FRAME
from foretell.io.formats.csv.decimal_points import DecimalPointCheck
from foretell.io.formats.csv.layout import Layout, find_layout
from foretell.io.formats.csv.pieces import Piece, pieces_of, record_spans
from foretell.io.formats.csv.records import (
    BROKEN_QUOTES,
    QUOTED,
    Record,
    paired_quotes,
    ragged,
    records,
    unpadded,
    whole_records,
    with_one_byte,
)
from foretell.io.frames import stated_types, with_types
from foretell.io.parallel import ordered_map
from foretell.io.room import require_memory
from foretell.io.source import Source
from foretell.io.text.lines import decoded
from foretell.io.text.spans import is_seekable
from foretell.ops.claims import claim
from foretell.ops.frame_columns import make_frame, map_distinct
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN, with_notes
from foretell.ops.number_text import NA_SPELLINGS
from foretell.ops.spellings import plain_number
from foretell.ops.values import Value
from foretell.support.lazy import np, pa, pc

_OFFSET_BYTES = 4
_TASK_BYTES = 2**24
_TASK_BYTES_FOR_A_COLUMN = 2**12  # so that a column's elements outweigh what Arrow keeps about them
_BYTES_FOR_A_COLUMN = 1100
_MOST_COLUMNS_FOR_ARROW = 1000  # it takes 10 kB for each


def read_frame(source: Source) -> Value:
    tasks = frame_tasks(source, None)
    in_any_order = all(is_seekable(x, source.options.encoding) for x in source.parts)
    threads = source.threads if in_any_order and len(tasks) > 1 else 1
    tables = list(ordered_map(lambda task: task(), tasks, threads))
    return pa.concat_tables(tables) if len(tables) > 1 else tables[0]


def frame_tasks(source: Source, most_bytes: float | None) -> list[Callable[[], Value]]:
    options, layout = source.options, find_layout(source)
    if not layout.chosen:
        return [partial(make_frame, [], options.rows or 0)]
    per_column = _BYTES_FOR_A_COLUMN * (2 if most_bytes else 1)  # one block is made beside another
    what = f"{source.path}: a frame of {layout.width:,} columns"
    require_memory(layout.width * per_column, source.room, what)
    most_bytes = most_bytes or max(_TASK_BYTES, layout.width * _TASK_BYTES_FOR_A_COLUMN)
    pieces = pieces_of(source, layout, record_spans(source, layout, most_bytes))
    positions = [at - layout.data.start for at in layout.chosen]
    types = stated_types(source, len(positions))
    if types is None and options.schema:  # the schema of a `.mtd` covers all the columns
        of_all = stated_types(Source(source.path, options._replace(columns=None)), len(layout.data))
        types = tuple([(of_all or ())[at] for at in positions])
    keeps = layout.is_exact or options.rows is not None
    if layout.width == 1 and not layout.is_exact:  # a blank line may be a missing value
        is_missing = options.rows is None and "" in (options.na_strings or ())
        keeps = is_missing or options.rows == sum(len(x.lines) for x in pieces)
    points = DecimalPointCheck(source, layout)
    reader = _Reader(layout, positions, types, options.na_strings, points, keeps_empty_rows=keeps)
    return [partial(reader.table, x) for x in pieces] or [partial(reader.table, None)]


class _Reader(NamedTuple):
    layout: Layout
    positions: Sequence[int]
    """The positions of the chosen fields among the data columns."""
    types: Sequence[str] | None
    na_strings: Sequence[str] | None
    points: DecimalPointCheck
    keeps_empty_rows: bool

    def table(self, piece: Piece | None) -> Value:
        layout = self.layout
        text = b"".join(
            [x.raw if layout.is_exact else x.text for x in piece.chunks()] if piece else []
        )
        offsets = _OFFSET_BYTES * layout.width * len(piece.lines if piece else ())
        claim(COPIES_TO_PARSE_A_FRAME * (len(text) + offsets) + layout.width * BYTES_FOR_A_COLUMN)
        columns = self._columns(piece, text) if piece else [strings([])] * len(layout.chosen)
        kinds: Sequence[str | None] = self.types or [None] * len(columns)
        columns = [self._elements(*x) for x in zip(columns, layout.chosen, kinds, strict=True)]
        frame = pa.Table.from_arrays(columns, [layout.names[at] for at in self.positions])

        def place(col: int, row: int) -> str:
            assert piece is not None
            rows = (x for x in self._records(piece, text) if any(x.fields) or self.keeps_empty_rows)
            rows = (x for x in rows if x.fields not in layout.headings)
            line = next((x.line for x in islice(rows, row, None)), None)
            return f"{piece.span.part.place(line)}, column {self.positions[col] + 1}"

        frame = with_notes(frame, [layout.notes[at] for at in self.positions])
        return with_types(frame, self.types, place)

    def _records(self, piece: Piece, text: bytes) -> Iterator[Record]:
        """The records of a piece. Raises at the first bad line."""
        layout, part = self.layout, piece.span.part
        for record in records(text, layout.sep, piece.lines.start):
            if record.is_broken:
                raise part.error(BROKEN_QUOTES, record.line)
            if record.is_blank and layout.width > 1:
                continue
            if max(1, len(record.fields)) != layout.width and any(record.fields):
                raise part.error(ragged(layout.width, len(record.fields)), record.line)
            if any(record.fields[layout.data.stop :]):
                hint = "; if the last column has gaps, pass cols"
                raise part.error(ragged(layout.data.stop, layout.width) + hint, record.line)
            yield record

    def _check(self, piece: Piece, text: bytes) -> None:
        decoded(piece.span.part, text, piece.lines.start)
        for _ in self._records(piece, text):
            pass

    def _columns(self, piece: Piece, original: bytes) -> list[Any]:
        """The chosen fields of the rows, as they are written."""
        layout, sep = self.layout, self.layout.sep or ","
        text, mark = with_one_byte(original, sep)
        quotes = paired_quotes(text, mark.decode())
        is_wide = layout.width > _MOST_COLUMNS_FOR_ARROW
        if quotes is None or len(quotes) % 2 or is_wide:  # Arrow would miss an error
            self._check(piece, original)
            text = unpadded(text, mark) if quotes is None else text
        try:
            columns = (
                self._parse_wide(text, mark) if is_wide else self._parse(text, mark, layout.width)
            )
        except pa.ArrowInvalid as error:
            self._check(piece, original)
            raise piece.span.part.error(str(error)) from None
        if layout.data.stop < layout.width and any(bytes_of(columns[-1]).split()):
            self._check(piece, original)
        for heading in layout.headings:
            columns = _without_row(columns, heading)
        if self.points.is_open and any(_holds(columns[x], b".") for x in layout.open_to_groups):
            self.points.check(whole_records(piece.chunks(), layout.sep))
        chosen = [columns[at] for at in layout.chosen]
        if mark.decode() != sep:
            chosen = [pc.replace_substring(x, mark.decode(), sep) for x in chosen]
        if self.keeps_empty_rows or layout.width == 1:
            return chosen
        is_empty = np.ones(len(columns[0]), bool)
        for column in columns:
            is_empty &= _is_empty(_trimmed(column))
            if not is_empty.any():
                return chosen
        return [x.filter(from_numpy(~is_empty)) for x in chosen]

    def _parse(self, text: bytes, mark: bytes, width: int) -> list[Any]:
        from pyarrow import csv

        layout, names = self.layout, list(map(str, range(width)))
        keeps_blank_lines = width == 1 and (self.keeps_empty_rows or layout.width > 1)
        is_r_style = layout.is_from_r and self.na_strings is None
        validate_utf8(text)  # or else Arrow prints a traceback on its way to the handler below
        table = csv.read_csv(
            # Arrow drops a byte order mark at the start, where a piece may have it as text.
            pa.BufferReader(b"\xef\xbb\xbf" + text if text.startswith(b"\xef\xbb\xbf") else text),
            csv.ReadOptions(column_names=names, block_size=len(text) + 16, use_threads=False),
            csv.ParseOptions(
                delimiter=mark.decode(),
                newlines_in_values=b'"' in text,
                ignore_empty_lines=not keeps_blank_lines,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(f" \t{mark.decode()}") else "skip"
                ),
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""] if layout.is_exact else ["NA"] * is_r_style,
                strings_can_be_null=layout.is_exact or is_r_style,
                quoted_strings_can_be_null=False,
            ),
        )
        return [x.chunk(0) if x.num_chunks == 1 else x.combine_chunks() for x in table.columns]

    def _parse_wide(self, text: bytes, mark: bytes) -> list[Any]:
        """Parses a wide table as a single column, with each field on its own line."""
        width, sep = self.layout.width, re.escape(mark)
        gap = rb"(?<![^\n])(?![ \t%s]{%d}[\r\n])[ \t%s]*+\r?\n" % (sep, width - 1, sep)
        field = rb"(?:%s)*+(%s|[^%s\r\n]*+)(?:%s|\r?\n)" % (gap, QUOTED, sep, sep)
        (elements,) = self._parse(re.sub(field, rb"\1\n", text.rstrip(b"\r\n") + b"\n"), mark, 1)
        rows = len(elements) // width
        elements = elements.take(
            from_numpy(np.arange(rows * width).reshape(rows, width).T.reshape(-1))
        )
        return [elements.slice(at * rows, rows) for at in range(width)]

    def _elements(self, column: Any, at: int, kind: str | None) -> Any:
        """A column with null for missing values, and with its numbers in plain notation."""
        layout, missing = self.layout, list(self.na_strings or ())
        if layout.is_exact:
            return _without(column, missing)
        is_numeric = at in layout.numeric if kind is None else kind != "STRING"
        column = _trimmed(column)
        if (is_empty := _is_empty(column)).any():
            column = pc.if_else(from_numpy(is_empty), string(None), column)
        if is_numeric and self.na_strings is None and _holds(column, b"Nn?"):
            missing = list(NA_SPELLINGS)
        column = _without(column, missing)
        return _plain_numbers(column, layout.decimal) if is_numeric else column


def _holds(column: Any, marks: bytes, *, or_others_than_ascii: bool = False) -> bool:
    """Whether a column has any of these bytes. Searching its buffer is far faster than its
    elements."""
    content = bytes_of(column)
    return any(x in content for x in marks) or (or_others_than_ascii and not content.isascii())


def _trimmed(column: Any) -> Any:
    is_padded = _holds(column, b" \t\n", or_others_than_ascii=True)
    return pc.utf8_trim(column, " \t\n\xa0\u202f") if is_padded else column


def _is_empty(column: Any) -> Any:
    ends = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)
    is_empty = ends[1:] == ends[:-1]
    if column.null_count:
        is_empty &= column.is_valid().to_numpy(zero_copy_only=False)
    return is_empty


def _without_row(columns: list[Any], fields: Sequence[str]) -> list[Any]:
    """Drops the rows that repeat a header. In concatenated files, each may have a byte order
    mark."""
    is_same = None
    for column, field in zip(columns, fields, strict=False):
        if field.encode() not in bytes_of(column):
            return columns
        matches = pc.is_in(_trimmed(column), strings([field, "\ufeff" + field]))
        is_same = matches if is_same is None else pc.and_(is_same, matches)
        if not is_same.true_count:
            return columns
    return [x.filter(pc.invert(is_same)) for x in columns]


def _without(column: Any, missing: Sequence[str]) -> Any:
    return (
        pc.if_else(pc.is_in(column, strings(missing)), string(None), column) if missing else column
    )


def _plain_numbers(column: Any, decimal: str | None) -> Any:
    if _holds(column, b".' " if decimal == "," else b",'", or_others_than_ascii=True):
        return map_distinct(column, lambda x: plain_number(x, decimal) or x, "STRING")
    if decimal == ",":
        return pc.replace_substring_regex(column, r"^([+-]?\d*),(\d*([eE][+-]?\d+)?)$", r"\1.\2")
    return column
