"""A sparse matrix from SciPy's `save_npz`, or the one array of a NumPy .npz.

SciPy's own loader trusts the indexes, and its C code would then write out of bounds.
"""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.listing import BYTES_FOR_AN_ELEMENT, Listing
from foretell.io.blockwise.tasks import Resumable, task_bytes
from foretell.io.formats.npy_array import array_as_matrix, array_header, array_values, matrix_shape
from foretell.io.formats.npy_stream import streamed_array, stretch, stretches
from foretell.io.formats.npz_output import write_matrix
from foretell.io.matrices import Elements, require_room
from foretell.io.options import LARGEST_COUNT
from foretell.io.room import require_memory
from foretell.io.source import Part, Source
from foretell.io.sparse_input import check_sparse
from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.storage import valid_matrix
from foretell.ops.values import Matrix
from foretell.support.lazy import np, sp

__all__ = ["read_blocks", "read_header", "read_matrix", "write_matrix"]

_INDEXES = {"csr": ("indices",), "csc": ("indices",), "coo": ("row", "col")}
_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # others unpack without a limit
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


class _Archive:
    def __init__(self, source: Source, files: zipfile.ZipFile) -> None:
        self.source = source
        self.files = files
        self.names = files.namelist()
        self.is_sparse = {"format.npy", "shape.npy"} <= set(self.names)
        if "[Content_Types].xml" in self.names:
            raise source.error("this is an Excel or other Office file; save it as CSV")
        if any(x.compress_type not in _PACKINGS for x in files.infolist()):
            raise source.error("expected a zip that is stored or deflated, as NumPy writes it")
        if not self.is_sparse and [name[-4:] for name in self.names] != [".npy"]:
            found = ", ".join(self.names)
            raise source.error(f"expected a zip of one array or sparse matrix, found {found:.80}")

    def require_room_for(self, members: Iterable[str]) -> None:
        """Requires room for the members and a copy, as the entries are checked or sorted."""
        size = sum(self.files.getinfo(x).file_size for x in members)
        require_memory(2 * size, self.source.room, f"{self.source.path}: unpacking it")

    def array(self, name: str, kinds: str = "iu") -> Any:
        self.require_room_for([f"{name}.npy"])
        with self.files.open(f"{name}.npy") as stream:
            return array_values(self.source, stream, array_header(self.source, stream, kinds))

    def shape_of(self, member: str) -> tuple[int, int]:
        with self.files.open(member) as stream:
            return matrix_shape(array_header(self.source, stream))

    def sparse_shape(self) -> tuple[int, int]:
        shape = self.array("shape").reshape(-1).tolist()
        if len(shape) != 2 or not all(0 <= size <= LARGEST_COUNT for size in shape):
            raise self.source.error(f"expected the shape of a matrix, found {shape[:4]}")
        return shape[0], shape[1]


@contextmanager
def _opened(source: Source, part: Part | None = None) -> Iterator[_Archive]:
    try:
        with (part or source.only_part).open() as stream, zipfile.ZipFile(stream) as files:
            yield _Archive(source, files)
    except _DAMAGE as error:
        raise source.error(f"the .npz file is cut short or damaged: {error!s:.120}") from None


def read_header(source: Source) -> Info:
    with _opened(source) as archive:
        if not archive.is_sparse:
            return matrix_info(*archive.shape_of(archive.names[0]))
        entries, width = archive.shape_of("data.npy")
        return matrix_info(*archive.sparse_shape(), nnz=Size(0, entries * width))


def read_matrix(source: Source) -> Matrix:
    with _opened(source) as archive:
        if not archive.is_sparse:
            with archive.files.open(archive.names[0]) as stream:
                return array_as_matrix(source, stream)
        rows, cols = archive.sparse_shape()
        require_room(source, rows, cols, rows * ELEMENT_BYTES)
        archive.require_room_for(archive.names)
        layout = archive.array("format", "SU").astype(str).item()
        values = archive.array("data", "biuf").astype(np.float64, copy=False)
        if layout == "coo":
            has_coords = "coords.npy" in archive.names
            places = archive.array("coords") if has_coords else map(archive.array, ("row", "col"))
            return valid_matrix(sp.coo_array((values, tuple(places)), shape=(rows, cols)))
        if layout not in ("csr", "csc"):
            raise source.error(f"expected a csr, csc or coo matrix, found {layout!r:.20}")
        indices, starts = archive.array("indices"), archive.array("indptr")
        build = sp.csr_array if layout == "csr" else sp.csc_array
        matrix = build((values, indices, starts), shape=(rows, cols))
        check_sparse(matrix)
        return valid_matrix(matrix)


@contextmanager
def _member(source: Source, part: Part, name: str) -> Iterator[Any]:
    with _opened(source, part) as archive, archive.files.open(name) as stream:
        yield stream


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    shared = source.for_tasks()
    member = partial(_member, shared, source.only_part)
    with _opened(source) as archive:
        if not archive.is_sparse:
            if 0 in archive.shape_of(archive.names[0]):
                return read_matrix(source)
            return streamed_array(source, store, partial(member, archive.names[0]))
        shape, (count, width) = archive.sparse_shape(), archive.shape_of("data.npy")
        layout = archive.array("format", "SU").astype(str).item()
        names = _INDEXES.get(layout, ())
        is_plain = all(
            f"{x}.npy" in archive.names and archive.shape_of(f"{x}.npy") == (count, width)
            for x in names
        )
        starts = archive.array("indptr") if layout in ("csr", "csc") else None
    axis = int(layout == "csc")
    if starts is not None:
        is_plain &= starts.shape == (shape[axis] + 1,) and (starts[0], starts[-1]) == (0, count)
        is_plain = is_plain and not (starts[1:] < starts[:-1]).any()
    if not (names and is_plain and count and width == 1):
        return read_matrix(source)  # it handles the rare forms, and reports damage
    at_once = max(1, int(task_bytes(store, count * BYTES_FOR_AN_ELEMENT) / BYTES_FOR_AN_ELEMENT))
    vectors = [
        Resumable(stretches, shared, partial(member, f"{name}.npy"), kinds, at_once)
        for name, kinds in (*[(x, "iu") for x in names], ("data", "biuf"))
    ]
    tasks = []
    for at, first in enumerate(range(0, count, at_once)):
        lines = None if starts is None else _lines_of(starts, first, min(first + at_once, count))
        tasks.append(Call(_elements, shared, shape, vectors, at, lines, axis))
    return Listing(store, tasks).matrix(shared, *shape, add_repeats=True)


def _lines_of(starts: Any, first: int, stop: int) -> tuple[int, Any]:
    """The row or column of entry `first`, and how many of these entries each line from there
    has."""
    low, high = np.searchsorted(starts, [first, stop - 1], side="right") - 1
    return int(low), np.diff(np.clip(starts[low : high + 2].astype(np.int64), first, stop))


def _elements(
    source: Source,
    shape: tuple[int, int],
    vectors: list[Resumable[Any]],
    at: int,
    lines: tuple[int, Any] | None,
    axis: int,
) -> Elements:
    *places, values = [stretch(x, at) for x in vectors]
    if lines is not None:
        places.insert(axis, np.repeat(np.arange(len(lines[1])) + lines[0], lines[1]))
    if not all(0 <= x.min() <= x.max() < size for x, size in zip(places, shape, strict=True)):
        raise source.error("the .npz file is cut short or damaged: an index is out of range")
    return Elements(places[0], places[1], values)
