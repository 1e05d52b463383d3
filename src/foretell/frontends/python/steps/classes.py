"""The class that NumPy or SciPy would give a result, found by trying the call on tiny arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.python.stand_ins import Call, TracedArray, TracedNumber, mapped, record_of
from foretell.frontends.python.trace import order_of


def sample_of(array: TracedArray, longest: int = 2) -> Any:
    """A tiny array with the same class, dtype and order. No axis is longer than `longest`."""
    term = array.lazy._term
    if not term.shape and array.kind is not np.ndarray:
        return array.kind(1)
    order: Any = order_of(array) or "C"
    elements = np.ones(
        [longest if x is None else min(x, longest) for x in term.shape], term.dtype, order
    )
    if order_of(array) is None and (long_axes := layouts.axis_order(term)):
        axes = [at for at in range(term.ndim) if at not in long_axes] + long_axes
        elements = elements.transpose(axes).copy().transpose(np.argsort(axes))
    if elements.ndim >= 2 and term.dtype.kind in "fc":
        elements += np.eye(*elements.shape[-2:], dtype=term.dtype)  # so that it can be inverted
    if issubclass(array.kind, np.ndarray):
        return elements.view(np.matrix) if array.kind is np.matrix else elements
    return array.kind(elements)


def has_its_order(array: TracedArray) -> bool:
    """Whether the array's sample has the right memory order."""
    return bool(order_of(array) or layouts.axis_order(array.lazy._term))


def sample(value: Any, longest: int = 2) -> Any:
    """For a stand-in, something of the same class that may be passed to NumPy."""
    record = record_of(value)
    if record is None:
        return value
    return sample_of(record, longest) if type(record) is TracedArray else record.value


def _first_position(index: Any) -> Any:
    if type(record := record_of(index)) is TracedArray:
        found = sample_of(record)
        return found if np.asarray(found).dtype == bool else found * 0
    is_integer = type(record) is TracedNumber or isinstance(index, int | np.integer)
    return 0 if is_integer else index


def _small_key(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(_small_key, key))
    if type(key) is list:
        return mapped(_first_position, key[:2])
    return slice(None) if type(key) is slice else _first_position(key)


def tried(call: Call) -> tuple[Any, list[Any]]:
    """The call's result on samples, and those samples. Raises what the call raises."""
    longest = 3 if call.function in (np.cross, np.linalg.cross) else 2
    args, kwargs = mapped(lambda x: sample(x, longest), (call.args, dict(call.kwargs)))
    if call.function is operator.getitem:
        args = args[0], _small_key(call.args[1])
    with np.errstate(all="ignore"):
        return call.function(*args, **kwargs), [*args, *kwargs.values()]
