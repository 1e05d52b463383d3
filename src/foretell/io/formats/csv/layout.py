"""Infers from its first lines how a CSV file holds a matrix or a frame.

Only what the options leave open is guessed. A guess that drops a line or changes a number gives a
warning, and where two readings are both plausible, there is an error instead.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from foretell.io.columns import chosen_columns
from foretell.io.formats.csv.first_lines import (
    FieldKind,
    field_kind,
    find_separator,
    first_records,
    usual_width,
)
from foretell.io.formats.csv.heading import columns_of, frame_heading, matrix_heading, mostly
from foretell.io.formats.csv.notes import NOTE_LABEL, described_names, parse_notes
from foretell.io.formats.csv.records import BROKEN_QUOTES, Record, records
from foretell.io.frames import require_frame_room
from foretell.io.metadata import AUTHOR
from foretell.io.source import Source, quoted
from foretell.io.text.lines import decoded
from foretell.ir.info import Kind
from foretell.ops.frame_schema import ColumnNotes, default_names, filled_names
from foretell.ops.spellings import decimal_hint, plain_number

_ROWS_JUDGED, _ELEMENTS_JUDGED = 64, 20_000


class Layout(NamedTuple):
    sep: str | None
    """None stands for any run of blanks."""
    decimal: str | None
    """The decimal mark, or None while 1,234 is ambiguous."""
    skip: int
    """The number of lines before the data."""
    header: bytes
    """The last of those lines that is not empty. Later parts may repeat it."""
    width: int
    """The number of fields in a line."""
    data: range
    """The data fields: all but row labels, and an empty field after a trailing separator."""
    chosen: Sequence[int]
    """The fields that are read, in order."""
    numeric: frozenset[int]
    """The fields that hold numbers in the first rows."""
    is_exact: bool = False
    """Whether foretell wrote the file, so that each character counts."""
    is_from_r: bool = False
    """Whether all text is in quotes, so that NA without them is missing."""
    refuses_blank_lines: bool = False
    """Set for a single column of numbers, where a blank line might be a missing value."""
    open_to_groups: Sequence[int] = ()
    """The fields in which 1.234 is ambiguous, as the first rows show no decimal mark."""
    headings: Sequence[list[str]] = ()
    """The header lines that cannot be rows, and so are dropped where they recur."""
    names: Sequence[str] = ()
    notes: Sequence[ColumnNotes] = ()
    """The names and notes of a frame's data columns."""


