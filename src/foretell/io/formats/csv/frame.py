"""Reads a CSV file as a frame."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice, takewhile
from typing import Any, NamedTuple

from foretell.io.arrow import string
from foretell.io.formats.csv.notes import NOTE_LABEL, parse_notes
from foretell.io.formats.csv.records import (
    BROKEN_QUOTES,
    Record,
    declared_separator,
    line_span,
    ragged,
    records,
)
from foretell.io.frames import parse_cell, require_frame_room, stated_types, with_schema
from foretell.io.source import Part, Source
from foretell.io.text.lines import decoded_text
from foretell.io.text.spellings import STARTS_LIKE_A_NUMBER, parse_number
from foretell.lazy import np, pa, pc
from foretell.ops.frame_schema import ColumnNotes, default_names, filled_names, with_notes
from foretell.ops.number_text import NA_SPELLINGS
from foretell.ops.values import Value

_SAMPLE_LINES = 64
_MOST_SAMPLE_LINES = 10_000
_SEPARATORS = (",", ";", "\t", "|")
_TOTAL_LABEL = re.compile(r"(?:(?:grand )?totals?|sum) ?:?", re.IGNORECASE)
_ARROW_BLOCK_BYTES = 2**22


class _Body(NamedTuple):
    """The rows of one part."""

    part: Part
    first_line: int
    text: str


def read_frame(source: Source) -> Value:
    first, *others = [_whole_part(source, part) for part in source.parts]
    first = _after(first, source.options.skip or 0)
    sep = source.options.sep
    if declared := declared_separator(_sample(first)):
        sep, first = sep or declared, _after(first, 1)
    sep = sep or _guess_separator(source, _sample(first))
    first = _after_titles(source, first, sep)
    names, header, first = _take_header(source, first, sep)
    notes, first = _take_notes(first, sep, len(names))
    bodies = [first, *[_after(x, int(_sample(x)[:1] == [header])) for x in others]]
    require_frame_room(source, 0, len(names))
    # In a single column, only the row count can tell a missing value from a blank line.
    line_count = sum(body.text.count("\n") for body in bodies)
    reader = _Rows(sep, len(names), len(names) == 1 and source.options.rows == line_count)
    if not names:
        return pa.table({})
    table = pa.concat_tables([reader.table(body) for body in bodies])
    missing = pa.array(["", *(source.options.na_strings or ())], pa.string())
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    columns = [pc.if_else(pc.is_in(x, missing), string(None), x) for x in columns]

    def place_of_row(row: int) -> str:
        places = (body.part.place(x.line) for body in bodies for x in reader.rows(body))
        return next(islice(places, row, None), source.path)

    frame = with_notes(pa.Table.from_arrays(columns, names), notes)
    if header is not None and header.rstrip(" ").endswith(sep):
        frame = _without_stray_column(source, frame)
    if source.options.rows is None:
        _warn_of_odd_rows(source, frame, place_of_row)
    return with_schema(frame, source, place_of_row)


def frame_tasks(source: Source, most_bytes: float) -> list[Callable[[], Value]]:
    frame = read_frame(source)
    step = max(1, int(frame.num_rows * most_bytes / max(1, frame.nbytes)))
    return [partial(pa.table, frame.slice(x, step)) for x in range(0, frame.num_rows or 1, step)]


def _warn_of_odd_rows(source: Source, frame: Value, place_of_row: Callable[[int], str]) -> None:
    if (row := _first_empty_row(frame)) is not None:
        source.warn(f"{place_of_row(row)}: a line without values is read as a row of missing ones")
    if frame.num_rows > 2 and _TOTAL_LABEL.fullmatch(frame.column(0)[-1].as_py() or ""):
        source.warn(
            f"{source.path}: the last line looks like totals, but is read as data; "
            f"leave it out with [1:{frame.num_rows - 1}, ], or pass rows={frame.num_rows}"
        )


def _without_stray_column(source: Source, frame: Value) -> Value:
    """A last column with neither a name nor a value is only a separator at the end of each line."""
    last = frame.num_columns - 1
    stated = source.options.cols or len(source.options.schema or ())
    if frame.column(last).null_count < frame.num_rows or stated == frame.num_columns:
        return frame
    source.warn(f"{source.path}: ignored the separator that ends each line")
    return frame.remove_column(last)


def _first_empty_row(frame: Value) -> int | None:
    if frame.num_columns < 2 or not all(column.null_count for column in frame.columns):
        return None
    is_empty = np.asarray(reduce(pc.and_, map(pc.is_null, frame.columns)))
    return int(is_empty.argmax()) if is_empty.any() else None


def _whole_part(source: Source, part: Part) -> _Body:
    text = decoded_text(part, source.options.encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _Body(part, 1, text if text.endswith("\n") or not text else text + "\n")


def _after(body: _Body, lines: int) -> _Body:
    return _Body(body.part, body.first_line + lines, body.text.split("\n", lines)[-1])


def _sample(body: _Body) -> list[str]:
    return _first_lines(line[0][:-1] for line in re.finditer(r".*\n", body.text))


def _first_lines(lines: Iterable[str]) -> list[str]:
    """Enough to guess from. They do not end inside quotes, where any mark may look like `sep`."""
    taken: list[str] = []
    filled = quotes = 0
    for line in lines:
        taken.append(line)
        filled, quotes = filled + bool(line), quotes + line.count('"')
        if (filled >= _SAMPLE_LINES and quotes % 2 == 0) or len(taken) == _MOST_SAMPLE_LINES:
            break
    return taken


def _usual_width(sample: Sequence[Record]) -> tuple[int, float]:
    """The commonest number of fields, and the share of lines that have it."""
    widths = Counter(len(record.fields) for record in sample if not record.is_blank)
    width = max(widths, key=lambda x: (widths[x], x), default=0)
    return width, widths[width] / max(widths.total(), 1)


def likely_width(source: Source, lines: Sequence[str]) -> int:
    """From the first lines of a file, for a forecast."""
    lines = _first_lines(lines[source.options.skip or 0 :])
    sep = source.options.sep or declared_separator(lines) or _likely_separator(source, lines)
    return _usual_width(list(records(lines, sep)))[0]


def _likely_separator(source: Source, lines: Sequence[str]) -> str:
    lines = [line for line in lines if not NOTE_LABEL.match(line)]

    def fit(sep: str) -> float:
        width, share = _usual_width(list(records(lines, sep)))
        expected = source.options.cols
        return share if (width > 1 if expected is None else width == expected) else 0

    return max(_SEPARATORS, key=fit)


def _guess_separator(source: Source, lines: Sequence[str]) -> str:
    sep = _likely_separator(source, lines)
    if sep != ",":
        shown = "\\t" if sep == "\t" else sep
        source.warn(f'{source.path}: split at "{shown}"; pass sep="{shown}" to say so')
    return sep


def _after_titles(source: Source, body: _Body, sep: str) -> _Body:
    """Drop leading lines that are too short for the table, if a header may follow them."""
    lines = _sample(body)
    if any(map(NOTE_LABEL.match, lines[:2])):
        return body
    sample = list(records(lines, sep, body.first_line))
    width, header = _usual_width(sample)[0], source.options.header

    def is_title(record: Record) -> bool:
        is_lone = not any(record.fields[1:]) and not record.is_broken
        return is_lone and (len(record.fields) < width or bool(header))

    start = next((record for record in sample if not is_title(record)), None)
    if width < 2 or header is False or start is None:
        return body
    if any(any(record.fields) for record in sample[: sample.index(start)]):
        source.warn(
            f"{body.part.name}: skipped {line_span(body.first_line, start.line - 1)} as a title; "
            f"pass skip={start.line - 1} to say so"
        )
    return _after(body, start.line - body.first_line)


def _take_header(source: Source, body: _Body, sep: str) -> tuple[list[str], str | None, _Body]:
    """The column names, the line that held them if any did, and the rest."""
    options, lines = source.options, _sample(body)
    sample = [x for x in records(lines, sep, 0) if not x.is_blank]
    if not sample:
        if options.cols is None:
            raise source.fault("expected rows, found none")
        require_frame_room(source, 0, options.cols)
        return default_names(options.cols), None, body
    top = sample[0]
    if top.is_broken:
        raise body.part.fault(BROKEN_QUOTES, body.first_line + top.line)
    has_header = options.header
    if has_header is None:
        has_header = _guess_header(source, sample, body.part.place(body.first_line + top.line))
    if not has_header:
        width = len(top.fields) - bool(NOTE_LABEL.fullmatch(top.fields[0]))
        return default_names(width), None, body
    starts = [record.line for record in records(lines, sep, 0)] + [len(lines)]
    rest = _after(body, starts[starts.index(top.line) + 1])
    return filled_names(top.fields), lines[top.line], rest


def _take_notes(body: _Body, sep: str, width: int) -> tuple[list[ColumnNotes], _Body]:
    lines = _sample(body)
    sample = list(records(lines, sep, body.first_line))
    noted = list(takewhile(lambda x: not x.is_blank and NOTE_LABEL.fullmatch(x.fields[0]), sample))
    starts = [record.line - body.first_line for record in sample] + [len(lines)]
    return parse_notes(body.part, noted, width), _after(body, starts[len(noted)])


def _guess_header(source: Source, sample: Sequence[Record], place: str) -> bool:
    """Only a schema can rule out that the first line is data, as SystemDS takes it to be."""
    top, *rest = [record.fields for record in sample]
    if NOTE_LABEL.fullmatch(top[0]):
        return False
    types = stated_types(source, len(top)) or ["STRING"] * len(top)
    missing = ("", *(source.options.na_strings or NA_SPELLINGS))
    decimal = source.options.decimal or "."
    typed = [pair for pair in zip(top, types, strict=True) if pair[1] != "STRING"]
    fits = any(x in missing or parse_cell(x, name, decimal) is not None for x, name in typed)
    # A row of numbers in another spelling is data, to be read or refused.
    if not fits and not all(STARTS_LIKE_A_NUMBER.match(x) for x, _ in typed):
        source.warn(f"{place}: read as a header; pass header=TRUE to say so")
        return True
    numeric = [STARTS_LIKE_A_NUMBER.match(x) or parse_number(x) is not None for x in top]
    if rest and not any(numeric) and any(parse_number(field) is not None for field in rest[0]):
        source.warn(
            f"{place}: read as data, though it looks like a header; "
            "pass header=TRUE or header=FALSE"
        )
    return False


class _Rows(NamedTuple):
    sep: str
    width: int
    keeps_blank_lines: bool

    def rows(self, body: _Body) -> Iterator[Record]:
        for record in records(body.text.split("\n")[:-1], self.sep, body.first_line):
            if record.is_broken:
                raise body.part.fault(BROKEN_QUOTES, record.line)
            if record.is_blank and not self.keeps_blank_lines:
                continue
            if len(record.fields) != self.width:
                raise body.part.fault(ragged(self.width, len(record.fields)), record.line)
            yield record

    def table(self, body: _Body) -> Any:
        """Columns of strings, under the default names."""
        names = default_names(self.width)
        if self.width > 1 and len(self.sep.encode()) == 1:
            table = self._by_arrow(body.text.encode(), names)
            if table is not None:
                return table
        rows = [record.fields for record in self.rows(body)]
        columns = [pa.array([row[at] for row in rows], pa.string()) for at in range(self.width)]
        return pa.Table.from_arrays(columns, names)

    def _by_arrow(self, content: bytes, names: list[str]) -> Any:
        """None for text that Arrow refuses, or would pass over a fault in."""
        import pyarrow.csv

        if not _has_regular_quotes(content, ord(self.sep)):
            return None
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=_ARROW_BLOCK_BYTES, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=self.sep, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None


def _has_regular_quotes(content: bytes, sep: int) -> bool:
    """Whether quotes come in pairs that open at the start of a field and close at its end."""
    if b'"' not in content:
        return True
    codes = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    # The text ends in a line feed, so index -1 serves as what comes before the start.
    neighbours = np.concatenate([codes[quotes[0::2] - 1], codes[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(neighbours, [sep, ord("\n"), ord('"')]).all())
