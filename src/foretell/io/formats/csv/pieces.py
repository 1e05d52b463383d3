"""The rows of a CSV file, in pieces that can be parsed separately."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from foretell.io.formats.csv.footer import footer_lines
from foretell.io.formats.csv.layout import Layout
from foretell.io.formats.csv.records import whole_records
from foretell.io.source import Part, Source
from foretell.io.text import lines
from foretell.io.text.lines import Chunk, part_chunks, within
from foretell.io.text.spans import Span, spans_in_order
from foretell.ir.info import ELEMENT_BYTES

_FEWEST_BYTES_READ = 16
_BLANK_LINE = re.compile(rb"\n[ \t]*\n")


class Piece(NamedTuple):
    span: Span
    lines: range
    """The lines of the span that are rows."""
    refuses_blank_lines: bool

    def chunks(self) -> Iterator[Chunk]:
        for chunk in within(self.span.chunks(), self.lines.start, self.lines.stop):
            if self.refuses_blank_lines and (blank := _BLANK_LINE.search(b"\n" + chunk.text)):
                raise chunk.part.error(
                    'a blank line may be a missing value; pass naStrings=[""] if it is, '
                    "or fill=FALSE to leave such lines out",
                    chunk.first_line + chunk.text.count(b"\n", 0, blank.start()),
                )
            yield chunk


def record_spans(source: Source, layout: Layout, most_bytes: float) -> list[Span]:
    """Spans that never end inside quotes. Each takes at most about `most_bytes`, once parsed."""
    at_once = int(min(lines.CHUNK_BYTES, max(_FEWEST_BYTES_READ, most_bytes / (2 * ELEMENT_BYTES))))
    chunker = partial(_record_chunks, layout.sep, at_once)
    return spans_in_order(source, chunker, layout.width * ELEMENT_BYTES, most_bytes)


def _record_chunks(
    sep: str | None, at_once: int, part: Part, encoding: str | None
) -> Iterator[Chunk]:
    return whole_records(part_chunks(part, encoding, at_once=at_once), sep)


def pieces_of(source: Source, layout: Layout, spans: list[Span]) -> list[Piece]:
    """The spans, without the lines above and below the table."""
    skips = {part: _repeated_heading(source, layout, part) for part in source.parts[1:]}
    stops = {x.part: x.first_line + x.line_count for x in spans}
    stops[source.parts[-1]] = stops.get(source.parts[-1], 0) - footer_lines(source, layout)
    pieces = []
    for span in spans:
        start = max(span.first_line, skips.get(span.part, layout.skip) + 1)
        if rows := range(start, min(span.first_line + span.line_count, stops[span.part])):
            pieces.append(Piece(span, rows, layout.refuses_blank_lines))
    return pieces


def _repeated_heading(source: Source, layout: Layout, part: Part) -> int:
    """How many lines of a later part repeat the heading of the first part."""
    chunks = part_chunks(part, source.options.encoding) if layout.header else ()
    top = [x.strip() for x in islice((x for y in chunks for x in y.raw.splitlines()), layout.skip)]
    return top.index(layout.header) + 1 if layout.header in top else 0
