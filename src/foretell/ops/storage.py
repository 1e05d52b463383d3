"""The choice between dense and CSR storage.

An operator that makes a matrix from nothing asks `prefers_sparse`. One that is given CSR keeps it
while the result stays sparse. Dense results are never scanned for zeros.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.claims import claim
from foretell.ops.values import Dense, Matrix, Sparse, is_sparse
from foretell.support.lazy import np, sp

# Below this size, importing SciPy and its cost for each call outweigh any saving.
_FEWEST_SPARSE_ELEMENTS = 2**18
# One-hot labels of a few classes gain little from CSR, and fuse with other operators if dense.
_WIDEST_KEPT_DENSE = 16
_MOST_NARROW_ELEMENTS = 2**26
_START_SPARSE_BELOW = 0.15
STAY_SPARSE_BELOW = 0.4
_ELEMENTS_IN_A_STRETCH = 2**17


def prefers_sparse(rows: int, cols: int, nnz: float) -> bool:
    elements = rows * cols
    narrow = cols <= _WIDEST_KEPT_DENSE and elements <= _MOST_NARROW_ELEMENTS
    return (
        cols > 1
        and not narrow
        and elements >= _FEWEST_SPARSE_ELEMENTS
        and nnz < elements * _START_SPARSE_BELOW
    )


def widest_dense(entries_in_a_row: float) -> int:
    """The most columns that a large matrix with such rows may have and still be made dense."""
    return max(_WIDEST_KEPT_DENSE, int(entries_in_a_row / _START_SPARSE_BELOW))


def stays_sparse(density: float) -> bool:
    return density < STAY_SPARSE_BELOW


def sparse_bytes(entries: float, rows: int) -> float:
    index = 4 if entries < 2**31 else 8
    return float(entries) * (ELEMENT_BYTES + index) + int(rows) * index


def densified_bytes(*matrices: Info) -> float:
    """The bytes that `dense` allocates for these matrices."""
    return float(sum(x.elements * ELEMENT_BYTES for x in matrices if x.sparse))


def dense(matrix: Matrix) -> Dense:
    """A matrix in either format, or an array in any layout, as a dense value."""
    if is_sparse(matrix):
        claim(ELEMENT_BYTES * math.prod(map(int, matrix.shape)))
        matrix = matrix.toarray()
    return np.ascontiguousarray(matrix, dtype=np.float64)


def bytes_in_row_order(array: Any) -> Iterator[Any]:
    """The bytes of an array in any layout, in pieces, so that it is never copied whole."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for stretch in np.nditer(array, flags, order="C", buffersize=_ELEMENTS_IN_A_STRETCH):
        yield np.ascontiguousarray(stretch).view(np.uint8).data


def valid_matrix(result: Any) -> Matrix:
    """Turns a new SciPy or NumPy result into a valid matrix, dense or CSR. May modify `result`."""
    if isinstance(result, np.ndarray):
        return dense(result)
    matrix: Sparse = sp.csr_array(result, dtype=np.float64)
    matrix.sum_duplicates()
    if not matrix.data.all():
        claim(sparse_bytes(matrix.nnz, matrix.shape[0]))
        matrix = matrix.copy()  # its index arrays may be an operand's
        matrix.eliminate_zeros()
    elements = int(matrix.shape[0]) * int(matrix.shape[1])
    return narrowed(matrix) if elements and stays_sparse(matrix.nnz / elements) else dense(matrix)


def from_csr(values: Dense, columns: Any, starts: Any, shape: tuple[int, int]) -> Matrix:
    """A faster `valid_matrix`, for CSR arrays that are sorted and have no duplicates."""
    matrix = sp.csr_array((values, columns, starts), shape=shape)
    elements = int(shape[0]) * int(shape[1])
    if not (elements and stays_sparse(values.size / elements) and values.all()):
        return valid_matrix(matrix)
    matrix.has_canonical_format = True
    return narrowed(matrix)


def from_entries(values: Dense, rows: Any, cols: Any, shape: tuple[int, int]) -> Matrix:
    """A matrix from coordinates, with duplicates summed. It may keep `values` and `cols`.

    Encodings, selection matrices and reshapes list their entries in order, and skip the sort.
    """
    follows = rows[1:] > rows[:-1]
    if len(rows) == shape[0] and follows.all():
        return from_csr(values, cols, np.arange(shape[0] + 1, dtype=cols.dtype), shape)
    ends = np.flatnonzero(follows)
    follows |= (rows[1:] == rows[:-1]) & (cols[1:] > cols[:-1])
    if not (len(rows) and follows.all()):
        del follows, ends
        return valid_matrix(sp.coo_array((values, (rows, cols)), shape=shape).tocsr())
    starts = np.zeros(shape[0] + 1, cols.dtype)
    starts[1:][rows[ends]], starts[1:][rows[-1]] = ends + 1, len(rows)
    return from_csr(values, cols, np.maximum.accumulate(starts, out=starts), shape)


def index_type(*sizes: int) -> Any:
    """The index dtype for a sparse matrix with these lengths and this many entries."""
    return np.int32 if max(sizes) < 2**31 else np.int64


def narrowed(matrix: Sparse) -> Sparse:
    """The matrix with 32-bit indices, as plans assume, if those suffice. SciPy would pass wider
    ones on to every result."""
    if matrix.indices.itemsize == 4 or max(matrix.nnz, *matrix.shape) >= 2**31:
        return matrix
    places = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sp.csr_array((matrix.data, *places), shape=matrix.shape)


def row_of_each_entry(matrix: Sparse) -> Any:
    rows = np.arange(matrix.shape[0], dtype=matrix.indptr.dtype)
    return np.repeat(rows, np.diff(matrix.indptr))


def entries_in_lines(matrix: Matrix, axis: int) -> Any:
    """The number of non-zeros in each row (axis 0) or in each column (axis 1)."""
    if not is_sparse(matrix):
        return np.count_nonzero(matrix, axis=1 - axis)
    return (
        np.bincount(matrix.indices, minlength=matrix.shape[1]) if axis else np.diff(matrix.indptr)
    )


def created_info(
    rows: Size | int | None,
    cols: Size | int | None,
    *,
    nnz: Size | int | None = None,
    density: float | None = None,
) -> Info:
    """The info of a matrix whose format is chosen by `prefers_sparse`."""
    info = matrix_info(rows, cols, nnz=nnz, density=density)
    sparse = prefers_sparse(info.max_rows, info.max_cols, info.elements * info.density)
    return info._replace(sparse=sparse)
