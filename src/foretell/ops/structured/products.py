"""Products that skip the zeros of a triangular or banded factor."""

from __future__ import annotations

from foretell.ops.structured.finding import (
    FEWEST_COLUMNS,
    SMALLEST_FACTOR,
    Band,
    band_of,
    in_row_order,
)
from foretell.ops.structured.routines import PREFIXES, routine
from foretell.ops.values import Dense
from foretell.support.lazy import np

_ROWS_IN_A_STRIP = 64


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
    if factor.dtype != other.dtype or factor.dtype.name not in PREFIXES:
        return None
    band = band_of(factor)
    is_narrow = band.is_narrow(side)
    # NumPy's product of a matrix and its transpose is as fast, and is exactly symmetric.
    if not (is_narrow or band.is_triangle) or _are_transposes(factor, other):
        return None
    if not np.isfinite([other.min(), other.max()]).all():  # a zero times these is NaN
        return None
    if is_narrow:
        return _banded_product(factor, band, other, on_left=on_left)
    result, (rows, cols) = np.array(other, order="C"), other.shape
    array, half, is_transposed = in_row_order(factor, band, factor.dtype)
    flags = "R" if on_left else "L", half, "T" if is_transposed else "N", "N"
    multiply = routine(f"{PREFIXES[factor.dtype.name]}trmm")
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
