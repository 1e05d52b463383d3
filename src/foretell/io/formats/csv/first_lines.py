"""The first lines of a CSV file: their separator, and what their fields look like."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import islice

from foretell.io.formats.csv.records import (
    QUOTED,
    Record,
    records,
    require_room_to_split,
    whole_records,
)
from foretell.io.frames import require_frame_room
from foretell.io.source import Source
from foretell.io.text.fields import slices_of_line, split_words
from foretell.io.text.lines import not_text, part_chunks
from foretell.ir.info import Kind
from foretell.ops.number_text import NA_SPELLINGS
from foretell.ops.spellings import TRUTH_VALUES, plain_number

WIDE_LINE = 2**20
"""The length in bytes from which a matrix's line is not split all at once."""

_FEWEST_LINES, _MOST_LINES = 8, 200
_BYTES_READ = 2**15
FIELDS_JUDGED = 32
_FIELDS_KEPT = 1000
_SEPARATORS = ("\t", ";", "|", ",")  # in a tie, the one that is rarer in text comes first
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\d"\r\n])"?\s*', re.IGNORECASE)
_STARTS_WITH_A_DIGIT = re.compile(r"\W*\d")


class FieldKind(Enum):
    MISSING = "missing"
    NUMBER = "number"
    DIGITS = "digits"
    """Starts like a number, as a date or 12kg does."""
    TEXT = "text"


def field_kind(source: Source, field: str) -> FieldKind:
    if not field or field in (source.options.na_strings or NA_SPELLINGS):
        return FieldKind.MISSING
    if plain_number(field, ".") or plain_number(field, ",") or field in TRUTH_VALUES:
        return FieldKind.NUMBER
    return FieldKind.DIGITS if _STARTS_WITH_A_DIGIT.match(field) else FieldKind.TEXT


def are_numbers(source: Source, fields: Sequence[str]) -> bool:
    return any(fields) and all(
        field_kind(source, x) in (FieldKind.NUMBER, FieldKind.MISSING) for x in fields
    )


def usual_width(sample: Iterable[Record]) -> int:
    """The commonest number of fields. In a tie, the largest."""
    widths = Counter(len(record.fields) for record in sample)
    return max(widths, key=lambda x: (widths[x], x), default=0)


def _first_lines(source: Source, skip: int, sep: str | None) -> Iterator[bytes]:
    """The first lines, with their ends. Given a separator, they do not stop inside quotes."""
    filled = size = quotes = 0
    chunks = part_chunks(source.parts[0], source.options.encoding, skip, _BYTES_READ)
    for chunk in whole_records(chunks, sep):
        for line in chunk.raw.splitlines(keepends=True) if chunk.line_count > 1 else [chunk.raw]:
            yield line
            filled, size = filled + (not line.isspace()), size + len(line)
            quotes += line.count(b'"')
            if quotes % 2 == 0 and (filled >= _MOST_LINES or (filled > 2 and size > WIDE_LINE)):
                return
        if filled >= _FEWEST_LINES and size > WIDE_LINE // 4:
            return


def find_separator(source: Source, skip: int, *, for_frame: bool) -> tuple[str | None, int]:
    """The separator (None for any run of blanks), and the lines to skip, counting Excel's
    `sep=;`."""
    lines = list(islice((x[:WIDE_LINE] for x in _first_lines(source, skip, None)), 9999))
    if lines and source.options.encoding is None and b"\0" in lines[0][:4]:
        raise not_text(source.parts[0], "utf-8", None)
    if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])):
        return source.options.sep or declared[1].decode(errors="replace"), skip + 1
    if source.options.sep is not None:
        return source.options.sep, skip
    text = b"".join(x for x in lines if not x.startswith(b"#Meta"))
    candidates: list[str | None] = [x for x in _SEPARATORS if x.encode() in text]
    if b'" "' in text or (b" " in text and not for_frame):
        candidates.append(" " if for_frame else None)
    candidates += [";"] * (source.options.decimal == ",")
    candidates = [*dict.fromkeys([*candidates, ","])]

    def merit(sep: str | None) -> tuple[int, ...]:
        sample = [x for x in records(text, sep) if any(x.fields) and not x.is_comment]
        starts = [x.fields[:FIELDS_JUDGED] for x in sample]
        numeric = sum(are_numbers(source, x) for x in starts)
        width = usual_width(x for x in sample if len(x.fields) > 1)
        fits = [len(x.fields) == width for x in sample]
        fitting = sum(fits) if width and 2 * sum(fits) > len(fits) - fits.index(True) else 0
        if for_frame and (fitting == 1 < len(fits) or source.options.cols == 1):
            fitting = 0
        if for_frame and not fitting:  # a single column, of any text
            return (numeric, sep == ",")
        numbers = sum(
            field_kind(source, x) is FieldKind.NUMBER for fields in starts for x in fields
        )
        leaves_commas = numeric > 0 and source.options.decimal == "," != sep
        is_marked = fitting > 0 and sep is not None
        stray_quotes = sum(x.count('"') % 2 for fields in starts for x in fields)
        return numeric, True, leaves_commas, is_marked, -stray_quotes, fitting, numbers

    return max(candidates, key=merit) if len(candidates) > 1 else ",", skip


def first_records(
    source: Source, skip: int, sep: str | None
) -> tuple[list[bytes], list[Record], int]:
    """The lines, their records, and how many fields were left out of the middle of wide ones."""
    lines, left_out, size, fields = [], 0, 0, 0
    for line in _first_lines(source, skip, sep):
        is_wide = len(line) > WIDE_LINE or left_out
        if is_wide and (source.options.kind is Kind.FRAME or source.options.columns):
            width = _width_of(line, sep)  # each of these columns needs its name
            require_frame_room(source, 0, width * (source.options.kind is Kind.FRAME))
            size, fields = size + len(line), fields + width
            require_room_to_split(source.parts[0], size, fields, source.room)
        elif is_wide:
            line, left_out = _narrowed(line, sep, left_out)
        lines.append(line)
    return lines, list(records(b"".join(lines), sep, skip + 1)), left_out


def _width_of(line: bytes, sep: str | None) -> int:
    if sep is None:
        return sum(len(split_words(x).ends) for x in slices_of_line(line, b" "))
    return (re.sub(QUOTED, b"", line) if b'"' in line else line).count(sep.encode()) + 1


def _narrowed(line: bytes, sep: str | None, left_out: int) -> tuple[bytes, int]:
    mark, width = (sep or " ").encode(), _width_of(line, sep)
    left_out = left_out or max(0, width - _FIELDS_KEPT)
    if not 0 < left_out < width - 1:
        return line, left_out
    field = rb"\s*\S+\s" if sep is None else rb"(?:%s)?.*?%s" % (QUOTED, re.escape(mark))
    start = re.match(rb"(?>%s){%d}" % (field, width - left_out - 1), line)
    last = b"0\n" if sep is None else line[line.rindex(mark) + len(mark) :]
    return (start[0] + last if start else line), left_out
