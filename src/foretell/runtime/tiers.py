"""Runs a loop natively where that pays and is possible, and else in the ordinary way.

No choice here depends on the clock: seconds are the optimizer's estimates, times the iterations
counted.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from foretell.ir.blocks import Block, Body, For, If, Native, While, all_blocks
from foretell.ops.language.loops import LoopRange
from foretell.runtime.backend import Backend, NativeLoop, Outcome
from foretell.runtime.block_code import Action, Variables
from foretell.runtime.native_loops import CALL_SECONDS

_MOST_VERSIONS = 8
_MOST_SETBACKS = 12
_BACK_OFF = 3
_NEVER = Native(gain=1.0, compiling=0.0, due=math.inf)


class TieredLoop:
    """A loop that may be compiled. If a parfor's workers race, they only waste a compilation."""

    def __init__(
        self,
        loop: For | While,
        backend: Backend,
        action_for: Callable[[Body], Action],
        loop_for: Callable[[For | While], TieredLoop],
    ) -> None:
        self._loop = loop
        self._backend = backend
        self._action_for = action_for
        self._loop_for = loop_for
        self._body = action_for(loop.body)
        self._test = action_for(loop.test if isinstance(loop, While) else ())
        # `_due` is the time that ordinary iterations may yet waste before compiling is worth a try.
        self._gain, self._compiling, self._due = loop.native or _NEVER
        self._versions: list[NativeLoop] = []
        self._profit = 0.0
        self._setbacks = 0
        self._ordinary_iterations = 0
        self._wasted = 0.0
        inner = all_blocks(tuple([block for body in loop.bodies for block in body]))
        self._inner = [loop_for(x) for x in inner if isinstance(x, For | While) and x.native]
        self._at_once = self._due == 0
        if self._at_once:
            backend.expect_loop(loop)

    def run(self, variables: Variables, counted: LoopRange | None, iteration: int = 0) -> int:
        """Runs from `iteration` on, and returns the total number of iterations. `counted` is None
        for a `while` loop. Dead variables are not removed."""
        ended = False
        while not (ended or (counted and iteration >= counted.iterations)):
            left = math.inf if counted is None else counted.iterations - iteration
            is_short = left * self._gain < CALL_SECONDS and not self._at_once
            version = None if is_short else self._version(variables, counted, left)
            if version is None:
                wait = self._due / self._gain if self._due > 0 else 1
                if self._inner:  # whose iterations show what an iteration of this loop is worth
                    wait = min(wait, self._ordinary_iterations + 1)
                wasted_inside = self._wasted_inside()
                ran, ended = self._ordinary(
                    variables, counted, iteration, left if is_short else min(left, wait)
                )
                if ran and not is_short:
                    self._learn(ran, self._wasted_inside() - wasted_inside)
                iteration += ran
                continue
            outcome = version(variables, counted, iteration)
            # Native code counts the iterations of a `while` loop from where it took over.
            reached = outcome.progress[self._loop][1] + (iteration if counted is None else 0)
            self._account(version, reached - iteration, outcome)
            ended = outcome.block is None or self.finish_iteration(variables, outcome)
            iteration = reached + (not ended)
        return iteration

    @property
    def is_compiled(self) -> bool:
        return bool(self._versions)

    def finish_iteration(self, variables: Variables, outcome: Outcome) -> bool:
        """Finishes the iteration that native code left. Returns whether a `while` loop ended."""
        loop = self._loop
        if isinstance(loop, While) and self._resume(loop.test, variables, outcome):
            if not variables[loop.condition]:
                return True
            self._body(variables)
        else:
            self._resume(loop.body, variables, outcome)
        return False

    def _ordinary(
        self, variables: Variables, counted: LoopRange | None, iteration: int, most: float
    ) -> tuple[int, bool]:
        loop, test, body = self._loop, self._test, self._body
        if isinstance(loop, For):
            assert counted is not None
            counter, count = loop.counter, math.ceil(most)
            for value in counted.values(iteration, iteration + count):
                variables[counter] = value
                body(variables)
            variables.pop(counter, None)
            return count, False
        condition, count = loop.condition, 0
        while count < most:
            test(variables)
            if not variables[condition]:
                return count, True
            body(variables)
            count += 1
        return count, False

    # Choosing

    def _wasted_inside(self) -> float:
        return sum([inner._wasted for inner in self._inner])

    def _learn(self, iterations: int, wasted_inside: float) -> None:
        self._ordinary_iterations += iterations
        self._wasted += iterations * self._gain
        self._gain = max(self._gain, wasted_inside / iterations)
        self._due -= iterations * self._gain

    def _version(
        self, variables: Variables, counted: LoopRange | None, left: float
    ) -> NativeLoop | None:
        if counted is None:
            assert isinstance(self._loop, While)
            variables.pop(self._loop.condition, None)
        for version in self._versions:
            if version.accepts(variables, counted):
                return version
        foreseen = left * self._gain if counted and not self._setbacks else 0.0
        if self._due > foreseen:
            return None
        made = self._backend.prepare_loop(self._loop, variables, counted, not self._setbacks)
        if made is None or not made.accepts(variables, counted):
            self._set_back()
            return None
        self._versions = [made, *self._versions[: _MOST_VERSIONS - 1]]
        self._due, self._profit = self._compiling * len(self._versions), 0.0
        return made

    def _account(self, version: NativeLoop, iterations: int, outcome: Outcome) -> None:
        """Drops code that keeps exiting before it has saved any time."""
        calls = 1 if outcome.block is None else 2
        saved = iterations * self._gain - calls * CALL_SECONDS
        self._profit = min(self._profit + saved, self._compiling)
        if self._profit < -self._compiling / 8:
            self._versions = [other for other in self._versions if other is not version]
            self._setbacks += 1
            self._set_back()

    def _set_back(self) -> None:
        # After a single iteration, types and shapes have often settled.
        self._due = self._compiling * _BACK_OFF**self._setbacks if self._setbacks else self._gain
        self._setbacks += 1
        if self._setbacks > _MOST_SETBACKS:
            self._due = math.inf

    # Resuming in the middle of a nest

    def _resume(self, body: Body, variables: Variables, outcome: Outcome) -> bool:
        """Runs the rest of `body`, if native code exited somewhere in it."""
        for at, block in enumerate(body):
            if any(inner is outcome.block for inner in all_blocks((block,))):
                self._resume_block(block, variables, outcome)
                self._action_for(body[at + 1 :])(variables)
                return True
        return False

    def _resume_block(self, block: Block, variables: Variables, outcome: Outcome) -> None:
        if block is outcome.block:
            self._action_for((block,))(variables)
            return
        if isinstance(block, If):
            if not self._resume(block.then, variables, outcome):
                self._resume(block.otherwise, variables, outcome)
        else:
            assert isinstance(block, For | While)
            inner, (counted, iteration) = self._loop_for(block), outcome.progress[block]
            if not inner.finish_iteration(variables, outcome):
                inner.run(variables, counted, iteration + 1)
        for name in (*block.dead, *([block.counter] if isinstance(block, For) else [])):
            variables.pop(name, None)
