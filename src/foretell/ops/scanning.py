"""The kernel for scans such as `cumsum`, on both matrices and arrays."""

from __future__ import annotations

import math
from typing import Any

from foretell.support.lazy import np

WIDE = 256
"""With this many elements at each position of the axis, a Python loop over the positions is faster
than NumPy's strided walk along each line."""
_ELEMENTS_IN_A_BLOCK = 2**15


def accumulate(ufunc: Any, array: Any, axis: int, result: Any) -> Any:
    """Scans into `result`, which has the array's shape and dtype, and may be the array itself."""
    width = math.prod(array.shape[axis + 1 :])
    if width <= 1 or array.size <= _ELEMENTS_IN_A_BLOCK or not array.flags.c_contiguous:
        return ufunc.accumulate(array, axis, result.dtype, result)
    rows, totals = np.moveaxis(array, axis, 0), np.moveaxis(result, axis, 0)
    if width >= WIDE:
        totals[0] = rows[0]
        for at in range(1, len(rows)):
            ufunc(totals[at - 1], rows[at], out=totals[at])
        return result
    if axis:
        return ufunc.accumulate(array, axis, result.dtype, result)
    step = _ELEMENTS_IN_A_BLOCK // width
    for start in range(0, len(rows), step):
        block = rows[start : start + step].copy()  # a block's lines stay in the cache
        if start:
            ufunc(totals[start - 1], block[0], out=block[0])
        ufunc.accumulate(block, 0, result.dtype, totals[start : start + step])
    return result
