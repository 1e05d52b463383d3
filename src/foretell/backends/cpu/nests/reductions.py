"""The running state of a reduction or a scan, with a value for each lane."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from foretell.backends.cpu.assembly import Assembly, Variable
from foretell.backends.cpu.exp_log import log
from foretell.backends.cpu.lanes import bits_of
from foretell.backends.cpu.libm import through_libm
from foretell.backends.cpu.nests.vectors import (
    PART_OF,
    Numbers,
    Vector,
    chosen,
    constant,
    from_parts,
)
from foretell.kernels.loops.functions import identity_of, kind_of
from foretell.kernels.loops.nest import Summing, Value

Join = Callable[[Numbers, Numbers], Numbers]

ITERATIONS_IN_A_RUN = 16
"""A sum of floats adds this many terms without compensation, as NumPy's does."""
_FRACTION_BITS = 52
_LARGEST_FACTOR = 2.0**1020
"""Its product with a fraction is a normal number, and so is that of its reciprocal."""
_NEAR_ONE = 2.0**-7
_LANES_TESTED = 8


class Reduction:
    """A reduction by an associative and commutative function."""

    def __init__(self, code: Assembly, function: str, dtype: str, lanes: int, join: Join) -> None:
        self._function, self._join, self.lanes = function, join, lanes
        self._parts = 1 + (dtype in PART_OF)
        self._start = self._starting(
            Vector.constant(code, PART_OF.get(dtype, dtype), lanes, identity_of(function, dtype)),
            self._parts,
        )
        self.variables = [Variable(x.type, x.register) for x in self._start]

    def _starting(self, identity: Vector, parts: int) -> list[Vector]:
        return [identity] * parts

    @property
    def _state(self) -> list[Vector]:
        return [x.named(y.register) for x, y in zip(self._start, self.variables, strict=True)]

    def _set(self, state: Sequence[Vector]) -> None:
        for variable, vector in zip(self.variables, state, strict=False):
            variable.register = vector.register

    def _joined(self, old: Sequence[Vector], new: Sequence[Vector]) -> list[Vector]:
        return [*self._join(from_parts(old[: self._parts]), from_parts(new)).parts]

    def add(self, inputs: Sequence[Numbers], mask: Vector | None) -> None:
        """Adds an iteration. Inputs may have fewer lanes: one to broadcast, or the mask's."""
        old = self._state
        new = self._joined(old, [self._widened(part) for x in inputs for part in x.parts])
        self._set(new if mask is None else [*map(mask.select, new, old)])

    def _widened(self, x: Vector) -> Vector:
        if x.count == 1:
            return x.spread(self.lanes)
        return x.shuffled([lane % x.count for lane in range(self.lanes)])

    def result(self, *, joins_lanes: bool) -> Numbers:
        state = self._final()
        while joins_lanes and (count := state[0].count) > 1:
            halves = range(count // 2), range(count // 2, count)
            state = self._of_lanes(*[[x.shuffled(half) for x in state] for half in halves])
        return self._given(state)

    def _final(self) -> list[Vector]:
        return self._state

    def _of_lanes(self, low: Sequence[Vector], high: Sequence[Vector]) -> list[Vector]:
        return self._joined(low, high)

    def _given(self, state: Sequence[Vector]) -> Numbers:
        return from_parts(state)


class Sum(Reduction):
    """A compensated sum of floats. It keeps this run's sum, the total, and the rounding error."""

    _has_one_run = False

    def _starting(self, identity: Vector, parts: int) -> list[Vector]:
        return [identity] * 3 * parts

    def _thirds(self) -> Any:
        state, parts = self._state, len(self._start) // 3
        return zip(state[:parts], state[parts:-parts], state[-parts:], strict=True)

    def end_run(self, *, is_only: bool = False) -> None:
        """Adds the run to the total. Called at least every ITERATIONS_IN_A_RUN iterations."""
        self._has_one_run = is_only
        if is_only:
            return
        updated = []
        for run, total, lost in self._thirds():
            new = total + run
            from_run = new - total
            updated.append(
                (run.like(0), new, lost + ((total - (new - from_run)) + (run - from_run)))
            )
        self._set([x for third in zip(*updated, strict=True) for x in third])

    def _final(self) -> list[Vector]:
        if self._has_one_run:
            return [run for run, _, _ in self._thirds()]
        return [(abs(x) < math.inf).select(x + lost, x) for _, x, lost in self._thirds()]


class SumOfLogs(Reduction):
    """A sum of float64 logarithms, as the logarithm of a product: a sixth of the work.

    It keeps the product as a fraction and an exponent, so that it cannot overflow. Each
    multiplication rounds once, which would swamp the logarithm of a number near 1, so vectors that
    begin with only such numbers take real logarithms. The third part of its state sums those.
    """

    def _starting(self, identity: Vector, parts: int) -> list[Vector]:
        return [identity.like(1), Vector.constant(identity.code, "int64", self.lanes, 0), identity]

    def add(self, inputs: Sequence[Numbers], mask: Vector | None) -> None:
        x, (fraction, exponent, logs) = self._widened(inputs[0].parts[0]), self._state
        x, code = x if mask is None else mask.select(x, 1), x.code
        is_in_range = ((x >= 1 / _LARGEST_FACTOR) & (x <= _LARGEST_FACTOR)).all()
        is_near_one = (abs(x.shuffled(range(min(x.count, _LANES_TESTED))) - 1) <= _NEAR_ONE).all()
        is_ordinary = code.value(f"select i1 {is_near_one}, i1 false, i1 {is_in_range}")
        before, (odd, end) = code.block, code.labels("logs.odd", "logs.end")
        code.branch(is_ordinary, end, odd)
        code.start_block(odd)
        more = logs + x.through(log)
        code.jump(end)
        code.start_block(end)
        x, logs = (
            a.derive(f"phi {a.type} [{a.register}, %{before}], [{b.register}, %{odd}]")
            for a, b in ((x, x.like(1)), (logs, more))
        )
        bits = (x * fraction).viewed("int64")
        fraction = ((bits & (2**_FRACTION_BITS - 1)) | bits_of(1.0)).viewed("float64")
        self._set([fraction, exponent + ((bits - bits_of(1.0)) >> _FRACTION_BITS), logs])

    def _of_lanes(self, low: Sequence[Vector], high: Sequence[Vector]) -> list[Vector]:
        return [low[0] * high[0], low[1] + high[1], low[2] + high[2]]

    def _given(self, state: Sequence[Vector]) -> Numbers:
        fraction, exponent, logs = state
        powers = exponent.converted("sitofp", "float64") * math.log(2)
        total: Vector = powers + fraction.through(partial(through_libm, "log")) + logs
        return total


class ArgExtreme(Reduction):
    """An argmin or argmax: the first position of the extreme, or of a NaN."""

    def _starting(self, identity: Vector, parts: int) -> list[Vector]:
        return [identity, Vector.constant(identity.code, "int64", identity.count, 0)]

    def _beats(self, x: Vector, y: Vector) -> Any:
        beats = (operator.gt if self._function == "argmax" else operator.lt)(x, y)
        return beats | (x.is_nan() & ~y.is_nan()) if x.kind == "f" else beats

    def _joined(self, old: Sequence[Vector], new: Sequence[Vector]) -> list[Vector]:
        return [*map(self._beats(new[0], old[0]).select, new, old)]

    def result(self, *, joins_lanes: bool) -> Numbers:
        """Across lanes, it finds the extreme first, and then the least position that has it."""
        extremes, positions = self._state
        if not joins_lanes:
            return positions
        best = _across(extremes, lambda x, y: self._beats(x, y).select(x, y)).spread(self.lanes)
        has_it = extremes.equals(best)
        has_it = has_it | extremes.is_nan() if best.kind == "f" else has_it
        return _across(has_it.select(positions, 2**63 - 1), lambda x, y: x.intrinsic("smin", y))


def _across(x: Vector, join: Callable[[Vector, Vector], Vector]) -> Vector:
    """Reduces across lanes. Each step keeps the whole vector, as masks of few lanes are slow."""
    half = x.count
    while half := half // 2:
        x = join(x, x.shuffled([lane ^ half for lane in range(x.count)]))
    return x.shuffled([0])


class Scan:
    """The state of a scan: the latest value of each line."""

    def __init__(self, code: Assembly, dtype: str, lanes: int, join: Join) -> None:
        self._join = join
        self._start = constant(code, dtype, lanes, 0).parts
        self.variables = [Variable(x.type, x.register) for x in self._start]

    def advanced(self, element: Numbers, position: Vector) -> Numbers:
        last = [x.named(y.register) for x, y in zip(self._start, self.variables, strict=True)]
        new = chosen(position.equals(0), element, self._join(from_parts(last), element))
        for variable, part in zip(self.variables, new.parts, strict=True):
            variable.register = part.register
        return new


def reduction_for(code: Assembly, value: Value, dtype: str, lanes: int, join: Join) -> Reduction:
    """The reduction that computes `value` from an input of `dtype`."""
    kind = ArgExtreme if value.function in ("argmin", "argmax") else Reduction
    if value.function == "add" and kind_of(dtype) in "fc":
        kind = {Summing.COMPENSATED: Sum, Summing.LOGS: SumOfLogs}.get(value.summing, Reduction)
    return kind(code, value.function, dtype, lanes, join)
