"""Runs Python code at a pilot's size, and at a second one."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple, Protocol, TypeVar

from foretell.errors import ScriptError, UsageError
from foretell.execution.pilots.child import OutOfTimeError, out_of_time
from foretell.forecast.pilots.arguments import second_sizes
from foretell.forecast.pilots.profile import PilotRun
from foretell.runtime.resources import available_bytes

_Job = TypeVar("_Job", covariant=True)
_Result = TypeVar("_Result")
_USUAL_TIME_LIMIT = 60.0


class Attempt(NamedTuple, Generic[_Job]):
    job: _Job
    size: float
    label: str
    """Such as `with n=1000`."""


class Sizes(Protocol[_Job]):
    size: float

    def at(self, size: float) -> Attempt[_Job] | None: ...


def limit_of(time_limit: float | None) -> float:
    if sys.platform == "win32":
        raise UsageError("a pilot needs Linux or macOS; on Windows, use WSL")
    if time_limit is not None and not (isinstance(time_limit, int | float) and time_limit > 0):
        raise UsageError(f"the time limit must be above 0 seconds, not {time_limit!r}")
    return time_limit or _USUAL_TIME_LIMIT


def at_two_sizes(
    sizes: Sizes[_Job],
    run: Callable[[_Job, float], tuple[float, float, _Result]],
    time_limit: float | None,
) -> list[tuple[PilotRun, _Result]]:
    """The runs, by size. `run` takes a deadline, and returns seconds, bytes and a result."""
    deadline = time.monotonic() + (limit := limit_of(time_limit))

    def made(attempt: Attempt[_Job]) -> tuple[PilotRun, _Result]:
        seconds, peak, result = run(attempt.job, deadline)
        return PilotRun(attempt.label, attempt.size, seconds, peak), result

    first = sizes.at(sizes.size)
    assert first is not None
    try:
        runs = [made(first)]
    except OutOfTimeError:
        raise out_of_time(first.label, limit) from None
    except ScriptError as error:
        error.message = f"the pilot {first.label} failed: {error.message}"
        raise
    _, size, seconds, peak = runs[0][0]
    for other in second_sizes(size, seconds, deadline - time.monotonic(), peak, available_bytes()):
        with suppress(ScriptError, OutOfTimeError):
            if (attempt := sizes.at(other)) is not None and attempt.size != size:
                runs.append(made(attempt))
                break
    return sorted(runs, key=lambda x: x[0].size)
