"""How a kernel asks for memory whose amount only the data can tell, before it allocates that."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from foretell.errors import ResourceError

NOTABLE_BYTES = 2**21
"""Less than this is not worth a look at the budget."""
SMALLEST_CLAIM = 2**14
"""Smaller claims are ignored, so that a small step pays only for the call."""

granting: ContextVar[Callable[[float], None] | None] = ContextVar("granting", default=None)
"""The guard of the running program, which raises NoRoomError. Outside a run there is none."""


class NoRoomError(ResourceError):
    resident_bytes = 0.0
    """What the process would have held with the claim."""


def claim(size: float) -> None:
    """Raises NoRoomError if so many more bytes do not fit in the budget. Nothing is given back:
    each claim is held against what the process holds at that time."""
    if size >= SMALLEST_CLAIM and (grant := granting.get()) is not None:
        grant(size)


def has_room(size: float) -> bool:
    """For an upper bound, which a kernel can then replace with a dearer count."""
    try:
        claim(size)
    except NoRoomError:
        return False
    return True
