"""Makes the `Plan` that `explain` returns."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, get_args

from foretell.cost.machine import Machine
from foretell.errors import UsageError
from foretell.execution.executable import Executable, no_calls
from foretell.forecast.assumptions import Assumption, parse_assumption
from foretell.forecast.program import Forecast, forecast
from foretell.forecast.tally import Tally
from foretell.ir.info import Info
from foretell.ops.values import Value
from foretell.planner.pipeline import Compiled
from foretell.reports import ProgramView
from foretell.reports.calibrating import calibrated
from foretell.reports.jit_forecast import as_it_runs, with_and_without_jit
from foretell.reports.measuring import attempt, fragment_writer, measured, measured_call
from foretell.reports.other_resources import time_with_resources
from foretell.reports.plan import Plan
from foretell.reports.program_plan import ProgramPlan
from foretell.reports.summary.contents import summarize
from foretell.reports.summary.jit_call import JitCall
from foretell.reports.summary.jit_wording import for_jit
from foretell.reports.summary.python_wording import for_python, with_keywords
from foretell.settings import Level
from foretell.support.recursion import too_deep

if TYPE_CHECKING:
    from foretell.execution.pilots.trials import Pilot


def explain(
    program: Executable,
    level: str,
    infos: Sequence[Info],
    values: Sequence[Value],
    *,
    analyze: bool = False,
    assume: Iterable[str] = (),
    learn_from: str | os.PathLike[str] | None = None,
    pilot: Pilot | None = None,
    call: JitCall | None = None,
) -> Plan:
    """`values` are needed only if the program is run. `call` is given for a jitted function."""
    if level not in get_args(Level):
        raise UsageError(f"the level must be one of {', '.join(get_args(Level))}, not {level!r}")
    assumptions = [parse_assumption(x) for x in ([assume] if isinstance(assume, str) else assume)]
    if pilot is not None and learn_from is not None:
        raise UsageError("a forecast learns from a pilot or from an earlier run, not from both")
    if program.in_process:
        program = calibrated(program)
    program, calls = (as_it_runs(program, call), call.calls) if call else (program, 1)
    machine = _after_start_up(program.machine) if program.in_process else program.machine
    fragments: list[str] = []
    start = perf_counter()
    compiled = program.compiled_for(infos, calls)
    planning = perf_counter() - start
    forecasts = partial(_forecasts, program, compiled, machine, call)
    evidence = None
    if pilot is not None:
        from foretell.reports.pilots.evidence import evidence_from_pilot

        evidence = evidence_from_pilot(pilot, program, infos, machine, lambda: forecasts([])[0])
    elif learn_from is not None:
        from foretell.reports.pilots.evidence import evidence_from_file

        evidence = evidence_from_file(learn_from, forecasts([])[0])
    assumptions[:0] = evidence.learned if evidence else ()
    try:
        expected, plain = forecasts(assumptions)
    except UsageError as error:
        if program.in_process:
            raise UsageError(with_keywords(error.message), error.location) from None
        raise
    except RecursionError:
        raise too_deep() from None
    if evidence is not None:
        expected = evidence.applied(expected)
    on_recompile = fragment_writer(level, fragments.append)
    actual = failure = None
    if call is not None and (analyze or on_recompile):
        actual = measured_call(program, compiled, values, on_recompile)
    elif analyze:
        actual = measured(program, infos, values, sys.stderr, on_recompile)
    elif on_recompile is not None:
        failure = attempt(program, infos, values, sys.stderr, (), on_recompile)
    if actual is not None:
        # A forecast counts the planning, which a first call would have had to do.
        actual = actual._replace(seconds=actual.seconds + planning * program.in_process)
        failure = actual.failure
        actual = actual if analyze else None
    summary = summarize(compiled.plan, expected, machine, actual, gathers=call is None)
    if machine.gpu is not None:
        without = _without_gpu(program, machine, infos, assumptions)
        summary = summary._replace(without_gpu=evidence.applied(without) if evidence else without)
    if program.in_process:
        summary = for_python(summary, is_numpy=program.translate_call is no_calls)
    if call is not None and plain is not None:
        summary = for_jit(summary, call, plain)
    seconds_at = time_with_resources(program, machine, infos, assumptions, call)
    view = ProgramView(compiled, machine)

    def assuming(first: Sequence[str] = ()) -> Plan:
        notes = [*((compiled.plan.main.span, x) for x in first), *summary.assumptions]
        return ProgramPlan(summary._replace(assumptions=notes), view, level, fragments, seconds_at)

    plan = assuming()
    if evidence is not None and evidence.runs:
        from foretell.reports.pilots.plan import PilotedPlan

        plan = PilotedPlan(assuming, evidence.runs, evidence.setbacks)
    if failure is None:
        return plan
    failure.plan = plan
    failure.add_note("foretell: this error's .plan reports what had run until then")
    raise failure


def _forecasts(
    program: Executable,
    compiled: Compiled,
    machine: Machine,
    call: JitCall | None,
    assumptions: Sequence[Assumption],
) -> tuple[Forecast, Tally | None]:
    """The program's forecast, and for a jitted function also that of a call without `jit`."""
    if call is not None:
        return with_and_without_jit(program, compiled, machine, assumptions, call)
    settings, translate = program.settings, program.translate_call
    return forecast(compiled, settings, machine, assumptions, translate_call=translate), None


def _without_gpu(
    program: Executable, machine: Machine, infos: Sequence[Info], assumptions: list[Assumption]
) -> Forecast:
    settings, machine = program.settings.replace(gpu=False), machine._replace(gpu=None)
    compiled = Executable(program.program, settings, machine).compiled_for(infos)
    return forecast(compiled, settings, machine, assumptions, translate_call=program.translate_call)


def _after_start_up(machine: Machine) -> Machine:
    """The machine with no loading time for the libraries that this process has already imported."""
    loaded = {"interpreter": "sys", "dense_library": "numpy", "sparse_library": "scipy.sparse"}
    loaded |= {"file_library": "pyarrow.csv", "kernel_compiler": "llvmlite.binding"}
    for name in (name for name, module in loaded.items() if module in sys.modules):
        machine = machine._replace(**{name: getattr(machine, name)._replace(seconds=0.0)})
    if machine.gpu is not None and "cupy" in sys.modules:
        machine = machine._replace(gpu=machine.gpu._replace(start_seconds=0.0))
    return machine
