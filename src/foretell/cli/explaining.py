"""The commands `explain` and `calibrate`."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from foretell.cli.output import deliver, refuse_binary_on_terminal
from foretell.cli.request import Calibration, ExplainOptions, Request, script_arguments
from foretell.cli.scripts import Script
from foretell.cost.machine import Machine
from foretell.cost.profiles import machine_for, save_profile
from foretell.errors import ScriptError
from foretell.frontends.dml.sources import argument_value
from foretell.ir.info import Scalar
from foretell.reports.plan import Plan
from foretell.reports.units import duration, memory
from foretell.settings import Settings


def calibrate_machine(request: Calibration) -> None:
    from foretell.cost.calibration import calibrate

    machine = calibrate(Settings(threads=request.threads).thread_count, with_gpu=True)
    subject = f"this machine and its {machine.gpu.name}" if machine.gpu else "this machine"
    print(f"wrote the profile of {subject} to {save_profile(machine, request.output)}")


def explain(request: Request, script: Script) -> None:
    options = request.explain
    assert options is not None

    def plan() -> Plan:
        program = script.compiled()  # so that an error does not wait for calibration
        startup = time.process_time()
        if program._executable.machine.origin == "built-in" and request.settings.machine is None:
            program = script.compiled(_calibrated(request.settings, options.analyze))
        program._executable.setup_seconds = startup  # the interpreter's start is part of a run
        return program.explain(
            options.level,
            analyze=options.analyze,
            assume=options.assume,
            learn_from=options.learn_from,
            pilot=options.pilot is not None and (_pilot_arguments(options.pilot) or True),
            time_limit=options.time_limit,
            unguarded=options.unguarded,
        )

    report_on(options, plan)


def _pilot_arguments(words: Sequence[str]) -> dict[str, Scalar]:
    """Parses the arguments of `--pilot`. A word such as 1=500 sets $1."""
    numbered = [x.partition("=") for x in words if re.match("[0-9]+=", x)]
    named = script_arguments([x for x in words if not re.match("[0-9]+=", x)], (), "explain")
    return named | {number: argument_value(text) for number, _, text in numbered}


def report_on(options: ExplainOptions, make_plan: Callable[[], Plan]) -> None:
    """Writes the report, and checks the top of each range against its limit."""
    refuse_binary_on_terminal(options.format, options.output)
    old = None
    if options.diff is not None:
        from foretell.reports.summary.json_reading import read_plan

        old = read_plan(options.diff)
    if options.output is not None:
        _require_writable(options.output)
    try:
        plan = make_plan()
    except ScriptError as error:
        if error.plan is not None:
            deliver(_report(error.plan, options, old), options.format, options.output)
        raise
    deliver(_report(plan, options, old), options.format, options.output)
    seconds = plan.seconds and (plan.seconds_high or plan.seconds)
    peak = plan.peak_bytes and (plan.peak_bytes_high or plan.peak_bytes)
    breaches = [
        _breach("time", seconds, options.max_seconds, "--max-seconds", duration),
        _breach("peak memory", peak, options.max_memory, "--max-memory", memory),
    ]
    if any(breaches):
        raise ScriptError("; ".join(filter(None, breaches)))


def _require_writable(path: str) -> None:
    """Fails before a run whose measurements would otherwise be lost. An old report is left as it
    is."""
    if os.path.isfile(path) or os.path.isdir(path):
        open(path, "a").close()
    elif not os.path.lexists(path):
        open(path, "x").close()
        os.remove(path)


def _calibrated(settings: Settings, will_measure: bool) -> Machine:
    if will_measure:
        # In a process of its own, so that its memory and imports do not count as the script's.
        argv = [sys.executable, "-P", "-m", "foretell", "explain", os.devnull]
        argv += ["--gpu"] * bool(settings.gpu)
        subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=False)
    return machine_for(settings, may_calibrate=not will_measure)


def _report(plan: Plan, options: ExplainOptions, old: dict[str, Any] | None) -> str | bytes:
    if old is not None:
        return plan._compared_with(old, options.format)
    if options.format != "text":
        return plan._formatted(options.format)
    on_terminal = options.output is None and sys.stdout.isatty()
    return plan.to_text(shutil.get_terminal_size().columns if on_terminal else None)


def _breach(
    what: str, figure: float | None, most: float | None, flag: str, unit: Callable[[float], str]
) -> str | None:
    if most is None or (figure is not None and figure <= most):
        return None
    if figure is None:
        return f"the {what} is unknown, so {flag} cannot be checked (see --assume and --pilot)"
    hidden_by_rounding = f", by {unit(figure - most)}" * (unit(figure) == unit(most))
    return f"the {what} may reach {unit(figure)}, over {flag} of {unit(most)}{hidden_by_rounding}"
