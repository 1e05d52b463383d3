"""Describes a fake array, or access to an attribute, as plain data that can be compared and
cached."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from foretell.forecast.external import Result
from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.terms import PACKED, Strides, Term
from foretell.frontends.scripts.dry_run.values import elements as typical


class Access(NamedTuple):
    """Follows attributes of the first operand, and applies `then` to the value that it reaches."""

    names: tuple[str, ...]
    then: Callable[..., Any] | None = None

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        for name in self.names:
            owner = getattr(owner, name)
        return owner if self.then is None else self.then(owner, *args, **kwargs)


@cache
def method(name: str) -> Access:
    return Access((name,), operator.call)


class ArraySpec(NamedTuple):
    """Everything that is known about a fake array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: Strides = PACKED
    elements: Any = None
    is_weak: bool = False
    """Whether the value is a Python number, which adopts the dtype of an array."""

    @staticmethod
    def of(array: Any) -> ArraySpec:
        """Describes a real array."""
        strides = tuple(x // max(array.itemsize, 1) for x in array.strides)
        layout = PACKED if array.flags.c_contiguous else strides
        return ArraySpec(array.shape, array.dtype, layout, typical.sample_of(array))

    @property
    def bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def result(self) -> Result:
        name = self.dtype.name if self.dtype.kind in "biufcMmO" else self.dtype.str[1:]
        return Result(self.shape, "record" if self.dtype.names else name, self.bytes)

    @property
    def steps(self) -> tuple[int, ...]:
        """The strides in elements. Unknown strides are assumed to be in row order."""
        return layouts.strides_of(self._replace(strides=self.strides or PACKED)._term) or ()

    @property
    def _term(self) -> Term:
        node: Any = None
        return Term(node, self.shape, self.dtype, strides=self.strides)

    def is_contiguous(self, order: str) -> bool:
        return bool(layouts.is_contiguous(self._term, order))
