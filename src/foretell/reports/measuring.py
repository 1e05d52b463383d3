"""Runs a program to measure it, or to see what it plans again."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, TextIO

from foretell.backends.federated.traffic import metered
from foretell.errors import ScriptError
from foretell.execution.executable import Executable
from foretell.ir.info import Info
from foretell.ops.values import Value
from foretell.reports import ExplainType
from foretell.reports.summary.contents import Measurement
from foretell.runtime.profiler import Profiler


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
    """Of the whole process, since it began."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
