"""A file from which ranges are read for as long as a matrix lives."""

from __future__ import annotations

import os
import weakref
from typing import Any

from foretell.blocked.scratch import mapped
from foretell.io import paths
from foretell.io.source import Part
from foretell.lazy import np


class HeldFile:
    """Here it stays open, so that it outlasts a `write` to its path. A worker opens it anew."""

    def __init__(self, part: Part, keeps_open: bool = True) -> None:
        self._part = part
        self._descriptor: int | None = None
        if keeps_open and not paths.is_url(part.name):
            with part.open() as stream:
                self._descriptor = os.dup(stream.fileno())
            weakref.finalize(self, os.close, self._descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldFile, (self._part, False)

    def arrays(self, dtype: Any, offsets: range, count: int) -> Any:
        """A row of `count` numbers from each offset. It may be read-only."""
        if self._descriptor is not None:
            self._part.require_unchanged(self._descriptor)
            return _joined(lambda at: mapped(self._descriptor or 0, at, dtype, count), offsets)
        with self._part.open() as stream:

            def read(offset: int) -> Any:
                if not paths.is_url(self._part.name):
                    return mapped(stream.fileno(), offset, dtype, count)
                stream.seek(offset)
                return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)

            return _joined(read, offsets)


def _joined(read: Any, offsets: range) -> Any:
    first = read(offsets[0])
    if len(offsets) == 1:
        return first[None]
    table = np.empty((len(offsets), len(first)), first.dtype)
    for at, offset in enumerate(offsets):
        table[at] = read(offset) if at else first
    return table
