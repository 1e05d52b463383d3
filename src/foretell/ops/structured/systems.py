"""Solves systems and inverts matrices faster where they have structure.

A matrix that may be singular or that holds NaN is left to the general routine, so that these fail
exactly where it does. LAPACK sees a row-major array as its transpose.
"""

from __future__ import annotations

from typing import Any

from foretell.ops.storage import row_of_each_entry
from foretell.ops.structured.finding import (
    Band,
    band_of,
    in_row_order,
    is_a_system,
    is_symmetric,
    mirror_upper_triangle,
)
from foretell.ops.structured.routines import routine
from foretell.ops.values import Dense, Matrix, is_finite, is_sparse
from foretell.support.lazy import np

_SMALLEST_SOUND_PIVOT = 1e-10
"""Relative to the size of the elements that the pivot comes from."""
_MOST_BAND_FOR_AN_ENTRY = 8
_MOST_SIDES_ONE_BY_ONE = 4


def solve(matrix: Any, right: Any) -> Any:
    """Like `np.linalg.solve`."""
    found = solution(matrix, right)
    return (
        np.linalg.solve(matrix, right) if found is None else found.astype(right.dtype, copy=False)
    )


def invert(matrix: Any) -> Any:
    """Like `np.linalg.inv`."""
    found = inverse(matrix)
    return np.linalg.inv(matrix) if found is None else found.astype(matrix.dtype, copy=False)


def solution(matrix: Matrix, right: Dense) -> Dense | None:
    """Solves a square real system in float64, or gives None to leave it to the general routine."""
    side = matrix.shape[0]
    if not (is_a_system(matrix) and right.ndim == 2 and len(right) == side and right.size):
        return None
    band = band_of(matrix)
    if _is_banded(matrix, band):
        found = _solve_banded(matrix, band, right)
    elif is_sparse(matrix):
        return None
    elif band.is_triangle:
        found = _solve_triangular(matrix, band, np.array(right, np.float64, order="C"))
    elif (factor := _cholesky_factor(matrix)) is not None:
        found = np.array(right, np.float64, order="F")
        routine("dpotrs").succeeds("L", side, right.shape[1], factor, side, found, side)
    else:
        return None
    return np.ascontiguousarray(found) if found is not None and is_finite(found) else None


def inverse(matrix: Dense) -> Dense | None:
    """Inverts in float64, or gives None to leave it to the general routine."""
    if not is_a_system(matrix):
        return None
    side, band = len(matrix), band_of(matrix)
    if band.is_narrow(side):
        return solution(matrix, np.eye(side))
    found: Dense | None
    if band.is_triangle:
        found = np.array(matrix, np.float64, order="C")
        half = "U" if band.below else "L"
        if not (_has_pivots(found) and routine("dtrtri").succeeds(half, "N", side, found, side)):
            return None
    elif (found := _cholesky_factor(matrix)) is not None:
        routine("dpotri").succeeds("L", side, found, side)
        mirror_upper_triangle(found)
    return found if found is not None and is_finite(found) else None


def _is_banded(matrix: Matrix, band: Band) -> bool:
    """Whether to solve as a band. A sparse matrix must not take much more memory as one."""
    side = matrix.shape[0]
    fits = not is_sparse(matrix) or (sum(band) + 1) * side <= _MOST_BAND_FOR_AN_ENTRY * matrix.nnz
    return fits and band.is_narrow(side)


def _has_pivots(triangle: Matrix) -> bool:
    diagonal = triangle.diagonal()
    return bool(diagonal.all()) and is_finite(diagonal)


def _solve_banded(matrix: Matrix, band: Band, right: Dense) -> Dense | None:
    side, count = right.shape
    if not any(band):
        with np.errstate(all="ignore"):
            quotient: Dense = np.divide(right, matrix.diagonal()[:, None], dtype=np.float64)
        return quotient if _has_pivots(matrix) else None
    found = np.array(right, np.float64, order="F")
    if max(band) == 1:
        low, pivots, high = (np.array(matrix.diagonal(at), np.float64) for at in (-1, 0, 1))
        sizes = abs(pivots)
        sizes[:-1] += abs(low)
        sizes[1:] += abs(high)
        is_solved = routine("dgtsv").succeeds(side, count, low, pivots, high, found, side)
    else:
        columns, solver = _band_storage(matrix, band), routine("dgbsv")
        sizes, pivots = abs(columns).max(axis=1), columns[:, sum(band)]
        swaps, height = np.empty(side, solver.integer), columns.shape[1]
        is_solved = solver.succeeds(side, *band, count, columns, height, swaps, found, side)
    return found if is_solved and (abs(pivots) > sizes * _SMALLEST_SOUND_PIVOT).all() else None


def _band_storage(matrix: Matrix, band: Band) -> Dense:
    """LAPACK's band format: each column's band, after room for the diagonals that pivoting
    fills."""
    side, middle = matrix.shape[0], sum(band)
    columns = np.zeros((side, middle + band.below + 1))
    if is_sparse(matrix):
        columns[matrix.indices, middle + row_of_each_entry(matrix) - matrix.indices] = matrix.data
        return columns
    for offset in range(-band.below, band.above + 1):
        columns[max(offset, 0) : side + min(offset, 0), middle - offset] = matrix.diagonal(offset)
    return columns


def _solve_triangular(matrix: Dense, band: Band, sides: Dense) -> Dense | None:
    """Overwrites the right-hand sides with the solution."""
    if not _has_pivots(matrix):
        return None
    side, count = sides.shape
    array, half, is_transposed = in_row_order(matrix, band, np.float64)
    if count <= _MOST_SIDES_ONE_BY_ONE:
        for column in sides.T:
            routine("dtrsv")(
                half, "N" if is_transposed else "T", "N", side, array, side, column, count
            )
    else:
        flags = "R", half, "T" if is_transposed else "N", "N"
        routine("dtrsm")(*flags, count, side, np.ones(1), array, side, sides, count)
    return sides


def _cholesky_factor(matrix: Dense) -> Dense | None:
    """The factor, in the upper triangle, if the matrix is symmetric and clearly positive
    definite."""
    side, diagonal = len(matrix), matrix.diagonal()
    if not ((diagonal > 0).all() and is_symmetric(matrix)):
        return None
    factor = np.array(matrix.T if matrix.flags.f_contiguous else matrix, np.float64, order="C")
    if not routine("dpotrf").succeeds("L", side, factor, side):
        return None
    is_sound = factor.diagonal() > np.sqrt(diagonal) * _SMALLEST_SOUND_PIVOT**0.5
    return factor if is_sound.all() else None
