"""Runs a function in a forked process, which is killed at a deadline."""

from __future__ import annotations

import math
import os
import pickle
import select
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from foretell.errors import ForetellError, InternalError, ResourceError, ScriptError
from foretell.support.silencing import quiet_fork

_Result = TypeVar("_Result")
_SECONDS_TO_OUTLIVE_THE_PARENT = 2
_LONGEST_WAIT = 1e6


class OutOfTimeError(Exception):
    pass


def out_of_time(label: str, limit: float) -> ScriptError:
    return ScriptError(
        f"the pilot {label} did not end within {limit:g} s; "
        "make it smaller, or give it longer with --time-limit"
    )


def in_child(work: Callable[[int], _Result], deadline: float) -> _Result:
    """`work` is given a descriptor that it must leave open. The deadline is by `time.monotonic`."""
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as pipe:
        process = quiet_fork()
        if not process:
            _answer(work, writing, deadline)
        try:
            os.close(writing)
            received = bytearray()
            while select.select([pipe], [], [], _seconds_until(deadline))[0]:
                if not (data := pipe.read(2**20)):
                    break
                received += data
            else:
                raise OutOfTimeError
        finally:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(process, 0)
    if not received:
        raise ResourceError("its process was killed, as happens when memory runs out")
    result: _Result | ForetellError = pickle.loads(received)
    if isinstance(result, ForetellError):
        raise result
    return result


def _seconds_until(deadline: float) -> float:
    return min(max(0.0, deadline - time.monotonic()), _LONGEST_WAIT)


def _answer(work: Callable[[int], object], pipe: int, deadline: float) -> NoReturn:
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(_seconds_until(deadline)) + _SECONDS_TO_OUTLIVE_THE_PARENT)
        try:
            result = work(pipe)
        except ForetellError as error:
            result = error
        except Exception:
            result = InternalError(f"the pilot's process failed:\n{traceback.format_exc()}")
        with open(pipe, "wb") as stream:
            pickle.dump(result, stream)
    finally:
        os._exit(0)
