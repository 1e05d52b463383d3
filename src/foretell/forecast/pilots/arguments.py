"""Finds a pilot's size from its arguments, and the arguments for a second size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

_Name = TypeVar("_Name")

_LEAST_STEP, _LARGEST_STEP = 2.0, 8.0
_LARGEST_SECOND_SIZE = 0.5
_LONGEST_SECOND_RUN = 20.0
_GROWTH_TO_ALLOW_FOR = 1.5
"""The power of the size with which a second run's time and memory may well grow."""


class Numbers(Generic[_Name]):
    """The numeric arguments in which a pilot differs from the job. They are scaled together, on a
    log scale."""

    def __init__(self, full: Mapping[_Name, object], small: Mapping[_Name, object]) -> None:
        self._pairs = {
            name: (low, high)
            for name, value in small.items()
            if (low := _positive(value)) and (high := _positive(full.get(name))) and low != high
        }
        self.size = min([1.0, *(low / high for low, high in self._pairs.values())])
        """The pilot's size as a share of the job's, judged by the argument that shrinks most."""

    def at(self, size: float) -> tuple[dict[_Name, float], float]:
        """The arguments for about that size, and the size that they have once they are rounded."""
        if self.size == 1:
            return {}, size
        way, values = 1 - math.log(size) / math.log(self.size), dict[_Name, float]()
        for name, (low, high) in self._pairs.items():
            value = low * (high / low) ** way
            values[name] = type(low)(max(1, round(value))) if low % 1 == high % 1 == 0 else value
        return values, min(values[name] / high for name, (_, high) in self._pairs.items())


def _positive(value: object) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and 0 < value < math.inf else None  # type: ignore[operator,return-value]


def second_sizes(
    size: float, seconds: float, seconds_left: float, bytes_used: float, bytes_free: float
) -> Iterator[float]:
    """The sizes to try for a second run, in order. A larger one tells more, and goes first if it is
    cheap."""
    step = min(max(_LEAST_STEP, size ** (-1 / 3)), _LARGEST_STEP)
    for larger in dict.fromkeys((step, _LEAST_STEP, _LEAST_STEP**0.75)):
        fits = bytes_used * larger**2 < bytes_free / 2
        longest = min(_LONGEST_SECOND_RUN, seconds_left / 2)
        is_quick = seconds * larger**_GROWTH_TO_ALLOW_FOR < longest
        if fits and is_quick and may_run(size * larger):
            yield size * larger
    if size < 1:
        yield from (size / _LEAST_STEP, size / math.sqrt(_LEAST_STEP))


def may_run(size: float) -> bool:
    """Whether a size that foretell itself has chosen is small enough for a pilot."""
    return size <= _LARGEST_SECOND_SIZE
