"""Decides which iterations of a loop run, and where the loop ends.

A loop that fits its time budget runs in full. In a longer loop, short stretches of iterations run,
spread from start to end. A skipped iteration costs the mean of the stretches before and after it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from time import perf_counter
from typing import Any

from foretell.frontends.scripts.dry_run.loops.costs import IterationCosts
from foretell.frontends.scripts.dry_run.loops.iterations import (
    Batches,
    Iterations,
    NoMoreIterationsError,
)
from foretell.frontends.scripts.dry_run.loops.limits import Limit
from foretell.frontends.scripts.dry_run.loops.periods import Kind, Periods
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.source.syntax import Condition
from foretell.frontends.scripts.dry_run.values.variables import Variable

_SECONDS_UNMEASURED = 5e-4
_STRETCHES_IN_A_BUDGET = 12
_MOST_GAPS = 5
_SHARE_OF_THE_SPARE_TIME = 0.3
_SHARE_FOR_ANY_LOOP = 0.02
_SHARE_FOR_A_LATE_ITERATION = 0.05
_ITERATIONS_OF_A_SHORT_LOOP = 64
_LEAST_BUDGET = 2e-3
_ITERATIONS_TO_FIND_A_LIMIT = 12
_SHARE_OF_A_LIMIT_CERTAIN = 0.1


class Loop:
    """One run of a loop, as a context manager and an iterable. `running` is the stack of open
    loops."""

    def __init__(
        self,
        run: Run,
        running: list[Loop],
        index: int,
        source: Iterator[Any],
        collected: Sequence[Variable] = (),
    ) -> None:
        self._run, self._running, self.index = run, running, index
        self._statement = run.ledger.entries[index].statement
        self._iterations = Iterations(run, index, source, collected)
        self._needs_each_iteration = run.tensors and run.tensors.watch(source)
        self.periods, self.limits = Periods(), dict[int, Limit]()
        self.is_over = False
        """Whether the loop has ended without a `break`."""
        self.guessed_names: set[str] = set()
        """The variables whose values follow from branches that were guessed during the loop."""
        self._may_end_by_guess = False
        self._exits: dict[int, bool] = {}
        """The conditions that may end the loop, and whether each depends on fake data."""
        self._end: int | None = None
        """The total number of iterations, once `--assume` gives it or some have been skipped."""
        self._ending_test: int | None = None
        self._is_open = self._is_given = False
        self._usual: IterationCosts | None = None
        self._rare: dict[Kind, IterationCosts] = {}

    @property
    def iteration(self) -> int:
        return self._iterations.started - 1

    def __enter__(self) -> Loop:
        run = self._run
        run.ledger.pause()
        self._budget = max(run.seconds_to_spare() * _SHARE_OF_THE_SPARE_TIME, 10 * _LEAST_BUDGET)
        if self._running:
            self._budget = max(
                min(self._budget, self._running[-1]._for_an_iteration()), _LEAST_BUDGET
            )
        self._running.append(self)
        self._entered_at = perf_counter()
        self._totals, self._doubt = run.ledger.totals(), run.ledger.doubtful_seconds
        if run.job.assumptions and (given := run.given("trips", self._statement)) is not None:
            self._end, self._is_given = int(given), True
        run.ledger.discount(run.ledger.loop_seconds)
        run.ledger.resume()
        return self

    def _for_an_iteration(self) -> float:
        left = self._iterations.left()
        return self._budget / min(_STRETCHES_IN_A_BUDGET, math.inf if left is None else left + 1.5)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self._batches())

    def answer(self, test: int, condition: Condition, value: bool | None) -> bool:
        """Decides a condition that may end the loop. `value` is None if it depends on fake data."""
        wanted = bool(condition.wanted)
        if value is not None and condition.reads & self.guessed_names:
            # A made-up loss never improves, so early stopping would end the loop at once.
            is_time = test in self.limits and self.limits[test].is_time
            self._may_end_by_guess = is_time or not self._has_limit_besides(test)
            if not self._may_end_by_guess:
                self.limits.pop(test, None)
                self._exits[test], value = True, None
                if not condition.is_head:
                    return wanted
        self._exits[test] = value is None
        if value is not None and (self._end is None or value != wanted):
            return value
        left = self._left()
        if left is None or left > (-1 if condition.is_head else 0):
            return wanted
        is_cause = value is None or condition.is_head or self._is_open or test == self._ending_test
        return wanted ^ is_cause

    def _has_limit_besides(self, test: int) -> bool:
        others = (x.last_iteration() for k, x in self.limits.items() if k != test)
        return self._is_given or any(x is not None for x in (self._iterations.left(), *others))

    def _left(self) -> int | None:
        """Returns the number of iterations left after the current one. The last test of a `while`
        loop starts one more iteration, for which the result is -1."""
        if self._end is not None:
            return self._end - self._iterations.started
        lasts = {k: x.last_iteration() for k, x in self.limits.items()}
        conditions = self._run.program.conditions
        counts: dict[int | None, int | None] = {None: self._iterations.left()}
        counts |= {
            k: x - conditions[k].is_head - self.iteration for k, x in lasts.items() if x is not None
        }
        known = {k: x for k, x in counts.items() if x is not None}
        self._ending_test = min(known, key=known.__getitem__, default=None)
        return known.get(self._ending_test)

    def _batches(self) -> Batches[None]:
        self._run.ledger.pause()
        with suppress(NoMoreIterationsError):
            if self._end != 0:
                yield from self._sampled_batches()
                if self._exits or self._iterations.left() is None:
                    yield from self._run_exit_test()
            self._run.ledger.resume()
        self._run.ledger.return_to(self.index)
        self.is_over = True

    def _run_exit_test(self) -> Batches[None]:
        """Evaluates a `while` condition once more, so that the script leaves the loop normally."""
        if any(self._run.program.conditions[x].is_head for x in self._exits):
            yield from self._iterations.batch()

    def _sampled_batches(self) -> Batches[None]:
        iterations, start = self._iterations, perf_counter()
        while not iterations.started or (
            perf_counter() - start < _SECONDS_UNMEASURED and not self._end
        ):
            yield from iterations.batch()
        deadline, gaps = perf_counter() + self._budget, 0
        gap: tuple[IterationCosts, float] | None = None
        while (left := self._left()) is None or left > 0 or self._end is None:
            if left is not None and left <= 1:
                yield from iterations.batch()  # the last iteration often does more
                continue
            usual = yield from self._stretch()
            if usual is None:
                continue
            if gap is not None:
                iterations.charge(
                    usual.for_iterations(gap[1] / 2).plus(gap[0].for_iterations(-gap[1] / 2))
                )
            gap, left, spare = None, self._left(), deadline - perf_counter()
            if self._is_part_of_a_network(left):
                continue
            if left is None:
                depends_on_fakes = (
                    any(self._exits.values()) and iterations.started >= _ITERATIONS_TO_FIND_A_LIMIT
                )
                if spare < 0 or depends_on_fakes:
                    self._end, self._is_open = iterations.started + 1, True
                    yield from iterations.batch()
            elif left > 2 and self._costs_of_next(left).real_seconds > max(
                spare, self._seconds_worth_running(left)
            ):
                if spare > 0 and self._may_end_by_values():
                    continue
                count = self._gap(left, spare, _MOST_GAPS - gaps)
                self._end, gaps, gap = iterations.started + left, gaps + 1, (usual, count)
                iterations.skip(self._costs_of_next(count))

    def _is_part_of_a_network(self, left: int | None) -> bool:
        if not self._needs_each_iteration or (left is None and any(self._exits.values())):
            return False
        return bool(
            self._needs_each_iteration(
                self._iterations.followed, self._iterations.started + (left or 0)
            )
        )

    def _seconds_worth_running(self, left: int) -> float:
        """Returns how long the rest may take and still run in full. The few iterations of a short
        loop, as over a network's layers, often differ, and later code depends on each of them."""
        if self._iterations.followed < self._iterations.started:
            return 0.0
        spare = self._run.seconds_to_spare()
        if self._iterations.started + left <= _ITERATIONS_OF_A_SHORT_LOOP:
            return max(spare * _SHARE_OF_THE_SPARE_TIME, 10 * _LEAST_BUDGET)
        return spare * _SHARE_FOR_ANY_LOOP

    def _may_end_by_values(self) -> bool:
        """Whether a condition on real values may end the loop, which then runs while there is
        time."""
        return any(not is_fake and x != self._ending_test for x, is_fake in self._exits.items())

    def _stretch(self) -> Batches[IterationCosts | None]:
        """Runs a stretch of usual iterations and returns their costs. Rare ones are measured
        separately. The stretch covers whole periods of any extra work that is not rare."""
        iterations, periods, costs = self._iterations, self.periods, IterationCosts()
        seconds = self._budget / _STRETCHES_IN_A_BUDGET
        while (left := self._left()) is None or left > 1:
            is_time_up = costs.real_seconds >= seconds * 0.8
            rest_of_period = -round(costs.iterations) % periods.longest_usual()
            if is_time_up and (not rest_of_period or costs.real_seconds >= self._budget):
                break
            if kind := periods.kind_of(iterations.started):
                self._rare[kind] = yield from iterations.measured(0, 1, may_run_original=False)
                continue
            most = periods.next_picked(iterations.started) - iterations.started
            most = min(most, max(iterations.started, 2) if left is None else left - 1)
            is_sure = not any(self._exits.values())
            more = yield from iterations.measured(
                (self._budget if is_time_up else seconds) - costs.real_seconds,
                min(most, rest_of_period) if is_time_up else most,
                may_run_original=is_sure,
            )
            costs = costs.plus(more)
            # Costs from before and after a change of what is usual must not be mixed.
            if iterations.followed == iterations.started and periods.count_as_usual(
                seconds / 4 * more.iterations / more.real_seconds
            ):
                costs = IterationCosts()
            if left is None and not is_sure:
                break
        if not costs.iterations:
            return None
        self._usual = costs
        return costs

    def _costs_of_next(self, count: int) -> IterationCosts:
        """Estimates the costs of the next `count` iterations."""
        assert self._usual is not None
        costs, start = IterationCosts(), self._iterations.started
        for kind, (_, times) in self.periods.kinds_between(start, start + count).items():
            if known := [x for x in self._rare if x <= kind]:
                costs = costs.plus(self._rare[max(known, key=len)].for_iterations(times))
        return costs.plus(self._usual.for_iterations(count - costs.iterations))

    def _gap(self, left: int, spare: float, most_gaps: int) -> int:
        """Returns how many iterations to skip, stopping before any rare kind that has not run
        yet."""
        assert self._usual is not None
        start, usual = self._iterations.started, self._usual
        gaps = min(most_gaps, int(spare / usual.real_seconds) - 1)
        if most_gaps == _MOST_GAPS and self._running == [self]:
            # Only a second stretch shows whether the iterations grow, so it may exceed the budget.
            time_left = self._run.job.time_limit - self._run.seconds_against_the_limit()
            # One slow iteration may dominate a short stretch, but less so the whole loop so far.
            mean = (perf_counter() - self._entered_at) / self._iterations.followed
            each = min(mean, usual.real_seconds / usual.iterations)
            if each < time_left * _SHARE_FOR_A_LATE_ITERATION:
                gaps = max(gaps, 1)
        stretch = max(1, int(usual.iterations)) + 1
        count = (left - gaps * stretch) // gaps if gaps > 0 else left - 1
        if gaps <= 0 and usual.real_seconds > usual.iterations * self._budget:
            count = left  # not even one more iteration is affordable
        kinds = self.periods.kinds_between(start, start + count)
        unseen = [first - start for x, (first, _) in kinds.items() if x not in self._rare]
        return max(0, min([count, *unseen]))

    def __exit__(self, kind: type[BaseException] | None, error: Any, _: object) -> bool:
        run, iterations = self._run, self._iterations
        run.ledger.pause()
        self._running.remove(self)
        iterations.end_original()
        has_skipped = iterations.followed < iterations.started
        # Skipped iterations leave wrong values, which later iterations may stumble over.
        is_suppressed = has_skipped and isinstance(
            error, ArithmeticError | LookupError | ValueError
        )
        if is_suppressed and (left := self._left() or 0) > 0:
            iterations.skip(self._costs_of_next(left))
        self.is_over |= is_suppressed
        if has_skipped or self._is_open or self._may_end_by_guess or any(self._exits.values()):
            self._note(has_skipped)
        run.ledger.resume()
        return is_suppressed

    def _note(self, has_skipped: bool) -> None:
        run, ledger, place = self._run, self._run.ledger, self._statement.place
        inside = [x for x in ledger.run_since(self._totals) if x.index != self.index]
        remedy = f"set it with --assume {run.as_typed(place)}:trips=N"
        ledger.irregular_steps += 1
        if self._is_open and self._usual is not None:
            ledger.add(-ledger.added_since(self._totals))
            self._iterations.charge(self._usual.for_iterations(1))
            run.has_made_up_values = True
            run.unknown[place] = f"the number of iterations of this loop; {remedy}"
            for entry in inside:
                entry.per_iteration = True
            return
        ended_at_head = self.is_over and any(run.program.conditions[x].is_head for x in self._exits)
        count = min(self._end or math.inf, self._iterations.started - ended_at_head)
        ending = self.limits.get(-1 if self._ending_test is None else self._ending_test)
        others = [x for x in self._exits if x != self._ending_test]
        if self._is_given:
            text = f"the loop runs {count:,} iterations, as given"
        elif self._may_end_by_guess or (ending is not None and ending.is_estimated):
            run.has_guessed_sizes = True
            text = f"the loop runs {count:,} iterations, judging by sample values; {remedy}"
        elif others:
            seconds = ledger.added_since(self._totals)[0].sum()
            ledger.doubtful_seconds = self._doubt + seconds * (1 - _SHARE_OF_A_LIMIT_CERTAIN)
            for entry in inside:
                entry.at_most = True
            text = f"the loop runs to its limit of {count:,} iterations; {remedy}"
        else:
            sampled = self._iterations.followed
            text = f"all {count:,} iterations of the loop behave like the {sampled:,} sampled"
        run.assume("trips", text, place)
