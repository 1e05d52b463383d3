"""A program that is prepared once and called many times, on inputs of the same sizes.

It is planned for one call, and again as its calls add up. No choice here depends on the clock.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.execution.executable import Executable
from foretell.execution.resources import has_compiler
from foretell.ir.blocks import BasicBlock
from foretell.ir.info import Info
from foretell.ops.values import ArrayValue, Value, is_array, is_dense
from foretell.optimizer.deferred import NATIVE_LOOPS
from foretell.optimizer.driver import PassContext
from foretell.optimizer.native_loops import Price, price_as_a_whole
from foretell.planner.pipeline import Compiled, compile_program
from foretell.runtime.instructions import CodeBlock, instructions_of
from foretell.settings import Settings, forces_blocks

if TYPE_CHECKING:
    from foretell.backends.cpu.loops.whole_program import NativeProgram

_SECONDS_BEFORE_REVIEW = 0.1
_SECONDS_AT_LAST_REVIEW = 30.0
_GROWTH_BETWEEN_REVIEWS = 4
_MOST_SECONDS_TO_COMPILE_AT_ONCE = 0.5
_MOST_SIDE_EXITS = 32
CALL_SECONDS = 2e-5
"""The time to enter the executor and to return its results."""
_PLANNING_SECONDS_PER_HOP = 2e-4


class Prepared:
    """Threads may share it. If they race, a call goes uncounted or a plan is made twice."""

    def __init__(self, executable: Executable, infos: Sequence[Info], calls: int = 1) -> None:
        self._executable = executable
        self._infos = infos
        self.native: NativeProgram | None = None
        """The whole program as one function, once compiling that pays."""
        self.expected_calls = calls
        """The number of calls that the current plan assumes."""
        self._calls = self._side_exits = 0
        self._next_review: float = 2
        self._next_plan = self._native_due = math.inf
        self._call_seconds: float | None = None
        self._plan()
        if executable.settings.fusion == "always":
            self.expect_many_calls()

    def __call__(self, *values: Value) -> Sequence[Value]:
        results = None
        if (native := self.native) and all(map(_fits, values, self._infos)):
            results = native(*[x.array if is_array(x) else x for x in values])
        if not results:
            return self.without_native_code(*values)
        return [
            ArrayValue(x) if wraps else x
            for x, wraps in zip(results, self._gives_arrays, strict=True)
        ]

    def without_native_code(self, *values: Value) -> Sequence[Value]:
        had_native_code = self.native is not None
        self._calls += 1
        if self._calls >= self._next_review:
            self._review()
        files = self._state[0].files
        if files and not all(fact.still_holds() for fact in files):
            self._plan()
        compiled, context = self._state
        if self._executable.settings.reuse or compiled.patches is not None:
            # Keys and traces belong to one run.
            context = self._executable.context_for(compiled, sys.stdout)
        main = compiled.plan.main
        outputs = context.run(compiled.plan, dict(zip(main.parameters, values, strict=True)))
        self._side_exits += had_native_code  # a call that failed is no reason to give it up
        if self._side_exits > _MOST_SIDE_EXITS:
            self.native = None
        return [outputs[name] for name in main.results]

    def is_small(self) -> bool:
        """Whether the program can be one native function that is quick to compile."""
        self._price()
        seconds = self._native_price and self._native_price.compile_seconds
        return bool(seconds and seconds <= _MOST_SECONDS_TO_COMPILE_AT_ONCE)

    def expect_many_calls(self) -> None:
        """Compiles a small program now, without waiting for its calls to show that this pays."""
        if self.is_small():
            self._compile_natively()

    def _plan(self) -> None:
        executable = self._executable
        compiled = executable.compiled_for(self._infos, self.expected_calls)
        self._state = compiled, executable.context_for(compiled, sys.stdout)

    def _price(self) -> None:
        if self._call_seconds is not None:
            return
        compiled, executable = self._state[0], self._executable
        machine, settings = executable.machine, executable.settings
        self._native_price = price = native_price(compiled, settings, machine)
        if price:
            loading = machine.kernel_compiler.seconds * (not has_compiler())
            self._native_due = (price.compile_seconds + loading) / price.gain
        self._call_seconds = seconds = call_seconds(compiled, machine)
        if settings.optimize and settings.fusion == "auto":
            self._next_plan = (_SECONDS_BEFORE_REVIEW + replanning_seconds(compiled)) / seconds

    def _review(self) -> None:
        self._price()
        if self._calls >= self._native_due:
            self._compile_natively()
        if self._calls >= self._next_plan and self.native is None and self._call_seconds:
            # What has been called this often is likely to be called more often still.
            self.expected_calls = _GROWTH_BETWEEN_REVIEWS * max(self._calls, self.expected_calls)
            is_last = self._calls * self._call_seconds > _SECONDS_AT_LAST_REVIEW
            self._next_plan = math.inf if is_last else self.expected_calls
            self._plan()
        self._next_review = min(self._next_plan, self._native_due)

    def _compile_natively(self) -> None:
        from foretell.backends.cpu.loops.whole_program import compile_whole

        self._native_due = math.inf
        compiled, executable = self._state[0], self._executable
        if any(step.fusion for step in instructions_of(compiled.plan)):
            unfused = executable.settings.replace(fusion="never")
            compiled = compile_program(
                executable.program, compiled.inputs, unfused, executable.machine
            )
        main = compiled.plan.main
        blocks = [x for x in compiled.plan.blocks() if isinstance(x, CodeBlock)]
        last = {name: x.info for block in blocks for name, x in block.stores}
        self._gives_arrays = [name in last and last[name].is_array for name in main.results]
        self.native = compile_whole(main, self._infos, self._state[1])


def _fits(value: Value, planned: Info) -> bool:
    """Whether a value has the planned shape and dtype. Native code reads memory unchecked."""
    if not planned.has_elements:
        return True
    if not (is_array(value) if planned.is_array else is_dense(value)):
        return False
    array = value.array if planned.is_array else value
    return bool(array.shape == planned.lengths and array.dtype == (planned.dtype or "float64"))


def call_seconds(compiled: Compiled, machine: Machine) -> float:
    """The estimated seconds of one call, for a program that was planned for one call."""
    code = [block for block in compiled.plan.blocks() if isinstance(block, CodeBlock)]
    seconds = CALL_SECONDS
    for block, planned in zip(code, compiled.blocks, strict=True):
        for step in block.instructions:
            estimate = instruction_estimate(machine, step)
            seconds += planned.runs * (
                estimate.seconds if estimate else machine.matrix_call_seconds
            )
    return seconds


def replanning_seconds(compiled: Compiled) -> float:
    return _PLANNING_SECONDS_PER_HOP * sum(len(block.hops) for block in compiled.blocks)


def native_price(compiled: Compiled, settings: Settings, machine: Machine) -> Price | None:
    """None if the program cannot be one native function, or would be slower as one."""
    if not settings.optimize or settings.verify or settings.fusion == "never":
        return None
    if NATIVE_LOOPS.name in settings.disable or compiled.files or forces_blocks(settings):
        return None
    if settings.reuse or compiled.patches is not None:
        return None
    unfused = iter(compiled.blocks)
    general = {x: next(unfused) for x in compiled.hops.blocks() if isinstance(x, BasicBlock)}
    body = compiled.hops.map_basic_blocks(general.__getitem__).main.body
    price = price_as_a_whole(body, PassContext(settings, machine, []))
    if price is None or price.gain + CALL_SECONDS <= 0:
        return None
    return price._replace(gain=price.gain + CALL_SECONDS)
