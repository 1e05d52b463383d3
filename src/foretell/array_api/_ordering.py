"""The standard's functions that sort and search, and those on sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.array_api._dispatch import Operand, lazily, of_ufunc, several
from foretell.frontends.arrays.array import Array


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    if not descending:
        return lazily(np.sort, x, axis, stable=stable)
    # Reversed twice, so that equal elements keep their order.
    return lazily(np.flip, sort(lazily(np.flip, x, axis), axis=axis, stable=stable), axis)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    if not descending:
        return lazily(np.argsort, x, axis, stable=stable)
    from_the_end = argsort(lazily(np.flip, x, axis), axis=axis, stable=stable)
    return of_ufunc(np.subtract, x.shape[axis] - 1, lazily(np.flip, from_the_end, axis))


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    return lazily(np.argmax, x, axis, keepdims=keepdims)


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    return lazily(np.argmin, x, axis, keepdims=keepdims)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    return tuple(several(np.nonzero, x))


def searchsorted(
    x1: Array, x2: Operand, /, *, side: str = "left", sorter: Array | None = None
) -> Array:
    return lazily(np.searchsorted, x1 if sorter is None else x1[sorter], x2, side)


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    return lazily(np.isin, x1, x2, invert=invert)


def unique_all(x: Array, /) -> Any:
    return several(np.unique_all, x)


def unique_counts(x: Array, /) -> Any:
    return several(np.unique_counts, x)


def unique_inverse(x: Array, /) -> Any:
    return several(np.unique_inverse, x)


def unique_values(x: Array, /) -> Array:
    return lazily(np.unique_values, x)
