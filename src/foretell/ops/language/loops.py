"""The values that a `for` loop counts through."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.ops.number_text import format_scalar
from foretell.ops.values import Value, describe

_STEP_TOLERANCE = 1e-10


class LoopRange(NamedTuple):
    first: float
    step: float
    iterations: int

    def values(self, start: int = 0, stop: int | None = None) -> Iterable[float]:
        """The counter's values in these iterations, which are numbered from 0."""
        first, step, stop = self.first, self.step, self.iterations if stop is None else stop
        if isinstance(first, int) and isinstance(step, int):
            return range(first + start * step, first + stop * step, step)
        return (first + iteration * step for iteration in range(start, stop))


def loop_range(first: Value, last: Value, step: Value = None) -> LoopRange:
    """Integers between the truncated bounds; doubles only if the step has a fraction."""
    first, last = _number(first), _number(last)
    step = (1 if int(first) <= int(last) else -1) if step is None else _number(step)
    if step == 0:
        raise ScriptError("the step of a loop cannot be 0")
    if step == int(step):
        iterations = max(0, (int(last) - int(first)) // int(step) + 1)
        return LoopRange(int(first), int(step), iterations)
    iterations = max(0, math.floor(min((last - first) / step, 2.0**63) + _STEP_TOLERANCE) + 1)
    return LoopRange(float(first), step, iterations)


def _number(bound: Value) -> float:
    if getattr(bound, "shape", None) == (1, 1) and describe(bound).is_matrix:
        bound = float(bound[0, 0])
    if not isinstance(bound, int | float):
        raise ScriptError(f"the bounds of a loop must be numbers, but one is a {describe(bound)}")
    if not abs(bound) < 2**63:
        raise ScriptError(f"a loop cannot count to or by {format_scalar(bound)}")
    return bound
