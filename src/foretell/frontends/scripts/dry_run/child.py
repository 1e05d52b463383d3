"""The child process of a dry run, which runs the code and sends its answers to the parent."""

from __future__ import annotations

import builtins
import faulthandler
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from threading import Lock
from types import FrameType
from typing import NoReturn

from foretell.cost.machine import Startup
from foretell.errors import UsageError
from foretell.forecast.external import Stop
from foretell.frontends.scripts.command import is_own_file
from foretell.frontends.scripts.dry_run import advice
from foretell.frontends.scripts.dry_run.confinement import Confined
from foretell.frontends.scripts.dry_run.hooks.hooks import Hooks
from foretell.frontends.scripts.dry_run.job import STACKS, Answer, Heartbeat, Job
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.sampling.size_sweep import SamplingError
from foretell.frontends.scripts.dry_run.source.syntax import HOOKS
from foretell.frontends.scripts.dry_run.summary import forecast_of, seconds_by_threads
from foretell.frontends.scripts.dry_run.tensors.import_hook import HOW_TO_INSTALL, TorchImportHook
from foretell.frontends.scripts.dry_run.values.fake_arrays import Fake
from foretell.frontends.scripts.failures import stop_for
from foretell.reports.units import duration, memory

_SECONDS_BETWEEN_CHECKS = 0.05
_SECONDS_BETWEEN_ANSWERS = 0.5
_SECONDS_FOR_ADVICE = 2.0
_MOST_BYTES_OVER = 2e8
_ERRORS_FROM_MADE_UP_VALUES = (
    ArithmeticError,
    AssertionError,
    LookupError,
    RuntimeError,
    ValueError,
    SystemExit,
)
_SIGNS_OF_FAKE_VALUES = ("FakeArray", "no values")


