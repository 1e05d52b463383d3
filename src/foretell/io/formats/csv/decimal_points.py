"""Checks for an ambiguous 1.234, if the first rows do not show whether a point groups digits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from foretell.io.formats.csv.first_lines import WIDE_LINE
from foretell.io.formats.csv.layout import Layout, only_with
from foretell.io.formats.csv.records import records, require_room_to_split, whole_records
from foretell.io.source import Source, quoted
from foretell.io.text.lines import Chunk, part_chunks
from foretell.ops.spellings import decimal_hint, plain_number

_MAY_GROUP = re.compile(rb"\.\d{3}(?!\d)")


class DecimalPointCheck:
    """A number such as 1.5 anywhere in the file settles it, so that blocks and threads agree."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._source, self._layout = source.for_tasks(), layout
        self.is_open = bool(layout.open_to_groups)

    def check(self, chunks: Iterable[Chunk]) -> None:
        suspects = (x for x in chunks if self.is_open and _MAY_GROUP.search(x.text))
        for chunk, line, field in self._with_points(suspects):
            if not only_with(field, ".") and not self._is_settled_elsewhere():
                raise chunk.part.error(f"found {quoted(field)}{decimal_hint(field)}", line)
            self.is_open = False
            return

    def _is_settled_elsewhere(self) -> bool:
        source, layout = self._source, self._layout
        parts = (part_chunks(x, source.options.encoding) for x in source.parts)
        chunks = (x for part in parts for x in whole_records(part, layout.sep) if b"." in x.text)
        return any(
            only_with(field, ".") and (line > layout.skip or chunk.part != source.parts[0])
            for chunk, line, field in self._with_points(chunks)
        )

    def _with_points(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, int, str]]:
        layout = self._layout
        for chunk in chunks:
            if len(chunk.text) > WIDE_LINE * chunk.line_count:
                require_room_to_split(chunk.part, len(chunk.text), layout.width, self._source.room)
            for record in records(chunk.text, layout.sep, chunk.first_line):
                is_row = len(record.fields) >= layout.data.stop
                for at in layout.open_to_groups if is_row else ():
                    if "." in (field := record.fields[at]) and plain_number(field):
                        yield chunk, record.line, field
