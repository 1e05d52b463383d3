"""Decides whether a plan is faster than NumPy, from estimates and never from the clock."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.execution.executable import Executable
from foretell.execution.prepared import Prepared
from foretell.execution.steady_calls import (
    CALLS_TO_ENTER,
    compiling_seconds,
    steady_seconds,
)
from foretell.forecast.plain_numpy import numpy_time
from foretell.ir.info import Info
from foretell.ops.structured.finding import has_structure, may_find_structure
from foretell.ops.work import Pace
from foretell.planner.pipeline import Compiled
from foretell.runtime.instructions import instructions_of

MANY_CALLS, FEW_CALLS = 1000, 50
"""The calls to expect of a jitted function: few if compiling for many would take too long."""
_MOST_SECONDS_TO_COMPILE = 0.5
_MOST_SHARE_OF_NUMPYS_TIME = 0.85
"""A plan must win by a margin, as estimates are rough and NumPy needs no compiling."""
_SHARE_SAVED_BY_STRUCTURE = 0.3
_MAKING_STRUCTURE = {"np.linalg.cholesky", "np.linalg.qr", "np.arange", "<gram>"}
"""Operators that suggest a triangular, banded or identity matrix, as from comparing positions."""
_LEAST_SECONDS_SAVED_BY_A_PART = 5e-5
_CALLS_TO_LEAVE_IT_TO_NUMPY = 6
_STEPS_TO_CONVERT_AN_ENTRY = 8
_STEPS_FOR_A_TERM = 1
_FAILURES_FORGIVEN, _MOST_FAILURES_COUNTED = 2, 12


class NoGain(Exception):
    """A plan would not be faster than NumPy."""


def prepared_for(executable: Executable, infos: Sequence[Info], *, at_once: bool) -> Prepared:
    """Prepares the plan. With `at_once` it is compiled now, and not once calls show that to pay."""
    prepared = _planned(executable, infos, at_once)
    if at_once:
        prepared.expect_many_calls()
    return prepared


def _planned(executable: Executable, infos: Sequence[Info], at_once: bool) -> Prepared:
    if not at_once:
        return Prepared(executable, infos)
    seconds = compiling_seconds(executable.compiled_for(infos, MANY_CALLS), executable.machine)
    calls = MANY_CALLS if seconds <= _MOST_SECONDS_TO_COMPILE else FEW_CALLS
    return Prepared(executable, infos, calls)


def prepared_if_quicker(
    executable: Executable,
    infos: Sequence[Info],
    overhead: float,
    *,
    at_once: bool,
    is_a_part: bool,
    given: Sequence[Any] = (),
) -> Prepared:
    """Prepares the plan, or raises NoGain. `overhead` is the seconds that a call of the plan takes
    over NumPy's, besides the steps. `given` are the arrays of this call."""
    machine = executable.machine
    inputs = dict(zip(executable.program.main.parameters, infos, strict=True))
    plain = numpy_time(executable.program, inputs, machine)
    allowed = plain.seconds * _MOST_SHARE_OF_NUMPYS_TIME - overhead
    allowed -= _LEAST_SECONDS_SAVED_BY_A_PART * is_a_part
    may_be_native = at_once and not is_a_part
    if allowed < (0 if may_be_native else CALLS_TO_ENTER * machine.matrix_call_seconds):
        raise NoGain
    prepared = _planned(executable, infos, at_once)
    compiled = executable.compiled_for(infos, MANY_CALLS)
    if at_once and prepared.is_small():
        leaving = _CALLS_TO_LEAVE_IT_TO_NUMPY * machine.matrix_call_seconds
        if steady_seconds(compiled, machine, plain, is_native=True) <= allowed + leaving:
            prepared.expect_many_calls()
    fits = not any(x.placement for x in instructions_of(compiled.plan))  # if not, NumPy may run out
    if prepared.native or not fits:
        return prepared
    allowed += _saved_by_structure(compiled, machine, given)
    if steady_seconds(compiled, machine, plain, is_native=False) > allowed:
        raise NoGain
    return prepared


def _saved_by_structure(compiled: Compiled, machine: Machine, given: Sequence[Any]) -> float:
    """The seconds that large solves and products may save, which their estimates leave out."""
    steps = [
        x
        for x in instructions_of(compiled.plan)
        if may_find_structure(x.opcode, [operand.info for operand in x.operands])
    ]
    made = {hop.op for block in compiled.blocks for hop in block.hops}
    if made.isdisjoint(_MAKING_STRUCTURE):
        opcodes = {x.opcode for x in steps}
        opcodes = {x for x in opcodes if any(has_structure(value, x) for value in given)}
        steps = [x for x in steps if x.opcode in opcodes]
    estimates = [instruction_estimate(machine, x) for x in steps]
    return _SHARE_SAVED_BY_STRUCTURE * sum(x.seconds for x in estimates if x)


def exchanging_seconds(machine: Machine, given: Sequence[Any], copied: Sequence[Any]) -> float:
    """The time to convert sparse inputs to CSR, and to write changed copies back."""
    entries = sum(x.size for x in given if getattr(x, "format", "csr") not in ("csr", "csc"))
    traffic = 4 * sum(x.nbytes for x in copied)
    converting: float = _STEPS_TO_CONVERT_AN_ENTRY * entries / machine.rate(Pace.IRREGULAR)
    return converting + traffic / machine.bandwidth(traffic, threaded=False)


def looping_seconds(machine: Machine, terms: float) -> float:
    """The time for the terms of products that NumPy computes without BLAS."""
    return _STEPS_FOR_A_TERM * terms / machine.rate(Pace.VECTOR)


class Failures:
    """Backs off from a plan that keeps failing at run time, as NumPy then redoes all its work. If
    threads race, a call is miscounted."""

    def __init__(self) -> None:
        self.in_a_row = self._calls_to_skip = 0

    def note(self) -> None:
        self.in_a_row = min(self.in_a_row + 1, _MOST_FAILURES_COUNTED)
        self._calls_to_skip = 2**self.in_a_row * (self.in_a_row > _FAILURES_FORGIVEN)

    def skips(self) -> bool:
        self._calls_to_skip -= 1
        return self._calls_to_skip >= 0
