"""What earlier traces of one call have shown. A trace starts again to use it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

_MOST_STEPS = 6000
"""In all traces of one call, which then take about a second."""
_STEPS_TO_START = 100


class Retrace(BaseException):
    """The trace has learned something that changes what it has recorded."""


class TraceHints:
    def __init__(self) -> None:
        self.captured: dict[Hashable, bool] = {}
        """By loop, where that is not left to its first guess. Python runs the others."""
        self.captures_any = self.rewrites = True
        """Of loops; and of any control flow."""
        self.grows_lists = True
        """A captured loop may append to a list."""
        self.passes_over_try = False
        """Only `explain` may take it that nothing is raised, so as to capture the loops there."""
        self.cuts_parts = True
        """Guards may cut `X[i]` out of an argument, unless the function changes that."""
        self.types: dict[Hashable, dict[str, Any]] = {}
        """By loop and the types at its entry, those that its variables have in later iterations."""
        self.steady: dict[Hashable, set[str]] = {}
        """By loop, the variables that it assigns their own arrays."""
        self.periods: dict[Hashable, int] = {}
        """By loop, the iterations after which the arrays that it swaps are back in their places."""
        self.lists: dict[Hashable, tuple[Any, int]] = {}
        """By loop and variable, the type of the items that it appends, and their most."""
        self._failed: set[tuple[Hashable, bool]] = set()
        self._steps = 0

    def may_try(self, loop: Hashable, *, captured: bool) -> bool:
        return (loop, captured) not in self._failed and (self.captures_any or not captured)

    def switch(self, loop: Hashable, *, was_captured: bool) -> bool:
        """After a failure. Tells whether the other way is still open."""
        self._failed.add((loop, was_captured))
        is_open = self.may_try(loop, captured=not was_captured)
        if is_open:
            self.captured[loop] = not was_captured
        return is_open

    def allows_another_trace(self, steps: int) -> bool:
        """After one that took so many."""
        self._steps += steps + _STEPS_TO_START
        return self._steps < _MOST_STEPS
