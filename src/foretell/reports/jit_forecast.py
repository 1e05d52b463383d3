"""Forecasts a call of a jitted function, and the same steps without `jit`."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.cost.machine import Machine
from foretell.execution.executable import Executable
from foretell.execution.prepared import native_price
from foretell.execution.steady_calls import CALLS_TO_ENTER
from foretell.forecast.assumptions import Assumption
from foretell.forecast.calling import Calling
from foretell.forecast.program import Forecast, forecast
from foretell.forecast.tally import Tally
from foretell.forecast.without_jit import numpy_tally, shared_out
from foretell.ops.planning.python_steps import PYTHON_STEP
from foretell.optimizer.deferred import ARRAY_FUSION, FUSION, SPARSE_FUSION
from foretell.planner.pipeline import Compiled
from foretell.reports.summary.jit_call import JitCall
from foretell.runtime.instructions import Instruction

_CALLS_TO_ENTER_NATIVE_CODE = 6
_HOPS_IN_A_TRACED_STEP = 2
"""Tracing one step takes as long as planning this many hops."""


def as_it_runs(program: Executable, call: JitCall) -> Executable:
    """The program with the settings that the call really uses. A native function has no fused
    kernels, and all its loops are native."""
    settings = program.settings
    if call.is_all_in_numpy:
        settings = settings.replace(optimize=False)
    elif call.is_native:
        kernels = [x.name for x in (FUSION, SPARSE_FUSION, ARRAY_FUSION)]
        settings = settings.replace(fusion="always", disable=settings.disable.union(kernels))
    return Executable(program.program, settings, program.machine, in_process=True)


def with_and_without_jit(
    program: Executable,
    compiled: Compiled,
    machine: Machine,
    assumptions: Sequence[Assumption],
    call: JitCall,
) -> tuple[Forecast, Tally]:
    plain = numpy_tally(program.program, compiled.inputs, machine, assumptions)
    prices = shared_out(plain, compiled.plan)
    # If no plan runs, Python's steps may be all of the time, so they must count as without `jit`.
    is_plain = call.is_all_in_numpy and not any(x.is_unknown for x in call.python_steps)

    def price(step: Instruction) -> float | None:
        if step.opcode == PYTHON_STEP.name:
            return machine.scalar_call_seconds * is_plain
        span = step.origin.span
        return prices.get(span) if call.leaves_to_numpy(span) else None

    whole = native_price(compiled, program.settings, machine) if call.is_native else None
    calling = Calling(call.calls, whole and whole.compile_seconds, call.lent, price)
    expected = forecast(compiled, program.settings, machine, assumptions, calling)
    tracing = call.traced_steps * _HOPS_IN_A_TRACED_STEP * machine.planning_seconds
    calls = _CALLS_TO_ENTER_NATIVE_CODE if call.is_native else CALLS_TO_ENTER
    entering = calls * machine.matrix_call_seconds * (not call.is_all_in_numpy)
    startup = expected.startup._replace(seconds=expected.startup.seconds + tracing)
    return _delayed(expected, tracing + entering)._replace(startup=startup), plain


def _delayed(expected: Forecast, seconds: float) -> Forecast:
    totals = ("seconds", "seconds_low", "seconds_high")
    known = {x: total + seconds for x in totals if (total := getattr(expected, x)) is not None}
    return expected._replace(**known)
