"""NumPy arrays that are used as operands, and that would have had other values in NumPy."""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np

from foretell.arrays.nodes import current_scope
from foretell.arrays.sites import Spans, current_site, here
from foretell.errors import UnsupportedError, UsageError
from foretell.ops.values import Value, is_sparse

_SAMPLED_CELLS = 251
"""A prime, so that they seldom fall in one column."""


class Watch:
    """Notices that an operand too large to copy has been filled again, as a loop's buffer is."""

    def __init__(self, value: Value) -> None:
        cells = (value.data if is_sparse(value) else value).reshape(-1)
        self._sample = cells[:: max(1, cells.size // _SAMPLED_CELLS) | 1]
        self._before = self._sample.tobytes()
        self._site = current_site()

    def require_unchanged(self) -> None:
        if self._sample.tobytes() != self._before:
            message = (
                "a NumPy operand was changed before this was computed, and is too large to have "
                "been copied; pass its .copy(), or ft.asarray of it if the change is meant to show"
            )
            raise UsageError(message, Spans().of(self._site).location())


def _owner(array: Any) -> Any:
    return array.base if isinstance(array.base, np.ndarray) else array


def mark_outdated(array: Any) -> None:
    """`array += x` has bound the name to a lazy array, and left any other name as it was."""
    if scope := current_scope():
        scope.outdated.append(ref(_owner(array)))


def require_up_to_date(value: Any) -> None:
    scope = current_scope()
    if scope and isinstance(value, np.ndarray):
        owner = _owner(value)
        if any(x() is owner for x in scope.outdated):
            message = (
                "a NumPy array was updated in place with a traced value, under another name; "
                "make it with ft.asarray(np.zeros(...)), or write a = a + x"
            )
            raise here(UnsupportedError(message))
