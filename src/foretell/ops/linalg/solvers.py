"""Kernels for `solve`, `inv` and `det`, and their tests for a singular matrix."""

from __future__ import annotations

import math
import sys
from typing import Any

from foretell.ops.parameters import OperandError
from foretell.ops.storage import dense
from foretell.ops.structured import systems
from foretell.ops.values import Dense, Matrix, is_finite, is_sparse
from foretell.support.lazy import linalg, np

LARGEST_SIDE_MADE_DENSE = 2**13
"""Up to this size, LAPACK is safer than a sparse factorization, whose fill-in is unknown."""

# Rounding seldom leaves a pivot of exactly zero, so singularity is judged by cancellation: how much
# larger the terms of `A %*% x` are than their sum.
_TOTAL_CANCELLATION = 1e15
_SEVERE_CANCELLATION = 1e13
_SMALLEST_PIVOT = 1e-11
"""SystemDS rejects any smaller pivot, and library scripts rely on larger ones being accepted."""
_UNEVEN_ROWS = 1e3
_LARGEST_SIDE_WITHOUT_SCIPY = 400
_ELEMENTS_IN_A_STRIP = 2**15
_FEW_COLUMNS = 8


def _singular(owner: str) -> OperandError:
    from foretell.ops.linalg_error import LinearAlgebraError

    return LinearAlgebraError(f"{owner} needs independent columns, but {{0}} is singular")


def _largest_terms(matrix: Matrix, sizes: Dense) -> Any:
    """The column maxima of `abs(matrix) @ sizes`, by strips, as a full copy would dominate."""
    if is_sparse(matrix) or matrix.size <= _ELEMENTS_IN_A_STRIP or sizes.shape[1] > _FEW_COLUMNS:
        return (abs(matrix) @ sizes).max(axis=0)
    height = max(1, _ELEMENTS_IN_A_STRIP // len(matrix))
    strips = (matrix[top : top + height] for top in range(0, len(matrix), height))
    return np.concatenate([abs(strip) @ sizes for strip in strips]).max(axis=0)


def solve_like_numpy(matrix: Matrix, right: Dense) -> Dense:
    """Solves a system, and like NumPy fails only on a pivot that is exactly zero."""
    if is_sparse(matrix):
        if (found := systems.solution(matrix, right)) is not None:
            return found
        if matrix.shape[0] > LARGEST_SIDE_MADE_DENSE:
            return _solve_sparse(matrix, right)
    return dense(systems.solve(dense(matrix), right))


def _solve_sparse(matrix: Matrix, right: Dense) -> Dense:
    from scipy.sparse.linalg import splu

    if not is_finite(matrix):
        return np.full(right.shape, math.nan)
    try:
        return dense(splu(matrix.tocsc()).solve(right))
    except RuntimeError:
        raise _singular("solve") from None


def _solve_square(matrix: Matrix, right: Dense) -> Dense:
    # An irregular extra column exposes a singular matrix even if `right` lies in its range.
    probe = np.cos(np.arange(1.0, len(right) + 1) ** 2)
    sides = np.column_stack([right, probe])
    try:
        solution = solve_like_numpy(matrix, sides)
    except np.linalg.LinAlgError:
        raise _singular("solve") from None
    terms = _largest_terms(matrix, abs(solution))
    totals = abs(sides).max(axis=0)
    has_tiny_pivot = abs(solution[:, -1]).max() * _SMALLEST_PIVOT > totals[-1]
    if (terms > _TOTAL_CANCELLATION * totals)[:-1].any() or (
        has_tiny_pivot and terms[-1] > _SEVERE_CANCELLATION * totals[-1]
    ):
        raise _singular("solve")
    return dense(solution[:, :-1])


def solve(matrix: Matrix, right: Matrix) -> Dense:
    rows, cols = matrix.shape
    if cols == 0 or not is_finite(matrix):
        return np.full((cols, right.shape[1]), math.nan)
    if rows > cols:
        orthogonal, triangular = np.linalg.qr(dense(matrix))
        return _solve_square(triangular, orthogonal.T @ dense(right))
    right = dense(right)
    try:
        return _solve_square(matrix, right)
    except OperandError:
        # Equations in very different units look like cancellation, and `inverse` accepts them.
        sizes = abs(matrix).max(axis=1)
        sizes = (sizes.toarray() if is_sparse(matrix) else sizes).reshape(-1, 1)
        if not 0 < sizes.min() * _UNEVEN_ROWS < sizes.max():
            raise
    scales = np.ldexp(1.0, np.minimum(-np.frexp(sizes)[1], sys.float_info.max_exp - 1))
    scaled = matrix * scales
    return _solve_square(scaled.tocsr() if is_sparse(scaled) else scaled, right * scales)


def inverse(matrix: Matrix) -> Dense:
    matrix = dense(matrix)
    if not is_finite(matrix):
        return np.full(matrix.shape, math.nan)
    try:
        result = systems.invert(matrix)
    except np.linalg.LinAlgError:
        raise _singular("inv") from None
    # The terms of the identity's diagonal, which no scaling of rows or columns changes.
    if (np.einsum("ij,ji->i", abs(matrix), abs(result)) > _TOTAL_CANCELLATION).any():
        raise _singular("inv")
    return dense(result)


def eliminate(matrix: Dense) -> tuple[Dense, Any]:
    """Pivoted LU: both factors in one array, and the row that each step swapped with its own."""
    side = len(matrix)
    if side > _LARGEST_SIDE_WITHOUT_SCIPY:
        factors, swaps, _ = linalg.lapack.dgetrf(matrix)
        return factors, swaps
    factors, swaps = matrix.copy(), np.arange(side)
    for step in range(side):
        swaps[step] = pivot = step + int(abs(factors[step:, step]).argmax())
        factors[[step, pivot]] = factors[[pivot, step]]
        if factors[step, step] != 0:
            below = factors[step + 1 :]
            below[:, step] /= factors[step, step]
            below[:, step + 1 :] -= np.outer(below[:, step], factors[step, step + 1 :])
    return factors, swaps


def determinant(matrix: Matrix) -> float:
    if not is_finite(matrix):
        return math.nan
    factors, swaps = eliminate(dense(matrix))
    pivots = factors.diagonal()
    cancelled = np.einsum("ij,ji->i", abs(np.tril(factors, -1)), abs(factors))
    if (abs(pivots) <= cancelled / _TOTAL_CANCELLATION).any():
        return 0.0
    flips = np.count_nonzero(swaps != np.arange(len(swaps))) + np.count_nonzero(pivots < 0)
    # The exponent is kept separately, so that only the result can overflow.
    fraction, exponent = (-1.0) ** int(flips), 0
    for pivot in abs(pivots).tolist():
        fraction, shift = math.frexp(fraction * pivot)
        exponent += shift
    if exponent > sys.float_info.max_exp:
        return fraction * math.inf
    return math.ldexp(fraction, exponent) + 0.0
