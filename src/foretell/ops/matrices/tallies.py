"""Kernels that add weights up in the cells that pairs of labels name."""

from __future__ import annotations

from typing import Any

from foretell.ops.operator import MOST_CELLS_BY_SHORTCUT
from foretell.ops.storage import compressed, prefers_sparse, settle
from foretell.ops.values import Dense, Matrix, Value
from foretell.support.lazy import np, sp


def from_zero(labels: Any, dtype: Any) -> Any:
    indices = labels.astype(dtype)
    indices -= 1
    return indices


def tallied(a: Dense, b: Dense, weights: Dense, shape: tuple[int, int]) -> Matrix:
    """The arrays are flat, and the labels fit. A lone label in `b`, or weight, holds for all."""
    rows, cols = shape
    if prefers_sparse(rows, cols, len(a)):
        index = np.int32 if max(rows, cols, len(a)) < 2**31 else np.int64
        b = b if len(b) == len(a) else np.broadcast_to(b, a.shape)
        return _sparse_table(from_zero(a, index), from_zero(b, index), weights, shape)
    cells = from_zero(a, np.intp)
    if cols > 1:
        cells *= cols
        cells += from_zero(b, np.intp)
    table = np.zeros(rows * cols)
    np.add.at(table, cells, weights if len(weights) != 1 else weights[0])
    return table.reshape(shape)


def _sparse_table(rows: Any, cols: Any, weights: Dense, shape: tuple[int, int]) -> Matrix:
    """Encodings and selection matrices list their entries in order, and need no sorting."""
    values = np.empty(len(rows))
    values[:] = weights
    follows = rows[1:] > rows[:-1]
    if len(rows) == shape[0] and follows.all():
        return compressed(values, cols, np.arange(shape[0] + 1, dtype=rows.dtype), shape)
    follows |= (rows[1:] == rows[:-1]) & (cols[1:] > cols[:-1])
    if not follows.all():
        del follows
        return settle(sp.coo_array((values, (rows, cols)), shape=shape).tocsr())
    starts = np.zeros(shape[0] + 1, rows.dtype)
    if len(rows):
        ends = np.append(np.flatnonzero(rows[1:] != rows[:-1]), len(rows) - 1)
        starts[1:][rows[ends]] = ends + 1
    return compressed(values, cols, np.maximum.accumulate(starts, out=starts), shape)


def small_counts(
    labels: Value, column: Value, weight: Value, rows: Value, cols: Value, flag: Value
) -> Dense | None:
    """`table(labels, 1)` of a few labels."""
    if not (rows is cols is None and type(flag) is bool and type(labels) is np.ndarray):
        return None
    if not {type(column), type(weight)} <= {int, float} or column != 1 or weight != 1:
        return None
    if labels.shape[1] != 1 or not 0 < len(labels) <= MOST_CELLS_BY_SHORTCUT:
        return None
    ordered = labels.ravel().copy()
    ordered.sort()  # NaN comes last
    if not (ordered.item(0) >= 1 and ordered.item(-1) <= MOST_CELLS_BY_SHORTCUT):
        return None
    return np.bincount(ordered.astype(np.intp))[1:, None].astype(np.float64)
