"""Lets a kernel reserve memory just before it allocates, when only the data tells how much."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from foretell.errors import ResourceError

NOTABLE_BYTES = 2**21
"""Smaller allocations are not worth checking against the budget."""
SMALLEST_CLAIM = 2**14
"""Smaller claims are ignored, so that a small step pays only for the call."""

claim_handler: ContextVar[Callable[[float], None] | None] = ContextVar(
    "claim_handler", default=None
)
"""The running program's memory guard, which may raise NoRoomError. None outside a run."""


class NoRoomError(ResourceError):
    resident_bytes = 0.0
    """The resident size that the process would have reached with the claim."""


def claim(size: float) -> None:
    """Raises NoRoomError if `size` more bytes do not fit in the budget. A claim is never released:
    each is checked against the resident size at that time."""
    if size >= SMALLEST_CLAIM and (grant := claim_handler.get()) is not None:
        grant(size)


def has_room(size: float) -> bool:
    """Whether a claim would succeed. A kernel can try a cheap upper bound before an exact count."""
    try:
        claim(size)
    except NoRoomError:
        return False
    return True
