"""Computes products with a `cbind` or `rbind` from products with its parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from foretell.ops.values import Dense, Value, is_dense
from foretell.runtime.reuse.joined import COLUMNS, ROWS, Parts
from foretell.support.lazy import np

_ELEMENTS_ADDED_AT_ONCE = 2**15
"""Terms are added in pieces of this size, so that no second result is allocated."""

Reusing = Callable[..., Dense]
"""Takes an operator's name and operands, and gives its result, from the cache if it is there."""
Form = Callable[..., "Dense | None"]


def _gram(run: Reusing, whole: Parts) -> Dense:
    parts = whole.matrices
    if whole.axis == ROWS:
        return _sum([run("<gram>", x) for x in parts])
    rows: list[list[Dense]] = []
    for at, part in enumerate(parts):
        left = [row[at].T for row in rows]
        rows.append([*left, run("<gram>", part), *[run("t%*%", part, x) for x in parts[at + 1 :]]])
    return np.concatenate([np.concatenate(row, COLUMNS) for row in rows])


def _transposed_product(run: Reusing, left: Value, right: Value) -> Dense | None:
    if type(left) is not Parts:
        return None
    if left is right:
        return _gram(run, left)
    if left.axis == COLUMNS:
        if not is_dense(right):
            return None
        return np.concatenate([run("t%*%", x, right) for x in left.matrices])
    beside = _split_like(right, [len(x) for x in left.matrices])
    if beside is None:
        return None
    return _sum([run("t%*%", *pair) for pair in zip(left.matrices, beside, strict=True)])


def _product(_: Reusing, left: Value, right: Value) -> Dense | None:
    """Little of this product is reused, but it avoids copying the parts together."""
    if type(left) is not Parts or not is_dense(right):
        return None
    if left.axis == ROWS:
        return np.concatenate([x @ right for x in left.matrices])
    first, *others = left.matrices
    start = first.shape[1]
    total = _times(first, right[:start])
    at_once = max(1, _ELEMENTS_ADDED_AT_ONCE // max(1, right.shape[1]))
    for part in others:
        beside = right[start : (start := start + part.shape[1])]
        for top in range(0, len(total), at_once):
            total[top : top + at_once] += _times(part[top : top + at_once], beside)
    return total


def _times(left: Dense, right: Dense) -> Dense:
    return left * right if len(right) == 1 else left @ right


def _split_like(matrix: Value, heights: Sequence[int]) -> Sequence[Dense] | None:
    if type(matrix) is Parts:
        is_alike = matrix.axis == ROWS and [len(x) for x in matrix.matrices] == heights
        return matrix.matrices if is_alike else None
    return np.split(matrix, np.cumsum(heights[:-1])) if is_dense(matrix) else None


def _sum(terms: Sequence[Dense]) -> Dense:
    return reduce(np.add, terms)


def with_rows_added(known: Dense, added: Dense, right: Dense) -> Dense:
    """`t(cbind(A, added)) %*% right`, from `t(A) %*% right`."""
    if added.shape[1] == right.shape[1] == 1:  # for one dot product, waking BLAS's threads is slow
        return np.concatenate([known, np.einsum("ij,ik->jk", added, right)])
    return np.concatenate([known, added.T @ right])


def shapes_fit(opcode: str, operands: Sequence[Value]) -> bool:
    shapes = [getattr(x, "shape", None) for x in operands]
    left, right = shapes[0], shapes[-1]
    return bool(left and right and left[COLUMNS if opcode == "%*%" else ROWS] == right[ROWS])


FORMS: dict[str, Form] = {"<gram>": _gram, "t%*%": _transposed_product, "%*%": _product}
"""Each takes a Reusing and operands whose shapes fit, and gives None where it does not apply."""
