"""Where the live matrices lie at one point of a flow, which is the key of the memo table."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from foretell.runtime.placement import Home


class State(NamedTuple):
    away: frozenset[tuple[int, Home]] = frozenset()
    """The matrices that are not in this process."""
    started: frozenset[Home] = frozenset()
    mirrored: frozenset[int] = frozenset()
    """The matrices that are both here and on the GPU. A move between the two leaves a copy."""
    wanted: frozenset[tuple[int, Home]] = frozenset()
    """For each matrix that a loop replaces in every iteration, whether the loop reads it on the CPU
    or on the GPU."""

    def with_results(self, values: Iterable[int | None], homes: Iterable[Home]) -> State:
        pairs = zip(values, homes, strict=True)
        made = [(x, home) for x, home in pairs if x is not None and home is not Home.LOCAL]
        return self._replace(away=self.away.union(made)) if made else self

    def without(self, values: Container[int]) -> State:
        if not values:
            return self
        return State(
            frozenset(x for x in self.away if x[0] not in values),
            self.started,
            frozenset(x for x in self.mirrored if x not in values),
            frozenset(x for x in self.wanted if x[0] not in values),
        )

    def sides_of(self, value: int) -> set[Home]:
        """All the homes that hold a matrix."""
        if value in self.mirrored:
            return {Home.LOCAL, Home.GPU}
        return {home for x, home in self.away if x == value} or {Home.LOCAL}
