"""Writing on a cluster: each task writes a part next to the draft, and one task joins them."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from foretell.blocked.frames import deserialized, serialize
from foretell.blocked.matrix import Blocked
from foretell.blocked.thunks import Call
from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.blockwise.tasks import gathered
from foretell.io.matrices import count_non_zeros
from foretell.io.options import Options
from foretell.io.rows import Rows, RowWriter
from foretell.io.sink import Entries, Sink
from foretell.ops.values import Matrix, Value, is_frame, is_matrix, is_sparse
from foretell.support.lazy import np, sp

_BYTES_PER_COPY = 2**22


class _Parts(NamedTuple):
    path: str
    draft: str
    options: Options
    write_rows: RowWriter | None
    """If None, a part holds the block's raw arrays."""

    def name(self, first_row: int) -> str:
        return f"{self.draft}.{first_row}"

    @property
    def marker(self) -> str:
        return f"{self.draft}.wanted"

    @contextmanager
    def making(self, name: str) -> Iterator[None]:
        try:
            if not paths.exists(self.marker):
                raise ScriptError(
                    f"cannot write {self.path}: a worker does not see its folder; "
                    "each worker must be able to write there"
                )
            yield
            if not paths.exists(self.marker):  # the write was abandoned meanwhile
                paths.remove(name)
        except OSError as error:
            reason = error.strerror or error
            raise ScriptError(f"cannot write {self.path} on a worker: {reason}") from None


def write_by_workers(
    matrix: Blocked,
    path: str,
    draft: str,
    options: Options,
    write_rows: RowWriter | None,
    write_file: Callable[[Rows, str], Entries],
) -> Entries:
    """The caller removes the parts, along with the draft's folder."""
    parts, ranges = _Parts(path, draft, options, write_rows), matrix.ranges()
    paths.open_file(parts.marker, "xb").close()
    tasks = [Call(_write_part, parts, matrix.rows(x.start, x.stop), x.start) for x in ranges]
    rows = _PartRows(parts, Rows.of(matrix), ranges, sum(gathered(matrix.store, tasks)))
    entries: Entries = gathered(matrix.store, [Call(_join, parts, rows, write_file)])[0]
    return entries


def _write_part(parts: _Parts, block: Matrix, first_row: int) -> int:
    name = parts.name(first_row)
    with parts.making(name), paths.open_file(name, "wb") as stream:
        if parts.write_rows:
            parts.write_rows(block, first_row, Sink(parts.path, stream, parts.options, 1))
        elif is_frame(block):
            serialize(block, stream.write)
        else:
            _dump(block, stream)
    return count_non_zeros(block) if is_matrix(block) else 0


def _dump(block: Matrix, stream: BinaryIO) -> None:
    for array in (block.data, block.indices, block.indptr) if is_sparse(block) else (block,):
        np.lib.format.write_array(stream, array, allow_pickle=False)


def _join(parts: _Parts, rows: Rows, write_file: Callable[[Rows, str], Entries]) -> Entries:
    with parts.making(parts.draft):
        return write_file(rows, parts.draft)


class _PartRows(Rows):
    def __init__(self, parts: _Parts, whole: Rows, ranges: list[range], nnz: int) -> None:
        blocks = self._loaded if whole.columns is None else self._tables
        super().__init__(whole.shape, blocks, nnz, whole.columns, whole.dtype)
        self._parts = parts
        self._ranges = ranges

    def _loaded(self) -> Iterator[Matrix]:
        read = np.lib.format.read_array
        for rows in self._ranges:
            with paths.open_file(self._parts.name(rows.start)) as stream:
                block = read(stream)
                if block.ndim == 1:
                    arrays = block, read(stream), read(stream)
                    block = sp.csr_array(arrays, shape=(len(rows), self.shape[1]))
            yield block

    def _tables(self) -> Iterator[Value]:
        for rows in self._ranges:
            with paths.open_file(self._parts.name(rows.start)) as stream:
                yield deserialized(stream.read())

    def write(self, write_rows: RowWriter, sink: Sink) -> None:
        for rows in self._ranges:
            with paths.open_file(self._parts.name(rows.start)) as stream:
                shutil.copyfileobj(stream, sink.stream, _BYTES_PER_COPY)
