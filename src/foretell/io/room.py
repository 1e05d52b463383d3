"""The memory that a reader or writer may use for work that cannot be split into blocks."""

from __future__ import annotations

import math

from foretell.errors import ResourceError

_LIBRARY_BYTES = 140e6
_SHARE = 0.7
"""The rest is for the blocks of rows that pass through."""
_LEAST_BYTES = 16e6


def room_in(budget: float | None) -> float:
    return math.inf if budget is None else max(_LEAST_BYTES, (budget - _LIBRARY_BYTES) * _SHARE)


def require_memory(needed: float, room: float, what: str, remedy: str = "") -> None:
    """`what` is the subject of "needs", and starts with the file's name."""
    if needed > room:
        raise ResourceError(
            f"out of memory: {what} needs about {needed / 1e6:,.0f} MB, and the budget leaves "
            f"{room / 1e6:,.0f} MB for it; {remedy}{'; ' * bool(remedy)}--memory sets the budget"
        )
