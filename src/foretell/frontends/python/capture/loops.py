"""Captures a loop by tracing one iteration into the IR, or else unrolls it by tracing them all."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import count
from typing import Any, NoReturn

import numpy as np

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply
from foretell.frontends.arrays.nodes import (
    CARRIED,
    NUMBER,
    PARAMETER,
    Control,
    Node,
    Subgraph,
    as_scalar,
    next_serial,
    opened,
)
from foretell.frontends.arrays.terms import INT, Affine, Term
from foretell.frontends.python.capture import joins
from foretell.frontends.python.capture.branches import condition
from foretell.frontends.python.capture.counting import Counted, as_counted
from foretell.frontends.python.capture.loop_state import LoopState
from foretell.frontends.python.capture.regions import Region
from foretell.frontends.python.capture.variables import Variables
from foretell.frontends.python.hints import Retrace
from foretell.frontends.python.source.control_flow import STOPS
from foretell.frontends.python.trace import ITERATIONS_IN_A_STEP, NEEDS_A_VALUE, OpenLoop, Trace
from foretell.ir.hops import LITERAL

_GUESSED_ITERATIONS = 100
_MOST_ITERATIONS_ON_A_LIST = 32
"""A short loop on a list is unrolled, so that any code can use the list."""
_MOST_ITERATIONS_ON_CONSTANTS = 4096
"""A loop on constants is unrolled, so that its result can be a length or a key."""
_MOST_ITERATIONS_UNROLLED, _MOST_STEPS_UNROLLED, _LEAST_ELEMENTS_UNROLLED = 8, 160, 4096
"""A short loop over large arrays is unrolled, so that its iterations can fuse into one pass."""


class Loop:
    def __init__(self, trace: Trace, variables: Variables, key: Hashable) -> None:
        self._trace, self._variables, self._key = trace, variables, key
        self.values: list[Any] = []
        """What the rewritten code sets the variables to."""
        self._is_captured, self._first_serial = False, next_serial()
        self._tests: list[Node] = []
        self._steps_before, self._arrays_before = trace.steps, trace.array_steps

    def end(self) -> None:
        self._trace.end_loop()
        if not self._is_captured:
            self.values = self._variables.read()

    def _begin(self, iterations: float, *, by_default: bool = True) -> None:
        trace = self._trace
        self._is_captured = trace.hints.captures_any and trace.hints.captured.get(
            self._key, by_default
        )
        is_while = isinstance(self, WhileLoop)
        trace.open_loops.append(
            OpenLoop(self._key, self._is_captured, iterations, trace.steps, is_while)
        )

    def _is_on_constants(self, state: LoopState, body: Region) -> bool:
        if self._trace.array_steps > self._arrays_before or body.adopted:
            return False
        pending, seen = [*state.firsts, *state.results, *self._tests], set()
        while pending:
            if (node := pending.pop()).op not in (NUMBER, LITERAL) and node not in seen:
                if node.serial < self._first_serial or node.op == PARAMETER:
                    return False
                seen.add(node)
                pending += node.inputs
        return True

    def _prefer_python(self) -> None:
        """Asks for a retrace with this loop unrolled, unless it already has a hint."""
        hints = self._trace.hints
        if self._key not in hints.captured:
            hints.captured[self._key], self._trace.is_outdated = False, True

    def _in_python(self, items: Iterable[Any]) -> Iterator[Any]:
        """Unrolls the loop. No further item is fetched once the loop is certain to have ended."""
        for item in items:
            self._trace.count_iteration()
            self.values = self._variables.read()
            yield item
            if (
                dict(zip(self._variables.names, self._variables.read(), strict=True)).get(STOPS)
                is True
            ):
                return

    def _finish(self, state: LoopState, values: list[Any]) -> None:
        self.values = values
        if state.gives_numbers:
            self._trace.ended_loops.append(self._key)


class ForLoop(Loop):
    def __init__(self, trace: Trace, variables: Variables, key: Hashable, source: Any) -> None:
        super().__init__(trace, variables, key)
        self._source, self._counted = source, as_counted(source)

    def iterations(self) -> Iterator[Any]:
        known = self._counted.known if self._counted else None
        if self._counted is None or (known is not None and len(known) < 2):
            self._trace.open_loops.append(OpenLoop(None, False, 0, 0))
            return self._in_python(self._source)
        is_short = known is not None and len(known) <= _MOST_ITERATIONS_ON_A_LIST
        is_on_lists = any(type(x) is list for x in self._variables.growing().values())
        self._begin(len(known) if known else math.inf, by_default=not (is_short and is_on_lists))
        if self._is_captured:
            return self._captured(self._counted)
        self._trace.count_step(len(known or ()) // ITERATIONS_IN_A_STEP)
        return self._in_python(self._counted)

    def _captured(self, counted: Counted) -> Iterator[Any]:
        trace, known = self._trace, counted.known
        period = trace.hints.periods.get(self._key, 1) if known else 1
        if known and len(known) < period:
            yield from self._in_python(counted)
            self.values = self._variables.read()
            return
        whole = known and known[: len(known) - len(known) % period : period]
        ends = (
            (whole.start, whole[-1] + whole.step // abs(whole.step))
            if whole
            else (counted.start, counted.stop)
        )
        first, stop = (self._number(x) for x in ends)
        step, sign = counted.step * period, 1 if counted.step > 0 else -1
        last = apply(np.subtract, stop, sign)
        low, high = (first, last)[::sign]
        counter = Term(
            Node(CARRIED),
            (),
            INT,
            weak=True,
            limits=(low.bounds[0], max(low.bounds[0], high.bounds[1])),
        )
        counter = counter._replace(affine=Affine(counter.node, 1, 0))

        span = counter.bounds[1] - counter.bounds[0]
        iterations = len(whole) if whole else min(span / abs(2 * step) + 1, _GUESSED_ITERATIONS)
        elements_before, controls_before, weight = trace.elements, len(trace.controls), trace.weight
        state = LoopState(trace, self._variables, self._key, may_swap=bool(known) and period == 1)
        body = Region(trace, state.mentioned, iterations=iterations)
        body.most_iterations = len(whole) if whole else span // abs(step) + 1
        body.has_exact_iterations = bool(whole) and STOPS not in self._variables.names
        self.values = state.at_the_head()
        for iteration in range(period):
            number = apply(np.add, counter, iteration * counted.step) if iteration else counter
            yield counted.item(trace.traced(Array(number), int))
            self.values = self._variables.read()
        state.end_iteration(body)

        if known and len(trace.controls) == controls_before:
            steps = max(1, trace.steps - self._steps_before)
            elements = (trace.elements - elements_before) / (weight * iterations * steps)
            if _is_better_unrolled(len(known), steps, elements, self._is_on_constants(state, body)):
                self._prefer_python()

        if state.stopped is None:
            control = Control(
                "for", (counter.node, *state.heads), (Subgraph(body.scopes[0], state.results),)
            )
            inputs = [first.node, last.node, term_of(step).node, *state.firsts]
        else:
            control, inputs = (
                _until_stopped(body, state, counter, last, step),
                [*state.firsts, first.node],
            )
        self._finish(state, state.outcomes(body, control, inputs, runs=bool(known)))
        for left_over in known[len(known) - len(known) % period :] if known else ():
            yield counted.item(left_over)
            self.values = self._variables.read()

    def _number(self, end: Any) -> Term:
        path = joins.path_of(self._trace, end)
        assert isinstance(path, joins.PathValue)
        assert path.term is not None
        return path.term


def _is_better_unrolled(
    iterations: int, steps: int, elements: float, is_on_constants: bool
) -> bool:
    """`steps` is the number in one iteration, and `elements` the number in one step."""
    if is_on_constants:
        return iterations <= _MOST_ITERATIONS_ON_CONSTANTS
    is_short = (
        iterations <= _MOST_ITERATIONS_UNROLLED and iterations * steps <= _MOST_STEPS_UNROLLED
    )
    return is_short and elements >= _LEAST_ELEMENTS_UNROLLED


def _until_stopped(body: Region, state: LoopState, counter: Term, last: Term, step: int) -> Control:
    """A `for` loop that may end early, as a `while` loop with its counter as the last variable."""
    assert state.stopped is not None
    with opened(body.scopes[0]):
        following = apply(np.add, counter, step).node
    with opened(body.spare_scope()):
        is_within = apply(np.less_equal if step > 0 else np.greater_equal, counter, last)
        goes_on = apply(np.logical_and, is_within, apply(np.logical_not, state.stopped))
    regions = (
        Subgraph(body.scopes[1], (goes_on.node,)),
        Subgraph(body.scopes[0], (*state.results, following)),
    )
    return Control("while", (*state.heads, counter.node), regions)


class WhileLoop(Loop):
    def iterations(self) -> Iterator[None]:
        self._begin(_MOST_ITERATIONS_UNROLLED)
        return (
            self._captured() if self._is_captured else self._in_python(self._counted_iterations())
        )

    def _counted_iterations(self) -> Iterator[None]:
        for iteration in count(1):
            self._trace.count_step(iteration % ITERATIONS_IN_A_STEP == 0)
            yield None

    def holds(self, test: Any) -> bool:
        holds = condition(self._trace, test)
        if not self._is_captured:
            return holds if isinstance(holds, bool) else self._needs_a_value()
        if holds is False:
            self._trace.stop("a loop never runs")
        self._holds = term_of(holds)
        self._tests.append(self._holds.node)
        self._body.next_scope()
        self._state.move_to(self._body.scopes[-1])
        return True

    def _needs_a_value(self) -> NoReturn:
        if self._trace.hints.switch(self._key, was_captured=False):
            raise Retrace
        self._trace.stop(NEEDS_A_VALUE)

    def _captured(self) -> Iterator[None]:
        state = self._state = LoopState(self._trace, self._variables, self._key, may_swap=False)
        body = self._body = Region(self._trace, state.mentioned, iterations=_GUESSED_ITERATIONS)
        body.is_a_test = True
        self.values = state.at_the_head()
        yield None
        state.end_iteration(body)
        if self._is_on_constants(state, body):
            self._prefer_python()
        with opened(body.scopes[0]):
            holds = self._holds
            if state.stopped is not None:
                holds = apply(np.logical_and, holds, apply(np.logical_not, state.stopped))
        regions = (
            Subgraph(body.scopes[0], (as_scalar(holds.node),)),
            Subgraph(body.scopes[1], state.results),
        )
        control = Control("while", tuple(state.heads), regions)
        runs = self._holds.constant is not None
        self._finish(state, state.outcomes(body, control, state.firsts, runs=runs))