def find_layout(source: Source) -> Layout:
    options, part = source.options, source.parts[0]
    for_frame, skip, sep = options.kind is Kind.FRAME, options.skip or 0, options.sep
    is_exact = for_frame and options.author == AUTHOR and sep is not None
    if not is_exact:
        sep, skip = find_separator(source, skip, for_frame=for_frame)
    lines, sample, left_out = first_records(source, skip, sep)
    if is_exact or (for_frame and lines and NOTE_LABEL.match(lines[0])):
        start, top = (1, sample[0]) if options.header and sample else (0, None)
    else:
        start, top = (
            frame_heading(source, sample) if for_frame else matrix_heading(source, sample, sep)
        )
    noted = list(takewhile(lambda x: NOTE_LABEL.match(lines[x.line - skip - 1]), sample[start:]))
    start += len(noted) * for_frame
    above = lines[: sample[start].line - skip - 1] if start < len(sample) else lines
    rows = [x for x in sample[start:] if not x.is_blank and (for_frame or not x.is_comment)]
    names = top.fields if top else []
    if top and for_frame:
        text = b"".join(above[top.line - skip - 1 :])
        decoded(part, text, top.line)
        names = next(records(text, sep) if not is_exact else records(text, sep, trim=False)).fields
    if broken := next(
        (x for x in [*filter(None, [top] * for_frame), *rows[:1]] if x.is_broken), None
    ):
        raise part.error(BROKEN_QUOTES, broken.line)
    width = _width(source, names, rows, for_frame=for_frame)
    rows = [x for x in rows if any(x.fields) and len(x.fields) == width]
    columns = columns_of(rows[: max(2, min(_ROWS_JUDGED, _ELEMENTS_JUDGED // max(1, width)))])
    if not is_exact:
        _report_heading(source, sample[: start - len(noted) * for_frame], top)
        if options.sep is None and sep == "," and options.cols is None:
            _refuse_possible_decimal_commas(source, top, rows)
    data = range(width) if is_exact else _data_fields(source, top, rows, width, left_out)
    # A header with no name for the row labels starts further right.
    names = names[data.start if len(names) >= data.stop else 0 :][: len(data)]
    if for_frame:
        require_frame_room(source, 0, len(data))
        if top and len(names) < len(data):
            raise part.error(f"expected {len(data)} names, found {len(names)}", top.line)
    if len(names) < len(data):
        names = described_names(options, len(data)) or default_names(len(data))
    names = filled_names(names) if for_frame or options.columns else names
    chosen = [data[at] for at in chosen_columns(source, names)]
    numeric = {
        at for at, x in enumerate(columns) if not is_exact and mostly(source, x, FieldKind.NUMBER)
    }
    judged = numeric.intersection(chosen) if for_frame else chosen
    points_may_group = options.sep is None and sep == ";"
    decimal = _find_decimal(source, rows[:_ROWS_JUDGED], judged, points_may_group)
    can_tell = top and not is_exact and (width > 1 or numeric)
    headings = [x.fields for x in sample[:start] if can_tell and _is_heading(source, x, width)]
    if for_frame and decimal == ",":  # a column with decimal points stays as it is
        numeric -= {x for x in numeric if any(only_with(y, ".") for y in columns[x])}
    header = next((x.strip() for x in reversed(above) if x.strip()), b"")
    data = range(data.start, data.stop + left_out)
    settles_gaps = (options.rows, options.fill, options.default) != (None, None, None)
    settles_gaps |= "" in (options.na_strings or ())
    return Layout(
        sep, decimal, skip + len(above), header, width + left_out, data,
        chosen if options.columns else data, frozenset(numeric), is_exact,
        is_from_r=header.startswith(b'"') and header.endswith(b'"') and not is_exact,
        refuses_blank_lines=width == 1 and bool(numeric) and not settles_gaps,
        open_to_groups=sorted(judged) if points_may_group and decimal is None else (),
        headings=headings,
        names=names if for_frame else (),
        notes=parse_notes(part, noted, len(data)) if for_frame else (),
    )  # fmt: skip


def _width(source: Source, names: list[str], rows: Sequence[Record], *, for_frame: bool) -> int:
    options = source.options
    filled = [x for x in rows if any(x.fields)] or rows
    if for_frame and names and usual_width(filled) not in (len(names) - 1, len(names) + 1):
        return len(names)
    if for_frame and len(names) > usual_width(filled) and names[-1]:
        return len(names)
    if filled:
        return len(filled[0].fields)
    if options.cols is not None:
        require_frame_room(source, 0, options.cols * for_frame)
        return options.cols
    if not names and options.rows is None and len(source.parts) == 1:
        raise source.error("expected rows, found none")
    return len(names) or 1


def _is_heading(source: Source, record: Record, width: int) -> bool:
    """Whether a line cannot be a row. A title, with only one field filled, could be a row with
    gaps."""
    words = sum(field_kind(source, x) is FieldKind.TEXT for x in record.fields[:_ELEMENTS_JUDGED])
    return len(record.fields) == width and words > 0 and any(record.fields[width > 1 :])


def _report_heading(source: Source, heading: Sequence[Record], top: Record | None) -> None:
    guessed = [x for x in heading if any(x.fields) and not (source.options.header and x is top)]
    if guessed:
        first, last = guessed[0].line, guessed[-1].line
        where = f"line {first}" if first == last else f"lines {first} to {last}"
        option = "header=TRUE" if guessed == [top] else f"skip={last - (guessed[-1] is top)}"
        # A skip past the names would lose them, or make a header of the first row.
        remedy = f"; pass {option} to confirm" * (top is None or top.line >= last)
        source.warn(
            f"{source.parts[0].name}: took {where} as a header or title "
            f"({quoted(' '.join(guessed[0].fields[:20]).strip())}){remedy}"
        )


def _refuse_possible_decimal_commas(
    source: Source, top: Record | None, rows: Sequence[Record]
) -> None:
    texts = [",".join(x.fields) for x in rows if len(x.fields) == 2]
    if not texts or not all(re.fullmatch(r"-?\d+,\d+", text) for text in texts):
        return
    if len(top.fields) == 1 if top else any(re.search(r",0\d", text) for text in texts):
        raise source.parts[0].error(
            f"{quoted(texts[0])} may be two columns or one number with a decimal comma; "
            'pass sep="," or decimal=","',
            rows[0].line,
        )


def _data_fields(
    source: Source, top: Record | None, rows: Sequence[Record], width: int, left_out: int
) -> range:
    options, part, names = source.options, source.parts[0], top.fields if top else []
    stated = None if options.cols is None else options.cols - left_out
    if stated is None and not options.columns and len(options.schema or ()) > 1:
        stated = len(options.schema or ())
    is_unnamed = len(names) < width or not names[width - 1]
    has_stray_end = width > 1 and is_unnamed and bool(rows) and not any(x.fields[-1] for x in rows)
    if stated is None and (options.fill or options.default is not None or options.rows is not None):
        has_stray_end = False
    if options.kind is Kind.FRAME and not top and stated is None:
        has_stray_end = False
    labels = options.labels
    if labels is None and stated == width:
        return range(width)
    if has_stray_end and stated is None:
        source.warn(f"{part.name}: ignored the separator that ends each line; see cols")
    stop = width - has_stray_end
    if labels is None and top and (labels := _count_labels(source, top, rows, stop)):
        source.warn(
            f"{part.name}: skipped {labels} column{'s' * (labels > 1)} of row labels; "
            f"pass labels={labels} to confirm, or labels=0 to keep all"
        )
    return range(min(labels or 0, stop), stop)


def _count_labels(source: Source, top: Record, rows: Sequence[Record], width: int) -> int:
    """The number of columns of row labels. pandas leaves their names empty, and R may omit them."""
    names = top.fields
    if len(names) >= width:
        return next((at for at, x in enumerate(names) if x not in ("", f"Unnamed: {at}")), 0)
    firsts = [x.fields[0] for x in rows]
    if len(names) < width - 1 or len(set(firsts)) < len(firsts) or not (firsts and all(firsts)):
        return 0
    is_text = not mostly(source, firsts, FieldKind.NUMBER)
    is_quoted = source.parts[0].head.count(f'\n"{firsts[0]}"'.encode())
    if is_quoted or (is_text and len(names) > 1):
        return 1
    if len(names) > 1 and rows[0].line == top.line + 1 and all(map(str.isdigit, firsts)):
        raise source.parts[0].error(
            "this line has one field fewer than the rows, so the first column may be row labels; "
            "pass labels=1 if it is, or labels=0",
            top.line,
        )
    return 0


def only_with(field: str, mark: str) -> bool:
    return bool(plain_number(field, mark)) and not plain_number(field, ",."[mark == ","])


def _find_decimal(
    source: Source, rows: Sequence[Record], judged: Sequence[int] | set[int], points_may_group: bool
) -> str | None:
    options, part = source.options, source.parts[0]
    if options.decimal is not None:
        return options.decimal
    doubtful = None
    for line, field in ((x.line, x.fields[at]) for x in rows for at in judged):
        if "." not in field and "," not in field:
            continue
        if only_with(field, "."):
            return "."
        if only_with(field, ","):
            source.warn(
                f"{part.place(line)}: {quoted(field)} is read with a decimal comma, "
                'as are all numbers; pass decimal="," to confirm'
            )
            return ","
        if points_may_group and plain_number(field):  # 1,234 is refused where it is read
            doubtful = doubtful or part.error(f"found {quoted(field)}{decimal_hint(field)}", line)
    if doubtful:
        raise doubtful
    return None
