"""Turns lines of a CSV file into rows of a matrix."""

from __future__ import annotations

import math

from foretell.errors import ScriptError
from foretell.io.formats.csv.decimal_points import DecimalPointCheck
from foretell.io.formats.csv.first_lines import WIDE_LINE
from foretell.io.formats.csv.layout import Layout
from foretell.io.formats.csv.records import (
    BROKEN_QUOTES,
    Record,
    ragged,
    records,
    require_room_to_split,
    with_one_byte,
)
from foretell.io.source import Source, quoted
from foretell.io.text.fields import NEWLINE, Fields, slices_of_line, split_at, split_words
from foretell.io.text.lines import Chunk
from foretell.ops.number_text import NA_SPELLINGS
from foretell.ops.spellings import TRUTH_VALUES, decimal_hint, parse_number
from foretell.ops.values import Dense
from foretell.support.lazy import np

Guesses = dict[str, str]
"""The warning for each guess, with the place where it was first made."""

_SWAP_MARKS = bytes.maketrans(b",.", b".,")

_EMPTY = "an empty field is read as NaN; for 0 pass fill=TRUE, or another default"
_MISSING = "spellings such as NA are read as NaN; list them in naStrings to silence this warning"
_COMMENT = "lines that start with # are skipped"
_NO_VALUES = "lines without values are skipped; to keep them, pass rows or fill=TRUE"


