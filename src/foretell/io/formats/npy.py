"""NumPy's .npy, for arrays of real numbers. Nothing is ever unpickled."""

from __future__ import annotations

from functools import partial

from foretell.blocked.matrix import Blocked
from foretell.blocked.recipes import Call
from foretell.blocked.store import Store
from foretell.io.blockwise.held import HeldFile
from foretell.io.formats.npy_array import (
    ArrayHeader,
    array_as_matrix,
    array_header,
    check_length,
    matrix_shape,
)
from foretell.io.formats.npy_stream import streamed_array
from foretell.io.matrices import row_ranges
from foretell.io.paths import is_url
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Source
from foretell.ir.info import CELL_BYTES, Info, matrix_info
from foretell.ops.claims import claim
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np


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
