"""Makes the lengths of `np.arange(0, 1, dt)` and `np.mgrid[0:1:100j]` explicit.

Sampling shrinks the integers among a call's arguments, and these calls have none.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import wraps
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.values.calls import Call

_GRID_TYPES = (type(np.mgrid), type(np.ogrid), type(np.r_), type(np.c_))

_Range = tuple[float, float, int]
"""The start, the stop and the length."""


def with_explicit_lengths(call: Call) -> Call:
    """Rewrites a call that makes a grid of floats, and returns any other call unchanged."""
    if (
        call.function is np.arange
        and 0 < len(call.args) <= 3
        and {*call.kwargs} <= {"dtype", "step"}
    ):
        steps = [x for name, x in call.kwargs.items() if name == "step"]
        if found := _range_of(slice(*call.args, *steps)):
            return Call(_arange, found, {"dtype": call.kwargs.get("dtype")})
    if call.function is operator.getitem and type(call.args[0]) in _GRID_TYPES:
        grid, key = call.args
        parts = key if type(key) is tuple else (key,)
        ranges = [_range_of(x) if type(x) is slice else None for x in parts]
        if any(ranges):
            others = [None if found else x for x, found in zip(parts, ranges, strict=True)]
            return Call(_grid, (grid, ranges, others), {})
    return call


def _range_of(part: slice) -> _Range | None:
    """Returns the slice's bounds and length, or None unless it is a range of floats."""
    start, stop = 0 if part.start is None else part.start, part.stop
    step = 1 if part.step is None else part.step
    if not all(isinstance(x, int | float | complex | np.number) for x in (start, stop, step)):
        return None
    if isinstance(step, complex):
        return float(start), float(stop), int(abs(step))
    if all(isinstance(x, int | np.integer) for x in (start, stop, step)):
        return None
    return float(start), float(stop), math.ceil(float(stop - start) / float(step))


@wraps(np.arange)
def _arange(start: float, stop: float, length: int, dtype: Any) -> Any:
    step = (stop - start) / length
    return np.arange(start, stop - step / 2, step, dtype=dtype)


@wraps(operator.getitem)
def _grid(grid: Any, ranges: Sequence[_Range | None], others: Sequence[Any]) -> Any:
    key = [
        slice(found[0], found[1], found[2] * 1j) if found else x
        for found, x in zip(ranges, others, strict=True)
    ]
    return grid[tuple(key) if len(key) > 1 else key[0]]
