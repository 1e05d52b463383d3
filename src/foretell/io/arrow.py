"""Converts NumPy arrays and Python strings to Arrow, without importing pandas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.support.lazy import np, pa, pc


def from_numpy(values: Any) -> Any:
    """Like `pyarrow.array`, which would import pandas where that is installed."""
    count = len(values)
    if values.dtype == bool:
        bits = np.packbits(values, bitorder="little")
        return pa.Array.from_buffers(pa.bool_(), count, [None, pa.py_buffer(bits)])
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), count, [None, data])


def string(text: str | None) -> Any:
    """An Arrow scalar."""
    return pa.nulls(1, pa.string())[0] if text is None else strings([text])[0]


def strings(texts: Sequence[str]) -> Any:
    """An Arrow array. Arrow's own constructors would import pandas where that is installed."""
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def joined(*texts: Any) -> Any:
    """Concatenates arrays of strings and single strings, row by row."""
    pieces = [string(x) if isinstance(x, str) else x for x in texts]
    return pc.binary_join_element_wise(*pieces, string(""))


def bytes_of(array: Any) -> bytes:
    """All the strings of an array, end to end."""
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int32)[[array.offset, array.offset + len(array)]]
    return bytes(memoryview(data)[ends[0] : ends[1]]) if data else b""


def validate_utf8(text: bytes) -> None:
    """Raises ArrowInvalid unless the text is UTF-8, without copying it."""
    buffers = [None, pa.py_buffer(np.array([0, len(text)], np.int64)), pa.py_buffer(text)]
    pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
