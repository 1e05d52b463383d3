"""Hadoop's SequenceFile, uncompressed: records of a key and a value, with big-endian numbers."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from foretell.errors import ScriptError
from foretell.io.source import Part, Source, quoted
from foretell.support.lazy import np

_MAGIC = b"SEQ\x06"
_SYNC_BYTES = 16
_SYNC_FOLLOWS = struct.pack(">i", -1)
# Fixed, so that equal values give equal files.
_OWN_SYNC = bytes.fromhex("9c41e7b2085fd36a17c8f4a95b02de73")
_SYNC_INTERVAL = 100_000  # lets Spark start reading in the middle
_LARGEST_READ = 2**26


class Classes(NamedTuple):
    key: bytes
    value: bytes


class Cursor:
    """Reads values from some bytes of a file, and raises an error at their end."""

    def __init__(self, part: Part, offset: int, content: bytes) -> None:
        self.part = part
        self.offset = offset
        self.content = content
        self.at = 0

    @property
    def left(self) -> int:
        return len(self.content) - self.at

    def _advance(self, count: int) -> int:
        if not 0 <= count <= self.left:
            raise self.error(f"expected {count:,} more bytes, found {self.left:,}")
        self.at += count
        return self.at - count

    def take(self, count: int) -> bytes:
        return self.content[self._advance(count) : self.at]

    def numbers(self, layout: str) -> tuple[int, ...]:
        layout = ">" + layout
        return struct.unpack_from(layout, self.content, self._advance(struct.calcsize(layout)))

    def array(self, dtype: Any, count: int) -> Any:
        """A read-only view."""
        start = self._advance(count * np.dtype(dtype).itemsize)
        return np.frombuffer(self.content, dtype, count, start)

    def finish(self) -> None:
        if self.left:
            raise self.error(f"expected the end of the block, found {self.left:,} more bytes")

    def error(self, message: str) -> ScriptError:
        return ScriptError(f"{self.part.name}, byte {self.offset + self.at:,}: {message}")


def read_file_header(part: Part) -> tuple[Classes, bytes, int]:
    """The classes, the sync marker and the header's length."""
    header = Cursor(part, 0, part.head)
    if header.take(len(_MAGIC)) != _MAGIC:
        raise part.error("expected a Hadoop SequenceFile of version 6")
    classes = Classes(*[header.take(*header.numbers("B")) for _ in Classes._fields])
    is_compressed, _, pairs = header.numbers("??i")
    if is_compressed:
        raise part.error(
            "it is compressed; write it with sysds.io.compression.encoding set to none"
        )
    for _ in range(2 * pairs):
        header.take(*header.numbers("b"))
    return classes, header.take(_SYNC_BYTES), header.at


def read_records(source: Source, classes: Classes) -> Iterator[Cursor]:
    """The records of all parts. Each holds a key and then its value."""
    for part in source.parts:
        yield from part_records(part, classes)


def part_records(part: Part, classes: Classes) -> Iterator[Cursor]:
    found, sync, offset = read_file_header(part)
    # The package was renamed along with the project.
    if found.value.rpartition(b".")[2] != classes.value.rpartition(b".")[2]:
        expected = classes.value.rpartition(b".")[2].decode()
        raise part.error(f"expected records of {expected}, found {quoted(found.value, 80)}")
    with part.open() as stream:
        stream.read(offset)
        while start := stream.read(4):
            if start == _SYNC_FOLLOWS:
                if stream.read(_SYNC_BYTES) != sync:
                    raise Cursor(part, offset, b"").error("the sync marker is damaged")
                offset += 4 + _SYNC_BYTES
                continue
            length, _ = Cursor(part, offset, start + stream.read(4)).numbers("ii")
            record = Cursor(part, offset + 8, read_at_most(stream, length))
            if record.left != length:
                raise record.error(f"expected a block of {length:,} bytes, found {record.left:,}")
            yield record
            offset += 8 + length


def read_at_most(stream: BinaryIO, count: int) -> bytes:
    """Reads in pieces, so that a damaged length allocates no more than the file holds."""
    pieces = []
    while count > 0 and (piece := stream.read(min(count, _LARGEST_READ))):
        pieces.append(piece)
        count -= len(piece)
    return b"".join(pieces)


def write_records(
    stream: BinaryIO, classes: Classes, records: Iterable[tuple[bytes, bytes]]
) -> None:
    names = b"".join(bytes([len(name)]) + name for name in classes)
    stream.write(_MAGIC + names + struct.pack(">??i", False, False, 0) + _OWN_SYNC)
    since_sync = 0
    for key, value in records:
        if len(key) + len(value) >= 2**31:
            raise ScriptError("cannot write a block of 2 GB or more in the binary format")
        if since_sync >= _SYNC_INTERVAL:
            stream.write(_SYNC_FOLLOWS + _OWN_SYNC)
            since_sync = 0
        stream.write(struct.pack(">ii", len(key) + len(value), len(key)) + key)
        stream.write(value)
        since_sync += 8 + len(key) + len(value)
