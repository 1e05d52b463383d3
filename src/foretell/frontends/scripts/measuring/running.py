"""Starts the measured process, and ends it if the parent is interrupted.

That process imports this module too, so what only the parent needs is imported where it is used.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from foretell.frontends.scripts.command import Command, thread_variables
from foretell.frontends.scripts.measuring import child
from foretell.frontends.scripts.measuring.board import SIZE, Board
from foretell.frontends.scripts.measuring.resident import resident_bytes
from foretell.support.silencing import quiet_fork

if TYPE_CHECKING:
    from foretell.forecast.external import Measured
    from foretell.frontends.scripts.measuring.sampling import Sampler

_SECONDS_TO_NOTICE, _SECONDS_TO_CLEAN_UP = 0.25, 10.0

_Poll = Callable[[], int | None]


def measure_command(command: Command, threads: int | None) -> Measured:
    """Run a script for real. Its standard output goes to standard error."""
    from subprocess import Popen

    from foretell.frontends.scripts.measuring.sampling import Sampler

    environment = os.environ | thread_variables(threads)
    with _shared_file() as file:
        board = Board(file)
        target, arguments, is_module, followed = command
        board.post("command", target, [*arguments], is_module, [*followed])
        start = f"from {child.__name__} import run_command; run_command({file})"
        sampler = Sampler(board)
        python = [sys.executable, "-P", "-c", start]
        process = Popen(python, stdout=2, env=environment, pass_fds=[file])
        return _watch(sampler, process.pid, process.poll)


def measure_call(
    function: Callable[..., object], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Measured:
    """Makes a call in a fork, so that it changes nothing in this process. Its file writes are real.

    The seconds are those of the call alone, and the bytes are what this whole process would hold.
    """
    from inspect import unwrap

    from foretell.frontends.scripts.measuring.sampling import Sampler

    home = getattr(getattr(unwrap(function), "__code__", None), "co_filename", None)
    with _shared_file() as file:
        sampler = Sampler(Board(file), size_before_call=resident_bytes())
        _flush_output()
        if not (process := quiet_fork()):
            status = 1
            try:
                child.run_call(file, partial(function, *args, **kwargs), home)
                _flush_output()
                status = 0
            finally:
                os._exit(status)
        return _watch(sampler, process, _poller(process))


@contextmanager
def _shared_file() -> Iterator[int]:
    from tempfile import TemporaryFile

    is_linux = sys.platform == "linux"
    with open(os.memfd_create("board"), "r+b") if is_linux else TemporaryFile() as file:
        file.truncate(SIZE)
        yield file.fileno()


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _poller(process: int) -> _Poll:
    status: int | None = None

    def poll() -> int | None:
        nonlocal status
        if status is None and (ended := os.waitpid(process, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
        return status

    return poll


def _watch(sampler: Sampler, process: int, poll: _Poll) -> Measured:
    try:
        return sampler.watch(process, poll)
    except BaseException:
        if poll() is None:
            _end(process, poll)
        raise


def _end(process: int, poll: _Poll) -> None:
    """Interrupts the script, and lets it clean up as after Ctrl-C, unless that is pressed again."""
    import signal

    import psutil

    family = [psutil.Process(process)]
    try:
        family += family[0].children(recursive=True)
        if not _is_in_foreground() and not _ends_within(_SECONDS_TO_NOTICE, poll):
            os.kill(process, signal.SIGINT)
        _ends_within(_SECONDS_TO_CLEAN_UP, poll)
    finally:
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        _ends_within(_SECONDS_TO_CLEAN_UP, poll)


def _is_in_foreground() -> bool:
    """Whether this process is in the foreground, so that Ctrl-C has reached the child too."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _ends_within(seconds: float, poll: _Poll) -> bool:
    deadline = time.monotonic() + seconds
    while poll() is None and time.monotonic() < deadline:
        time.sleep(0.01)
    return poll() is not None
