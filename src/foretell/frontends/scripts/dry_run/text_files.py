"""Estimates the number of lines in a text file, from a few pieces of the file."""

from __future__ import annotations

import os
import zlib
from functools import lru_cache

_PIECES = 16
_PIECE_BYTES = 2**17
_GZIP = 16 + zlib.MAX_WBITS


def line_count(path: str) -> int | None:
    """Returns the estimate, or None for a binary file."""
    status = os.stat(path)
    return _line_count(path, status.st_size, status.st_mtime_ns)


@lru_cache
def _line_count(path: str, size: int, _: int) -> int | None:
    with open(path, "rb") as file:
        if path.endswith(".gz"):
            packed = file.read(_PIECES * _PIECE_BYTES // 4)
            text, taken = zlib.decompressobj(_GZIP).decompress(packed, 2**26), len(packed)
        elif size <= _PIECES * _PIECE_BYTES:
            text, taken = file.read(), size
        else:
            starts = (at * (size - _PIECE_BYTES) // (_PIECES - 1) for at in range(_PIECES))
            text = b"".join(os.pread(file.fileno(), _PIECE_BYTES, x) for x in starts)
            taken = len(text)
    return None if b"\0" in text or not taken else round(text.count(b"\n") * size / taken)
