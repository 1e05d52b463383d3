"""A call as data, and the outcome of a simulated call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from foretell.cost.machine import Machine
from foretell.forecast.external import Basis
from foretell.frontends.scripts.dry_run.values.specs import Access, ArraySpec

MOST_ITEMS = 256
"""A longer list counts as one operand, and only the items at its ends are inspected."""
_SCALARS = frozenset((int, float, str, bool, type(None), np.ndarray))


class Call(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    def mapped(self, change: Callable[[Any], Any]) -> Call:
        return Call(self.function, mapped(change, self.args), mapped(change, self.kwargs))

    def leaves(self) -> Iterator[Any]:
        return leaves((self.args, self.kwargs))

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    @property
    def name(self) -> str:
        """The function's name, as a report shows it."""
        function = self.function
        if type(function) is Access:
            owner = getattr(self.args[0].__class__, "__name__", "")
            return ".".join((owner, *function.names))
        while isinstance(function, partial) and not hasattr(function, "__name__"):
            function = function.func
        if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
            return f"np.{owner.__name__}.{function.__name__}"
        name = str(getattr(function, "__name__", type(function).__name__))
        module = getattr(function, "__module__", None) or ""
        if module in ("numpy.linalg", "numpy.fft", "numpy.ma"):
            return f"np{module.removeprefix('numpy')}.{name}"
        if module.startswith("numpy") or isinstance(function, np.ufunc):
            return f"np.{name}"
        return name

    def with_receiver_as_operand(self) -> Call:
        """Makes a method's object the first operand, so that it can be copied or shrunk like any
        other."""
        function = self.function
        owner = getattr(function, "__self__", None)
        if owner is None or isinstance(owner, type | ModuleType | np.ufunc):
            is_object = not (
                hasattr(function, "__name__") or isinstance(function, Access | partial)
            )
            return Call(operator.call, (function, *self.args), self.kwargs) if is_object else self
        return Call(Access((function.__name__,), operator.call), (owner, *self.args), self.kwargs)


def class_module(kind: type) -> str:
    """The name of a class's module. In some versions of Cython, the class of its functions has a
    descriptor in that place."""
    module = kind.__module__
    return module if isinstance(module, str) else "_cython"


def _items(value: Any) -> Any:
    """Returns a container's items, or None for any other value."""
    kind = type(value)
    if kind in _SCALARS or class_module(kind).startswith("foretell"):
        return None
    if kind is slice:
        return value.start, value.stop, value.step
    if kind is dict:
        return value.values() if len(value) <= MOST_ITEMS else None
    is_sequence = kind in (list, tuple) or (issubclass(kind, tuple) and hasattr(kind, "_make"))
    return value if is_sequence and len(value) <= MOST_ITEMS else None


def leaves(value: Any) -> Iterator[Any]:
    if (items := _items(value)) is None:
        yield value
    else:
        for item in items:
            yield from leaves(item)


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Applies `change` to each leaf, and rebuilds the lists, tuples, dicts and slices around
    them."""
    if (items := _items(value)) is None:
        return change(value)
    changed, kind = [mapped(change, x) for x in items], type(value)
    if kind is slice:
        return slice(*changed)
    if kind is dict:
        return dict(zip(value, changed, strict=True))
    return getattr(kind, "_make", kind)(changed)


class CallError(Exception):
    """Wraps an error that the real call would raise too."""


def every_item(iterable: Any) -> list[Any]:
    return [*iterable]


class NewArray(NamedTuple):
    spec: ArraySpec
    touched: float | None = None
    """The bytes that have been written, or None for all of them."""
    is_mapped: bool = False


class View(NamedTuple):
    spec: ArraySpec
    operand: int
    """The position of the viewed operand among the call's leaves."""


class Same(NamedTuple):
    operand: int


class NewObject(NamedTuple):
    factory: Any
    bytes: float
    holds: tuple[int, ...] = ()
    """The positions of the operands whose memory the object shares."""


class Repeated(NamedTuple):
    """A long list, whose items resemble these few."""

    items: list[Any]
    length: int


class Outcome(NamedTuple):
    result: Any
    """The result, whose leaves are plain values or the records above."""
    seconds: float
    basis: Basis = Basis.MODELLED
    scratch: float = 0.0
    kept: float = 0.0
    flops: float = 0.0
    traffic: float = 0.0
    price: Callable[[Machine], float] | None = None
    seconds_in_place: float | None = None
    """The seconds if the result reuses a temporary operand's memory, where that is possible."""
    written: tuple[int, ArraySpec] | None = None
    """The position of the operand that the call overwrites, and the overwritten part."""
    changed: tuple[NewObject, Mapping[str, Any]] | None = None
    """The new state of the first operand, if the call changes that object, and the attributes it
    sets."""
    has_estimated_rows: bool = False
    """Whether the result is one array, longer than any operand, whose length is extrapolated."""
