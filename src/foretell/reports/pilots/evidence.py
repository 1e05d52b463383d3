"""Collects what a pilot or an earlier run shows, and applies it to a forecast."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from foretell.cost.machine import Machine, Startup
from foretell.execution.executable import Executable
from foretell.forecast.assumptions import Assumption
from foretell.forecast.pilots.correction import corrected
from foretell.forecast.pilots.expected import Expected, expected_of
from foretell.forecast.pilots.learned_assumptions import OpenQuestions, learned_assumptions
from foretell.forecast.pilots.profile import PilotRun, Profile
from foretell.forecast.program import Forecast, forecast
from foretell.ir.info import Info
from foretell.ops.work import Pace
from foretell.reports.pilots.earlier_runs import EarlierRun
from foretell.reports.pilots.traced import AnalysedRuns
from foretell.reports.pilots.wording import notes_on
from foretell.reports.units import printable

if TYPE_CHECKING:
    from foretell.execution.pilots.running import Run
    from foretell.execution.pilots.trials import Pilot


class Evidence(NamedTuple):
    learned: Sequence[Assumption]
    measured: Callable[[Forecast], tuple[Sequence[Profile], Expected]]
    """Takes the forecast with the `learned` assumptions. Returns the runs' profiles, and what was
    expected of the last."""
    pace: float = 1.0
    runs: Sequence[PilotRun] = ()
    setbacks: Sequence[str] = ()

    def applied(self, informed: Forecast) -> Forecast:
        profiles, small = self.measured(informed)
        made = corrected(informed, profiles, small, self.pace)
        notes = notes_on(made, self.learned, profiles, is_pilot=bool(self.runs))
        return made.forecast._replace(assumptions=notes)


def evidence_from_file(path: str | os.PathLike[str], plain: Forecast) -> Evidence:
    piloted = path.runs if isinstance(path, AnalysedRuns) else ()
    sizes = [(x, run.size) for run, x in piloted] or [(os.fspath(path), 1.0)]
    stored = [EarlierRun(name, plain, None if size == 1 else size) for name, size in sizes]

    def measured(informed: Forecast) -> tuple[Sequence[Profile], Expected]:
        last, expected = stored[-1].measured(informed)
        return [*(x.profile for x in stored[:-1]), last], expected

    found = learned_assumptions([x.profile for x in stored], OpenQuestions(plain))
    return Evidence(found, measured, runs=[run for run, _ in piloted])


def evidence_from_pilot(
    pilot: Pilot,
    job: Executable,
    infos: Sequence[Info],
    machine: Machine,
    plain: Callable[[], Forecast],
) -> Evidence:
    """Runs the pilot before any forecast, so that its process inherits nothing that only a forecast
    loads."""
    from foretell.execution.pilots.running import run_pilot

    with tempfile.TemporaryDirectory(prefix="foretell-", ignore_cleanup_errors=True) as folder:
        runs, setbacks = run_pilot(pilot, job, infos, folder)
        questions, (trial, last, _) = OpenQuestions(plain()), runs[-1]
        program, own = trial.program, learned_assumptions([last._replace(size=1.0)], questions)
        compiled, here = program.compiled_for(trial.infos), program.machine
        informed = forecast(
            compiled, program.settings, here, own, translate_call=program.translate_call
        )
    for setback in setbacks:
        print(f"warning: {printable(setback)}", file=sys.stderr)
    small = expected_of(informed, last.native_loops)
    profiles = [_as_if_alone(x, small.startup, job.in_process) for x in runs]
    return Evidence(
        learned_assumptions(profiles, questions),
        lambda _: (profiles, small),
        here.rate(Pace.VECTOR) / machine.rate(Pace.VECTOR),
        [
            PilotRun(x.trial.label, x.trial.size, x.profile.seconds, y.peak_bytes)
            for x, y in zip(runs, profiles, strict=True)
        ],
        setbacks,
    )


def _as_if_alone(run: Run, needed: Startup, is_call: bool) -> Profile:
    """A run's profile without the inherited libraries that the job does not need, or that a call
    need not load."""
    profile, spare = run.profile, max(0.0, run.inherited.bytes - needed.bytes)
    assert profile.startup is not None
    seconds = profile.startup.seconds - run.inherited.seconds * is_call
    startup = Startup(seconds, profile.startup.bytes - spare)
    return profile._replace(startup=startup, peak_bytes=profile.peak_bytes - spare)
