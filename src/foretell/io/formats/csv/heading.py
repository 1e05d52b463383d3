"""Distinguishes the notes and the header above a table from its rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from foretell.io.formats.csv.first_lines import (
    FIELDS_JUDGED,
    FieldKind,
    are_numbers,
    field_kind,
    usual_width,
)
from foretell.io.formats.csv.records import Record
from foretell.io.source import Source, quoted

_NAME = re.compile(r"\W?[^\W\d].{0,79}")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_YEARS = range(1900, 2101)
_ROWS_AS_PROOF = 20


class Heading(NamedTuple):
    start: int
    """The position of the first record below the heading."""
    names: Record | None = None


def columns_of(rows: Sequence[Record]) -> list[tuple[str, ...]]:
    width = usual_width(rows)
    return list(zip(*[x.fields for x in rows if len(x.fields) == width], strict=True))


def mostly(source: Source, fields: Sequence[str], *wanted: FieldKind) -> bool:
    kinds = [x for field in fields if (x := field_kind(source, field)) is not FieldKind.MISSING]
    return 2 * sum(x in wanted for x in kinds) > len(kinds)


def matrix_heading(source: Source, sample: Sequence[Record], sep: str | None) -> Heading:
    """A matrix's heading: everything above the first line that may be a row, even a damaged one."""
    options = source.options
    filled = [x for x in sample if any(x.fields) and not x.is_comment]
    if options.header is False or not filled:
        return Heading(0)
    clean = next((x for x in filled if are_numbers(source, x.fields)), None)
    width = len(clean.fields) if clean else usual_width(filled[len(filled) // 2 :])
    notes_end = 0 if options.columns or not clean else _end_of_notes(source, sample, clean, sep)
    rows = [x for x in filled if x.line > notes_end and _may_be_a_row(source, x, width)]
    if not rows:
        return Heading(sample.index(filled[0]) + 1, filled[0]) if options.header else Heading(0)
    top, above = rows[0], [x for x in filled if x.line < rows[0].line]
    numeric = [
        at for at, x in enumerate(columns_of(rows[:8])) if mostly(source, x, FieldKind.NUMBER)
    ]
    while numeric and above and len(above[-1].fields) == usual_width(rows[:8]):
        if any(field_kind(source, above[-1].fields[at]) is not FieldKind.MISSING for at in numeric):
            break
        top = above.pop()  # a label whose numbers are all missing
    fitting = [x for x in above if width - 1 <= len(x.fields) and not _is_note(x, width)]
    if width == 1 and len(above) > 1 and above[-2].line == above[-1].line - 1:
        top = above.pop()  # a second header line cannot be told from a bad first value
    if not fitting and (
        (options.header and not above) or _numbers_are_names(source, top, rows[1:])
    ):
        return Heading(sample.index(top) + 1, top)
    if not above:
        return Heading(0)
    names = [x for x in fitting if x.line > notes_end - 1] or above[-1:]
    # Empty rows under a header may be rows of zeros. Under a title, they are only spacing.
    start = sample.index(above[-1]) + 1 if fitting else sample.index(top)
    return Heading(start, names[0 if width > 1 else -1])


def _end_of_notes(source: Source, sample: Sequence[Record], clean: Record, sep: str | None) -> int:
    """The line where the notes, which may hold numbers, end: the last gap or header above
    `clean`."""
    end, width, in_header = 0, len(clean.fields), False
    for record in sample[: sample.index(clean)] if clean.fields[0] else ():
        kinds = [field_kind(source, x) for x in record.fields if x]
        is_header = len(kinds) == width > 1 and set(kinds) == {FieldKind.TEXT}
        if sep is not None and kinds[:1] == [FieldKind.NUMBER] and len(record.fields) == width:
            break
        if (is_header and not in_header) or (not kinds and sep is None and not in_header):
            end = record.line
        in_header = is_header or (in_header and not kinds)
    return end


def _is_note(record: Record, width: int) -> bool:
    filled = [x for x in record.fields if x]
    is_lone = width > 1 and filled == record.fields[:1]
    return not filled or record.is_comment or is_lone or filled[0].endswith((":", "="))


def _may_be_a_row(source: Source, record: Record, width: int) -> bool:
    fields = [x for x in record.fields if x]
    if are_numbers(source, fields) or any(map(_SPREADSHEET_ERROR.fullmatch, fields)):
        return True
    if _is_note(record, width):
        return False
    if width == 1:
        return len(record.fields) == 1 and bool(re.search(r"\b\d", fields[0]))
    numeric = sum(field_kind(source, x) in (FieldKind.NUMBER, FieldKind.DIGITS) for x in fields)
    if field_kind(source, fields[0]) is FieldKind.NUMBER and 2 * numeric >= len(fields):
        return True
    return numeric > 0 if len(record.fields) == width else 2 * numeric > max(len(fields), 2)


def _numbers_are_names(source: Source, top: Record, rows: Sequence[Record]) -> bool:
    """Whether a row of numbers is a header: pandas numbers columns from 0, and people use years."""
    options, columns = source.options, columns_of(rows)
    if len(columns) != len(top.fields) or options.fill or options.default is not None:
        return False
    is_labelled = not mostly(source, columns[0], FieldKind.NUMBER, FieldKind.MISSING)
    has_corner = not top.fields[0] and all(columns[0]) and len(set(columns[0])) == len(columns[0])
    if has_corner and is_labelled and all(top.fields[1:]):
        return True
    start = int(has_corner or field_kind(source, top.fields[0]) is FieldKind.TEXT)
    names, below = top.fields[start:], [x for column in columns[start:] for x in column]
    if not (names and all(re.fullmatch(r"[0-9]{1,7}", x) for x in names)):
        return False
    first = int(names[0])
    if names != [str(first + at) for at in range(len(names))] or len(names) + has_corner < 2:
        return False
    if first == 0 and has_corner and (len(names) > 1 or columns[0][0] == "0"):
        return True
    are_years = first in _YEARS and not any(x in map(str, _YEARS) for x in below[:20])
    are_counted = first == start == 0 and any(below) and all("." in x for x in below if x)
    if (are_years or are_counted) and options.header is None:
        raise _undecided(source, top)
    return are_years or are_counted


def _undecided(source: Source, top: Record) -> Exception:
    return source.parts[0].error(
        f"{quoted(', '.join(top.fields[:20]))} may be the names of the columns, or a row; "
        "pass header=TRUE or header=FALSE",
        top.line,
    )


def frame_heading(source: Source, sample: Sequence[Record]) -> Heading:
    """Any text may be a row of a frame, so notes with separators need a header below them."""
    filled = [x for x in sample if any(x.fields)]
    if source.options.header is False or not filled:
        return Heading(0)
    width = usual_width(filled[len(filled) // 2 :])
    gap = next((x.line for x in sample if x.line > filled[0].line and not any(x.fields)), 0)

    def is_note(record: Record) -> bool:
        is_short = len(record.fields) < width - 1
        is_sparse = record.line < gap and 2 * sum(map(bool, record.fields)) <= width
        return not record.is_broken and (_is_note(record, width) or is_short or is_sparse)

    at = next((at for at, x in enumerate(filled) if not is_note(x)), 0)
    if at and not _is_header(source, filled[at], filled[at + 1 :], under_notes=True):
        if width > 1 and not source.options.header and all(len(x.fields) == 1 for x in filled[:at]):
            return Heading(sample.index(filled[at]))
        at = 0
    if not (at or source.options.header or _is_header(source, filled[0], filled[1:])):
        return Heading(0)
    lines = filled[at : at + 1 + _is_second_line(source, filled[at + 1 :])]
    names = max(lines, key=lambda x: len({*x.fields} - {""}))
    return Heading(sample.index(lines[-1]) + 1, names)


def _is_second_line(source: Source, rows: Sequence[Record]) -> bool:
    """Whether a header has a second line, such as units: distinct words above numeric columns."""
    if len(rows) < 2 or source.options.rows is not None:
        return False
    pairs = zip(rows[0].fields[:FIELDS_JUDGED], columns_of(rows[1:9]), strict=False)
    words = {x for x, column in pairs if x and mostly(source, column, FieldKind.NUMBER)}
    return len(words) > 1 and all(field_kind(source, x) is FieldKind.TEXT for x in words)


def _is_header(
    source: Source, top: Record, rows: Sequence[Record], *, under_notes: bool = False
) -> bool:
    options, columns = source.options, columns_of(rows)
    if _numbers_are_names(source, top, rows):
        return True
    if len(columns) == len(top.fields) + 1:  # R gives row names no name
        columns = columns[1:] if any(columns[-1]) else columns[:-1]
    pairs = list(zip(top.fields, columns or [()] * len(top.fields), strict=False))
    types = () if options.columns else options.schema or ()
    types = types * len(pairs) if len(types) == 1 else types
    above_numbers = {
        field_kind(source, name)
        if name.lower() not in ("t", "f") or not types
        else FieldKind.MISSING
        for at, (name, column) in enumerate(pairs)
        if types[at : at + 1] not in ((), ("STRING",))
        or mostly(source, column[:FIELDS_JUDGED], FieldKind.NUMBER, FieldKind.DIGITS)
    } - {FieldKind.MISSING}
    if above_numbers == {FieldKind.TEXT}:
        return True
    if FieldKind.TEXT in above_numbers and options.header is None:
        raise _undecided(source, top)
    if above_numbers or any(name and name in column for name, column in pairs):
        return False
    if options.header:
        return True
    names = top.fields[not top.fields[0] :]
    if not rows or len(set(names)) < len(names) or not all(map(_NAME.fullmatch, names)):
        return False
    # In a column of a few categories, a word that never recurs is a name.
    if any(len(x) >= _ROWS_AS_PROOF and min(Counter(x).values()) > 2 for _, x in pairs if any(x)):
        return True
    if not (options.stored or options.format or options.rows is not None):
        raise _undecided(source, top)
    if not under_notes:
        source.warn(
            f"{source.parts[0].place(top.line)}: read as a row; for names, pass header=TRUE"
        )
    return False
