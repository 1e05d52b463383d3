"""The standard's ways to make an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from foretell.array_api._dispatch import lazily, several
from foretell.array_api._dtypes import astype
from foretell.frontends.arrays import creation
from foretell.frontends.arrays.array import Array, require_device
from foretell.frontends.arrays.conversion import holds_lazy, term_of

_Shape = int | tuple[int, ...]


def _made(
    function: Callable[..., Any], *args: Any, dtype: Any, device: Any, **others: Any
) -> Array:
    require_device(device)
    return lazily(function, *args, **others, **({} if dtype is None else {"dtype": dtype}))


def asarray(
    obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None
) -> Array:
    """As with `ft.asarray`, a change to the result never reaches a NumPy array."""
    require_device(device)
    if isinstance(obj, Array):
        if copy is False and dtype is not None and obj.dtype != dtype:
            raise ValueError(f"an array of {obj.dtype} cannot become {dtype} without a copy")
        return astype(obj, obj.dtype if dtype is None else dtype, copy=bool(copy))
    if holds_lazy(obj) or hasattr(obj, "tocsr"):
        return creation.asarray(obj, dtype)
    values = np.array(obj, dtype, copy=copy, subok=True)
    # Code written for the standard does not expect to see later changes to the original.
    return Array(term_of(values)) if copy is None else creation.asarray(values)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    return asarray(x if isinstance(x, Array) else np.from_dlpack(x), device=device, copy=copy)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: Any = None,
    device: Any = None,
) -> Array:
    return _made(np.arange, start, stop, step, dtype=dtype, device=device)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: Any = None,
    endpoint: bool = True,
) -> Array:
    ends = (float(x) if type(x) is int else x for x in (start, stop))
    return asarray(lazily(np.linspace, *ends, num, endpoint), dtype=dtype, device=device)


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: Any = None
) -> Array:
    return _made(np.eye, n_rows, n_cols, k, dtype=dtype, device=device)


def empty(shape: _Shape, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.empty, shape, dtype=dtype, device=device)


def zeros(shape: _Shape, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.zeros, shape, dtype=dtype, device=device)


def ones(shape: _Shape, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.ones, shape, dtype=dtype, device=device)


def full(shape: _Shape, fill_value: complex, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.full, shape, fill_value, dtype=dtype, device=device)


def empty_like(x: Array, /, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.empty_like, x, dtype=dtype, device=device)


def zeros_like(x: Array, /, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.zeros_like, x, dtype=dtype, device=device)


def ones_like(x: Array, /, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.ones_like, x, dtype=dtype, device=device)


def full_like(x: Array, /, fill_value: complex, *, dtype: Any = None, device: Any = None) -> Array:
    return _made(np.full_like, x, fill_value, dtype=dtype, device=device)


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    return tuple(several(np.meshgrid, *arrays, indexing=indexing))


def tril(x: Array, /, *, k: int = 0) -> Array:
    return lazily(np.tril, x, k)


def triu(x: Array, /, *, k: int = 0) -> Array:
    return lazily(np.triu, x, k)
