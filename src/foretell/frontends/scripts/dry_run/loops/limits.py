"""Predicts when a comparison will end a loop, from how its two sides have changed."""

from __future__ import annotations

import math
from collections.abc import Sequence

_MOST_POINTS = 64
_STEADY_RATIO = 1.3
_FEWEST_UNEVEN_POINTS = 8


class Limit:
    def __init__(self, is_inclusive: bool) -> None:
        self._is_inclusive = is_inclusive
        """Whether the loop continues while the two sides are equal."""
        self._points: list[tuple[int, float, float]] = []
        self.is_estimated = False
        """Whether a side depends on fake data."""
        self.is_clock = False
        """Whether a side is updated from its own value, as in `t += dt`."""
        self.is_time = False
        """Whether a side is a float that grows by addition, as the time of a simulation does."""

    def add(self, iteration: int, left: float, right: float) -> None:
        if math.isfinite(left - right) and not (self._points and self._points[-1][0] == iteration):
            if len(self._points) == _MOST_POINTS:
                del self._points[1::2]
            self._points.append((iteration, left, right))

    def last_iteration(self) -> int | None:
        """Predicts the iteration that ends the loop, for a counter, a clock or a steady decay."""
        if len(self._points) < 2 + self.is_estimated:
            return None
        iterations, lefts, rights = zip(*self._points, strict=True)
        gaps = [x - y for x, y in zip(lefts, rights, strict=True)]
        if _is_exactly_even(iterations, gaps):
            return self._reaching_zero(iterations, gaps)
        if self.is_estimated and self.is_clock and abs(gaps[1]) < abs(gaps[0]):
            return self._reaching_zero(
                iterations[:2], gaps[:2]
            )  # sample values drift as it goes on
        falling, bound = (lefts, rights) if lefts[-1] > rights[-1] else (rights, lefts)
        if bound[0] == bound[-1] and min(*falling, bound[0]) > 0 and falling[-1] < falling[0]:
            if self.is_estimated:
                return None
            gaps = [math.log(x / bound[0]) for x in falling]
        is_even = _is_exactly_even(iterations, gaps)
        is_steady = len(gaps) >= _FEWEST_UNEVEN_POINTS and _is_steady(
            iterations, gaps, _STEADY_RATIO
        )
        return self._reaching_zero(iterations, gaps) if is_even or is_steady else None

    def _reaching_zero(self, iterations: Sequence[int], gaps: Sequence[float]) -> int | None:
        step = (gaps[-1] - gaps[0]) / (iterations[-1] - iterations[0])
        if not step or (more := -gaps[-1] / step) < 0 or more > 2**62:
            return None
        return iterations[-1] + (
            math.floor(more + 1e-9) + 1 if self._is_inclusive else math.ceil(more - 1e-9)
        )


def _is_exactly_even(iterations: Sequence[int], gaps: Sequence[float]) -> bool:
    if len(gaps) == 2:
        return all(x.is_integer() for x in gaps)
    return _is_steady(iterations, gaps, 1 + 1e-6)


def _is_steady(iterations: Sequence[int], gaps: Sequence[float], ratio: float) -> bool:
    """Whether the gap changed at about the same rate in both halves of the iterations."""
    middle = min(
        range(1, len(iterations) - 1),
        key=lambda at: abs(2 * iterations[at] - iterations[0] - iterations[-1]),
    )
    early = (gaps[middle] - gaps[0]) / (iterations[middle] - iterations[0])
    late = (gaps[-1] - gaps[middle]) / (iterations[-1] - iterations[middle])
    return bool(early) and 1 / ratio <= late / early <= ratio
