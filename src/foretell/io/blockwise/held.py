"""A file that a blocked matrix reads its rows from, for as long as the matrix lives."""

from __future__ import annotations

import os
import weakref
from typing import Any

from foretell.blocked.scratch import mapped
from foretell.io import paths
from foretell.io.source import Part
from foretell.support.lazy import np


class HeldFile:
    """Stays open in this process, so that it survives a `write` to its path. A worker reopens
    it."""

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
        """A row of `count` numbers from each offset. The result may be read-only."""
        if self._descriptor is not None:
            self._part.require_unchanged(self._descriptor)
            return _from_disk(self._descriptor, dtype, offsets, count)
        with self._part.open() as stream:
            if not paths.is_url(self._part.name):
                return _from_disk(stream.fileno(), dtype, offsets, count)
            table = np.empty((len(offsets), count), dtype)
            for at, offset in enumerate(offsets):
                stream.seek(offset)
                table[at] = np.frombuffer(stream.read(table[at].nbytes), dtype, count)
            return table


def _from_disk(descriptor: int, dtype: Any, offsets: range, count: int) -> Any:
    if len(offsets) == 1:
        return mapped(descriptor, offsets[0], dtype, count)[None]
    table = np.empty((len(offsets), count), dtype)
    for row, offset in zip(table, offsets, strict=True):
        # A memory map for each short range costs more than a copy.
        if not (hasattr(os, "preadv") and os.preadv(descriptor, [row], offset) == row.nbytes):
            row[:] = mapped(descriptor, offset, dtype, count)
    return table
