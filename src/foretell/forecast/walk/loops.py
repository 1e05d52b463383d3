"""Walks a loop: its first iterations, those around each change of a comparison's outcome, and one
or two for each stretch in between."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from foretell.errors import ScriptError
from foretell.forecast.sketches.scalars import decision
from foretell.forecast.sketches.sketch import Doubt, Sketch, doubt_of, scalar
from foretell.forecast.walk.limits import expected_iterations, usual_limit
from foretell.forecast.walk.periods import Stretch
from foretell.forecast.walk.state import Scope
from foretell.forecast.walk.trends import Trend, turning_points
from foretell.ir.blocks import For, Iterations, While, usage_of
from foretell.ir.hops import Hop
from foretell.ir.info import ANY_NUMBER, INTEGER, UNKNOWN
from foretell.ops.language.loops import LoopRange, loop_range

_EFFORT_FOR_ALL_ITERATIONS = 12_000
"""A loop that computes or looks up known values is walked in full, if that takes at most this
effort."""
_FEW_ITERATIONS, _FAVOUR_FOR_FEW_ITERATIONS = 32, 10
"""A short loop with lookups goes over layers or kinds of column, each of which may differ, so it is
allowed this many times the effort."""
_MOST_ITERATIONS_WALKED = 600
_ITERATIONS_TO_FIND_A_LIMIT = 6
_TURNS_FOLLOWED = 2
_SHARE_OF_THE_EFFORT = 0.7
"""The share of the remaining effort that one run of a loop may use."""
_EFFORT_FOR_A_DEEP_NEST = 20_000
"""Each level multiplies the work, so a deep nest would use up the walk's whole budget."""
_GAUSS_POINT = 0.2113
"""Two iterations this far from the ends of a stretch have the mean of any cubic in the counter."""


def walk_loop(scope: Scope, loop: For | While) -> None:
    walk, runs = scope.walk, scope.frame.loops[loop]
    outer = walk.most_effort, walk.sketcher.iterations, scope.flags
    allowed = (walk.most_effort - walk.effort) * _SHARE_OF_THE_EFFORT
    if loop in scope.frame.deep_nests:
        allowed = min(allowed, _EFFORT_FOR_A_DEEP_NEST)
    walk.most_effort = walk.effort + allowed
    is_open = isinstance(loop, While) and (
        loop.iterations.times is None or loop.iterations.is_limit
    )
    walk.open_loops += is_open
    iterations = _Loop(scope, loop).walked()
    walk.open_loops -= is_open
    walk.most_effort, walk.sketcher.iterations, scope.flags = outer
    walk.size_changes += runs.last is not None and runs.last != iterations
    runs.add(iterations, walk.weight)


