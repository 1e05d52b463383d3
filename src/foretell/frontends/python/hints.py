"""Hints: what earlier traces of one call have shown. The trace restarts to use them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

_MOST_STEPS = 6000
"""The limit for all traces of one call, which then take about a second."""
_STEPS_TO_START = 100


class Retrace(BaseException):
    """The trace must restart, because it has found a hint that changes what it has recorded."""


class TraceHints:
    def __init__(self) -> None:
        self.captured: dict[Hashable, bool] = {}
        """For each loop whose default is overridden: whether to capture it, or else unroll it."""
        self.captures_any = self.rewrites = True
        """Whether to capture any loop, and whether to rewrite control flow at all."""
        self.grows_lists = True
        """A captured loop may append to a list."""
        self.passes_over_try = False
        """Only for `explain`: assume that nothing raises, so as to capture loops inside `try`."""
        self.cuts_parts = True
        """Guards may slice `X[i]` out of an argument, unless the function changes that argument."""
        self.types: dict[Hashable, dict[str, Any]] = {}
        """By loop and the types at its entry: the types of its variables in later iterations."""
        self.steady: dict[Hashable, set[str]] = {}
        """By loop: the variables that keep the same array from one iteration to the next."""
        self.periods: dict[Hashable, int] = {}
        """By loop: the iterations after which the arrays that it swaps are back in their places."""
        self.lists: dict[Hashable, tuple[Any, int]] = {}
        """By loop and variable: the type of the appended items, and their largest number."""
        self._failed: set[tuple[Hashable, bool]] = set()
        self._steps = 0

    def may_try(self, loop: Hashable, *, captured: bool) -> bool:
        return (loop, captured) not in self._failed and (self.captures_any or not captured)

    def switch(self, loop: Hashable, *, was_captured: bool) -> bool:
        """After a failure, switches between capturing and unrolling. False if both have failed."""
        self._failed.add((loop, was_captured))
        is_open = self.may_try(loop, captured=not was_captured)
        if is_open:
            self.captured[loop] = not was_captured
        return is_open

    def allows_another_trace(self, steps: int) -> bool:
        """Counts the steps of the last trace, and says whether the limit allows another."""
        self._steps += steps + _STEPS_TO_START
        return self._steps < _MOST_STEPS
