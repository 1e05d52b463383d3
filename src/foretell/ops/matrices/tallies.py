"""Kernels for `table`, which add each weight to the element that a pair of labels names."""

from __future__ import annotations

from typing import Any

from foretell.ops.operator import MOST_ELEMENTS_BY_SHORTCUT
from foretell.ops.storage import from_entries, index_type, prefers_sparse
from foretell.ops.values import Dense, Matrix, Value
from foretell.support.lazy import np


def from_zero(labels: Any, dtype: Any) -> Any:
    indices = labels.astype(dtype)
    indices -= 1
    return indices


def tallied(a: Dense, b: Dense, weights: Dense, shape: tuple[int, int]) -> Matrix:
    """The arrays are flat, and the labels are in range. A single `b` or weight is broadcast."""
    rows, cols = shape
    if prefers_sparse(rows, cols, len(a)):
        index = index_type(rows, cols, len(a))
        b = b if len(b) == len(a) else np.broadcast_to(b, a.shape)
        values = np.broadcast_to(weights, a.shape).copy()
        return from_entries(values, from_zero(a, index), from_zero(b, index), shape)
    elements = from_zero(a, np.intp)
    if cols > 1:
        elements *= cols
        elements += from_zero(b, np.intp)
    table = np.zeros(rows * cols)
    np.add.at(table, elements, weights if len(weights) != 1 else weights[0])
    return table.reshape(shape)


def small_counts(
    labels: Value, column: Value, weight: Value, rows: Value, cols: Value, flag: Value
) -> Dense | None:
    """The shortcut for `table(labels, 1)` on a few labels."""
    if not (rows is cols is None and type(flag) is bool and type(labels) is np.ndarray):
        return None
    if not {type(column), type(weight)} <= {int, float} or column != 1 or weight != 1:
        return None
    if labels.shape[1] != 1 or not 0 < len(labels) <= MOST_ELEMENTS_BY_SHORTCUT:
        return None
    ordered = labels.ravel().copy()
    ordered.sort()  # NaN comes last
    if not (ordered.item(0) >= 1 and ordered.item(-1) <= MOST_ELEMENTS_BY_SHORTCUT):
        return None
    return np.bincount(ordered.astype(np.intp))[1:, None].astype(np.float64)
