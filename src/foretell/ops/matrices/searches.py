"""Kernels that look for values in a matrix, dense or CSR. Here one NaN equals another."""

from __future__ import annotations

import math
from typing import Any

from foretell.ops.fusion_roles import Axis
from foretell.ops.matrices.reductions import (
    BLOCK_ELEMENTS,
    GREATEST,
    NUMPY_AXIS,
    SUM,
    Reducer,
    entry_counts,
    line_length,
    reduce_entries,
    spread_to_entries,
)
from foretell.ops.operator import MOST_ELEMENTS_BY_SHORTCUT
from foretell.ops.storage import dense, row_of_each_entry
from foretell.ops.values import Dense, Matrix, Sparse, Value, is_scalar, is_sparse
from foretell.support.lazy import np


def _same(x: Any, y: Any) -> Any:
    return (x == y) | ((x != x) & (y != y))


def contains(target: Matrix, pattern: Value) -> bool:
    """Whether an element equals a scalar pattern, or a row equals a row vector."""
    if not is_scalar(pattern):
        return _contains_row(target, dense(pattern)[0])
    if is_sparse(target):
        if pattern == 0:
            return bool(target.nnz < line_length(target, Axis.ALL))
        target = target.data
    return bool((np.isnan(target) if math.isnan(pattern) else target == pattern).any())


def _contains_row(target: Matrix, row: Any) -> bool:
    if not is_sparse(target):
        return bool(_same(target, row).all(axis=1).any())
    matching = _same(target.data, row[target.indices]).astype(np.float64)
    needed = np.count_nonzero(row)
    complete = reduce_entries(SUM, matching, target, Axis.ROWS) == needed
    return bool((complete & (entry_counts(target, Axis.ROWS) == needed)).any())


def distinct_counts(matrix: Matrix, axis: Axis) -> Any:
    length = line_length(matrix, axis)
    if not is_sparse(matrix):
        ordered = np.sort(matrix, NUMPY_AXIS[axis])
        lines = ordered.T if axis is Axis.COLUMNS else np.atleast_2d(ordered)
        return length - _same(lines[:, 1:], lines[:, :-1]).sum(axis=1, dtype=np.float64)
    entries = entry_counts(matrix, axis)
    has_zeros = entries < length
    if axis is Axis.ALL:
        return distinct_counts(matrix.data[None], axis) + has_zeros
    line = row_of_each_entry(matrix) if axis is Axis.ROWS else matrix.indices
    order = np.lexsort((matrix.data, line))
    line, values = line[order], matrix.data[order]
    repeated = (line[1:] == line[:-1]) & _same(values[1:], values[:-1])
    repeats = np.bincount(line[1:][repeated], minlength=len(entries))
    return (entries - repeats + has_zeros).astype(np.float64)


def extreme_columns(matrix: Matrix, *, largest: bool) -> Any:
    """For each row, the last column, counted from 1, that holds its largest or smallest value.

    NaN is passed over, and a row of nothing else gives 1.
    """
    rows, cols = matrix.shape
    if cols <= 1:
        return np.full(rows, float(cols))
    ignoring_nan = Reducer("fmax" if largest else "fmin", math.nan, "")
    if is_sparse(matrix):
        return _extreme_entries(matrix, ignoring_nan)
    found = np.empty(rows)
    step = max(BLOCK_ELEMENTS // cols, 1)
    for start in range(0, rows, step):
        backwards: Dense = matrix[start : start + step, ::-1].copy()
        at = backwards.argmax(axis=1) if largest else backwards.argmin(axis=1)
        if np.isnan(backwards).any():
            best = backwards == getattr(np, ignoring_nan.ufunc).reduce(backwards, 1, keepdims=True)
            best[:, -1] = True
            at = best.argmax(axis=1)
        found[start : start + step] = cols - at
    return found


def extreme_columns_if_small(largest: bool, matrix: Value) -> Dense | None:
    """The shortcut for `extreme_columns` of a small dense matrix with no NaN. Gives a column."""
    if type(matrix) is not np.ndarray or not 0 < matrix.size <= MOST_ELEMENTS_BY_SHORTCUT:
        return None
    rows, cols = matrix.shape
    backwards = matrix[:, ::-1]
    if rows == 1:
        # The position of a NaN, if there is one.
        at = int(backwards.argmax() if largest else backwards.argmin())
        return None if math.isnan(backwards.item(at)) else np.array([[float(cols - at)]])
    if np.isnan(matrix).any():
        return None
    found: Dense = float(cols) - (np.argmax if largest else np.argmin)(backwards, 1, keepdims=True)
    return found


def _extreme_entries(matrix: Sparse, reducer: Reducer) -> Any:
    cols = matrix.shape[1]
    best = reduce_entries(reducer, matrix.data, matrix, Axis.ROWS)
    getattr(np, reducer.ufunc)(best, 0.0, out=best, where=entry_counts(matrix, Axis.ROWS) < cols)
    is_best = matrix.data == spread_to_entries(best, matrix, Axis.ROWS)
    last_best = reduce_entries(GREATEST, (matrix.indices + 1.0) * is_best, matrix, Axis.ROWS)
    # A row's last zero comes just before the unbroken run of entries that ends the row.
    entries_left = spread_to_entries(matrix.indptr[1:], matrix, Axis.ROWS) - np.arange(matrix.nnz)
    in_run = (matrix.indices + entries_left == cols).astype(np.float64)
    last_zero = cols - reduce_entries(SUM, in_run, matrix, Axis.ROWS)
    return np.where(best == 0, last_zero, np.maximum(last_best, 1.0))
