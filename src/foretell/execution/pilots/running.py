"""Runs a pilot at its own size, and at a second one that shows how its work grows."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from foretell.cost.libraries import MODULES
from foretell.cost.machine import Machine, Startup
from foretell.errors import ForetellError, ScriptError
from foretell.execution.executable import Executable
from foretell.execution.pilots.child import OutOfTimeError, in_child, out_of_time
from foretell.execution.pilots.recorder import Recorder
from foretell.execution.pilots.trials import Confine, Pilot, Trial, Trials, label_of
from foretell.forecast.pilots.arguments import may_run, second_sizes
from foretell.forecast.pilots.profile import Profile
from foretell.ir.info import Info
from foretell.ops.work import Library
from foretell.runtime.resources import available_bytes

_MOST_BYTES_FOR_THE_SCRIPT = 15e6
"""The most of the parent's memory that counts as parsing and planning the script."""


class Run(NamedTuple):
    trial: Trial
    profile: Profile
    inherited: Startup
    """The part of its start-up cost for libraries that the parent process had already loaded."""


class Outcome(NamedTuple):
    runs: list[Run]
    """The runs, in order of size."""
    setbacks: list[str]
    """What went wrong at other sizes."""


def run_pilot(pilot: Pilot, job: Executable, infos: Sequence[Info], folder: str) -> Outcome:
    """The runs' programs may read files in `folder`."""
    deadline, outcome = time.monotonic() + pilot.time_limit, Outcome([], [])
    label = label_of(pilot.small) or "on a sample"

    def attempt(size: float) -> bool:
        nonlocal label
        trial = trials.at(size, deadline)
        if trial is None or any(trial.size == x.trial.size for x in outcome.runs):
            return False
        label, scratch = trial.label, tempfile.mkdtemp(dir=folder)
        inherited = _loaded(trial.program.machine)
        profile = in_child(partial(_recorded, trial, pilot.confine, scratch, _resident()), deadline)
        outcome.runs.append(Run(trial, profile, inherited))
        return True

    try:
        trials = Trials(pilot, job, infos, folder)
        try:
            attempt(trials.size)
        except ScriptError as error:
            # A library's algorithm may break down on little data, through no fault of the user's.
            is_inside = error.location is not None and error.location.in_library
            first, larger = label, 2 * trials.size
            if not (is_inside and may_run(larger) and _succeeds(partial(attempt, larger))):
                label = first
                raise
            outcome.setbacks.append(f"the pilot {first} failed: {error.location}: {error.message}")
    except ScriptError as error:
        error.message = f"the pilot {label} failed: {error.message}"
        raise
    except OutOfTimeError:
        raise out_of_time(label, pilot.time_limit) from None
    size, profile = outcome.runs[0].trial.size, outcome.runs[0].profile
    used = profile.peak_bytes - (profile.startup.bytes if profile.startup else 0)
    left = deadline - time.monotonic()
    sizes = second_sizes(size, profile.seconds, left, used, available_bytes())
    any(_succeeds(partial(attempt, x)) for x in sizes)
    outcome.runs.sort(key=lambda run: run.trial.size)
    return outcome


def _succeeds(attempt: partial[bool]) -> bool:
    try:
        return attempt()
    except (ScriptError, OutOfTimeError):
        return False


def _recorded(
    trial: Trial, confine: Confine, scratch: str, parent: _Resident, pipe: int
) -> Profile:
    """Runs one trial in a fork. It starts with no kernels cached, as a forecast assumes."""
    job, machine = trial.program, trial.program.machine
    try:
        confine(scratch, [pipe])
    except OSError as error:
        raise ForetellError(f"cannot stop the pilot from writing files: {error}") from None
    os.environ["FORETELL_CACHE_DIR"] = os.path.join(scratch, "cache")
    loaded, before, start = _loaded(machine), _resident(), time.perf_counter()
    with open(os.devnull, "w") as nowhere:
        job = Executable(job.program, job.settings, machine, job.translate_call)
        compiled, recorder = job.compiled_for(trial.infos), Recorder(machine)
        planning = time.perf_counter() - start
        inputs = dict(zip(job.program.main.parameters, trial.values, strict=True))
        job.context_for(compiled, nowhere, [recorder]).run(compiled.plan, inputs)
    seconds, after = time.perf_counter() - start, _resident()
    # A fork touches the pages of its parent's libraries anew, and those are counted already.
    again = max(0.0, min(after.of_files, parent.of_files) - before.of_files)
    held = sum(x.bytes for x in trial.infos if x.has_elements)
    held += min(max(0.0, parent.now - held - loaded.bytes), _MOST_BYTES_FOR_THE_SCRIPT)
    return recorder.profile(trial.size)._replace(
        startup=Startup(
            loaded.seconds + planning + recorder.startup_seconds, _loaded(machine).bytes
        ),
        peak_bytes=loaded.bytes + held + max(0.0, after.peak - before.peak - again),
        seconds=seconds,
        has_compiled=MODULES[Library.KERNEL_COMPILER] in sys.modules,
    )


def _loaded(machine: Machine) -> Startup:
    libraries = [machine.startup(x) for x, module in MODULES.items() if module in sys.modules]
    return Startup(*map(sum, zip(machine.interpreter, *libraries, strict=True)))


class _Resident(NamedTuple):
    now: float
    peak: float
    of_files: float


def _resident() -> _Resident:
    if sys.platform != "linux":
        import resource

        return _Resident(0.0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, 0.0)
    with open("/proc/self/status") as status:
        fields = dict(line.split(":", 1) for line in status)
    return _Resident(*(1024.0 * int(fields[x].split()[0]) for x in ("VmRSS", "VmHWM", "RssFile")))
