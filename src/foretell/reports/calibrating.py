"""Calibrates this machine before the first forecast that is requested from Python."""

from __future__ import annotations

import subprocess
import sys

from foretell.cost.profiles import machine_for, stored_profile
from foretell.execution.executable import Executable
from foretell.runtime.resources import cache_folder
from foretell.settings import Settings
from foretell.support.forks import new_lock

_LONGEST_SECONDS = 120
_lock = new_lock()
_tried: set[str] = set()
"""The cache folders already tried, so that one that cannot store a profile does not cost seconds on
each call."""


def calibrated(program: Executable) -> Executable:
    """The same program, planned for the measured profile if there is one or one can be made."""
    if program.settings.machine is not None or program.machine.origin != "built-in":
        return program
    calibrate_once(program.settings)
    machine = machine_for(program.settings, may_calibrate=False)
    if machine.origin == "built-in":
        return program
    return Executable(
        program.program, program.settings, machine, program.translate_call, in_process=True
    )


def calibrate_once(settings: Settings) -> None:
    with _lock:
        if settings.machine is None and cache_folder() not in _tried and stored_profile() is None:
            _tried.add(cache_folder())
            _calibrate()


def _calibrate() -> None:
    """Calibrates in a process of its own, so that the user's memory and threads do not
    interfere."""
    print("foretell: timing this machine, once; this takes a few seconds", file=sys.stderr)
    argv = [sys.executable, "-P", "-m", "foretell", "calibrate"]
    try:
        subprocess.run(argv, input=b"", capture_output=True, check=True, timeout=_LONGEST_SECONDS)
    except (OSError, subprocess.SubprocessError):
        print("foretell: that failed, so forecasts use a built-in profile", file=sys.stderr)
