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
    trips: str

    @property
    def state(self) -> tuple[Number, ...]:
        """The fields of a LoopRange."""
        return self.first, self.step, Number(Type.INTEGER, (self.trips,), (0, 0))

    def counter(self, code: LoopCode, trip: str) -> Number:
        first, step = self.first, self.step
        if first.type is Type.INTEGER:
            moved = code.multiply(trip, numbers.integer(code, step))
            register = str(code.add(first.register, moved))
        else:
            count = code.value(f"sitofp i64 {trip} to double")
            moved = code.value(f"fmul double {count}, {step.register}")
            register = code.value(f"fadd double {first.register}, {moved}")
        later = first.samples[1] + step.samples[1] * code.fresh_offset()
        return Number(first.type, (register,), (first.samples[0], later))


def counting_of(code: LoopCode, bounds: Sequence[Number]) -> Counting:
    """For a loop inside the nest, whose step must be whole."""
    first, last, *given = [_bound(code, bound) for bound in bounds]
    if given:
        (step,) = given
        if bounds[2].samples[0] % 1:
            raise UnsupportedError
        whole = code.value(f"sitofp i64 {step} to double")
        code.guard(code.value(f"fcmp oeq double {whole}, {numbers.double(code, bounds[2])}"))
        code.guard(code.value(f"icmp ne i64 {step}, 0"))
        # One step more keeps the dividend's sign that of the step, unless there are no trips.
        span = code.add(code.value(f"sub i64 {last}, {first}"), step)
        trips = code.value(f"sdiv i64 {span}, {step or 1}")
    elif isinstance(first, int) and isinstance(last, int):
        step, trips = (1 if first <= last else -1), str(abs(last - first) + 1)
    else:
        step = code.select("i64", code.value(f"icmp sle i64 {first}, {last}"), 1, -1)
        span = code.multiply(code.value(f"sub i64 {last}, {first}"), step)
        trips = str(code.add(span, 1))
    step_samples = bounds[2].samples if given else (1, 1)
    return Counting(_integer(first, bounds[0].samples), _integer(step, step_samples), trips)


def _bound(code: LoopCode, bound: Number) -> Index:
    if not (bound.is_constant and abs(bound.samples[0]) < LARGEST_BOUND):
        code.guard(numbers.is_below(code, numbers.double(code, bound), LARGEST_BOUND))
    return numbers.integer(code, bound)


def _integer(value: Index, samples: numbers.Samples) -> Number:
    if isinstance(value, int):
        return numbers.constant(value)
    first, second = (int(x) if math.isfinite(x) else 0 for x in samples)
    return Number(Type.INTEGER, (value,), (first, second))
