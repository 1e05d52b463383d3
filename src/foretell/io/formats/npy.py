"""NumPy's .npy, as a matrix or as an array of numbers. Nothing is ever unpickled."""

from __future__ import annotations

from functools import partial

from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.held import HeldFile
from foretell.io.formats.npy_array import (
    ArrayHeader,
    array_as_matrix,
    array_header,
    array_values,
    as_block,
    check_length,
    matrix_shape,
    value_info,
)
from foretell.io.formats.npy_stream import streamed_array
from foretell.io.matrices import row_ranges
from foretell.io.paths import is_url
from foretell.io.room import require_memory
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Source
from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ops.claims import claim
from foretell.ops.storage import bytes_in_row_order, dense
from foretell.ops.values import ArrayValue, Matrix, Value, is_array
from foretell.support.lazy import np


def read_header(source: Source) -> Info:
    with source.only_part.open() as stream:
        return value_info(source, array_header(source, stream))


def read_matrix(source: Source) -> Matrix:
    with source.only_part.open() as stream:
        return array_as_matrix(source, stream)


def read_array(source: Source) -> ArrayValue:
    with source.only_part.open() as stream:
        elements = array_values(source, stream, array_header(source, stream))
    if not elements.dtype.isnative:
        elements = elements.byteswap(inplace=True).view(elements.dtype.newbyteorder())
    return ArrayValue(elements)


def read_blocks(source: Source, store: Store) -> Value:
    """The rows stay in the file, unless it is compressed."""
    part = source.only_part
    with part.open() as stream:
        header, offset = array_header(source, stream), stream.tell()
    info = value_info(source, header)
    if info.is_array and part.is_gzipped and header.is_column_major:
        what = f"{source.path}: a compressed array in Fortran order is read whole, which"
        require_memory(info.bytes, source.room, what, "unpack it first")
        return read_array(source)
    if not (info.elements and info.lengths):
        return read_array(source) if info.is_array else read_matrix(source)
    if part.is_gzipped:
        return streamed_array(source, store, part.open)
    check_length(source, header, part.stored_bytes - offset)
    rows = partial(Call, _rows_in_place, HeldFile(part), offset, header, info)
    return Blocked(store, info, rows, is_cheap=not is_url(source.path))


def _rows_in_place(
    file: HeldFile, offset: int, header: ArrayHeader, info: Info, start: int, stop: int
) -> Value:
    (rows, cols), width = matrix_shape(header), header.dtype.itemsize
    if header.is_column_major:
        tops = range(offset + start * width, offset + rows * cols * width, rows * width)
        block = file.arrays(header.dtype, tops, stop - start).reshape(*header.shape[:0:-1], -1).T
    else:
        first = offset + start * cols * width
        block = file.arrays(header.dtype, range(first, first + 1), (stop - start) * cols)
    return as_block(block, info)


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    write_array(matrix, sink)
    return {}


def write_array(array: Rows, sink: Sink) -> None:
    dtype = np.dtype(array.dtype or np.float64)
    header = {"descr": dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(sink.stream, header)
    array.write(write_rows, sink)


def write_rows(matrix: Matrix, top: int, sink: Sink) -> None:
    if is_array(matrix):
        for stretch in bytes_in_row_order(matrix.array):
            sink.stream.write(stretch)
        return
    for rows in row_ranges(matrix, with_zeros=True):
        claim(2 * ELEMENT_BYTES * matrix.shape[1])
        sink.stream.write((dense(matrix[rows]) + 0.0).reshape(-1).data)
