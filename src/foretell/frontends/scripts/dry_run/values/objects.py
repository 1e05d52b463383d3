"""Finds the shape and the arrays of a library's object, such as a DataFrame."""

from __future__ import annotations

import gc
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.values.calls import class_module

_MOST_OBJECTS_SEARCHED = 300
PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, np.dtype, type, Enum, set)


def is_table(value: Any) -> bool:
    """Whether the value is a real object of pandas, or a sparse matrix."""
    return class_module(type(value)).startswith(("pandas", "scipy.sparse"))


def shape_of(value: Any) -> tuple[int, ...] | None:
    try:
        shape = None if isinstance(value, type) else getattr(value, "shape", None)
    except Exception:
        return None
    is_shape = isinstance(shape, tuple) and all(isinstance(x, int | np.integer) for x in shape)
    return tuple(map(int, shape or ())) if is_shape else None


def arrays_in(value: Any) -> list[Any]:
    """Finds the arrays that own an object's memory, as far as a short search reaches."""
    found, seen, pending = [], set(), [value]
    for item in pending:
        if isinstance(item, np.ndarray):
            while isinstance(item.base, np.ndarray):
                item = item.base
            found.append(item)
        elif id(item) not in seen and not isinstance(item, (*PLAIN, ModuleType, FunctionType)):
            seen.add(id(item))
            pending += gc.get_referents(item)[: max(0, _MOST_OBJECTS_SEARCHED - len(pending))]
    return found
