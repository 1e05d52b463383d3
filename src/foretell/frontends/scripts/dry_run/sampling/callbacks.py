"""Shrinks the arrays that a user's callback reads, along with the operands of the library call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.source.code_swapping import names_in
from foretell.frontends.scripts.dry_run.values.calls import Call
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES

_Slot = tuple[Any, str]
"""A dict and a key, or a closure's cell."""
_CONTEXT = "variables of callbacks"


def with_their_variables(call: Call, is_own: Callable[[str], bool]) -> Call:
    """Adds to a call's operands the arrays and integers that its callbacks read."""
    seen: set[int] = set()
    slots = [x for value in call.leaves() for x in _slots(value, is_own, seen)]
    slots = [x for x in slots if type(_get(x)) in (*FAKE_TYPES, np.ndarray, int)]
    if not slots:
        return call
    function = partial(_with_variables, call.function, slots)
    vars(function)["__name__"] = call.name
    return Call(function, call.args, {**call.kwargs, _CONTEXT: [*map(_get, slots)]})


def _slots(value: Any, is_own: Callable[[str], bool], seen: set[int]) -> Iterator[_Slot]:
    function = value.__func__ if type(value) is MethodType else value
    if type(function) is not FunctionType or id(function) in seen:
        return
    seen.add(id(function))
    if not is_own(function.__code__.co_filename):
        return
    holders = [function.__globals__, getattr(getattr(value, "__self__", None), "__dict__", {})]
    names = sorted(names_in(function.__code__))
    slots = [(x, name) for x in holders for name in names if name in x]
    for slot in [*slots, *[(x, "") for x in function.__closure__ or ()]]:
        yield slot
        yield from _slots(_get(slot), is_own, seen)


def _get(slot: _Slot) -> Any:
    holder, key = slot
    try:
        return holder.cell_contents if type(holder) is CellType else holder[key]
    except ValueError:  # it is not assigned yet
        return None


def _set(slots: Sequence[_Slot], values: Sequence[Any]) -> None:
    for (holder, key), value in zip(slots, values, strict=True):
        if type(holder) is CellType:
            holder.cell_contents = value
        else:
            holder[key] = value


def _with_variables(function: Any, slots: Sequence[_Slot], /, *args: Any, **kwargs: Any) -> Any:
    before = [*map(_get, slots)]
    _set(slots, kwargs.pop(_CONTEXT))
    try:
        return function(*args, **kwargs)
    finally:
        _set(slots, before)
