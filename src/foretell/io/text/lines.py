"""A text file as chunks of whole lines, in UTF-8, whatever its encoding and line ends."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.io.parallel import keep_scratch_memory
from foretell.io.source import Part, Source
from foretell.lazy import np

CHUNK_BYTES = 2**19  # a chunk and the arrays made from it stay in the processor's cache

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Chunk(NamedTuple):
    """Lines that each end in a line feed."""

    part: Part
    first_line: int
    line_count: int
    text: bytes

    def lines(self) -> list[str]:
        return self.text.decode(errors="replace").split("\n")[:-1]

    def without_lines(self, count: int) -> Chunk:
        count = min(count, self.line_count)
        rest = self.text.split(b"\n", count)[-1] if count else self.text
        return Chunk(self.part, self.first_line + count, self.line_count - count, rest)


def encoding_of(part: Part, stated: str | None) -> str:
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if part.head.startswith(mark))
    encoding = stated or next(marked, None)
    if encoding is None and b"\0" in part.head[:4]:
        raise part.fault(
            "expected text, found zero bytes; if it is UTF-16 without a byte order mark, "
            'pass encoding="utf-16-le" or "utf-16-be"'
        )
    return encoding or "utf-8"


def _not_text(part: Part, encoding: str, line: int | None) -> ScriptError:
    hint = 'pass the right one, such as encoding="cp1252"'
    return part.fault(f"the text is not in the encoding {encoding}; {hint}", line)


def utf8_blocks(part: Part, stated_encoding: str | None) -> Iterator[bytes]:
    """The file's bytes with no byte order mark. Bytes taken to be UTF-8 are not checked."""
    encoding = encoding_of(part, stated_encoding)
    with part.open() as stream:
        blocks: Iterator[bytes] = iter(lambda: stream.read(CHUNK_BYTES), b"")
        if encoding != "utf-8":
            blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
        try:
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            yield from blocks
        except UnicodeError:
            raise _not_text(part, encoding, None) from None


def decoded_text(part: Part, stated_encoding: str | None) -> str:
    content = b"".join(utf8_blocks(part, stated_encoding))
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise _not_text(part, "utf-8", content.count(b"\n", 0, error.start) + 1) from None


def whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes | memoryview] = []
    for block in blocks:
        # A carriage return at the very end may be half of a line end.
        cut = (block.rfind(b"\n") + 1) or (block.rfind(b"\r", 0, -1) + 1)
        if cut:
            yield b"".join([*unfinished, memoryview(block)[:cut]])
            unfinished.clear()
        unfinished.append(block[cut:])
    if last := b"".join(unfinished):
        yield last + b"\n"


def with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def numbered_chunks(part: Part, texts: Iterable[bytes], line: int) -> Iterator[Chunk]:
    keep_scratch_memory()
    for text in map(with_line_feeds, texts):
        count = count_lines(text)
        yield Chunk(part, line, count, text)
        line += count


def after_lines(chunks: Iterable[Chunk], skip: int) -> Iterator[Chunk]:
    for chunk in chunks:
        if chunk.first_line + chunk.line_count > skip + 1:
            yield chunk.without_lines(max(skip + 1 - chunk.first_line, 0))


def part_chunks(part: Part, encoding: str | None, skip: int = 0) -> Iterator[Chunk]:
    """Chunks that are not empty, from after the first `skip` lines."""
    return after_lines(numbered_chunks(part, whole_lines(utf8_blocks(part, encoding)), 1), skip)


def source_chunks(source: Source) -> Iterator[Chunk]:
    for part in source.parts:
        yield from part_chunks(part, source.options.encoding)