class Child:
    def __init__(self, job: Job, confinement: Confined, *, is_call: bool) -> None:
        process, writes, pipe = confinement
        self._pipe, self._is_call, self._pid = os.fdopen(pipe, "wb"), is_call, os.getpid()
        self._stacks = open(os.path.join(job.scratch, STACKS), "w")  # noqa: SIM115
        faulthandler.enable(self._stacks, all_threads=False)
        faulthandler.register(signal.SIGUSR1, self._stacks, all_threads=False)
        self.run = run = Run(job, process, writes)
        run.finish = self._finish
        Fake.simulator = self.simulator = Simulator(run)
        self.hooks = Hooks(run, self.simulator)
        setattr(builtins, HOOKS, run.hooks)
        self._before = self._library = Startup(0.0, 0.0)
        self._answered_at, self._sending = 0.0, Lock()
        self._finished_at: float | None = None

    def simulate(self, code: Callable[[], object], before: Startup, library: Startup) -> NoReturn:
        """Runs the code and ends the process. `before` is the cost of the real process up to the
        script's first line. `library` is the cost of NumPy, which the dry run has already loaded,
        and which counts only if the script imports a package."""
        run = self.run
        self._before, self._library = before, library
        self.hooks.seconds_for_numpy = library.seconds
        run.memory.overhead_bytes = run.memory.process.resident() - before.bytes - library.bytes
        run.memory.process.take_peak()
        self._send_partial_answer()
        signal.signal(signal.SIGALRM, self._check)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_CHECKS, _SECONDS_BETWEEN_CHECKS)
        try:
            TorchImportHook(run, self.simulator, self._ask_for_rates).start()
            code()
        except BaseException as error:
            self._finish(self._stop_for(error), error)
        self._finish(None)

    def _ask_for_rates(self, version: str) -> NoReturn:
        self._send(self._answer(None)._replace(unmeasured_torch=version))
        os._exit(0)

    def _stop_for(self, error: BaseException) -> Stop | None:
        run = self.run
        if (
            stop := stop_for(
                error, lambda x: run.is_own(x) or (os.path.isfile(x) and is_own_file(x))
            )
        ) is None:
            return None
        if isinstance(error, SamplingError):
            return Stop(stop.place, str(error))
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            return stop._replace(reason=f"{stop.reason}; {HOW_TO_INSTALL}")
        if isinstance(error, ModuleNotFoundError):
            hint = f"foretell runs in {sys.prefix}, which must be the script's environment"
            return stop._replace(reason=f"{stop.reason} ({hint})")
        if isinstance(error, EOFError) and str(error) == "EOF when reading a line":
            return Stop(stop.place, "it reads standard input, which is empty in a dry run")
        if isinstance(error, MemoryError):
            return Stop(stop.place, "it needs more memory than the dry run has")
        if run.writes.tried_network and isinstance(error, OSError):
            return Stop(stop.place, "it needs the network, which a dry run may not use")
        is_of_values = run.has_made_up_values and isinstance(error, _ERRORS_FROM_MADE_UP_VALUES)
        is_in_library = not run.is_own(traceback.extract_tb(error.__traceback__)[-1].filename)
        is_of_values |= (
            isinstance(error, TypeError) and is_in_library and run.ledger.irregular_steps > 0
        )
        if is_of_values or any(x in stop.reason for x in _SIGNS_OF_FAKE_VALUES):
            reason = f"{stop.reason} (the cause may be the values that the dry run made up)"
            return stop._replace(reason=reason, is_scripts_error=False)
        return stop

    def _check(self, _: int, frame: FrameType | None) -> None:
        if self._sending.locked():
            return
        run = self.run
        used, counted = run.seconds_used(), run.seconds_against_the_limit()
        self._send(Heartbeat(counted, run.library_bytes))
        if self._finished_at is not None:
            if used - self._finished_at > _SECONDS_FOR_ADVICE:
                os._exit(0)
            return
        if counted > run.job.time_limit:
            limit = duration(run.job.time_limit + used - counted)
            run.stop(f"it was still computing after {limit}; --time-limit gives the dry run longer")
        if run.bytes_to_spare() < -_MOST_BYTES_OVER and run.importing_since is None:
            size = memory(run.memory.process.resident())
            run.stop(
                f"its Python objects and small arrays took {size}, which is over a dry run's limit"
            )
        run.keep_within_limits()
        if used - self._answered_at > _SECONDS_BETWEEN_ANSWERS and not run.ledger.is_paused:
            self._send_partial_answer()
        self.hooks.libraries.check(frame)

    def _send_partial_answer(self) -> None:
        """Sends the forecast so far, which the parent reports if this process hangs or crashes."""
        self._answered_at = self.run.seconds_used()
        with self.run.bookkeeping():
            self._send(self._answer(Stop(self.run.place, ""))._replace(is_final=False))

    def _answer(self, stop: Stop | None) -> Answer:
        run, before, library = self.run, self._before, self._library
        unused = 0.0 if self.hooks.uses_packages or self._is_call else library.bytes
        before = Startup(before.seconds, before.bytes + library.bytes - unused)
        forecast = forecast_of(run, before, stop, is_call=self._is_call)
        forecast = run.tensors.completed(forecast) if run.tensors else forecast
        peak = forecast.peak._replace(
            bytes=forecast.peak.bytes - unused, high=forecast.peak.high - unused
        )
        unmatched = [x for x in run.job.assumptions if x not in run.matched and not x.learned]
        return Answer(forecast._replace(peak=peak), unmatched=unmatched * (stop is None))

    def _finish(self, stop: Stop | None, error: BaseException | None = None) -> NoReturn:
        run, self._finished_at = self.run, self.run.seconds_used()
        try:
            with run.bookkeeping():
                run.memory.observe()
                run.memory.name_arrays()
                answer = self._answer(stop)
                if isinstance(error, UsageError) and not run.program.files:
                    answer = answer._replace(usage_error=error.message)
                forecast = answer.forecast._replace(advice=[*advice.on_dtypes(answer.forecast)])
                by_threads = seconds_by_threads(run, forecast.seconds) if forecast.seconds else {}
                self._send(
                    answer := answer._replace(forecast=forecast, seconds_by_threads=by_threads)
                )
                if more := [*advice.on_jit(run, self.hooks.callees.compiling, forecast)]:
                    self._send(
                        answer._replace(
                            forecast=forecast._replace(advice=[*more, *forecast.advice])
                        )
                    )
        except BaseException:
            traceback.print_exc()
            raise
        finally:
            os._exit(0)

    def _send(self, message: Answer | Heartbeat) -> None:
        """Sends a message, unless the script has forked or the timer has interrupted another
        message."""
        if os.getpid() == self._pid and self._sending.acquire(blocking=False):
            data = pickle.dumps(message)
            self._pipe.write(len(data).to_bytes(4, "little") + data)
            self._pipe.flush()
            self._sending.release()
