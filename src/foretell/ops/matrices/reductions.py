"""Kernels that reduce a matrix, dense or CSR, along an axis.

Each returns a flat array with one value for each line: a row, a column, or the whole matrix.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from foretell.ops.fusion_roles import Axis
from foretell.ops.values import Dense, Matrix, Sparse, is_sparse
from foretell.support.lazy import np

NUMPY_AXIS = {Axis.ALL: None, Axis.ROWS: 1, Axis.COLUMNS: 0}

# NumPy restarts its inner loop for each row, which is up to 20 times slower for narrow matrices.
FEWEST_REARRANGED_ROWS = 512
BLOCK_ELEMENTS = 2**15
_NARROW = 20
_WIDE = 64


class Reducer(NamedTuple):
    ufunc: str
    identity: float
    elementwise: str
    """The operator that joins two partial results."""


SUM = Reducer("add", 0.0, "+")
PRODUCT = Reducer("multiply", 1.0, "*")
LEAST = Reducer("minimum", math.inf, "pmin")
GREATEST = Reducer("maximum", -math.inf, "pmax")


def line_length(matrix: Matrix, axis: Axis) -> int:
    rows, cols = map(int, matrix.shape)
    return rows * cols if axis is Axis.ALL else cols if axis is Axis.ROWS else rows


def entry_counts(matrix: Sparse, axis: Axis) -> Any:
    if axis is Axis.COLUMNS:
        return np.bincount(matrix.indices, minlength=matrix.shape[1])
    counts = np.diff(matrix.indptr) if axis is Axis.ROWS else np.array([matrix.nnz])
    return counts.astype(np.int64)


def spread_to_entries(lines: Any, matrix: Sparse, axis: Axis) -> Any:
    """Gives each stored entry the value that `lines` has for its line."""
    if axis is Axis.COLUMNS:
        return lines[matrix.indices]
    return np.repeat(lines, entry_counts(matrix, axis))


def reduce_entries(reducer: Reducer, values: Any, matrix: Sparse, axis: Axis) -> Any:
    """Reduces `values`, one for each stored entry of the matrix. Unstored zeros are left out."""
    ufunc = getattr(np, reducer.ufunc)
    if axis is Axis.ALL:
        return ufunc.reduce(values, initial=reducer.identity, keepdims=True)
    if axis is Axis.COLUMNS:
        lines = np.full(matrix.shape[1], reducer.identity)
        ufunc.at(lines, matrix.indices, values)
        return lines
    lines = np.full(matrix.shape[0], reducer.identity)
    starts = matrix.indptr[:-1]
    filled = starts != matrix.indptr[1:]
    lines[filled] = ufunc.reduceat(values, starts[filled])
    return lines


def reduce_lines(reducer: Reducer, matrix: Matrix, axis: Axis) -> Any:
    ufunc = getattr(np, reducer.ufunc)
    if is_sparse(matrix):
        lines = reduce_entries(reducer, matrix.data, matrix, axis)
        if reducer.identity != 0:
            has_zeros = entry_counts(matrix, axis) < line_length(matrix, axis)
            ufunc(lines, 0.0, out=lines, where=has_zeros)
        return lines
    rows, cols = matrix.shape
    # Regrouping a product could move where it overflows.
    if rows >= FEWEST_REARRANGED_ROWS and 1 < cols < _WIDE and reducer is not PRODUCT:
        if axis is Axis.COLUMNS:
            return _reduce_narrow_columns(ufunc, matrix)
        if axis is Axis.ROWS and reducer is SUM and cols > 4:
            return np.einsum("ij->i", matrix)
        if axis is Axis.ROWS and cols < _NARROW:
            return _reduce_narrow_rows(ufunc, matrix)
    return ufunc.reduce(matrix, NUMPY_AXIS[axis], initial=reducer.identity, keepdims=True).ravel()


def _reduce_narrow_columns(ufunc: Any, matrix: Dense) -> Any:
    """Lays several rows side by side, to make one long row of them."""
    rows, cols = matrix.shape
    side_by_side = FEWEST_REARRANGED_ROWS // cols
    whole = rows - rows % side_by_side
    partial = ufunc.reduce(matrix[:whole].reshape(-1, side_by_side * cols), 0)
    return ufunc.reduce(np.vstack([partial.reshape(-1, cols), matrix[whole:]]), 0)


def _reduce_narrow_rows(ufunc: Any, matrix: Dense) -> Any:
    """Transposes blocks that fit in the cache."""
    rows, cols = matrix.shape
    lines = np.empty(rows)
    step = BLOCK_ELEMENTS // cols
    for start in range(0, rows, step):
        block = slice(start, start + step)
        ufunc.reduce(matrix[block].T.copy(), 0, out=lines[block])
    return lines


def products(matrix: Matrix, axis: Axis) -> Any:
    lines = reduce_lines(PRODUCT, matrix, axis)
    undefined = np.isnan(lines)
    if undefined.any():
        # Among finite elements, this is an overflow that met a zero. The true product is zero, and
        # the result must not depend on whether the zero came first or, as for CSR, last.
        lines[undefined & np.isfinite(reduce_lines(GREATEST, abs(matrix), axis))] = 0.0
    return lines


def variances(matrix: Matrix, axis: Axis) -> Any:
    """The corrected two-pass algorithm, which gives exactly zero for a constant line."""
    length = line_length(matrix, axis)
    means = reduce_lines(SUM, matrix, axis) / length
    return variances_from(*deviation_sums(matrix, axis, means), length)


def deviation_sums(matrix: Matrix, axis: Axis, means: Any) -> tuple[Any, Any]:
    """The sums of the deviations from the means, and the sums of their squares."""
    length = line_length(matrix, axis)
    if is_sparse(matrix):
        deviations = matrix.data - spread_to_entries(means, matrix, axis)
        from_zeros = (length - entry_counts(matrix, axis)) * means
        drift = reduce_entries(SUM, deviations, matrix, axis) - from_zeros
        deviations *= deviations
        squares = reduce_entries(SUM, deviations, matrix, axis) + from_zeros * means
    else:
        deviations = matrix - (means[:, None] if axis is Axis.ROWS else means)
        drift = reduce_lines(SUM, deviations, axis)
        deviations *= deviations
        squares = reduce_lines(SUM, deviations, axis)
    return drift, squares


def variances_from(drift: Any, squares: Any, length: int) -> Any:
    return np.maximum(squares - drift * (drift / length), 0.0) / max(length - 1, 1)


def standard_deviations(matrix: Matrix, axis: Axis) -> Any:
    return np.sqrt(variances(matrix, axis))
