"""Applies any elementwise function to CSR operands, with the same result as on dense ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim
from foretell.ops.storage import dense, from_csr, row_of_each_entry, sparse_bytes, stays_sparse
from foretell.ops.values import Dense, Matrix, Sparse, Value, is_scalar, is_sparse
from foretell.support.lazy import np, sp

_MERGED_BY_SCIPY = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_BYTES_TO_MERGE = 14
_BYTES_TO_SPREAD = 28


def apply_to_sparse(function: Callable[..., Dense], operands: Sequence[Value]) -> Matrix:
    matrices = [x for x in operands if not is_scalar(x)]
    if len(matrices) == 1 and not function(*_beside_scalars(operands, np.zeros(1)))[0]:
        (only,) = matrices
        claim(_bytes_to_merge(matrices, 0, 1))
        return with_entries(only, function(*_beside_scalars(operands, only.data)))
    rows, cols = np.broadcast_shapes(*[x.shape for x in matrices])
    shape = (rows, cols)
    operands = [dense(x) if is_sparse(x) and x.shape != shape else x for x in operands]
    patterns = [x for x in operands if is_sparse(x)]
    if not patterns:
        claim(_dense_bytes(shape))
        return function(*operands)

    beside = [x.shape for x in operands if not (is_scalar(x) or is_sparse(x))]
    claim(_dense_bytes(np.broadcast_shapes((1, 1), *beside)))
    # What the function gives wherever no sparse operand has an entry.
    background = function(*[np.zeros((1, 1)) if is_sparse(x) else x for x in operands])
    filled = np.count_nonzero(background != 0)  # far faster on a mask
    keep_sparse = stays_sparse(filled / max(background.size, 1))
    spread = keep_sparse * filled * (rows * cols // max(background.size, 1))
    claim(_bytes_to_merge(patterns, spread, len(operands)))
    if keep_sparse and filled:
        patterns.append(_spread(background != 0, shape))

    union, marks = _union(patterns)
    values = function(*[_at_entries(x, union, marks.get(id(x), 0)) for x in operands])
    if keep_sparse:
        return with_entries(union, values)
    claim(ELEMENT_BYTES * (rows * cols * (background.shape != shape) + 2 * union.nnz))
    result = background if background.shape == shape else np.broadcast_to(background, shape).copy()
    result[row_of_each_entry(union), union.indices] = values
    return result


def merged(ufunc: str | None, operands: Sequence[Value]) -> Matrix | None:
    """Uses SciPy's one-pass merge of two patterns where that agrees with NumPy, or gives None."""
    if ufunc not in _MERGED_BY_SCIPY or not all(map(is_sparse, operands)):
        return None
    a, b = operands
    if a.shape != b.shape or _same_pattern(a, b):
        return None
    claim(2 * sparse_bytes(a.nnz + b.nnz, a.shape[0]))
    result = _MERGED_BY_SCIPY[ufunc](a, b)
    return from_csr(result.data, result.indices, result.indptr, result.shape)


def _beside_scalars(operands: Sequence[Value], values: Dense) -> list[Value]:
    """The operands, with `values` in place of the only matrix."""
    return [x if is_scalar(x) else values for x in operands]


def _dense_bytes(shape: tuple[int, ...]) -> float:
    return ELEMENT_BYTES * math.prod(map(int, shape))


def _bytes_to_merge(patterns: Sequence[Sparse], spread: int, operands: int) -> float:
    """The memory to merge the patterns and `spread` more entries, with values for each entry."""
    first, *others = patterns
    added = sum(x.nnz for x in others if x.indices is not first.indices) + spread
    entries = min(first.nnz + added, math.prod(map(int, first.shape)))
    merging = _BYTES_TO_MERGE * bool(added)
    return float(entries * (ELEMENT_BYTES * (operands + 1) + merging) + spread * _BYTES_TO_SPREAD)


def with_entries(pattern: Sparse, values: Dense) -> Matrix:
    """A matrix with the sparsity pattern of `pattern` and these values, which may include zeros."""
    return from_csr(values, pattern.indices, pattern.indptr, pattern.shape)


def sampled(matrix: Matrix, pattern: Sparse) -> Any:
    """A matrix's values at the entries of another, which has the same shape."""
    if not is_sparse(matrix):
        return matrix[row_of_each_entry(pattern), pattern.indices]
    if _same_pattern(matrix, pattern):
        return matrix.data[: pattern.nnz]
    union = _marked(pattern, 1) + _marked(matrix, 2)
    values = np.zeros(union.nnz)
    values[union.data != 1] = matrix.data
    return values[union.data != 2]


def _same_pattern(a: Sparse, b: Sparse) -> bool:
    pairs = ((a.indptr, b.indptr), (a.indices, b.indices))
    # Equal interfaces are views of the same memory.
    return all(
        x.__array_interface__ == y.__array_interface__ or np.array_equal(x, y) for x, y in pairs
    )


def _spread(mask: Any, shape: tuple[int, int]) -> Sparse:
    """The pattern of a mask once it is broadcast."""
    copies = np.ones((shape[0] // mask.shape[0], shape[1] // mask.shape[1]))
    spread = sp.csr_array(sp.kron(sp.csr_array(mask), copies, format="csr"))
    spread.sum_duplicates()
    return spread


def _marked(matrix: Sparse, mark: int) -> Sparse:
    marks = np.full(matrix.nnz, mark, dtype=np.int8)
    return sp.csr_array((marks, matrix.indices, matrix.indptr), shape=matrix.shape)


def _union(patterns: Sequence[Sparse]) -> tuple[Sparse, dict[int, int]]:
    """The union of patterns, and by id the bit that marks each pattern in the union's values."""
    first, *others = patterns
    union, marks = first, {id(first): 1}
    for at, other in enumerate(others, 1):
        if id(other) in marks or _same_pattern(other, first):
            marks.setdefault(id(other), 1)
        else:
            marks[id(other)] = 1 << at
            union = (_marked(first, 1) if union is first else union) + _marked(other, 1 << at)
    return union, marks


def _at_entries(operand: Value, union: Sparse, mark: int) -> Any:
    """The operand's value at each entry of a pattern that includes its own."""
    if is_scalar(operand):
        return operand
    if is_sparse(operand):
        if operand.nnz == union.nnz:
            return operand.data
        values = np.zeros(union.nnz)
        values[np.flatnonzero((union.data & mark) != 0)] = operand.data
        return values
    if operand.shape[0] == 1 and operand.shape[1] != 1:
        return operand[0, union.indices]
    if operand.shape[1] == 1:
        return np.repeat(np.broadcast_to(operand[:, 0], union.shape[:1]), np.diff(union.indptr))
    return sampled(operand, union)
