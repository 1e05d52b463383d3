"""The standard's reductions and scans."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.array_api._dispatch import Axes, lazily
from foretell.frontends.arrays.array import Array


def all(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return lazily(np.all, x, axis, keepdims=keepdims)


def any(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return lazily(np.any, x, axis, keepdims=keepdims)


def count_nonzero(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return lazily(np.count_nonzero, x, axis, keepdims=keepdims)


def max(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return lazily(np.max, x, axis, keepdims=keepdims)


def min(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return lazily(np.min, x, axis, keepdims=keepdims)


def mean(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    return lazily(np.mean, x, axis, keepdims=keepdims)


def sum(x: Array, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    return lazily(np.sum, x, axis, dtype, keepdims=keepdims)


def prod(x: Array, /, *, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    return lazily(np.prod, x, axis, dtype, keepdims=keepdims)


def std(
    x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    return lazily(np.std, x, axis, ddof=correction, keepdims=keepdims)


def var(
    x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    return lazily(np.var, x, axis, ddof=correction, keepdims=keepdims)


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    return lazily(np.cumulative_sum, x, axis=axis, dtype=dtype, include_initial=include_initial)


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    return lazily(np.cumulative_prod, x, axis=axis, dtype=dtype, include_initial=include_initial)


def diff(
    x: Array,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Array | None = None,
    append: Array | None = None,
) -> Array:
    ends = {name: y for name, y in (("prepend", prepend), ("append", append)) if y is not None}
    return lazily(np.diff, x, n, axis, **ends)
