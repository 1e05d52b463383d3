"""The values that a `for` loop counts through, as `ops.language.loops` defines them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.code import LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type

LARGEST_BOUND = 2**60
"""Below this, no arithmetic on bounds can overflow."""


class Counting(NamedTuple):
    first: Number
    step: Number
    """Of the same type as `first`."""
    iterations: Index
    ends: tuple[Index, Index] | None
    """No value of an integer counter lies outside these."""

    @property
    def state(self) -> tuple[Number, ...]:
        """The fields of a LoopRange."""
        return self.first, self.step, numbers.whole(self.iterations, (0, 0))

    def counter(self, code: LoopCode, iteration: str) -> Number:
        first, step = self.first, self.step
        if self.ends:
            # It gets a register of its own, whose bounds are then the loop's.
            moved = code.multiply(iteration, numbers.integer(code, step))
            register = code.value(f"add i64 {first.register}, {moved}")
            code.between(register, *self.ends)
        else:
            count = code.value(f"sitofp i64 {iteration} to double")
            moved = code.value(f"fmul double {count}, {step.register}")
            register = code.value(f"fadd double {first.register}, {moved}")
        later = first.samples[1] + step.samples[1] * code.fresh_offset()
        return Number(first.type, (register,), (first.samples[0], later))


def counting_of(code: LoopCode, bounds: Sequence[Number]) -> Counting:
    """The range of an inner loop, whose step must be an integer."""
    first, last, *given = [_bound(code, bound) for bound in bounds]
    if given:
        (step,) = given
        if bounds[2].samples[0] % 1 or step == 0:
            raise UnsupportedError
        if isinstance(step, str):
            whole = code.value(f"sitofp i64 {step} to double")
            code.guard(code.value(f"fcmp oeq double {whole}, {numbers.double(code, bounds[2])}"))
            code.guard(code.value(f"icmp ne i64 {step}, 0"))
    elif (rises := code.is_at_most(first, last)) or code.is_at_most(last, first, 1):
        step = 1 if rises else -1
    else:
        step = code.select("i64", code.value(f"icmp sle i64 {first}, {last}"), 1, -1)
    if isinstance(step, int):
        ends = (first, last) if step > 0 else (last, first)
        span = code.add(code.subtract(*ends[::-1]), abs(step))
        iterations = code.quotient(code.maximum(span, 0), abs(step))
    else:
        ends = min(code.least(first), code.least(last)), max(code.most(first), code.most(last))
        # One step more keeps the dividend's sign that of the step, unless there are no iterations.
        span = code.add(code.subtract(last, first), step)
        iterations = code.value(f"{'sdiv' if given else 'mul'} i64 {span}, {step}")
        code.assume_at_most(iterations, code.most(ends[1]) - code.least(ends[0]) + 1)
    step_samples = bounds[2].samples if given else (1, 1)
    return Counting(
        _integer(first, bounds[0].samples), _integer(step, step_samples), iterations, ends
    )


def _bound(code: LoopCode, bound: Number) -> Index:
    whole = numbers.integer(code, bound)
    is_exact = bound.type is Type.INTEGER or (bound.is_constant and isinstance(whole, int))
    if not (is_exact and max(-code.least(whole), code.most(whole)) < LARGEST_BOUND):
        code.guard(numbers.is_below(code, numbers.double(code, bound), LARGEST_BOUND))
    return code.between(whole, -LARGEST_BOUND, LARGEST_BOUND)


def _integer(value: Index, samples: numbers.Samples) -> Number:
    first, second = (int(x) if math.isfinite(x) else 0 for x in samples)
    return numbers.whole(value, (first, second))
