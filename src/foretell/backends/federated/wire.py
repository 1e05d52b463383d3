"""Messages between a client and a worker, as the Arrow buffers of one Flight exchange.

A message is a JSON object and a body of little-endian arrays. Its first buffer holds the length of
the JSON, the JSON and the start of the body. Either side treats what it reads as hostile.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from foretell.io.sparse_input import check_sparse
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.storage import dense, valid_matrix
from foretell.ops.values import Value, is_scalar, is_sparse
from foretell.support.lazy import np, sp

VERSION = 1
LARGEST_HEADER = 2**22
LARGEST_BUFFER = 2**22
LENGTH_BYTES = 4
LARGEST_COUNT = EXACT_INTEGERS
_LARGEST_INTEGER = 2**63

Json = dict[str, Any]
Body = list[Any]
"""Flat arrays of bytes."""


class MalformedError(Exception):
    """A message breaks the protocol, or is too large."""


def text_of(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _header_text(header: Json, body: Body) -> bytes:
    return text_of({"version": VERSION, "bytes": sum(map(len, body)), **header})


def size_of(header: Json, body: Body) -> int:
    return LENGTH_BYTES + len(_header_text(header, body)) + sum(map(len, body))


def buffers_of(header: Json, body: Body) -> Iterator[Any]:
    text = _header_text(header, body)
    parts = [len(text).to_bytes(LENGTH_BYTES, "little"), text]
    room = LARGEST_BUFFER
    for array in body:
        while len(array) > room:
            yield b"".join([*parts, array[:room]])
            parts, array, room = [], array[room:], LARGEST_BUFFER
        parts.append(array)
        room -= len(array)
    yield b"".join(parts)


class Message:
    """A received message. `value` takes its arrays in order."""

    def __init__(self, first: Any, following: Callable[[], Any], most_bytes: float) -> None:
        """`following` gives the next buffer, and is not called for a body over `most_bytes`."""
        start = memoryview(first).cast("B")
        end = LENGTH_BYTES + int.from_bytes(start[:LENGTH_BYTES], "little")
        if end > min(len(start), LENGTH_BYTES + LARGEST_HEADER):
            raise MalformedError(f"a header must be whole and at most {LARGEST_HEADER:,} bytes")
        self.header = _parsed(bytes(start[LENGTH_BYTES:end]))
        size = count(self.header.get("bytes"), "the size of the body")
        if size > most_bytes:
            raise MalformedError(f"a body of {size:,} bytes is over the {most_bytes:,.0f} allowed")
        self.size = end + size
        self._body, self._taken = np.empty(size, np.uint8), 0
        part, filled = start[end:], 0
        while True:
            if len(part) > size - filled:
                raise MalformedError("the body is longer than its header says")
            self._body[filled : filled + len(part)] = part
            if (filled := filled + len(part)) == size:
                break
            part = memoryview(following()).cast("B")

    def value(self, entry: object) -> Value:
        """The opposite of `encoded`."""
        if entry is None or type(entry) in (bool, float):
            return entry
        if type(entry) is int and -_LARGEST_INTEGER <= entry < _LARGEST_INTEGER:
            return entry
        match entry:
            case {"dense": [rows, cols]}:
                shape = count(rows, "rows"), count(cols, "columns")
                return self._array("<f8", shape[0] * shape[1]).reshape(shape)
            case {"csr": [rows, cols, nnz]}:
                return self._csr(count(rows, "rows"), count(cols, "columns"), count(nnz, "entries"))
        raise MalformedError("a value must be a number or a matrix")

    def _array(self, dtype: str, length: int) -> Any:
        end = self._taken + length * np.dtype(dtype).itemsize
        if end > len(self._body):
            raise MalformedError("the body is too short for its matrices")
        part, self._taken = self._body[self._taken : end], end
        return part.view(dtype).astype(dtype[1:])

    def _csr(self, rows: int, cols: int, nnz: int) -> Value:
        index = _index_type(cols, nnz)
        elements, columns = self._array("<f8", nnz), self._array(index, nnz)
        starts = self._array(index, rows + 1)
        try:
            check_sparse(matrix := sp.csr_array((elements, columns, starts), shape=(rows, cols)))
        except ValueError as error:
            raise MalformedError(f"a sparse matrix is not valid: {error}") from None
        return valid_matrix(matrix)


def encoded(value: Value, body: Body) -> object:
    """The JSON for a number or a matrix. Its arrays are added to `body`, without a copy."""
    if value is None or is_scalar(value):
        return value
    shape = [int(x) for x in value.shape]
    if not is_sparse(value):
        body.append(_bytes_of(dense(value), "<f8"))
        return {"dense": shape}
    index = _index_type(shape[1], value.nnz)
    body += [_bytes_of(value.data, "<f8")]
    body += [_bytes_of(x, index) for x in (value.indices, value.indptr)]
    return {"csr": [*shape, int(value.nnz)]}


def count(number: object, what: str) -> int:
    if type(number) is not int or not 0 <= number < LARGEST_COUNT:
        raise MalformedError(f"{what} must be a whole number from 0 up")
    return number


def listed(items: object, what: str, most: int) -> Sequence[Any]:
    if type(items) is not list or len(items) > most:
        raise MalformedError(f"{what} must be a list of at most {most:,}")
    return items


def _parsed(text: bytes) -> Json:
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        raise MalformedError("the header is not valid JSON") from None
    if type(header) is not dict or header.get("version") != VERSION:
        raise MalformedError(f"only version {VERSION} of the protocol is supported")
    return header


def _index_type(cols: int, nnz: int) -> str:
    return "<i4" if max(cols, nnz) < 2**31 else "<i8"


def _bytes_of(array: Any, dtype: str) -> Any:
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
