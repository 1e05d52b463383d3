"""The pilot of a jitted function or of lazy arrays: their own plan, analysed on smaller data.

Such a plan has no step that writes, so it needs no guard.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from foretell.errors import ScriptError, UsageError
from foretell.execution.pilots.attempts import Attempt, Sizes, at_two_sizes
from foretell.execution.pilots.child import in_child
from foretell.forecast.pilots.profile import PilotRun
from foretell.reports.plan import Plan

_Job = TypeVar("_Job")


class AnalysedRuns(NamedTuple):
    """Analysed pilot runs, which can be passed wherever the path of an earlier run is expected."""

    runs: Sequence[tuple[PilotRun, str]]
    """Each run, with the path of its plan."""

    def __fspath__(self) -> str:
        return self.runs[-1][1]


class AsGiven:
    """The sizes of a pilot that can run only at its given size."""

    size = 1.0

    def at(self, size: float) -> Attempt[None] | None:
        return Attempt(None, 1.0, "on the given arrays") if size == 1 else None


@contextmanager
def analysed(
    sizes: Sizes[_Job],
    explain: Callable[[_Job, bool], Plan],
    learn_from: object,
    time_limit: float | None,
) -> Iterator[AnalysedRuns]:
    """The second argument of `explain` is `analyze`."""
    if learn_from is not None:
        raise UsageError("a forecast learns from a pilot or from an earlier run, not from both")

    def measure(job: _Job, path: str) -> tuple[float, float]:
        if explain(job, False)._json()["sites"]:
            raise UsageError("a pilot sends nothing, so it cannot use federated data")
        try:
            (plan := explain(job, True)).save(path, "json")
        except ScriptError as error:
            error.plan = None  # which cannot leave this process
            raise
        actual = plan._json()["actual"]
        return actual["seconds"], actual["peak_bytes"] or 0

    def run(job: _Job, deadline: float) -> tuple[float, float, str]:
        path = os.path.join(folder, f"{time.monotonic_ns()}.json")
        return *in_child(lambda _: measure(job, path), deadline), path

    with tempfile.TemporaryDirectory(prefix="foretell-") as folder:
        yield AnalysedRuns(at_two_sizes(sizes, run, time_limit))
