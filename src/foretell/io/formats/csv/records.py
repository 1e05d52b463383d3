"""Splits lines into records with Python's `csv`, which is slow but reports line numbers."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from foretell.io.room import require_memory
from foretell.io.source import Part
from foretell.io.text import lines
from foretell.io.text.lines import Chunk, chunk_of
from foretell.support.forks import new_lock
from foretell.support.lazy import np

BROKEN_QUOTES = "a quoted field is not closed, or has text after its closing quote"
QUOTED = rb'"(?:[^"]++|"")*+"'

_COMMENT = re.compile(r"#+ |#[A-Za-z][a-z]")  # unlike #N/A or #DIV/0!
_COMMENT_OR_WORD = re.compile(r'^ *#+ .*|"[^"]*"(?!\S)|[^ \t\r\n]+')
_BYTES_FOR_A_FIELD, _COPIES_OF_THE_TEXT = 150, 5
_STAND_INS = [bytes([code]) for code in (*range(1, 9), *range(14, 32))]
_FIELD_LIMIT_LOCK = new_lock()


class Record(NamedTuple):
    line: int
    fields: list[str]
    """The fields without quotes and padding. A blank line has none."""
    is_broken: bool = False
    is_open: bool = False
    """Whether it is broken only because the text ends inside its quotes."""

    @property
    def is_blank(self) -> bool:
        return len(self.fields) <= 1 and not any(self.fields)

    @property
    def is_comment(self) -> bool:
        return bool(self.fields and _COMMENT.match(self.fields[0]))


def with_one_byte(text: bytes, sep: str) -> tuple[bytes, bytes]:
    """The text and its separator, for parsers that take only one byte. Quoted text changes too."""
    if len(mark := sep.encode()) == 1:
        return text, mark
    stand_in = next((x for x in _STAND_INS if x not in text), b"\0")
    return text.replace(mark, stand_in), stand_in


def unpadded(text: bytes, mark: bytes) -> bytes:
    """Removes the blanks around quoted fields, which no parser allows."""
    blanks, ends = rb"[%s]*+" % b" \t".replace(mark, b""), rb"[^%s\r\n]" % re.escape(mark)
    return re.sub(rb"(?<!%s)%s(%s)%s(?!%s)" % (ends, blanks, QUOTED, blanks, ends), rb"\1", text)


def records(
    text: bytes, sep: str | None, first_line: int = 1, *, trim: bool = True
) -> Iterator[Record]:
    """A separator of None stands for any run of blanks."""
    if sep is None:
        for number, line in enumerate(text.splitlines(), first_line):
            words = _COMMENT_OR_WORD.findall(line.decode(errors="replace"))
            yield Record(number, [word.strip('"').strip() for word in words])
        return
    text, mark = with_one_byte(text, sep)
    text = unpadded(text, mark) if b'"' in text else text
    texts = [line.decode(errors="replace") for line in text.splitlines(keepends=True)]
    reader, at = csv.reader(texts, delimiter=mark.decode(), strict=True), 0
    while at < len(texts):
        try:
            fields = _next_fields(reader, len(text))
        except csv.Error as error:
            yield Record(first_line + at, [texts[at].strip()], True, "end of data" in str(error))
        else:
            if len(fields) == 1 and texts[at].isspace():
                fields = []
            if mark.decode() != sep:
                fields = [field.replace(mark.decode(), sep) for field in fields]
            yield Record(first_line + at, [x.strip() for x in fields] if trim else fields)
        at = reader.line_num


def _next_fields(reader: Iterator[list[str]], longest: int) -> list[str]:
    """The limit on a field's length is shared with the host program, so it is put back."""
    with _FIELD_LIMIT_LOCK:
        limit = csv.field_size_limit()
        csv.field_size_limit(max(limit, longest))
        try:
            return next(reader)
        finally:
            csv.field_size_limit(limit)


def require_room_to_split(part: Part, size: int, fields: int, room: float) -> None:
    needed = size * _COPIES_OF_THE_TEXT + fields * _BYTES_FOR_A_FIELD
    require_memory(needed, room, f"{part.name}: splitting lines this long")


def paired_quotes(text: bytes, sep: str) -> Any:
    """The positions of the quotes, or None unless each opens a field, closes one or is doubled."""
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == ord('"')) if b'"' in text else np.zeros(0, int)
    may_be_beside = np.zeros(256, bool)
    may_be_beside[list(b'\r\n"' + sep.encode() * (len(sep.encode()) == 1))] = True
    # The text ends in a line end, so index -1 serves as what comes before the start.
    neighbours = np.concatenate([codes[quotes[0::2] - 1], codes[quotes[1::2] + 1]])
    return quotes if may_be_beside[neighbours].all() else None


def whole_records(chunks: Iterable[Chunk], sep: str | None) -> Iterator[Chunk]:
    """The same lines, in chunks that do not end inside quotes."""
    held: list[Chunk] = []
    size = tried = 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk.raw)
        if size < min(2 * tried, lines.LONGEST_LINE):
            continue  # a long field is not searched again and again
        chunk = joined(held)
        stop = chunk.first_line + chunk.line_count
        cut = (_open_record(chunk, sep) if sep and b'"' in chunk.text else None) or stop
        if cut > chunk.first_line:
            yield chunk.only(chunk.first_line, cut)
        held = [chunk.only(cut, stop)] if cut < stop else []
        size = tried = sum(len(x.raw) for x in held)
        if size >= lines.LONGEST_LINE:
            raise chunk.part.error(f"a quoted field is not closed within {size // 2**20} MiB", cut)
    if held:
        yield joined(held)


def joined(chunks: list[Chunk]) -> Chunk:
    first = chunks[0]
    if len(chunks) == 1:
        return first
    return chunk_of(first.part, first.first_line, b"".join([x.raw for x in chunks]))


def _open_record(chunk: Chunk, sep: str) -> int | None:
    """The first line of a record whose quotes are still open at the end of the chunk."""
    quotes = paired_quotes(chunk.text, sep)
    if quotes is not None and len(quotes) % 2 == 0:
        return None
    return next((x.line for x in records(chunk.text, sep, chunk.first_line) if x.is_open), None)


def ragged(expected: int, found: int) -> str:
    return f"expected {expected} field{'s' * (expected != 1)}, found {found}"
