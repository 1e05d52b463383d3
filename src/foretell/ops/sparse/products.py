"""Faster kernels than SciPy's for some products with sparse factors."""

from __future__ import annotations

from typing import Any

from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import has_room
from foretell.ops.storage import sparse_bytes
from foretell.ops.taking import take
from foretell.ops.threads import MOST_THREADS, share_out, slices
from foretell.ops.values import Dense, Sparse
from foretell.support.lazy import np, sp

_FEWEST_STEPS_IN_A_BAND = 2**21
_MOST_ELEMENTS_IN_A_BAND = 2**18
_STEPS_FOR_AN_ENTRY = 2
_FEWEST_ELEMENTS_PICKED = 2**12
COPIES_TO_CUT = 3
_LEAST_CUT = 4
"""The least ratio of all the dense factor's rows to those in use, for a cut to pay off."""
_NARROWEST_CUT, _FEWEST_ENTRIES_CUT = 6, 2**15
_DENSE_TERMS_FOR_ONE = 400
_FEWEST_TERMS = 2**17
_FEWEST_DENSE_ROWS, _ELEMENTS_MADE_DENSE = 256, 2**19


def band_height(rows: int, entries: float, width: int) -> int | None:
    """The rows in each band for threads, or None if there is too little work to split."""
    bands = entries * (width + _STEPS_FOR_AN_ENTRY) // _FEWEST_STEPS_IN_A_BAND
    if min(bands, rows) < 2 or width > _MOST_ELEMENTS_IN_A_BAND:
        return None
    return min(
        -(-rows // int(min(bands, 2 * MOST_THREADS))), _MOST_ELEMENTS_IN_A_BAND // max(width, 1)
    )


def bands_bytes(rows: int, entries: float, width: int) -> float:
    """The memory that the threads hold: each has one band's result and row pointers."""
    if band_height(rows, entries, width) is None:
        return 0.0
    return (min(rows * width, MOST_THREADS * _MOST_ELEMENTS_IN_A_BAND) + rows) * ELEMENT_BYTES


def sparse_by_dense(left: Sparse, right: Dense) -> Dense:
    """The right factor may have any memory order."""
    (rows, inner), width = left.shape, right.shape[1]
    if inner != len(right):
        raise ValueError(right.shape)
    right = np.ascontiguousarray(right)
    if left.nnz == rows and rows * width >= _FEWEST_ELEMENTS_PICKED and _only_picks(left):
        picked: Dense = take(right, left.indices, 0)
        return picked
    used = _span_in_use(left, right)

    def multiply(band: Sparse) -> Any:
        return band @ right if used is None else band[:, used] @ right[used]

    entries = left.nnz if used is None else left.nnz / _LEAST_CUT
    if (height := band_height(rows, entries, width)) is None:
        return np.ascontiguousarray(multiply(left))
    result = np.empty((rows, width))

    def fill(band: slice) -> None:
        result[band] = multiply(_view(left, band))

    share_out(fill, slices(rows, height))
    return result


def _span_in_use(left: Sparse, right: Dense) -> slice | None:
    """The rows of a small right factor that are not all zeros, if they lie in a short range, as
    when it picks one feature of a one-hot encoding."""
    if right.shape[1] < _NARROWEST_CUT or left.nnz < max(8 * right.size, _FEWEST_ENTRIES_CUT):
        return None
    filled = np.flatnonzero(right != 0) // right.shape[1]
    span = slice(int(filled[0]), int(filled[-1]) + 1) if len(filled) else slice(0, 1)
    if _LEAST_CUT * (span.stop - span.start) > len(right) or not np.isfinite(left.data.sum()):
        return None
    return span if has_room(COPIES_TO_CUT * sparse_bytes(left.nnz, left.shape[0])) else None


def is_better_dense(rows: int, inner: int, cols: int, terms: float) -> bool:
    """Whether BLAS beats SciPy at `t(A) %*% B`, for sparse factors that give this many terms."""
    return terms >= max(2 * rows * cols, rows * inner * cols / _DENSE_TERMS_FOR_ONE, _FEWEST_TERMS)


def dense_band_height(rows: int, cols: int) -> int:
    return max(_FEWEST_DENSE_ROWS, _ELEMENTS_MADE_DENSE // (rows + cols))


def by_dense_bands(left: Sparse, right: Sparse) -> Dense | None:
    """`t(left) %*% right` by densifying one band at a time, or None if that is not faster."""
    (inner, rows), cols = map(int, left.shape), int(right.shape[1])
    terms = float(left.nnz) * right.nnz / max(inner, 1)
    if inner != right.shape[0] or not is_better_dense(rows, inner, cols, terms):
        return None
    height = dense_band_height(rows, cols)
    if not np.isfinite(left.data.sum() + right.data.sum()):  # a zero times infinity would be NaN
        return None
    if not has_room(ELEMENT_BYTES * (2 * rows * cols + 2 * height * (rows + cols))):
        return None
    result = np.zeros((rows, cols))
    for band in slices(inner, height):
        a = _view(left, band).toarray()
        result += a.T @ (a if right is left else _view(right, band).toarray())
    return result


def _only_picks(matrix: Sparse) -> bool:
    """Whether each row has a single 1, as from `table(seq(1, n), rows)`."""
    return bool((matrix.data == 1).all() and (matrix.indptr[1:] != matrix.indptr[:-1]).all())


def _view(matrix: Sparse, rows: slice) -> Sparse:
    """A view of some rows. SciPy would copy the entries, both in a slice and in its constructor."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    view, entries = sp.csr_array((len(starts) - 1, matrix.shape[1])), slice(starts[0], starts[-1])
    view.data, view.indices = matrix.data[entries], matrix.indices[entries]
    view.indptr = starts - starts[0]
    return view
