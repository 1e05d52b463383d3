"""NumPy's .npy, for arrays of real numbers. Nothing is ever unpickled."""

from __future__ import annotations

import io
import warnings
from functools import partial
from tokenize import TokenError
from typing import Any, NamedTuple

from foretell.blocked.matrix import Blocked
from foretell.blocked.recipes import Call
from foretell.blocked.store import Store
from foretell.io.blockwise.held import HeldFile
from foretell.io.matrices import require_room, row_ranges
from foretell.io.paths import is_url
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Source
from foretell.ir.info import CELL_BYTES, Info, matrix_info
from foretell.lazy import np
from foretell.ops.claims import claim
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix

_BYTES_PER_READ = 2**22
_LONGEST_HEADER = 2**16


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    is_column_major: bool
    dtype: Any


def array_header(source: Source, stream: Any, kinds: str = "biuf") -> ArrayHeader:
    """`kinds` are the NumPy kinds of type to accept."""
    formats = np.lib.format
    try:
        is_first_version = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
        # NumPy would make room for a header of any stated length.
        length = stream.read(2 if is_first_version else 4)
        text = stream.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER))
        with warnings.catch_warnings(action="ignore"):
            header = ArrayHeader(*read(io.BytesIO(length + text)))
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise source.fault(f"the .npy header is damaged: {error!s:.120}") from None
    if header.dtype.kind not in kinds:
        raise source.fault(f"expected an array of real numbers, found one of {header.dtype}")
    if len(header.shape) > 2 or min(header.shape, default=0) < 0:
        raise source.fault(f"expected an array of up to two dimensions, found {header.shape}")
    return header


def matrix_shape(header: ArrayHeader) -> tuple[int, int]:
    """A vector is a column."""
    rows, cols = (*header.shape, 1, 1)[:2]
    return int(rows), int(cols)


def array_values(source: Source, stream: Any, header: ArrayHeader) -> Any:
    """The array that follows a header, in its own type."""
    rows, cols = matrix_shape(header)
    require_room(source, rows, cols, rows * max(cols, 1) * max(header.dtype.itemsize, CELL_BYTES))
    require_room(source, cols, rows, 0)
    values = np.empty(header.shape, header.dtype, order="F" if header.is_column_major else "C")
    room, filled = values.ravel(order="K").view(np.uint8).data, 0
    while count := stream.readinto(room[filled : filled + _BYTES_PER_READ]):
        filled += count
    check_length(source, header, filled + len(stream.read(1)))
    return values


def check_length(source: Source, header: ArrayHeader, found: int) -> None:
    rows, cols = matrix_shape(header)
    if found != (promised := rows * cols * header.dtype.itemsize):
        raise source.fault(
            f"the header promises {rows:,} x {cols:,} cells in {promised:,} bytes, "
            f"found {'more' if found > promised else f'{found:,}'}"
        )


def array_as_matrix(source: Source, stream: Any) -> Dense:
    header = array_header(source, stream)
    with np.errstate(all="ignore"):
        values = dense(array_values(source, stream, header))
    # No needless view, so that an operator may write over it.
    return values if len(header.shape) == 2 else values.reshape(matrix_shape(header))


def read_header(source: Source) -> Info:
    with source.only_part.open() as stream:
        return matrix_info(*matrix_shape(array_header(source, stream)))


def read_matrix(source: Source) -> Matrix:
    with source.only_part.open() as stream:
        return array_as_matrix(source, stream)


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    """The rows stay in the file, unless it is compressed."""
    part = source.only_part
    with part.open() as stream:
        header, offset = array_header(source, stream), stream.tell()
    shape = matrix_shape(header)
    if 0 in shape:
        return read_matrix(source)
    if part.is_gzipped:
        from foretell.io.formats.npy_stream import streamed_array

        return streamed_array(source, store, part.open)
    check_length(source, header, part.stored_bytes - offset)
    rows = partial(Call, _rows_in_place, HeldFile(part), offset, header)
    return Blocked(store, matrix_info(*shape), rows, is_cheap=not is_url(source.path))


def _rows_in_place(
    file: HeldFile, offset: int, header: ArrayHeader, start: int, stop: int
) -> Dense:
    (rows, cols), width = matrix_shape(header), header.dtype.itemsize
    if header.is_column_major:
        tops = range(offset + start * width, offset + rows * cols * width, rows * width)
        block = file.arrays(header.dtype, tops, stop - start).T
    else:
        first = offset + start * cols * width
        block = file.arrays(header.dtype, range(first, first + 1), (stop - start) * cols)
    with np.errstate(all="ignore"):
        return np.require(dense(block), requirements="A").reshape(-1, cols)


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    header = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": matrix.shape}
    np.lib.format.write_array_header_1_0(sink.stream, header)
    matrix.write(write_rows, sink)
    return {}


def write_rows(matrix: Matrix, top: int, sink: Sink) -> None:
    for rows in row_ranges(matrix, with_zeros=True):
        claim(2 * CELL_BYTES * matrix.shape[1])
        sink.stream.write((dense(matrix[rows]) + 0.0).reshape(-1).data)
