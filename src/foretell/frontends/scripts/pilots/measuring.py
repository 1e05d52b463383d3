"""Runs a script or a call in the sandbox for a limited time, and measures each line."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from foretell.errors import ScriptError
from foretell.execution.pilots.calls import Arguments
from foretell.execution.pilots.child import OutOfTimeError
from foretell.forecast.external import Measured
from foretell.frontends.scripts import sandbox
from foretell.frontends.scripts.command import Command, thread_variables
from foretell.frontends.scripts.measuring import child
from foretell.frontends.scripts.measuring.board import SIZE, Board
from foretell.frontends.scripts.measuring.resident import resident_bytes
from foretell.frontends.scripts.measuring.sampling import Sampler
from foretell.support.silencing import quiet_fork

_Start = Callable[[Board, int, str, bool], tuple[Sampler, int]]
"""Takes the board and its descriptor, the scratch folder, and whether the kernel enforces the
sandbox. Returns the sampler and the child's id. The child leads a process group."""

_START = f"""
import sys
from {sandbox.__name__} import confine
confine(sys.argv[1], keep=[int(sys.argv[2])], enforce=sys.argv[3] == "True")
from {child.__name__} import run_command
run_command(int(sys.argv[2]))
"""


def run_command(
    threads: int | None, enforce: bool, command: Command, deadline: float
) -> tuple[float, float, Measured]:
    return _checked(_measured(partial(_start_command, command, threads), deadline, enforce))


def run_call(
    function: Callable[..., object], home: str, enforce: bool, arguments: Arguments, deadline: float
) -> tuple[float, float, Measured]:
    """`home` is the function's file."""
    call = partial(function, *arguments[0], **arguments[1])
    return _checked(_measured(partial(_start_call, call, home), deadline, enforce))


def _checked(run: Measured) -> tuple[float, float, Measured]:
    if (stop := run.failure) is not None:
        place = f"{os.path.relpath(stop.place.file)}:{stop.place.line}: " if stop.place else ""
        raise ScriptError(place + stop.reason)
    return run.seconds, run.peak_bytes, run


def _measured(start: _Start, deadline: float, enforce: bool) -> Measured:
    with (
        tempfile.TemporaryDirectory(prefix="foretell-", ignore_cleanup_errors=True) as scratch,
        tempfile.TemporaryFile() as file,
    ):
        file.truncate(SIZE)
        sampler, process = start(Board(file.fileno()), file.fileno(), scratch, enforce)
        status: int | None = None

        def poll() -> int | None:
            nonlocal status
            if status is None and (ended := os.waitpid(process, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1])
            if status is None and time.monotonic() > deadline:
                raise OutOfTimeError
            return status

        try:
            return sampler.watch(process, poll)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process, signal.SIGKILL)  # with the workers that it has left
            if status is None:
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)


def _start_command(
    command: Command, threads: int | None, board: Board, file: int, scratch: str, enforce: bool
) -> tuple[Sampler, int]:
    target, arguments, is_module, followed = command
    board.post("command", target, [*arguments], is_module, [*followed])
    os.set_inheritable(file, True)
    argv = [sys.executable, "-P", "-c", _START, scratch, str(file), str(enforce)]
    environment = os.environ | thread_variables(threads)
    return Sampler(board), os.posix_spawn(sys.executable, argv, environment, setpgroup=0)


def _start_call(
    call: partial[object], home: str, board: Board, file: int, scratch: str, enforce: bool
) -> tuple[Sampler, int]:
    sampler = Sampler(board, size_before_call=resident_bytes())
    process = quiet_fork()
    if process:
        return sampler, process
    status = 1
    try:
        os.setpgid(0, 0)
        sandbox.confine(scratch, keep=[file], enforce=enforce)
        child.run_call(file, call, home or None)
        status = 0
    finally:
        os._exit(status)
