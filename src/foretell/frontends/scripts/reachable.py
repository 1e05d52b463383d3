"""Finds the user's functions that one call may run."""

from __future__ import annotations

import gc
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

_MOST_OBJECTS_SEARCHED = 50_000
_MOST_ITEMS = 500


def functions_by_file(
    roots: Iterable[Any], is_own: Callable[[str], bool]
) -> dict[str, list[FunctionType]]:
    """Returns all functions of each user file that is reachable from the roots, as through
    globals."""
    pending, seen, reached = [*roots], set[int](), set[str]()
    for value in pending:
        if id(value) not in seen and len(seen) < _MOST_OBJECTS_SEARCHED:
            seen.add(id(value))
            if type(value) is FunctionType and is_own(value.__code__.co_filename):
                reached.add(value.__code__.co_filename)
            pending += _held_by(value, is_own)
    found: defaultdict[str, list[FunctionType]] = defaultdict(list)
    for function in gc.get_objects():
        if type(function) is FunctionType and function.__code__.co_filename in reached:
            found[function.__code__.co_filename].append(function)
    return found


def _held_by(value: Any, is_own: Callable[[str], bool]) -> list[Any]:
    """Returns the values to search next. A library's function leads only to what it wraps, and a
    library's module or class leads to nothing."""
    kind = type(value)
    if kind is FunctionType:
        wrapped = [*(value.__closure__ or ()), vars(value)]
        return [value.__globals__, *wrapped] if is_own(value.__code__.co_filename) else wrapped
    if issubclass(kind, type | ModuleType):
        module = value if issubclass(kind, ModuleType) else sys.modules.get(value.__module__)
        names = vars(module) if module else {}
        if names.get("__name__") != "__main__" and not is_own(names.get("__file__") or "<frozen"):
            return []
    if kind is dict and "__name__" in value:  # a notebook's globals also hold its history
        return [x for name, x in value.items() if name[:1] != "_" or callable(x)]
    return gc.get_referents(value)[:_MOST_ITEMS]
