"""Applies a cellwise function a strip at a time, so that its temporaries stay small."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from foretell.lazy import np

STRIP_CELLS = 2**15
MOST_CELLS_AT_ONCE = 2 * STRIP_CELLS


def in_strips(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """The operands are floats, and arrays that broadcast. The result is a new array of doubles."""
    most = 1
    for operand in operands:
        most *= getattr(operand, "size", 1)
    if most <= MOST_CELLS_AT_ONCE or (whole := np.broadcast(*operands)).size <= MOST_CELLS_AT_ONCE:
        result = function(*operands)
        return result if result.dtype == np.float64 else result.astype(np.float64)
    result = np.empty(whole.shape)
    cells = np.atleast_2d(result)
    arrays = [np.atleast_2d(x) if np.ndim(x) else x for x in operands]
    rows, cols = cells.shape
    height = max(1, STRIP_CELLS // cols)
    for top, left in product(range(0, rows, height), range(0, cols, STRIP_CELLS)):
        strip = slice(top, top + height), slice(left, left + STRIP_CELLS)
        cells[strip] = function(*[_part(x, *strip) for x in arrays])
    return result


def _part(operand: Any, down: slice, across: slice) -> Any:
    if type(operand) is not np.ndarray:
        return operand
    rows, cols = operand.shape
    return operand[down if rows > 1 else slice(None), across if cols > 1 else slice(None)]
