"""Calls of NumPy's functions whose results are lazy, even if no operand is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.protocols import call_function, call_ufunc

Axes = int | tuple[int, ...] | None
Operand = Array | bool | int | float | complex


def lazily(function: Callable[..., Any], /, *args: Any, **options: Any) -> Array:
    result: Array = call_function(Array, function, args, options)
    return result


def several(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Like `lazily`, for a function that gives a tuple or a list."""
    return call_function(Array, function, args, options)


def of_ufunc(ufunc: Any, *operands: Operand) -> Array:
    result: Array = call_ufunc(Array, ufunc, "__call__", operands, {})
    return result
