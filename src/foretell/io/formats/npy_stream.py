"""An array in NumPy's format that can be read only in order: gzipped, or in a zip."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from foretell.blocked.matrix import Blocked
from foretell.blocked.recipes import Call
from foretell.blocked.store import Store
from foretell.io.blockwise.listing import column_by_column, in_full_columns
from foretell.io.blockwise.tasks import Resumable, matrix_of, run_in_order, share_of
from foretell.io.formats.npy_array import array_header, check_length, matrix_shape
from foretell.io.source import Source
from foretell.ir.info import CELL_BYTES
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

Opener = Callable[[], AbstractContextManager[Any]]


def stretches(source: Source, opener: Opener, kinds: str, step: int) -> Iterator[Any]:
    """The values, `step` at a time. The length and any checksum are checked before the last."""
    with opener() as stream:
        header = array_header(source, stream, kinds)
        rows, cols = matrix_shape(header)
        width = header.dtype.itemsize
        for first in range(0, rows * cols, step):
            size = min(step, rows * cols - first) * width
            content = stream.read(size)
            if len(content) < size or first + step >= rows * cols:
                check_length(source, header, first * width + len(content) + len(stream.read(1)))
            yield np.frombuffer(content, header.dtype)


def stretch(values: Resumable[Any], at: int) -> Any:
    (found,) = values.items(at, at + 1)
    return found


def streamed_array(source: Source, store: Store, opener: Opener) -> Blocked | Matrix:
    """It must not be empty."""
    with opener() as stream:
        header = array_header(source, stream)
    rows, cols = matrix_shape(header)
    width = 1 if header.is_column_major else cols
    step = width * max(1, int(share_of(store, rows * cols * CELL_BYTES) / CELL_BYTES / width))
    values = Resumable(stretches, source.for_tasks(), opener, "biuf", step)
    pieces: list[Any] = []
    count, batch = -(-rows * cols // step), 64
    # In growing batches, so that a damaged header cannot ask for tasks without end.
    while len(pieces) < count:
        more = range(len(pieces), min(count, 2 * len(pieces) + batch))
        pieces += run_in_order(store, [Call(_rows, values, at, width) for at in more])[0]
    if width == cols:
        return matrix_of(store, pieces, cols)
    listing = column_by_column(Blocked.of_pieces(store, pieces), partial(in_full_columns, rows))
    return listing.matrix(source, rows, cols)


def _rows(values: Resumable[Any], at: int, cols: int) -> tuple[Dense, None]:
    with np.errstate(all="ignore"):
        return dense(stretch(values, at).reshape(-1, cols)), None
