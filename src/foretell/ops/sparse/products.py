"""A sparse matrix times a dense one."""

from __future__ import annotations

from foretell.ir.info import CELL_BYTES
from foretell.ops.matrices.selection import take
from foretell.ops.threads import MOST_THREADS, share_out, slices
from foretell.ops.values import Dense, Sparse
from foretell.support.lazy import np, sp

_FEWEST_STEPS_IN_A_BAND = 2**19
_MOST_CELLS_IN_A_BAND = 2**16
_STEPS_FOR_AN_ENTRY = 2
_FEWEST_CELLS_PICKED = 2**12


def band_height(rows: int, entries: float, width: int) -> int | None:
    """Of the bands that the threads share out, if there is enough work for several."""
    bands = entries * (width + _STEPS_FOR_AN_ENTRY) // _FEWEST_STEPS_IN_A_BAND
    if min(bands, rows) < 2 or width > _MOST_CELLS_IN_A_BAND:
        return None
    return min(
        -(-rows // int(min(bands, 2 * MOST_THREADS))), _MOST_CELLS_IN_A_BAND // max(width, 1)
    )


def bands_bytes(rows: int, entries: float, width: int) -> float:
    """What the threads hold: each the result of a band, and where its rows start."""
    return MOST_THREADS * (band_height(rows, entries, width) or 0) * (width + 1) * CELL_BYTES


def sparse_by_dense(left: Sparse, right: Dense) -> Dense:
    """The right factor may lie in any order."""
    (rows, inner), width = left.shape, right.shape[1]
    if inner != len(right):
        raise ValueError(right.shape)
    right = np.ascontiguousarray(right)
    if left.nnz == rows and rows * width >= _FEWEST_CELLS_PICKED and _only_picks(left):
        picked: Dense = take(right, left.indices, 0)
        return picked
    if (height := band_height(rows, left.nnz, width)) is None:
        return np.ascontiguousarray(left @ right)
    result = np.empty((rows, width))

    def fill(band: slice) -> None:
        result[band] = _view(left, band) @ right

    share_out(fill, slices(rows, height))
    return result


def _only_picks(matrix: Sparse) -> bool:
    """Whether each row has a single one, as from `table(seq(1, n), rows)`."""
    return bool((matrix.data == 1).all() and (matrix.indptr[1:] != matrix.indptr[:-1]).all())


def _view(matrix: Sparse, rows: slice) -> Sparse:
    """SciPy would copy the entries, both in a slice and in its constructor."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    view, entries = sp.csr_array((len(starts) - 1, matrix.shape[1])), slice(starts[0], starts[-1])
    view.data, view.indices = matrix.data[entries], matrix.indices[entries]
    view.indptr = starts - starts[0]
    return view
