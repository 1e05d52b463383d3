"""Runs a program to measure it, or to see which blocks it recompiles."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any, TextIO

from foretell.backends.federated.traffic import metered
from foretell.errors import ScriptError
from foretell.execution.executable import Executable
from foretell.ir.info import Info
from foretell.ops.values import Value
from foretell.planner.pipeline import Compiled
from foretell.reports import ExplainType
from foretell.reports.summary.contents import Measurement
from foretell.runtime.buffers import Loan
from foretell.runtime.profiler import Profiler
from foretell.support.lazy import np

_LONGEST_RUN_MADE_TWICE = 2.0
_MOST_BYTES_RUN_TWICE = 2e8


def measured(
    program: Executable,
    infos: Sequence[Info],
    values: Sequence[Value],
    output: TextIO,
    on_recompile: Callable[[Any], None] | None,
) -> Measurement:
    profiler, start = Profiler(), perf_counter()
    with metered() as meter:
        failure = attempt(program, infos, values, output, [profiler], on_recompile)
    seconds = program.setup_seconds + perf_counter() - start
    return Measurement(seconds, _peak_bytes(), profiler, meter.totals, failure)


def measured_call(
    program: Executable,
    compiled: Compiled,
    values: Sequence[Value],
    on_recompile: Callable[[Any], None] | None,
) -> Measurement:
    """Measures a call of a jitted function. A short call is run twice: the total comes from the
    first run, and the lines' times from the second, which compiles nothing."""
    is_small = sum(x.bytes for x in compiled.inputs.values()) <= _MOST_BYTES_RUN_TWICE
    spare = [Loan(np.array(x)) if type(x) is Loan else x for x in values] if is_small else []
    profiler, start, seconds, failure = Profiler(), perf_counter(), 0.0, None
    names = compiled.plan.main.parameters
    with metered() as meter:
        try:
            context = program.context_for(compiled, sys.stderr, [profiler], on_recompile)
            context.run(compiled.plan, dict(zip(names, values, strict=True)))
            seconds = perf_counter() - start
            is_plain = not (meter.totals or program.settings.reuse or compiled.patches is not None)
            if is_small and is_plain and not on_recompile and seconds < _LONGEST_RUN_MADE_TWICE:
                profiler.operations.clear()
                profiler.blocks.clear()
                context.run(compiled.plan, dict(zip(names, spare, strict=True)))
        except ScriptError as error:
            seconds, failure = seconds or perf_counter() - start, error
    return Measurement(seconds, _peak_bytes(), profiler, meter.totals, failure)


def attempt(
    program: Executable,
    infos: Sequence[Info],
    values: Sequence[Value],
    output: TextIO,
    observers: Sequence[Profiler],
    on_recompile: Callable[[Any], None] | None,
) -> ScriptError | None:
    try:
        program.run(infos, values, output, observers, on_recompile)
    except ScriptError as error:
        return error
    return None


def fragment_writer(level: str, write: Callable[[str], None]) -> Callable[[Any], None] | None:
    if "recompile" not in level:
        return None
    from foretell.reports.levels.recompilations import explain_recompilation

    return lambda event: write(explain_recompilation(event, ExplainType(level)))


def _peak_bytes() -> int | None:
    """The peak of the whole process. Linux's `ru_maxrss` would start at the size of its parent."""
    with suppress(OSError, StopIteration), open("/proc/self/status") as status:
        return next(1024 * int(x.split()[1]) for x in status if x.startswith("VmHWM:"))
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
