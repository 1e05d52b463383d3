"""A stable sort built on NumPy's unstable one, which is vectorized and several times faster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.ops.values import Dense
from foretell.support.lazy import np

_FEWEST_KEYS = 512
_POSITION_BITS = 31


def stable_order(keys: Sequence[Dense]) -> Any:
    """The positions that sort by the first key, then by the second, and so on. NaN comes last."""
    *others, last = keys
    order = _by_one(last)
    for key in reversed(others):
        order = order[_by_one(key[order])]
    return order


def _by_one(key: Dense) -> Any:
    if not _FEWEST_KEYS <= len(key) < 2**_POSITION_BITS:
        return key.argsort(kind="stable")
    if (key[1:] >= key[:-1]).all():
        return np.arange(len(key))
    order = key.argsort()
    ordered = key[order]
    rises = ordered[1:] != ordered[:-1]
    rises[ordered.searchsorted(np.nan) :] = False
    del ordered
    if rises.all():
        return order
    # Each run of equal keys is put in order by one more sort, of its number and the position.
    order = order.astype(np.int64, copy=False)
    runs = np.cumsum(rises, dtype=np.int64)
    runs <<= _POSITION_BITS
    order[1:] |= runs
    order.sort()
    order &= 2**_POSITION_BITS - 1
    return order
