"""The plan of a plain Python script or call, from a dry run."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from foretell.cost.machine import Machine
from foretell.cost.profiles import machine_for
from foretell.errors import ScriptError, UsageError
from foretell.forecast.assumptions import parse_assumption
from foretell.forecast.external import ExternalForecast, Measured, Note
from foretell.forecast.pilots.profile import PilotRun
from foretell.frontends.scripts.command import Command, thread_variables
from foretell.frontends.scripts.dry_run.job import Job
from foretell.ops.work import Pace
from foretell.reports.calibrating import calibrate_once
from foretell.reports.external.plan import ExternalPlan
from foretell.reports.pilots.plan import PilotedPlan
from foretell.reports.plan import Plan
from foretell.settings import Settings, configured, split_settings

if TYPE_CHECKING:
    from foretell.frontends.scripts.pilots.learning import Pilot

_USUAL_TIME_LIMIT = 10.0
_OWN_SETTINGS = ("machine", "threads", "memory", "gpu", "gpu_memory")
_SUBJECTS = {
    "trips": "loop",
    "taken": "condition that depends on the data",
    "rows": "size that depends on the data",
}


class Options(NamedTuple):
    settings: Settings
    analyze: bool = False
    assume: Iterable[str] = ()
    learn_from: str | os.PathLike[str] | None = None
    time_limit: float | None = None
    unguarded: bool = False


def explain_command(command: Command, options: Options, pilot: Sequence[str] | None = None) -> Plan:
    """Forecasts a command. `pilot` has the arguments for a small run."""
    from foretell.frontends.scripts.measuring import measure_command

    if command.is_module and command.target.endswith(".py") and os.path.isfile(command.target):
        raise UsageError(f"-m takes a module's name; to forecast {command.target}, leave out -m")
    main = "" if command.is_module else os.path.abspath(command.target)
    threads = options.settings.threads if options.settings.machine is None else None
    start = partial(_start_fresh, command, threads)
    plan = partial(
        _plan, str(command), main, options, start, partial(measure_command, command, threads)
    )
    if pilot is None:
        return plan(None)
    from tempfile import TemporaryDirectory

    from foretell.execution.pilots.attempts import at_two_sizes
    from foretell.frontends.scripts.pilots.measuring import run_command
    from foretell.frontends.scripts.pilots.sizes import CommandSizes

    with TemporaryDirectory(prefix="foretell-") as folder:
        sizes = CommandSizes(command, pilot, folder)
        run = partial(run_command, threads, not options.unguarded)
        return plan(lambda: at_two_sizes(sizes, run, options.time_limit))


def explain_call(
    function: Callable[..., Any],
    /,
    *args: Any,
    analyze: bool = False,
    assume: Iterable[str] = (),
    learn_from: str | os.PathLike[str] | None = None,
    pilot: bool | Mapping[str, Any] = False,
    time_limit: float | None = None,
    unguarded: bool = False,
    settings: Settings | None = None,
    **kwargs: Any,
) -> Plan:
    """Forecast `function(*args, **kwargs)` as plain Python and its libraries would run it.

    The function runs in a copy of this process, in which large arrays have no elements and nothing
    can be written or sent. So its arguments stay unchanged, and placeholders may stand for arrays.

    Args:
        analyze: Also make the call for real, in another copy, and measure each line.
        assume: Such as `"14:trips=200"`, for what depends on the data.
        learn_from: The JSON of a plan that was analysed, whose iterations are then assumed.
        pilot: Also make the call small, with nothing written, and learn what scales. True samples
            the rows of the arrays. A mapping gives smaller arguments by name.
        time_limit: The seconds after which the dry run gives up (10), or the pilot (60).
        unguarded: Go on although the system cannot keep libraries from writing files.
        settings: For `machine`, `threads`, `memory` and `gpu`. Those are keywords too, unless the
            function has a parameter of that name.
    """
    from foretell.frontends.python.jit import parameter_names
    from foretell.frontends.scripts.dry_run.forking import file_of, start_call
    from foretell.frontends.scripts.measuring import measure_call

    if not callable(function):
        raise UsageError(f"explain_call needs a function, not {type(function).__name__}")
    own = parameter_names(function)
    settings, kwargs = split_settings(configured(settings, {}), kwargs, own)
    if analyze and any(hasattr(x, "_foretell_term") for x in (*args, *kwargs.values())):
        raise UsageError("analyze=True makes the call, so it needs real arrays and no placeholders")
    options = Options(settings, analyze, assume, learn_from, time_limit, unguarded)
    title = f"{getattr(function, '__name__', type(function).__name__)}()"
    start = partial(start_call, function, args, kwargs)
    measure = partial(measure_call, function, args, kwargs)
    plan = partial(_plan, title, file_of(function), options, start, measure)
    if pilot is False:
        return plan(None)
    from foretell.execution.pilots.attempts import at_two_sizes
    from foretell.execution.pilots.calls import CallSizes
    from foretell.frontends.scripts.pilots.measuring import run_call

    sizes = CallSizes(function, args, kwargs, pilot)
    run = partial(run_call, function, file_of(function), not unguarded)
    return plan(lambda: at_two_sizes(sizes, run, time_limit))


def _plan(
    title: str,
    main: str,
    options: Options,
    start: Callable[[Job, int], int],
    measure: Callable[[], Measured],
    pilot: Pilot | None,
) -> Plan:
    from foretell.frontends.scripts.supervising import answer_to

    settings = options.settings
    _require_support(options)
    if pilot is not None and options.learn_from is not None:
        raise UsageError("a forecast learns from a pilot or from an earlier run, not from both")
    texts = [options.assume] if isinstance(options.assume, str) else options.assume
    assumptions = [*map(parse_assumption, texts)]
    calibrate_once(settings)
    machine = machine_for(settings, may_calibrate=False)
    limit, is_guarded = options.time_limit or _USUAL_TIME_LIMIT, not options.unguarded
    job = Job(
        title, main, settings, machine, _pace(settings, machine), assumptions, limit, is_guarded
    )
    answer, runs = answer_to(job, start), list[PilotRun]()
    if pilot is not None or options.learn_from is not None:
        from foretell.frontends.scripts.pilots.learning import informed

        again = partial(answer_to, start=start)
        answer, runs = informed(job, answer, again, pilot or options.learn_from)
    if answer.usage_error is not None:
        raise UsageError(answer.usage_error)
    for unmatched in answer.unmatched:
        subject = _SUBJECTS.get(unmatched.key, "assumption of the dry run")
        raise UsageError(f"--assume {unmatched} matches no {subject}")
    forecast = _for_other_machines(answer.forecast, settings, machine)
    if settings.gpu and forecast.gpu is None and forecast.stop is None:
        unused = Note(None, "nothing is put on the GPU, as only PyTorch's tensors can go there")
        forecast = forecast._replace(assumptions=[*forecast.assumptions, unused])
    if options.analyze:
        forecast = forecast._replace(measured=measure())

    def assuming(first: Sequence[str] = ()) -> Plan:
        noted = forecast._replace(
            assumptions=[*(Note(None, x) for x in first), *forecast.assumptions]
        )
        return ExternalPlan(noted, machine, seconds_at=answer.seconds_by_threads.get)

    plan = PilotedPlan(assuming, runs) if runs else assuming()
    stop = forecast.measured.failure if forecast.measured else forecast.stop
    if stop is not None and stop.is_scripts_error:
        place = f" at {os.path.relpath(stop.place.file)}:{stop.place.line}" if stop.place else ""
        error = ScriptError(f"the script fails{place}: {stop.reason}")
        error.plan = plan
        raise error
    return plan


def _require_support(options: Options) -> None:
    if sys.platform == "win32":
        raise UsageError("a dry run needs Linux or macOS; on Windows, use WSL")
    from foretell.frontends.scripts.sandbox import missing_support

    if options.time_limit is not None and not options.time_limit > 0:
        raise UsageError(f"the time limit must be above 0 seconds, not {options.time_limit}")
    usual = Settings()
    for name in (x for x in Settings._fields if x not in _OWN_SETTINGS):
        if getattr(options.settings, name) != getattr(usual, name):
            raise UsageError(
                f"the setting {name} is for programs that foretell runs, not for plain Python"
            )
    if not options.unguarded and (reason := missing_support()) is not None:
        raise UsageError(
            f"a dry run could change files here, as {reason}. If the script writes only through "
            "Python's own files, or its output does not matter, use --unguarded (unguarded=True)"
        )


def _pace(settings: Settings, machine: Machine) -> float:
    if settings.machine is None:
        return 1.0
    calibrate_once(Settings())
    return machine_for(Settings(), may_calibrate=False).rate(Pace.VECTOR) / machine.rate(
        Pace.VECTOR
    )


def _for_other_machines(
    forecast: ExternalForecast, settings: Settings, machine: Machine
) -> ExternalForecast:
    if settings.machine is None and machine.threads <= Settings().thread_count:
        return forecast
    text = "times measured on this machine are scaled by single-core speed, not by core count"
    return forecast._replace(assumptions=[*forecast.assumptions, Note(None, text)])


def _start_fresh(command: Command, threads: int | None, job: Job, pipe: int) -> int:
    import pickle

    with open(path := os.path.join(job.scratch, "job"), "wb") as file:
        pickle.dump((job, command), file)
    threads = threads and min(threads, Settings().thread_count)
    os.set_inheritable(pipe, True)
    argv = [sys.executable, "-P", "-m", "foretell.frontends.scripts.dry_run", path, str(pipe)]
    return os.posix_spawn(sys.executable, argv, os.environ | thread_variables(threads), setpgroup=0)
