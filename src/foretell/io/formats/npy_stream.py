"""An array in NumPy's format that can be read only in order: gzipped, or in a zip."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from foretell.blocked.matrix import Blocked, of_pieces
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.listing import column_by_column, in_full_columns
from foretell.io.blockwise.tasks import Resumable, run_in_order, task_bytes
from foretell.io.formats.npy_array import (
    array_header,
    as_block,
    check_length,
    matrix_shape,
    value_info,
)
from foretell.io.source import Source
from foretell.ir.info import Info, matrix_info
from foretell.ops.values import Value
from foretell.support.lazy import np

Opener = Callable[[], AbstractContextManager[Any]]


def stretches(source: Source, opener: Opener, kinds: str, at_once: int) -> Iterator[Any]:
    """The values, `at_once` at a time. The length and any checksum are checked before the last."""
    with opener() as stream:
        header = array_header(source, stream, kinds)
        rows, cols = matrix_shape(header)
        width = header.dtype.itemsize
        for first in range(0, rows * cols, at_once):
            size = min(at_once, rows * cols - first) * width
            content = stream.read(size)
            if len(content) < size or first + at_once >= rows * cols:
                check_length(source, header, first * width + len(content) + len(stream.read(1)))
            yield np.frombuffer(content, header.dtype)


def stretch(values: Resumable[Any], at: int) -> Any:
    (found,) = values.items(at, at + 1)
    return found


def streamed_array(source: Source, store: Store, opener: Opener) -> Value:
    """Reads an array in blocks. It must not be empty, and only a matrix may be in Fortran order."""
    with opener() as stream:
        header = array_header(source, stream)
    rows, cols = matrix_shape(header)
    width = 1 if header.is_column_major else cols
    info = matrix_info(rows * cols, 1) if header.is_column_major else value_info(source, header)
    at_once = width * max(1, int(task_bytes(store, info.bytes) / info.element_bytes / width))
    values = Resumable(stretches, source.for_tasks(), opener, "biuf", at_once)
    pieces: list[Any] = []
    count, batch = -(-rows * cols // at_once), 64
    # In growing batches, so that a damaged header cannot ask for unlimited tasks.
    while len(pieces) < count:
        more = range(len(pieces), min(count, 2 * len(pieces) + batch))
        pieces += run_in_order(store, [Call(_rows, values, at, info) for at in more])[0]
    if width == cols:
        return of_pieces(store, pieces)
    listing = column_by_column(Blocked.of_pieces(store, pieces), partial(in_full_columns, rows))
    return listing.matrix(source, rows, cols)


def _rows(values: Resumable[Any], at: int, info: Info) -> tuple[Value, None]:
    return as_block(stretch(values, at), info), None
