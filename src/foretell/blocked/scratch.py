"""Blocks on the local disk. The files have no names, so even a crash leaves none behind."""

from __future__ import annotations

import math
import mmap
import tempfile
import weakref
from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

from foretell.blocked.frames import deserialized, serialize
from foretell.errors import ResourceError
from foretell.ops.values import ArrayValue, Value, is_array, is_frame, is_sparse
from foretell.support.lazy import np, sp

_ALIGNMENT = 64
_SMALLEST_MAPPED_BYTES = 2**16
_AT_ONCE = getattr(mmap, "MAP_POPULATE", 0)


def mapped(descriptor: int, offset: int, dtype: Any, count: int) -> Any:
    """A read-only array over part of a file. It is resident only for as long as it lives."""
    size = count * np.dtype(dtype).itemsize
    if not size:
        return np.empty(0, dtype)
    lead = offset % mmap.ALLOCATIONGRANULARITY
    how: dict[str, int] = {"access": mmap.ACCESS_READ}
    if _AT_ONCE:  # several times quicker than a fault for each page
        how = {"flags": mmap.MAP_SHARED | _AT_ONCE, "prot": mmap.PROT_READ}
    pages = mmap.mmap(descriptor, lead + size, offset=offset - lead, **how)
    array = np.frombuffer(pages, dtype, count, lead)
    # Each mapping holds a descriptor, so many small ones must not outlive their use.
    return array.copy() if size < _SMALLEST_MAPPED_BYTES else array


class ScratchFile:
    """An append-only file of blocks. Its space is freed when its last block is released."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._lock = Lock()
        self._file: Any = None
        self.size = 0

    def add(self, block: Value) -> OnDisk:
        try:
            if is_frame(block):
                start, stop = self._append(partial(serialize, block))
                return OnDisk(self, block.shape, [(start, np.dtype(np.uint8))], stop - start)
            if is_array(block):
                part = self._append_array(block.array), block.array.dtype
                return OnDisk(self, block.shape, [part], is_array=True)
            parts = (block.indptr, block.indices, block.data) if is_sparse(block) else (block,)
            return OnDisk(self, block.shape, [(self._append_array(x), x.dtype) for x in parts])
        except OSError as error:
            raise ResourceError(
                f"cannot write temporary data to {self._folder or tempfile.gettempdir()}: "
                f"{error.strerror or error}; make room there, or set TMPDIR to another folder"
            ) from None

    def _append_array(self, array: Any) -> int:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return self._append(lambda write: write(content))[0]

    def _append(self, produce: Callable[[Callable[[Any], None]], None]) -> tuple[int, int]:
        """Appends what `produce` passes to its `write` argument. Returns the start and the end."""
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(  # noqa: SIM115
                    buffering=0, prefix="foretell-", dir=self._folder
                )
                weakref.finalize(self, self._file.close)
            start = self._file.seek(self.size + -self.size % _ALIGNMENT)
            produce(self._write)
            self.size = self._file.tell()
            return start, self.size

    def _write(self, content: Any) -> None:
        left = memoryview(content)
        while left:
            left = left[self._file.write(left) :]

    def read(self, part: tuple[int, Any], start: int, stop: int) -> Any:
        offset, dtype = part
        return mapped(self._file.fileno(), offset + start * dtype.itemsize, dtype, stop - start)


class OnDisk(NamedTuple):
    file: ScratchFile
    shape: tuple[int, ...]
    parts: list[tuple[int, Any]]
    """The offset and dtype of the elements, or of the three arrays of CSR."""
    frame_bytes: int | None = None
    """For a frame, the length in bytes of its only part."""
    is_array: bool = False

    def rows(self, rows: slice) -> Value:
        if self.frame_bytes is not None:
            return deserialized(self.file.read(self.parts[0], 0, self.frame_bytes))[rows]
        (start, stop, _), cols = rows.indices(self.shape[0]), math.prod(self.shape[1:])
        if len(self.parts) == 1:
            elements = self.file.read(self.parts[0], start * cols, stop * cols)
            elements = elements.reshape(stop - start, *self.shape[1:])
            return ArrayValue(elements) if self.is_array else elements
        starts = self.file.read(self.parts[0], start, stop + 1)
        first, last = int(starts[0]), int(starts[-1])
        indices, values = (self.file.read(x, first, last) for x in self.parts[1:])
        block = sp.csr_array((values, indices, starts - first), shape=(stop - start, cols))
        block.has_canonical_format = True
        return block
