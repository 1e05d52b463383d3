"""The costs and the effects of some iterations of a loop."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from foretell.frontends.scripts.dry_run.accounts.ledger import widened


class IterationCosts(NamedTuple):
    iterations: float = 0.0
    amounts: Any = np.zeros((2, 0))
    """The ledger's seconds and runs."""
    growth: Mapping[Any, float] = {}
    """The growth of the loop's counters, containers and arrays."""
    doubtful_seconds: float = 0.0
    real_seconds: float = 0.0
    """The time that the dry run itself spent on these iterations."""

    def plus(self, other: IterationCosts) -> IterationCosts:
        width = max(self.amounts.shape[1], other.amounts.shape[1])
        keys = {*self.growth, *other.growth}
        return IterationCosts(
            self.iterations + other.iterations,
            widened(self.amounts, width) + widened(other.amounts, width),
            {k: self.growth.get(k, 0) + other.growth.get(k, 0) for k in keys},
            self.doubtful_seconds + other.doubtful_seconds,
            self.real_seconds + other.real_seconds,
        )

    def for_iterations(self, count: float) -> IterationCosts:
        factor = count / self.iterations
        return IterationCosts(
            count,
            self.amounts * factor,
            {k: x * count / self.iterations for k, x in self.growth.items()},
            self.doubtful_seconds * factor,
            self.real_seconds * factor,
        )
