"""A run with SystemDS's `-explain` or `-stats`."""

from __future__ import annotations

import sys

from foretell.api.program import Program
from foretell.reports import ExplainType, display
from foretell.reports.levels.statistics import statistics_report
from foretell.reports.measuring import fragment_writer, measured


def run_for_systemds(program: Program, level: str | None, heavy_hitters: int | None) -> None:
    """Prints plans, the script's output and statistics on standard output, as SystemDS does."""
    executable, on_recompile = program._executable, None
    if level is not None:
        print(display(program, ExplainType(level)))
        on_recompile = fragment_writer(level, print)
    if heavy_hitters is None:
        executable.run((), (), sys.stdout, (), on_recompile)
        return
    actual = measured(executable, (), (), sys.stdout, on_recompile)
    compiling = executable.setup_seconds
    print(statistics_report(actual.profiler, compiling, actual.seconds - compiling, heavy_hitters))
    if actual.failure is not None:
        raise actual.failure
