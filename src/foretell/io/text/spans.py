"""Splits text into runs of lines that tasks can parse separately. A first pass counts the lines."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.tasks import Resumable, gathered, runs, task_bytes
from foretell.io.source import Part, Source
from foretell.io.text import lines
from foretell.io.text.lines import Chunk, numbered_chunks, part_chunks, within

_CHUNKS_IN_A_TASK = 32
_FEWEST_BYTES_COUNTED = 2**24
_SEARCH_BYTES = 2**16

Chunker = Callable[[Part, str | None], Iterator[Chunk]]
"""Takes a part and its encoding."""


class _Mark(NamedTuple):
    """A chunk, without its text."""

    start: int
    stop: int
    """Offsets in bytes if the part is seekable, and otherwise in chunks."""
    line_count: int
    size: int


class Span(NamedTuple):
    part: Part
    is_of_first_part: bool
    first_line: int
    line_count: int
    extent: range
    is_last: bool
    packed: Resumable[Chunk] | None

    def chunks(self, skip: int = 0) -> Iterator[Chunk]:
        """`skip` counts from the start of the first part."""
        return within(self._checked(), skip * self.is_of_first_part + 1)

    def _checked(self) -> Iterator[Chunk]:
        found = 0
        for chunk in self._chunks():
            found += chunk.line_count
            yield chunk
        if found != self.line_count:
            raise self.part.error("the file changed while it was being read")

    def _chunks(self) -> Iterator[Chunk]:
        if self.packed is not None:
            yield from self.packed.items(self.extent.start, self.extent.stop, is_last=self.is_last)
            return
        with self.part.open() as stream:
            blocks = _blocks(stream, self.extent.start, self.extent.stop, lines.CHUNK_BYTES)
            yield from numbered_chunks(self.part, blocks, self.first_line)


def spans_of(
    source: Source, store: Store, *, per_line: float = 0, per_byte: float = 0
) -> list[Span]:
    """Spans that each fill about a block, given the bytes that parsing makes per line or per
    byte."""
    encoding, total = source.options.encoding, source.expected_bytes
    stride = max(_FEWEST_BYTES_COUNTED, total // store.capacity.slots + 1)
    if store.capacity.block_rows:
        stride = int(task_bytes(store, total)) + len(codecs.BOM_UTF8) + 1
    at_once = min(lines.CHUNK_BYTES, int(task_bytes(store, total)) // _CHUNKS_IN_A_TASK + 1)
    tasks: list[tuple[Part, Call]] = []
    for part in source.parts:
        if is_seekable(part, encoding):
            starts = range(0, part.stored_bytes, stride)
            tasks += [(part, Call(_marks, part, x, x + stride, at_once)) for x in starts]
        else:
            tasks.append((part, Call(_marks_in_order, part, encoding, part_chunks)))
    marks: dict[Part, list[_Mark]] = {part: [] for part in source.parts}
    for (part, _), found in zip(tasks, gathered(store, [x for _, x in tasks]), strict=True):
        marks[part] += found
    weights = {
        part: [x.line_count * per_line + x.size * per_byte for x in marks[part]] for part in marks
    }
    most = task_bytes(store, sum(map(sum, weights.values())))
    return _spans(source, marks, weights, most, part_chunks)


def spans_in_order(source: Source, chunker: Chunker, per_line: float, most: float) -> list[Span]:
    """Finds spans in one pass in this process. They end only where the chunks of `chunker` do."""
    marks = {x: _marks_in_order(x, source.options.encoding, chunker) for x in source.parts}
    weights = {part: [x.line_count * per_line + x.size for x in marks[part]] for part in marks}
    return _spans(source, marks, weights, most, chunker)


def _spans(
    source: Source,
    marks: dict[Part, list[_Mark]],
    weights: dict[Part, list[float]],
    most: float,
    chunker: Chunker,
) -> list[Span]:
    encoding = source.options.encoding
    spans = []
    for part, own in marks.items():
        packed = None if is_seekable(part, encoding) else Resumable(chunker, part, encoding)
        firsts = list(accumulate((x.line_count for x in own), initial=1))
        for run in runs(weights[part], most):
            first, extent = firsts[run.start], range(own[run.start].start, own[run.stop - 1].stop)
            is_first, count = part is source.parts[0], firsts[run.stop] - first
            spans.append(Span(part, is_first, first, count, extent, run.stop == len(own), packed))
    return spans


def is_seekable(part: Part, encoding: str | None) -> bool:
    return encoding in (None, "utf-8") and not part.is_gzipped


def _marks_in_order(part: Part, encoding: str | None, chunker: Chunker) -> list[_Mark]:
    in_bytes, marks = is_seekable(part, encoding), []
    start = len(codecs.BOM_UTF8) * (in_bytes and part.head.startswith(codecs.BOM_UTF8))
    for chunk in chunker(part, encoding):
        stop = start + (len(chunk.raw) if in_bytes else 1)
        marks.append(_Mark(start, stop, chunk.line_count, len(chunk.raw)))
        start = stop
    return marks


def _marks(part: Part, start: int, stop: int, at_once: int) -> list[_Mark]:
    """The marks of the lines that start in a range of bytes."""
    size, marks = part.stored_bytes, []
    with part.open() as stream:
        if start:
            start = _line_start(stream, start, stop)
        elif part.head.startswith(codecs.BOM_UTF8):
            start = len(codecs.BOM_UTF8)
        if start >= stop:
            return []
        blocks = _blocks(stream, start, _line_start(stream, stop, size), at_once)
        for text in lines.whole_lines(part, blocks):
            count = lines.count_lines(lines.with_line_feeds(text))
            marks.append(_Mark(start, min(start + len(text), size), count, len(text)))
            start += len(text)
    return marks


def _line_start(stream: BinaryIO, start: int, limit: int) -> int:
    """The first offset from `start` on that follows a line feed, or else `limit`."""
    for block in _blocks(stream, start - 1, limit, _SEARCH_BYTES):
        if (at := block.find(b"\n")) >= 0:
            return start + at
        start += len(block)
    return limit


def _blocks(stream: BinaryIO, start: int, stop: int, at_once: int) -> Iterator[bytes]:
    if start < stop:
        stream.seek(start)
    while start < stop and (block := stream.read(min(at_once, stop - start))):
        start += len(block)
        yield block
