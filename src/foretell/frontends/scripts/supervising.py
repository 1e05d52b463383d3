"""Starts the process of a dry run, watches its time and memory, and receives its answer."""

from __future__ import annotations

import os
import pickle
import re
import select
import signal
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import psutil

from foretell.errors import InternalError
from foretell.forecast.external import Place, Stop
from foretell.frontends.scripts.command import is_own_file
from foretell.frontends.scripts.dry_run.job import MOST_BYTES, STACKS, Answer, Heartbeat, Job
from foretell.frontends.scripts.sandbox import STDERR
from foretell.reports.units import duration, memory

Start = Callable[[Job, int], int]
"""Takes the descriptor that the child writes to, and returns the child's id. The child leads a
process group."""

_POLLING_SECONDS = 0.02
_SILENT_SECONDS = 2.0
"""A child that is silent for this long is inside a compiled call, which only the parent can end."""
_SECONDS_FOR_IMPORTS = 120.0
_SECONDS_TO_SUM_UP = 2.0
_LINES_OF_A_MESSAGE = 12
_MOST_ATTEMPTS = 3
_FRAME = re.compile(r'File "(.*)", line (\d+) in ')


def answer_to(job: Job, start: Start) -> Answer:
    """Makes a dry run. If a call does not return, starts again and runs that line on sample
    inputs."""
    for attempt in range(_MOST_ATTEMPTS):
        with tempfile.TemporaryDirectory(prefix="foretell-", ignore_cleanup_errors=True) as folder:
            watch = _Watch(job._replace(scratch=folder), may_retry=attempt < _MOST_ATTEMPTS - 1)
            answer = watch.answer(start)
        if isinstance(answer, Answer) and answer.unmeasured_torch is not None:
            from foretell.frontends.torch.stored_rates import measured_rates

            return answer_to(
                job._replace(torch_rates=measured_rates(answer.unmeasured_torch)), start
            )
        if isinstance(answer, Answer):
            return answer
        left = max(job.time_limit - watch.seconds_used, job.time_limit / 2)
        job = job._replace(sampled_lines=job.sampled_lines | {answer}, time_limit=left)
    raise AssertionError


class _Watch:
    def __init__(self, job: Job, *, may_retry: bool) -> None:
        self._job, self._may_retry = job, may_retry
        self._last: Answer | None = None
        self._beat, self._heard_at = Heartbeat(0.0, 0.0), time.monotonic()
        self._received = b""
        self._pid = 0

    @property
    def seconds_used(self) -> float:
        return self._beat.seconds_used + time.monotonic() - self._heard_at

    def answer(self, start: Start) -> Answer | Place:
        reading, writing = os.pipe()
        try:
            try:
                self._pid = start(self._job, writing)
            finally:
                os.close(writing)
            return self._watched(reading)
        finally:
            os.close(reading)
            if self._pid:
                for end in (os.killpg, os.kill):
                    with suppress(ProcessLookupError, PermissionError):
                        end(self._pid, signal.SIGKILL)
                with suppress(ChildProcessError):
                    os.waitpid(self._pid, 0)

    def _watched(self, pipe: int) -> Answer | Place:
        job, process, started = self._job, psutil.Process(self._pid), time.monotonic()
        at_start, looked_at = process.memory_info().rss, started
        while self._listened(pipe) and process.status() != psutil.STATUS_ZOMBIE:
            now, resident = time.monotonic(), process.memory_info().rss
            if self._last is not None and self._last.is_final:
                if self.seconds_used > job.time_limit:
                    break
                continue
            is_too_large = resident > at_start + self._beat.library_bytes + 2 * MOST_BYTES
            is_silent = now - max(self._heard_at, looked_at) > _SILENT_SECONDS
            if now - started > job.time_limit + _SECONDS_FOR_IMPORTS:
                return self._stopped(self._place()[0], "its imports did not finish")
            if not (is_too_large or is_silent):
                continue
            (place, is_importing), looked_at = self._place(), now
            if is_importing and not is_too_large:
                self._heard_at = now
            elif place is not None and place not in job.sampled_lines and self._may_retry:
                return place
            elif is_too_large:
                return self._stopped(
                    place, f"one call took {memory(resident)}, which is over a dry run's limit"
                )
            elif self.seconds_used > job.time_limit + _SECONDS_TO_SUM_UP:
                reason = f"one call was still computing after {duration(self.seconds_used)}"
                return self._stopped(place, f"{reason}; --time-limit gives the dry run longer")
        while select.select([pipe], [], [], 0)[0] and self._listened(pipe):
            pass
        if self._last is not None and self._last.is_final:
            return self._with_message(self._last)
        reason = f"its process ended early: {self._standard_error(1)}".removesuffix(": ")
        return self._stopped(self._place_in_stack(0)[0], reason)

    def _listened(self, pipe: int) -> bool:
        """Reads the child's messages, and returns False once the child has closed the pipe."""
        if not select.select([pipe], [], [], _POLLING_SECONDS)[0]:
            return True
        self._received += (data := os.read(pipe, 2**20))
        while len(self._received) >= (end := 4 + int.from_bytes(self._received[:4], "little")):
            message, self._received = pickle.loads(self._received[4:end]), self._received[end:]
            if isinstance(message, Heartbeat):
                self._beat, self._heard_at = message, time.monotonic()
            else:
                self._last = message
        return bool(data)

    def _place(self) -> tuple[Place | None, bool]:
        """Returns the user's innermost running line, and whether that line is importing a
        library."""
        path = os.path.join(self._job.scratch, STACKS)
        if not os.path.exists(path):
            return None, True
        before = os.path.getsize(path)
        os.kill(self._pid, signal.SIGUSR1)
        time.sleep(5 * _POLLING_SECONDS)
        return self._place_in_stack(before)

    def _place_in_stack(self, offset: int) -> tuple[Place | None, bool]:
        frames: list[Place] = []
        with suppress(OSError), open(os.path.join(self._job.scratch, STACKS), "rb") as file:
            file.seek(offset)
            text = file.read().decode(errors="replace").rpartition("(most recent call first)")[2]
            frames = [Place(name, int(line)) for name, line in _FRAME.findall(text)]
        own = next((at for at, x in enumerate(frames) if is_own_file(x.file)), len(frames))
        is_importing = any(x.file.startswith("<frozen importlib") for x in frames[:own])
        return next(iter(frames[own:]), None), is_importing

    def _standard_error(self, lines: int) -> str:
        """Returns the last lines of the child's standard error."""
        path = os.path.join(self._job.scratch, STDERR)
        with suppress(OSError), open(path, errors="replace") as file:
            return "".join(deque(file, lines)).strip()
        return ""

    def _with_message(self, answer: Answer) -> Answer:
        """Adds the reason that an exiting script wrote to standard error, as `argparse` does."""
        stop = answer.forecast.stop
        if stop is None or stop.traceback or not stop.reason.startswith("the script exited"):
            return answer
        stop = stop._replace(traceback=self._standard_error(_LINES_OF_A_MESSAGE))
        return answer._replace(forecast=answer.forecast._replace(stop=stop))

    def _stopped(self, place: Place | None, reason: str) -> Answer:
        if self._last is None:
            raise InternalError(f"the dry run did not start: {reason}")
        forecast = self._last.forecast
        return Answer(forecast._replace(stop=Stop(place, reason)))
