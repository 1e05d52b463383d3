"""A call as data, and what comes of one that is not really made."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from foretell.cost.machine import Machine
from foretell.forecast.external import Basis
from foretell.frontends.scripts.dry_run.values.outlines import Access, Outline

MOST_ITEMS = 256
"""A longer list is one operand, and is known by its ends."""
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
        """As a report shows it."""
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
        """So that the object of a method can be copied, or stood for, as any operand can."""
        function = self.function
        owner = getattr(function, "__self__", None)
        if owner is None or isinstance(owner, type | ModuleType | np.ufunc):
            is_object = not (
                hasattr(function, "__name__") or isinstance(function, Access | partial)
            )
            return Call(operator.call, (function, *self.args), self.kwargs) if is_object else self
        return Call(Access((function.__name__,), operator.call), (owner, *self.args), self.kwargs)


def _items(value: Any) -> Any:
    """None for a leaf."""
    kind = type(value)
    if kind in _SCALARS or kind.__module__.startswith("foretell"):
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
    """Lists, tuples, dicts and slices are built again around their changed leaves."""
    if (items := _items(value)) is None:
        return change(value)
    changed, kind = [mapped(change, x) for x in items], type(value)
    if kind is slice:
        return slice(*changed)
    if kind is dict:
        return dict(zip(value, changed, strict=True))
    return getattr(kind, "_make", kind)(changed)


class CallError(Exception):
    """It holds the error that the real call would raise too."""


def every_item(iterable: Any) -> list[Any]:
    return [*iterable]


class NewArray(NamedTuple):
    outline: Outline
    touched: float | None = None
    """Its bytes that have been written, if not all."""
    is_mapped: bool = False


class View(NamedTuple):
    outline: Outline
    operand: int
    """Its position among the call's leaves."""


class Same(NamedTuple):
    operand: int


class NewObject(NamedTuple):
    factory: Any
    bytes: float
    holds: tuple[int, ...] = ()
    """The operands whose memory it shares."""


class Repeated(NamedTuple):
    """A long list, whose items are like these few."""

    items: list[Any]
    length: int


class Outcome(NamedTuple):
    result: Any
    """Its leaves are plain values, or the records above."""
    seconds: float
    basis: Basis = Basis.MODELLED
    scratch: float = 0.0
    kept: float = 0.0
    flops: float = 0.0
    traffic: float = 0.0
    price: Callable[[Machine], float] | None = None
    seconds_in_place: float | None = None
    """If its result may take the memory of a temporary operand."""
    written: tuple[int, Outline] | None = None
    """The array that it changes, and the part of it."""
    changed: tuple[NewObject, Mapping[str, Any]] | None = None
    """What its first operand, an object, becomes, and the attributes that it has set."""
    has_estimated_rows: bool = False
    """The result is one array, longer than any operand, and its length is extrapolated."""
