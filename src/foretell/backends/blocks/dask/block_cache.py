"""A worker's stored blocks: in memory up to its share, and beyond that on its own disk."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from foretell.blocked.scratch import OnDisk, ScratchFile
from foretell.blocked.store import Piece
from foretell.blocked.thunks import copied
from foretell.ops.values import Matrix, is_array, is_frame, is_sparse
from foretell.support.lazy import np

_BYTES_IN_A_FILE = 2**28
"""Blocks share a file, as descriptors are few, but a file is freed only with its last block."""


class _BlockCache:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # garbage collection may free a block under the lock
        self._held = 0
        self._file: weakref.ref[ScratchFile] | None = None
        self._filled = 0

    def admits(self, size: int, room: float) -> bool:
        with self._lock:
            fits = self._held + size <= room
            self._held += size * fits
            return fits

    def release(self, size: int) -> None:
        with self._lock:
            self._held -= size

    def file_for(self, size: int) -> ScratchFile:
        with self._lock:
            file = self._file() if self._file else None
            if file is None or self._filled >= _BYTES_IN_A_FILE:
                file = ScratchFile(_own_folder())
                self._file, self._filled = weakref.ref(file), 0
            self._filled += size
            return file


_CACHE = _BlockCache()


class CachedBlock:
    def __init__(self, block: Matrix, room: float) -> None:
        self.piece = Piece.of(None, block)
        self.size = size_of(block)
        self._room = room
        self._block: Any
        if _CACHE.admits(self.size, room):
            weakref.finalize(self, _CACHE.release, self.size)
            self._block = block if _owns_its_memory(block) else copied(block)
        else:
            self._block = _CACHE.file_for(self.size).add(block)

    @property
    def resident_bytes(self) -> int:
        return 0 if isinstance(self._block, OnDisk) else self.size

    def rows(self, rows: slice) -> Matrix:
        if isinstance(self._block, OnDisk):
            return self._block.rows(rows)
        height = self.piece.shape[0]
        is_all = rows.indices(height)[:2] == (0, height)
        return self._block if is_all else self._block[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.rows(slice(None)), self._room)


def _arrived(block: Matrix, room: float) -> CachedBlock | Exception:
    """Stores an unpickled block. Dask would retry for ever on an error, so its reader raises it."""
    try:
        return CachedBlock(block, room)
    except Exception as error:
        return error.with_traceback(None)


def size_of(matrix: Matrix) -> int:
    return sum(int(x.nbytes) for x in _arrays(matrix))


def _owns_its_memory(block: Matrix) -> bool:
    """False for a frame, whose buffers do not tell whether they are part of larger ones."""
    return not is_frame(block) and all(map(_is_its_own, _arrays(block)))


def _arrays(matrix: Matrix) -> tuple[Any, ...]:
    if is_array(matrix):
        return (matrix.array,)
    return (matrix.data, matrix.indices, matrix.indptr) if is_sparse(matrix) else (matrix,)


def _is_its_own(array: Any) -> bool:
    """A view would hold on to more than is counted: a larger block, a message or a mapped file."""
    base = array if array.base is None else array.base
    is_plain = isinstance(base, np.ndarray) and base.flags.owndata
    return bool(is_plain and base.nbytes <= array.nbytes + 4096 and array.flags.c_contiguous)


def _own_folder() -> str | None:
    from distributed import Worker

    # A block that arrives from another worker is unpickled outside any task.
    return next((str(x.local_directory) for x in Worker._instances), None)