class Parser:
    """Parses a chunk all at once if it can, and otherwise field by field, with the same result."""

    def __init__(self, source: Source, layout: Layout, line_count: int) -> None:
        options = source.options
        self.layout, self.room = layout, source.room
        self.points = DecimalPointCheck(source, layout)
        self.na_strings = options.na_strings
        self.fills = options.fill is not False
        is_filled = self.fills and (bool(options.fill) or options.default is not None)
        self.filler = (options.default or 0.0) if is_filled else math.nan
        self.expects_gaps = is_filled or "" in (options.na_strings or ())
        self.reports_empty_rows = self.fills and options.rows is None
        # Only the options can tell a row of empty fields from a gap between rows.
        self.keeps_empty_rows = self.expects_gaps or options.rows == line_count
        if layout.width == 1 and options.rows is not None:
            self.keeps_empty_rows = options.rows == line_count

    def parse(self, chunk: Chunk, with_arrow: bool) -> tuple[Dense, Guesses]:
        self.points.check([chunk])
        guesses = Guesses()
        if len(chunk.text) > WIDE_LINE and self.layout.chosen == self.layout.data:
            values = self._in_slices(chunk, with_arrow, guesses)
        else:
            values = self._all_at_once(chunk, with_arrow, guesses)
        return self._field_by_field(chunk) if values is None else (values, guesses)

    def _all_at_once(self, chunk: Chunk, with_arrow: bool, guesses: Guesses) -> Dense | None:
        layout, shape = self.layout, (chunk.line_count, self.layout.width)
        fields = self._split(chunk.text)
        if fields is None or len(fields.ends) != math.prod(shape):
            return None
        if layout.sep is None and (fields.per_line() != layout.width).any():
            return None
        is_empty = (fields.starts == fields.ends).reshape(shape)
        if is_empty[:, 0].any() and not self.keeps_empty_rows and is_empty.all(axis=1).any():
            return None
        if len(layout.chosen) < layout.width or not isinstance(layout.chosen, range):
            is_comment = fields.codes[fields.starts[:: layout.width]] == ord("#")
            if is_comment.any() or not is_empty[:, layout.data.stop :].all():
                return None
            starts = np.arange(0, len(fields.ends), layout.width)
            fields = fields.only(np.add.outer(starts, layout.chosen).reshape(-1))
        values = self._numbers(chunk, fields, with_arrow, guesses)
        return None if values is None else values.reshape(chunk.line_count, -1)

    def _split(self, text: bytes, width: int | None = None) -> Fields | None:
        """The fields, or None if a line has the wrong number or quotes may hide a separator."""
        if self.layout.sep is None:
            fields = split_words(text)
        else:
            text, mark = with_one_byte(text, self.layout.sep)
            fields, width = split_at(text, mark[0]), width or self.layout.width
            if (fields.codes[fields.ends[width - 1 :: width]] != NEWLINE).any():
                return None
        return fields.unpadded() if b" " in text or b'"' in text else fields

    def _in_slices(self, chunk: Chunk, with_arrow: bool, guesses: Guesses) -> Dense | None:
        """Parses lines so long that their offsets would take more memory than the matrix."""
        layout = self.layout
        rows = np.empty((chunk.line_count, len(layout.data)))
        lines = chunk.text.splitlines(keepends=True) if chunk.line_count > 1 else [chunk.text]
        for at, (line, row) in enumerate(zip(lines, rows, strict=True)):
            seen, has_values = 0, self.keeps_empty_rows
            place = chunk._replace(first_line=chunk.first_line + at)
            for text in slices_of_line(line, (layout.sep or " ").encode()):
                if (fields := self._split(text, len(text) + 1)) is None:
                    return None
                is_filled = fields.starts < fields.ends
                first, stop = (max(0, x - seen) for x in (layout.data.start, layout.data.stop))
                values = self._numbers(place, fields.only(slice(first, stop)), with_arrow, guesses)
                if values is None or is_filled[stop:].any():
                    return None
                row[max(0, seen - layout.data.start) :][: len(values)] = values
                seen, has_values = seen + len(is_filled), has_values or is_filled.any()
            if seen != layout.width or not has_values:
                return None
        return rows

    def _numbers(
        self, chunk: Chunk, fields: Fields, with_arrow: bool, guesses: Guesses
    ) -> Dense | None:
        numeric = fields
        if self.layout.decimal == ",":
            numeric = fields._replace(text=fields.text.translate(_SWAP_MARKS))
        is_empty = fields.starts == fields.ends
        if is_empty.any() and not self.fills:
            return None
        gaps = [(is_empty, self.filler, None if self.expects_gaps else _EMPTY)]
        gaps.append((fields.among(self.na_strings or ()), math.nan, None))
        is_gap = is_empty | gaps[1][0]
        numbers = (numeric.only(~is_gap) if is_gap.any() else numeric).numbers(with_arrow)
        if numbers is None:
            gaps[1:1] = [(fields.among([word]), x, None) for word, x in TRUTH_VALUES.items()]
            if self.na_strings is None:
                gaps.append((fields.among(NA_SPELLINGS), math.nan, _MISSING))
            is_gap = np.logical_or.reduce([where for where, _, _ in gaps])
            numbers = numeric.only(~is_gap).numbers(with_arrow)
        if numbers is None or len(numbers) == len(is_gap):
            return numbers
        values = np.empty(len(is_gap))
        values[~is_gap] = numbers
        for where, value, guess in gaps:
            values[where] = value
            if guess and where.any():
                line = chunk.first_line + fields.line_of(int(where.argmax()))
                guesses.setdefault(guess, chunk.part.place(line))
        return values

    def _field_by_field(self, chunk: Chunk) -> tuple[Dense, Guesses]:
        if len(chunk.text) > WIDE_LINE:
            fields = self.layout.width * chunk.line_count
            require_room_to_split(chunk.part, len(chunk.text), fields, self.room)
        values: list[float] = []
        guesses = Guesses()
        for record in records(chunk.text, self.layout.sep, chunk.first_line):
            made: list[str] = []
            try:
                values += self._row(record, made)
            except ScriptError as error:
                raise chunk.part.error(error.message, record.line) from None
            for guess in made:
                guesses.setdefault(guess, chunk.part.place(record.line))
        return np.array(values, np.float64).reshape(-1, len(self.layout.chosen)), guesses

    def _row(self, record: Record, guesses: list[str]) -> list[float]:
        """The values of a line, or an empty list if it is skipped."""
        layout, fields = self.layout, record.fields or [""]
        if record.is_blank and layout.width > 1:
            return []
        if record.is_comment and not (layout.data.start and len(fields) == layout.width):
            guesses.append(_COMMENT)
            return []
        if record.is_broken:
            raise ScriptError(BROKEN_QUOTES)
        if not (any(fields) or self.keeps_empty_rows or len(record.fields) == layout.width == 1):
            guesses += [_NO_VALUES] * self.reports_empty_rows
            return []
        if not layout.data.stop <= len(fields) <= layout.width or any(fields[layout.data.stop :]):
            may_be_decimal = layout.sep == "," and {len(fields), layout.width} == {1, 2}
            hint = '; for one column with decimal commas, pass decimal=","' * may_be_decimal
            hint += "; if the last column has gaps, pass cols" * (len(fields) == layout.width)
            raise ScriptError(ragged(layout.data.stop, len(fields)) + hint)
        return [self._element(fields[at], at, record, guesses) for at in layout.chosen]

    def _element(self, text: str, at: int, record: Record, guesses: list[str]) -> float:
        layout = self.layout
        if text in (self.na_strings or ()):
            return math.nan
        if (number := TRUTH_VALUES.get(text, parse_number(text, layout.decimal))) is not None:
            return number
        column = at - layout.data.start + 1
        if not text:
            if not self.fills:
                raise ScriptError(f"column {column} is empty, and fill is FALSE")
            guesses += [_EMPTY] * (not self.expects_gaps)
            return self.filler
        if self.na_strings is None and text in NA_SPELLINGS:
            guesses.append(_MISSING)
            return math.nan
        remedy = decimal_hint(text) or self._remedy(text, record)
        raise ScriptError(f"expected a number in column {column}, found {quoted(text)}{remedy}")

    def _remedy(self, text: str, record: Record) -> str:
        if record.fields in self.layout.headings:
            return '; this line repeats the header: delete it, or pass data_type="frame"'
        if self.layout.width == 1 and any(mark in text for mark in ",;:|\t"):
            return "; name the separator with sep, or a header with header=TRUE"
        hint = "; list it in naStrings if it means missing, leave the column out with columns, "
        is_first = record.line == self.layout.skip + 1 and not self.layout.header
        return hint + 'or pass data_type="frame"' + "; for a header, pass header=TRUE" * is_first
