"""Solves, inverses and products that use a matrix's structure, where they find some.

The solvers leave a matrix that may be singular or that holds NaN to the general routine, so that
they fail just where that does. LAPACK takes an array in row order for its transpose.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.ir.info import Info
from foretell.ops.linalg.routines import routine
from foretell.ops.linalg.structure import Band, band_of, is_symmetric, mirror_upper_triangle
from foretell.ops.storage import row_of_each_entry
from foretell.ops.values import Dense, Matrix, is_finite, is_sparse
from foretell.support.lazy import np

SMALLEST_SYSTEM = 128
SMALLEST_FACTOR, FEWEST_COLUMNS = 256, 128
"""Below these sizes, the tests and the calls take most of what structure would save."""
_SMALLEST_SOUND_PIVOT = 1e-10
"""To the size of the elements that it comes from."""
_MOST_BAND_FOR_AN_ENTRY = 8
_MOST_SIDES_ONE_BY_ONE = 4
_ROWS_IN_A_STRIP = 64
_PREFIXES = {"float32": "s", "float64": "d"}
_SYSTEMS = ("np.linalg.solve", "np.linalg.inv", "<solve>", "<solve transposed>", "<inv>")
_PRODUCTS = ("np.matmul", "%*%", "t%*%", "%*%t")


def may_find_structure(opcode: str, operands: Sequence[Info]) -> bool:
    """Whether a step of NumPy code will test an operand for structure."""
    shapes = [x.lengths or () for x in operands if x.dtype in ("", *_PREFIXES) and not x.sparse]
    if len(shapes) != len(operands) or any(len(x) != 2 for x in shapes):
        return False
    if opcode in _SYSTEMS:
        return shapes[0][0] >= SMALLEST_SYSTEM
    has_square = any(x[0] == x[1] >= SMALLEST_FACTOR for x in shapes)
    return opcode in _PRODUCTS and has_square and min(map(min, shapes)) >= FEWEST_COLUMNS


def has_structure(value: Any) -> bool:
    if not (isinstance(value, np.ndarray) and _is_a_system(value)):
        return False
    band = band_of(value)
    return band.is_triangle or band.is_narrow(len(value)) or is_symmetric(value)


def solution(matrix: Matrix, right: Dense) -> Dense | None:
    """Of a square system of real numbers, in float64; None leaves it to the general routine."""
    side = matrix.shape[0]
    if not (_is_a_system(matrix) and right.ndim == 2 and len(right) == side and right.size):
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
    """As `solution`."""
    if not _is_a_system(matrix):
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


def _is_a_system(matrix: Matrix) -> bool:
    shape = matrix.shape
    is_large = len(shape) == 2 and shape[0] == shape[1] >= SMALLEST_SYSTEM
    return is_large and matrix.dtype.name in _PREFIXES


def _is_banded(matrix: Matrix, band: Band) -> bool:
    """A sparse matrix must not take much more memory as a band."""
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
    """LAPACK's: the band of each column, after room for the diagonals that pivoting fills."""
    side, middle = matrix.shape[0], sum(band)
    columns = np.zeros((side, middle + band.below + 1))
    if is_sparse(matrix):
        columns[matrix.indices, middle + row_of_each_entry(matrix) - matrix.indices] = matrix.data
        return columns
    for offset in range(-band.below, band.above + 1):
        columns[max(offset, 0) : side + min(offset, 0), middle - offset] = matrix.diagonal(offset)
    return columns


def _in_row_order(triangle: Dense, band: Band, dtype: Any) -> tuple[Dense, str, bool]:
    """An array, the half that LAPACK is to read, and whether the array is the transpose."""
    is_turned = triangle.flags.f_contiguous
    array = np.require(triangle.T if is_turned else triangle, dtype, ["C", "A"])
    return array, "U" if bool(band.below) != is_turned else "L", is_turned


def _solve_triangular(matrix: Dense, band: Band, sides: Dense) -> Dense | None:
    """It overwrites `sides`."""
    if not _has_pivots(matrix):
        return None
    side, count = sides.shape
    array, half, is_turned = _in_row_order(matrix, band, np.float64)
    if count <= _MOST_SIDES_ONE_BY_ONE:
        for column in sides.T:
            routine("dtrsv")(half, "N" if is_turned else "T", "N", side, array, side, column, count)
    else:
        flags = "R", half, "T" if is_turned else "N", "N"
        routine("dtrsm")(*flags, count, side, np.ones(1), array, side, sides, count)
    return sides


def _cholesky_factor(matrix: Dense) -> Dense | None:
    """In the upper triangle, if the matrix is symmetric and clearly positive definite."""
    side, diagonal = len(matrix), matrix.diagonal()
    if not ((diagonal > 0).all() and is_symmetric(matrix)):
        return None
    factor = np.array(matrix.T if matrix.flags.f_contiguous else matrix, np.float64, order="C")
    if not routine("dpotrf").succeeds("L", side, factor, side):
        return None
    is_sound = factor.diagonal() > np.sqrt(diagonal) * _SMALLEST_SOUND_PIVOT**0.5
    return factor if is_sound.all() else None


def product(left: Dense, right: Dense) -> Dense:
    """`left @ right`, without the zeros of a large triangular or banded factor."""
    if left.ndim == right.ndim == 2 and left.shape[1] == len(right) >= SMALLEST_FACTOR:
        found = _product_by(left, right, on_left=True)
        found = _product_by(right, left, on_left=False) if found is None else found
        if found is not None:
            return found
    whole: Dense = np.matmul(left, right)
    return whole


def _product_by(factor: Dense, other: Dense, *, on_left: bool) -> Dense | None:
    side = len(factor)
    if factor.shape[1] != side or min(other.shape) < FEWEST_COLUMNS:
        return None
    if factor.dtype != other.dtype or factor.dtype.name not in _PREFIXES:
        return None
    band = band_of(factor)
    is_narrow = band.is_narrow(side)
    # NumPy's product of a matrix and its transpose is as quick, and is exactly symmetric.
    if not (is_narrow or band.is_triangle) or _are_transposes(factor, other):
        return None
    if not np.isfinite([other.min(), other.max()]).all():  # a zero times these is NaN
        return None
    if is_narrow:
        return _banded_product(factor, band, other, on_left=on_left)
    result, (rows, cols) = np.array(other, order="C"), other.shape
    array, half, is_turned = _in_row_order(factor, band, factor.dtype)
    flags = "R" if on_left else "L", half, "T" if is_turned else "N", "N"
    multiply = routine(f"{_PREFIXES[factor.dtype.name]}trmm")
    multiply(*flags, cols, rows, np.ones(1, factor.dtype), array, side, result, cols)
    return result


def _are_transposes(a: Dense, b: Dense) -> bool:
    return a.ctypes.data == b.ctypes.data and a.strides == b.strides[::-1]


def _banded_product(factor: Dense, band: Band, other: Dense, *, on_left: bool) -> Dense:
    if not any(band):
        scale = factor.diagonal().copy()
        scaled: Dense = np.multiply(other, scale[:, None] if on_left else scale, order="C")
        scaled += 0  # a sum of products is never -0.0
        return scaled
    result = np.empty(other.shape, other.dtype)
    before, after = band if on_left else band[::-1]
    step = max(_ROWS_IN_A_STRIP, *band)
    for start in range(0, len(factor), step):
        own, near = slice(start, start + step), slice(max(0, start - before), start + step + after)
        if on_left:
            np.matmul(factor[own, near], other[near], out=result[own])
        else:
            np.matmul(other[:, near], factor[near, own], out=result[:, own])
    return result
