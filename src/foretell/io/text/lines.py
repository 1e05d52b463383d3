"""A text file as chunks of whole lines, in UTF-8, whatever its encoding and line ends."""

from __future__ import annotations

import codecs
import io
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.io.parallel import keep_scratch_memory
from foretell.io.source import Part, Source
from foretell.support.lazy import np

CHUNK_BYTES = 2**19  # a chunk and the arrays made from it stay in the processor's cache

LONGEST_LINE = 2**27


class Chunk(NamedTuple):
    """Lines that each end in a line feed."""

    part: Part
    first_line: int
    line_count: int
    text: bytes
    raw: bytes
    """The same lines with the file's own line ends."""

    def lines(self) -> list[str]:
        return self.text.decode(errors="replace").split("\n")[:-1]

    def only(self, start: int, stop: int) -> Chunk:
        """The lines with these numbers in the file."""
        start, stop = (min(max(x - self.first_line, 0), self.line_count) for x in (start, stop))
        if stop - start == self.line_count:
            return self
        raw = b"".join(self.raw.splitlines(keepends=True)[start:stop])
        return chunk_of(self.part, self.first_line + start, raw)


def chunk_of(part: Part, first_line: int, raw: bytes) -> Chunk:
    text = with_line_feeds(raw)
    return Chunk(part, first_line, count_lines(text), text, raw)


def not_text(part: Part, encoding: str, line: int | None) -> ScriptError:
    hint = 'pass the right one, such as encoding="cp1252" or encoding="utf-16"'
    return part.error(f"the text is not in the encoding {encoding}; {hint}", line)


def utf8_blocks(part: Part, encoding: str | None, at_once: int | None = None) -> Iterator[bytes]:
    """The file's bytes with no byte order mark. Bytes taken to be UTF-8 are not checked."""
    with part.open() as stream:
        blocks: Iterator[bytes] = iter(lambda: stream.read(at_once or CHUNK_BYTES), b"")
        if encoding not in (None, "utf-8"):
            blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
        try:
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            yield from blocks
        except UnicodeError:
            raise not_text(part, encoding or "utf-8", None) from None


def decoded(part: Part, text: bytes, first_line: int = 1) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError as error:
        raise not_text(part, "utf-8", first_line + text.count(b"\n", 0, error.start)) from None


def decoded_text(part: Part, encoding: str | None) -> str:
    return decoded(part, b"".join(whole_lines(part, utf8_blocks(part, encoding), last_end=b"")))


def whole_lines(part: Part, blocks: Iterable[bytes], last_end: bytes = b"\n") -> Iterator[bytes]:
    unfinished = io.BytesIO()  # it grows in place, and hands over its bytes with no copy
    for block in blocks:
        # A carriage return at the very end may be half of a line end.
        cut = (block.rfind(b"\n") + 1) or (block.rfind(b"\r", 0, -1) + 1)
        if cut:
            unfinished.write(memoryview(block)[:cut])
            yield unfinished.getvalue()
            unfinished = io.BytesIO()
        unfinished.write(memoryview(block)[cut:])
        if unfinished.tell() > LONGEST_LINE:
            raise part.error(f"a line is longer than the limit of {LONGEST_LINE // 2**20} MiB")
    if unfinished.tell():
        unfinished.write(last_end)
        yield unfinished.getvalue()


def with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def count_lines(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    starts = range(0, len(codes), CHUNK_BYTES)
    return sum(int(np.count_nonzero(codes[x : x + CHUNK_BYTES] == ord("\n"))) for x in starts)


def numbered_chunks(part: Part, blocks: Iterable[bytes], line: int) -> Iterator[Chunk]:
    keep_scratch_memory()
    for raw in whole_lines(part, blocks):
        yield (chunk := chunk_of(part, line, raw))
        line += chunk.line_count


def within(chunks: Iterable[Chunk], start: int, stop: int = sys.maxsize) -> Iterator[Chunk]:
    """The lines with these numbers, in chunks that are not empty."""
    return (x for chunk in chunks if (x := chunk.only(start, stop)).line_count)


def part_chunks(
    part: Part, encoding: str | None, skip: int = 0, at_once: int | None = None
) -> Iterator[Chunk]:
    """The chunks of a part, after its first `skip` lines."""
    return within(numbered_chunks(part, utf8_blocks(part, encoding, at_once), 1), skip + 1)


def source_chunks(source: Source) -> Iterator[Chunk]:
    for part in source.parts:
        yield from part_chunks(part, source.options.encoding)
