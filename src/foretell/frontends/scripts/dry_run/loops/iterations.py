"""Runs the iterations of one loop in batches, and measures them."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from itertools import chain, islice
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from foretell.frontends.scripts.dry_run.accounts.ledger import Totals, widened
from foretell.frontends.scripts.dry_run.loops import carried
from foretell.frontends.scripts.dry_run.loops.costs import IterationCosts
from foretell.frontends.scripts.dry_run.loops.iterators import items_left, skip_items
from foretell.frontends.scripts.dry_run.loops.substitutes import (
    Substitutes,
    restore_fake_arrays,
    substitute_real_arrays,
)
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values.variables import Variable

_Result = TypeVar("_Result")
Batches = Generator[Iterator[Any], None, _Result]
"""A generator that runs with the ledger paused, and yields batches for the script to run."""

_SECONDS_BEFORE_ORIGINAL = 1e-3
_LEAST_SHARE_OF_HOOKS = 0.04
_FEWEST_ORIGINAL_ITERATIONS = 12
"""In a shorter loop, each iteration may have a very different size."""


class NoMoreIterationsError(Exception):
    """Ends the loop. The ledger's clock is running when this is raised."""


class _Mark(NamedTuple):
    iterations: int
    totals: Totals
    state: carried.Amounts
    doubtful_seconds: float
    time: float


class Iterations:
    def __init__(self, run: Run, index: int, source: Any, collected: Sequence[Variable]) -> None:
        self._run, self._index, self._source = run, index, source
        self._reset, self._collected = run.program.loops[index].reset, collected
        self.started = self.followed = 0
        self._behind = 0
        """The number of skipped iterations whose items are still in the source."""
        self._original: tuple[Totals, Any, Substitutes] | None = None
        """While the original code runs: the earlier totals, the costs of one iteration with hooks,
        and the substituted arrays."""

    def left(self) -> int | None:
        count = items_left(self._source, self.started - self._behind)
        return None if count is None else max(0, count - self._behind)

    def batch(self, count: int = 1) -> Batches[None]:
        ledger = self._run.ledger
        ledger.resume()
        ledger.return_to(self._index)
        ledger.discount(ledger.iteration_seconds)
        first = [*islice(self._source, 1)]
        if not first:
            raise NoMoreIterationsError
        self.started += count
        self.followed += count
        yield chain(map(list.pop, [first]), islice(self._source, count - 1))
        ledger.pause()

    def measured(
        self, seconds: float, most: float, *, may_run_original: bool
    ) -> Batches[IterationCosts]:
        """Runs at least one and at most `most` iterations, for about `seconds`, and returns their
        costs."""
        ledger = self._run.ledger
        mark, hooks, irregular = self._mark(), ledger.hooks_run, ledger.irregular_steps
        may_run_original &= most >= _FEWEST_ORIGINAL_ITERATIONS
        yield from self.batch()
        while (done := self.started - mark.iterations) < most:
            if (spent := perf_counter() - mark.time) >= seconds:
                break
            if may_run_original and spent > _SECONDS_BEFORE_ORIGINAL:
                may_run_original, hooked = False, self._since(mark)
                in_hooks = (ledger.hooks_run - hooks) * ledger.hook_seconds
                is_slowed = in_hooks > _LEAST_SHARE_OF_HOOKS * hooked.amounts[0].sum()
                if is_slowed and ledger.irregular_steps == irregular:
                    plain = yield from self._run_original(seconds, most - done, hooked)
                    ledger.add(
                        plain.for_iterations(done).plus(hooked.for_iterations(-done)).amounts
                    )
                    return plain.for_iterations(done + plain.iterations)
            yield from self.batch()
        return self._since(mark)

    def _mark(self) -> _Mark:
        ledger, state = self._run.ledger, carried.survey(self._run, self._reset, self._collected)
        return _Mark(self.started, ledger.totals(), state, ledger.doubtful_seconds, perf_counter())

    def _since(self, mark: _Mark) -> IterationCosts:
        ledger, spent = self._run.ledger, perf_counter() - mark.time
        grown = carried.growth(mark.state, carried.survey(self._run, self._reset, self._collected))
        doubt = ledger.doubtful_seconds - mark.doubtful_seconds
        return IterationCosts(
            self.started - mark.iterations, ledger.added_since(mark.totals), grown, doubt, spent
        )

    def _run_original(
        self, seconds: float, most: float, hooked: IterationCosts
    ) -> Batches[IterationCosts]:
        """Times the original code, and splits that time among the lines as the `hooked` iterations
        did."""
        run, count = self._run, 1
        with run.bookkeeping():
            substitutes = substitute_real_arrays(run)
        mark = self._mark()
        self._original, run.hooks.runs_original = (
            (mark.totals, hooked.for_iterations(1).amounts, substitutes),
            True,
        )
        while count >= 1:
            yield from self.batch(count)
            done, spent = self.started - mark.iterations, perf_counter() - mark.time
            count = int(min(4 * done, most - done, (seconds - spent) * done / spent))
        self.end_original(done)
        pages = {k: x for k, x in hooked.for_iterations(done).growth.items() if k[0] == "pages"}
        carried.touch_pages(run, pages)
        costs = self._since(mark)
        return costs._replace(real_seconds=spent)

    def end_original(self, iterations: float | None = None) -> None:
        """Switches back to the rewritten code. `iterations` is None if the loop was left
        mid-batch."""
        if self._original is None:
            return
        (totals, hooked, substitutes), ledger = self._original, self._run.ledger
        self._original, self._run.hooks.runs_original = None, False
        restore_fake_arrays(self._run, substitutes)
        charged = ledger.added_since(totals)
        hooked, seconds = widened(hooked, charged.shape[1]), charged[0].sum()
        hooking = hooked[1] * ledger.hook_counts * ledger.hook_seconds
        weights = np.maximum(hooked[0], hooking / 10) + 1e-15 * (hooked[1] > 0)
        weights[self._index] += 1e-15
        iterations = seconds / weights.sum() if iterations is None else iterations
        shared = np.array([weights * seconds / weights.sum(), hooked[1] * iterations])
        ledger.add(shared - charged)

    def skip(self, costs: IterationCosts) -> None:
        run, count = self._run, round(costs.iterations)
        self.charge(costs)
        run.ledger.irregular_steps += 1
        run.has_made_up_values = True
        with run.bookkeeping(), run.unhooked():
            self._source, passed = skip_items(self._source, count)
            self.started, self._behind = self.started + count, self._behind + count - passed
            carried.advance(run, costs.growth, self._collected)
            run.memory.observe()

    def charge(self, costs: IterationCosts) -> None:
        self._run.ledger.add(costs.amounts)
        self._run.ledger.doubtful_seconds += costs.doubtful_seconds
