"""Picks rows or columns of a matrix by their positions."""

from __future__ import annotations

from typing import Any

from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim
from foretell.ops.storage import entries_in_lines, from_csr, sparse_bytes, valid_matrix
from foretell.ops.threads import in_bands, is_banded
from foretell.ops.values import Matrix, is_sparse
from foretell.support.lazy import np


def take(matrix: Matrix, positions: Any, axis: int) -> Matrix:
    """Positions must be in range. Negative ones count from the end."""
    if is_sparse(matrix):
        # The positions may repeat the fullest line.
        claim(ELEMENT_BYTES * (3 * len(positions) + matrix.shape[axis] + matrix.nnz * axis))
        entries = entries_in_lines(matrix, axis)[positions].sum(dtype=np.int64)
        claim(sparse_bytes(entries, 4 * (matrix.shape[0] if axis else len(positions))))
        if axis:
            return valid_matrix(matrix[:, positions])
        rows = matrix[positions]
        return from_csr(rows.data, rows.indices, rows.indptr, rows.shape)
    claim(ELEMENT_BYTES * len(positions) * matrix.shape[1 - axis])
    shape = (len(matrix), len(positions)) if axis else (len(positions), matrix.shape[1])
    if not is_banded(*shape):
        return matrix.take(positions, axis)
    result = np.empty(shape)

    def fill(band: slice) -> None:
        source, wanted = (matrix[band], positions) if axis else (matrix, positions[band])
        source.take(wanted, axis, result[band], "wrap")  # the default needs a buffer

    in_bands(fill, *shape)
    return result
