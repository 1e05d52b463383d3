"""Counts the entries of a product of two sparse matrices, without storing the product.

An estimate from densities is not enough: one full column on the left and one full row on the right
fill the whole product.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim, has_room
from foretell.ops.storage import entries_in_lines, stays_sparse
from foretell.ops.values import Matrix, Sparse, is_sparse
from foretell.support.lazy import np, sp

_ENTRIES_IN_A_BAND = 2**18
_BYTES_FOR_A_COLUMN = 16
"""SciPy's workspace for one row of the product."""


def pattern(matrix: Matrix) -> Any:
    """The matrix with each entry replaced by 1."""
    if not is_sparse(matrix):
        return matrix != 0
    return sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)


def cuts_by_entries(entries: Any, most: float) -> list[int]:
    """The first row of each band, and then the height. Apart from its first row, a band has at most
    `most` entries."""
    bands = np.cumsum(entries) // max(most, 1)
    return [0, *(np.flatnonzero(np.diff(bands)) + 1).tolist(), len(entries)]


def claim_product(
    left: Sparse, right: Sparse, left_transposed: bool, right_transposed: bool
) -> None:
    """Claims the memory of a sparse product. A transposed factor takes part as its transpose."""
    rows, cols = int(left.shape[left_transposed]), int(right.shape[not right_transposed])
    index_bytes = max(left.indices.itemsize, right.indices.itemsize)

    def peak(entries: float) -> float:
        entry_bytes = ELEMENT_BYTES + (index_bytes if entries < 2**31 else 8)
        # SciPy gives the product in the left factor's order, and puts the right one in that order.
        reordered = right.nnz * entry_bytes * (left_transposed != right_transposed)
        held = entries * entry_bytes + (rows + cols) * index_bytes
        made_dense = (
            0 if stays_sparse(entries / max(rows * cols, 1)) else rows * cols * ELEMENT_BYTES
        )
        working = reordered + max(rows, cols) * _BYTES_FOR_A_COLUMN
        return float(held + max(working, held * left_transposed + made_dense))

    if has_room(peak(min(rows * cols, int(left.nnz) * int(right.nnz)))):
        return
    claim((left.nnz + right.nnz) * (2 * ELEMENT_BYTES + index_bytes))  # for the counting itself
    lengths = entries_in_lines(right, int(right_transposed)).astype(np.float64)
    most = np.minimum((pattern(left).T if left_transposed else pattern(left)) @ lengths, cols)
    if has_room(peak(most.sum())):
        return
    # Several terms may fall on the same entry, which only multiplying can show.
    factors = (
        sp.csr_array(x.T) if y else x
        for x, y in ((left, left_transposed), (right, right_transposed))
    )
    for entries in _running_counts(*factors, most=most):
        claim(peak(entries))


def _running_counts(left: Sparse, right: Sparse, *, most: Any) -> Iterator[int]:
    marks, entries = pattern(right), 0
    for start, stop in pairwise(cuts_by_entries(most, max(_ENTRIES_IN_A_BAND, right.shape[1]))):
        entries += int((pattern(left[start:stop]) @ marks).nnz)
        yield entries
