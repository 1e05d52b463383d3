"""The sizes of a column's pages. Arrow does not report them, so their Thrift headers are read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

_SIZE, _STORED_SIZE, _DATA, _DATA_V2, _COUNT = 2, 3, 5, 8, 1  # the numbers of the fields
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12
_DEEPEST = 4


class Page(NamedTuple):
    size: int
    """The uncompressed size in bytes."""
    rows: int
    """0 for a dictionary page."""


def pages_of(chunk: Any, stream: BinaryIO) -> Iterator[Page]:
    """The pages of a column chunk. It stops at a header that it cannot read, and leaves that to
    Arrow."""
    at = min({chunk.data_page_offset, chunk.dictionary_page_offset} - {None, 0}, default=0)
    end = at + chunk.total_compressed_size
    while at < end:
        stream.seek(at)
        try:
            header = _struct(stream)
            rows = header.get(_DATA, header.get(_DATA_V2, {})).get(_COUNT, 0)
            page, at = Page(int(header[_SIZE]), int(rows)), stream.tell() + header[_STORED_SIZE]
        except (LookupError, TypeError, AttributeError):
            return
        yield page


def _struct(stream: BinaryIO, depth: int = 0) -> dict[int, Any]:
    fields: dict[int, Any] = {}
    number = 0
    while byte := stream.read(1)[0]:
        delta, kind = divmod(byte, 16)
        number = number + delta if delta else _unsigned(stream) >> 1
        if kind in _INTEGERS:
            fields[number] = _unsigned(stream) >> 1
        elif kind == _BINARY:
            size = _unsigned(stream)
            stream.seek(stream.tell() + size)
        elif kind == _STRUCT and depth < _DEEPEST:
            fields[number] = _struct(stream, depth + 1)
        elif kind not in _BOOLEANS:
            raise LookupError
    return fields


def _unsigned(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise LookupError
