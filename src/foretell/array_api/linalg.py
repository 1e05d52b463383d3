"""The standard's extension for linear algebra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.array_api._dispatch import Axes, lazily, several
from foretell.frontends.arrays.array import Array


def matmul(x1: Array, x2: Array, /) -> Array:
    return lazily(np.linalg.matmul, x1, x2)


def matrix_transpose(x: Array, /) -> Array:
    return lazily(np.matrix_transpose, x)


def tensordot(
    x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Array:
    return lazily(np.tensordot, x1, x2, axes)


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return lazily(np.linalg.vecdot, x1, x2, axis=axis)


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    return lazily(np.linalg.cross, x1, x2, axis=axis)


def outer(x1: Array, x2: Array, /) -> Array:
    return lazily(np.linalg.outer, x1, x2)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return lazily(np.diagonal, x, offset, -2, -1)


def trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return lazily(np.trace, x, offset, -2, -1, dtype)


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    return lazily(np.linalg.cholesky, x, upper=upper)


def det(x: Array, /) -> Array:
    return lazily(np.linalg.det, x)


def slogdet(x: Array, /) -> Any:
    return several(np.linalg.slogdet, x)


def eig(x: Array, /) -> Any:
    return several(np.linalg.eig, x)


def eigvals(x: Array, /) -> Array:
    return lazily(np.linalg.eigvals, x)


def eigh(x: Array, /) -> Any:
    return several(np.linalg.eigh, x)


def eigvalsh(x: Array, /) -> Array:
    return lazily(np.linalg.eigvalsh, x)


def inv(x: Array, /) -> Array:
    return lazily(np.linalg.inv, x)


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    return lazily(np.linalg.pinv, x, rtol=rtol)


def solve(x1: Array, x2: Array, /) -> Array:
    return lazily(np.linalg.solve, x1, x2)


def qr(x: Array, /, *, mode: str = "reduced") -> Any:
    return several(np.linalg.qr, x, mode)


def svd(x: Array, /, *, full_matrices: bool = True) -> Any:
    return several(np.linalg.svd, x, full_matrices)


def svdvals(x: Array, /) -> Array:
    return lazily(np.linalg.svdvals, x)


def matrix_power(x: Array, n: int, /) -> Array:
    return lazily(np.linalg.matrix_power, x, n)


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    return lazily(np.linalg.matrix_rank, x, rtol=rtol)


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    return lazily(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord)


def vector_norm(x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    return lazily(np.linalg.vector_norm, x, axis=axis, keepdims=keepdims, ord=ord)