class _Loop:
    def __init__(self, scope: Scope, loop: For | While) -> None:
        self._scope, self._walk, self._loop = scope, scope.walk, loop
        self._runs = scope.frame.loops[loop]
        self._variables = scope.variables
        carried = loop.usage.reads & loop.usage.writes
        if isinstance(loop, While):
            carried |= usage_of(loop.body).reads & usage_of(loop.test).writes
        self._carried = sorted(carried)
        self._counted: LoopRange | None = None
        self._total: int | None = None
        self._is_limit = False
        self._done = self._walked = 0
        self._states: list[dict[str, Sketch]] = []
        self._margins: list[Mapping[Hop, float]] = []
        self._turns: Counter[Hop] = Counter()
        self._cyclic: set[str] = set()
        self._varies = self._looks_up = False
        self._started = self._walk.effort

    def walked(self) -> Iterations:
        loop, stated = self._loop, self._walk.given.find("trips", self._loop.span)
        if isinstance(loop, For):
            self._count(loop)
        is_certain = loop.iterations.times is not None and not loop.iterations.is_limit
        if stated and not (stated.learned and (is_certain or self._is_counted)):
            self._walk.sketcher.notes[loop.span, stated.described()] = None
            self._total, self._is_limit = int(stated.value), False
        elif is_certain:
            self._total, self._is_limit = loop.iterations.times, False
        self._walk.sketcher.iterations = self._total or 0 if isinstance(loop, For) else 0
        earlier = self._runs.last
        if self._total is None and earlier and (earlier.times is None or self._is_out_of_effort):
            self._total = earlier.most or earlier.times
            self._run()
            self._doubt_results()
            return earlier
        if not self._run():
            self._doubt_results()
            if earlier and self._is_out_of_effort:
                return earlier
            return usual_limit(loop, self._scope) if isinstance(loop, While) else Iterations()
        if self._is_limit and isinstance(loop, While):
            self._doubt_results()
            return expected_iterations(loop, self._done, self._scope)
        return Iterations(self._done, self._is_limit)

    @property
    def _is_counted(self) -> bool:
        return self._total is not None and not self._is_limit

    @property
    def _is_out_of_effort(self) -> bool:
        return self._walk.effort > self._walk.most_effort

    def _count(self, loop: For) -> None:
        bounds = [self._variables.get(name, Sketch(UNKNOWN)) for name in loop.bounds]
        values = [x.sample if x.is_whole else x.value for x in bounds]
        if all(x is not None for x in values):
            with suppress(ScriptError):
                self._counted = loop_range(*values)
                self._total = self._counted.iterations
                self._is_limit = doubt_of(bounds) >= Doubt.LONGEST

    def _run(self) -> bool:
        """Walks the loop. False if no end was found."""
        self._remember()
        # Out of effort, a loop that had no end before is not searched for one again.
        is_hopeless = self._total is None and self._runs.is_unknown and self._is_out_of_effort
        iterations: int | None = None if is_hopeless else 0
        while self._goes_on():
            if iterations is None:
                for name, trend in self._trends().items():
                    self._variables[name] = trend.after_any_iterations(self._variables[name])
                self._iteration()
                return False
            if self._total and self._total - self._done > 1 and self._is_out_of_effort:
                self._skip(self._total - self._done - (self._walked > 1))
                continue
            self._iteration()
            if self._walked < (2 if self._total is not None else 3) or len(self._states) < 3:
                continue
            iterations = self._iterations_to_skip()
            if iterations and iterations > 1:
                self._skip(iterations)
        return True

    def _goes_on(self) -> bool:
        if isinstance(self._loop, For):
            return self._total is None or self._done < self._total
        self._scope.body(self._loop.test)
        if self._total is not None:
            return self._done < self._total
        condition = self._variables[self._loop.condition]
        holds = decision(condition)
        self._is_limit |= holds is None or condition.doubt >= Doubt.LONGEST
        is_guessed_over = condition.value is False and self._done > 0
        return holds is not False and not is_guessed_over

    def _iteration(self) -> None:
        loop, walk = self._loop, self._walk
        if isinstance(loop, For):
            self._variables[loop.counter] = self._counter(loop)
        else:
            read = usage_of(loop.test).reads & self._variables.keys()
            self._scope.flags = self._scope.flags | {x: self._variables[x] for x in read}
        before = walk.size_changes, walk.lookups
        self._scope.body(loop.body)
        self._varies = walk.size_changes > before[0] or (self._varies and self._walked > 1)
        self._looks_up = walk.lookups > before[1]
        self._done, self._walked = self._done + 1, self._walked + 1
        self._margins = [*self._margins[-2:], dict(walk.margins)]
        self._remember()

    def _counter(self, loop: For) -> Sketch:
        if self._counted is None:
            return Sketch(INTEGER if len(loop.bounds) == 2 else ANY_NUMBER)
        first, step, iterations = self._counted
        return scalar(first + step * (self._done % max(1, iterations)))

    def _remember(self) -> None:
        state = {x: self._variables[x] for x in self._carried if x in self._variables}
        self._states = [*self._states[-2:], state]

    def _trends(self) -> dict[str, Trend]:
        names = [x for x in self._carried if all(x in state for state in self._states)]
        if len(self._states) < 2:
            return {}
        return {name: Trend([state[name] for state in self._states]) for name in names}

    def _iterations_to_skip(self) -> int | None:
        """0 to walk the next one, and None if the loop has no end in sight."""
        trends = self._trends()
        if self._walked > 3:
            self._cyclic.update(k for k, x in trends.items() if x.is_unsettled)
        may_go_on = self._walked < _MOST_ITERATIONS_WALKED and not self._is_out_of_effort
        turns = turning_points(self._margins) if len(self._margins) > 1 else {}
        fresh = {k: x for k, x in turns.items() if self._turns[k] < _TURNS_FOLLOWED}
        if self._total is not None:
            ahead = min(self._total - self._done, *fresh.values(), self._total)
            rest = self._total - self._done
        elif turns and (fresh or may_go_on):
            # One fewer, as the loop's test comes before an iteration.
            ahead = rest = min((fresh or turns).values()) - 1
        else:
            computes = any(x.computes or x.is_unsettled for x in trends.values())
            is_early = self._walked < _ITERATIONS_TO_FIND_A_LIMIT and not self._runs.is_unknown
            is_decided = isinstance(self._loop, While) and self._is_decided(self._loop)
            return (
                0
                if is_early or (may_go_on and is_decided and (computes or not self._is_limit))
                else None
            )
        if may_go_on and any(x.is_unsettled for x in trends.values()):
            return 0
        effort = (self._walk.effort - self._started) / self._walked * rest
        if self._looks_up and rest <= _FEW_ITERATIONS:
            effort /= _FAVOUR_FOR_FEW_ITERATIONS
        is_cheap = may_go_on and effort * (1 + self._runs.count) ** 2 <= _EFFORT_FOR_ALL_ITERATIONS
        if is_cheap and (self._looks_up or any(x.computes for x in trends.values())):
            return 0
        if ahead > 2:
            self._turns.update(k for k, x in turns.items() if x <= ahead + 1)
        return ahead - 1 if self._walked < 2 * _MOST_ITERATIONS_WALKED else self._total and rest

    def _is_decided(self, loop: While) -> bool:
        return decision(self._variables[loop.condition]) is not None

    def _skip(self, iterations: int) -> None:
        """Skips these iterations, and walks one or two that stand for them."""
        trends, start = self._trends(), self._done
        counters = {k for k in trends if self._variables[k].info.is_scalar}
        trends = {k: x for k, x in trends.items() if k not in self._cyclic & counters}
        if not self._walked:
            self._variables.update({k: x.without_contents() for k, x in self._states[-1].items()})
        steps = {k: x.step[0] for k, x in trends.items() if k in counters and x.is_even and x.step}
        if isinstance(self._loop, For) and self._counted:
            steps[self._loop.counter] = self._counted.step
        shares = [0.5]
        if self._varies and iterations > 4 and not self._is_out_of_effort:
            shares = [_GAUSS_POINT, 1 - _GAUSS_POINT]
        outer = self._walk.weight
        for part, share in enumerate(shares):
            at = start + min(iterations - 1, math.floor(share * iterations))
            first, stop = (start + iterations * x // len(shares) for x in (part, part + 1))
            self._advance(trends, at)
            self._walk.weight = outer * (stop - first)
            self._scope.stretches.append(Stretch(range(first - at, stop - at), steps))
            if isinstance(self._loop, While):
                self._scope.body(self._loop.test)
            self._iteration()
            self._scope.stretches.pop()
        self._walk.weight = outer
        self._advance(trends, start + iterations)
        self._states, self._margins = [], []
        self._remember()

    def _advance(self, trends: Mapping[str, Trend], iteration: int) -> None:
        for name, trend in trends.items():
            self._variables[name] = trend.after(self._variables[name], iteration - self._done)
        self._done = iteration

    def _doubt_results(self) -> None:
        """Marks what the loop writes as guessed, since it may have ended in any iteration."""
        for name in self._loop.usage.writes & self._variables.keys():
            self._variables[name] = self._variables[name].doubted(Doubt.GUESSED)
