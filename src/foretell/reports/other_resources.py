"""Forecasts a program again, for other cores and memory."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.cost.machine import Machine
from foretell.errors import ForetellError
from foretell.execution.executable import Executable
from foretell.forecast.assumptions import Assumption
from foretell.forecast.program import forecast
from foretell.ir.info import Info
from foretell.reports.jit_forecast import with_and_without_jit
from foretell.reports.slurm import SecondsAt
from foretell.reports.summary.jit_call import JitCall


def time_with_resources(
    program: Executable,
    machine: Machine,
    infos: Sequence[Info],
    assumptions: Sequence[Assumption],
    call: JitCall | None,
) -> SecondsAt:
    def seconds_at(threads: int, memory: float) -> float | None:
        settings = program.settings.replace(threads=threads, memory=memory)
        other = machine._replace(threads=threads, memory=memory)
        again = Executable(program.program, settings, other, program.translate_call)
        try:
            compiled = again.compiled_for(infos, call.calls if call else 1)
            if call is None:
                given = compiled, again.settings, again.machine, assumptions
                return forecast(*given, translate_call=program.translate_call).seconds
            return with_and_without_jit(again, compiled, other, assumptions, call)[0].seconds
        except ForetellError:  # as when no plan fits in that memory
            return None

    return seconds_at
