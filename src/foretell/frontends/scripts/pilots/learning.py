"""Forecasts plain Python with what a pilot, or an earlier run, has shown."""

from __future__ import annotations

import ast
import linecache
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from foretell.forecast.assumptions import Assumption
from foretell.forecast.external import ExternalForecast, Measured, Note, Place
from foretell.forecast.pilots.completion import completed
from foretell.forecast.pilots.learned_assumptions import OpenQuestions, learned_assumptions
from foretell.forecast.pilots.profile import Count, PilotRun, Profile
from foretell.frontends.scripts.dry_run.job import Answer, Job
from foretell.ir.spans import Source
from foretell.reports.pilots.stored_runs import StoredRun
from foretell.reports.pilots.wording import worded

_REMEDIES = {"trips": ":trips=", "taken": ":taken="}


Pilot = Callable[[], list[tuple[PilotRun, Measured]]]


def informed(
    job: Job,
    answer: Answer,
    again: Callable[[Job], Answer],
    evidence: Pilot | str | os.PathLike[str] | None,
) -> tuple[Answer, list[PilotRun]]:
    """Improves the `answer` of a plain dry run. `evidence` is a pilot, or an earlier run's file."""
    stop, runs = answer.forecast.stop, []
    if evidence is None or answer.usage_error or (stop and stop.is_scripts_error):
        return answer, []
    if isinstance(evidence, str | os.PathLike):
        profiles = [_stored_profile(os.fspath(evidence), answer.forecast.main)]
    else:
        runs = evidence()
        profiles = [_profile_of(run, x.size) for x, run in runs]
    if found := _assumptions_for(answer.forecast, profiles):
        answer = again(job._replace(assumptions=[*found, *job.assumptions]))
    forecast = _with_assumptions_named(answer.forecast, found, profiles, is_pilot=bool(runs))
    if runs and not (forecast.stop and forecast.stop.is_scripts_error):
        forecast = completed(forecast, [(x.size, run) for x, run in runs], job.pace)
    return answer._replace(forecast=forecast), [x for x, _ in runs]


def _profile_of(run: Measured, size: float) -> Profile:
    iterations = {place: Count(1, x) for place, x in run.iterations.items()}
    return Profile(size, iterations, dict(_branches({k: x.calls for k, x in run.lines.items()})))


def _stored_profile(path: str, main: str) -> Profile:
    def source_of(name: str) -> Source | None:
        linecache.checkcache(name)
        return Source(name, "".join(lines)) if (lines := linecache.getlines(name)) else None

    run = StoredRun(path, source_of(main), source_of)
    calls = {place: x["actual"]["calls"] or 0 for place, x in run.lines}
    return Profile(1.0, run.counts("trips"), dict(_branches(calls)))


def _branches(calls: Mapping[Place, int]) -> Iterator[tuple[Place, Count]]:
    """Counts how often each `if` was taken, by the runs of its first statement."""
    for file in {x.file for x in calls}:
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
                if isinstance(node, ast.If) and node.body[0].lineno > node.lineno:
                    place, first = Place(file, node.lineno), Place(file, node.body[0].lineno)
                    if runs := calls.get(place):
                        yield place, Count(runs, min(runs, calls.get(first, 0)))


def _assumptions_for(forecast: ExternalForecast, profiles: Sequence[Profile]) -> list[Assumption]:
    """Returns learned values, but only where the dry run's report offered an `--assume`."""
    notes = [*forecast.assumptions, *forecast.unknowns]
    asked = {(x.place, key) for x in notes for key, flag in _REMEDIES.items() if flag in x.text}
    found = learned_assumptions(profiles, OpenQuestions())
    return [x for x in found if (Place(x.file or "", x.line or 0), x.key) in asked]


def _with_assumptions_named(
    forecast: ExternalForecast,
    found: Sequence[Assumption],
    profiles: Sequence[Profile],
    *,
    is_pilot: bool,
) -> ExternalForecast:
    """Rewords the notes that say "as given" to name the pilot or the earlier run instead."""
    source = "the pilot" if is_pilot else "the earlier run"
    said = {Place(x.file or "", x.line or 0): worded(x, profiles, source) for x in found}
    notes = [
        Note(place, said[place] if place and place in said and "as given" in text else text)
        for place, text in forecast.assumptions
    ]
    return forecast._replace(assumptions=notes)
