"""Finds the rare iterations that do extra work, as under `if step % 100 == 0`."""

from __future__ import annotations

import math
from collections import Counter

Kind = frozenset[int]
"""A kind of rare iteration: the conditions that select it."""

_LONGEST_CYCLE = 10**5
"""The longest cycle that is searched, counted in rare iterations."""


class Periods:
    def __init__(self) -> None:
        self._tests: dict[int, tuple[int, int] | None] = {}
        """Each condition's period and first iteration, or None if the condition is not periodic."""
        self._shortest = 2.0
        """A shorter period recurs often enough to count as part of the usual iteration."""

    def add(self, test: int, iteration: int, dividend: int, period: int) -> None:
        found = (period, (iteration - dividend) % period) if period > 0 else None
        if self._tests.setdefault(test, found) != found:
            self._tests[test] = None

    def _rare(self) -> dict[int, tuple[int, int]]:
        return {k: x for k, x in self._tests.items() if x and x[0] >= self._shortest}

    def count_as_usual(self, shorter_than: float) -> bool:
        """Makes the shorter periods part of the usual iteration. Returns whether any was rare."""
        rare_before, self._shortest = len(self._rare()), max(self._shortest, shorter_than)
        return len(self._rare()) < rare_before

    def longest_usual(self) -> int:
        periods = (x[0] for x in self._tests.values() if x and x[0] < self._shortest)
        return max(periods, default=1)

    def kind_of(self, iteration: int) -> Kind:
        return frozenset(
            k for k, (period, first) in self._rare().items() if iteration % period == first
        )

    def next_picked(self, iteration: int) -> float:
        """Returns the first rare iteration at or after `iteration`."""
        waits = ((first - iteration) % period for period, first in self._rare().values())
        return iteration + min(waits, default=math.inf)

    def kinds_between(self, start: int, end: int) -> dict[Kind, tuple[int, float]]:
        """Returns the first iteration and the count of each kind of rare iteration in the range."""
        rare = self._rare().values()
        if not rare or end <= start:
            return {}
        cycle = math.lcm(*[period for period, _ in rare])
        length = min(end - start, max(cycle, 1000 * min(rare)[0]), _LONGEST_CYCLE * min(rare)[0])
        length -= length % cycle if cycle <= length < end - start else 0
        iterations = {
            x for p, at in rare for x in range(start + (at - start) % p, start + length, p)
        }
        kinds = {x: self.kind_of(x) for x in sorted(iterations, reverse=True)}
        firsts, counts = {kind: x for x, kind in kinds.items()}, Counter(kinds.values())
        return {x: (firsts[x], count * (end - start) / length) for x, count in counts.items()}
