"""Arguments of a jitted function that are neither arrays nor numbers, such as a method's `self`."""

from __future__ import annotations

import sys
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from foretell.arrays.conversion import MOST_COPIED_CELLS
from foretell.arrays.terms import unsupported

_DEEPEST_STATE = 4
_WITHOUT_STATE = (type, ModuleType, FunctionType)


class _Itself:
    """Compares by identity, and keeps the object so that its address is not used again."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is _Itself and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def state_of(value: Any, depth: int = 0) -> object:
    """What a trace may have read from its attributes. The trace holds while this stays equal."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray) and value.size <= MOST_COPIED_CELLS:
        return value.shape, value.dtype, value.tobytes()
    if _is_generator(value):
        return repr(getattr(value, "bit_generator", value).__getstate__())
    if isinstance(value, MethodType):
        return value.__func__, state_of(value.__self__, depth)
    if depth < _DEEPEST_STATE and not hasattr(value, "__wrapped__"):
        if isinstance(value, list | tuple):
            return tuple([state_of(x, depth + 1) for x in value])
        if isinstance(value, dict):
            return tuple(value), state_of([*value.values()], depth)
        if hasattr(value, "__dict__") and not isinstance(value, _WITHOUT_STATE):
            is_data = hasattr(value, "shape")
            return _Itself(value) if is_data else (type(value), state_of(vars(value), depth))
    return _Itself(value) if depth else None


def _is_generator(value: Any) -> bool:
    random = sys.modules.get("numpy.random")
    return random is not None and isinstance(value, random.Generator | random.RandomState)


def refuse_generators(value: Any) -> None:
    if _is_generator(value):
        raise unsupported(
            "a random generator as an argument",
            "every call would get the first one's numbers, so draw them outside and pass them in",
        )
