"""Deep recursion under any recursion limit.

The limit belongs to the program that uses foretell, and is never raised. But Python counts each
thread's calls separately, so a recursion that has used half of the limit continues on a new thread,
while the thread before it waits.
"""

from __future__ import annotations

import sys
from _thread import _local, allocate_lock, get_ident, start_new_thread
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

from foretell.errors import ResourceError, ScriptError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_MOST_FRAMES = 500
"""The most frames on one thread, however high the limit is, as its C stack may be small."""
_MOST_THREADS = 400
"""Enough for the stated limit on nested calls."""
_SECONDS_TO_STOP = 1.0
"""How long to wait for a thread after Ctrl-C, which compiled code notices only on the main one."""

_threads: ContextVar[list[int]] = ContextVar("threads")
"""The threads that one recursion has continued on. The last one is running."""
_stack_locals: WeakSet[StackLocal] = WeakSet()


class StackLocal(_local):
    """Like `threading.local`, but a recursion takes the attributes along to its next thread."""

    def __init__(self) -> None:
        _stack_locals.add(self)


def recursive(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Mark one function of each cycle of calls whose depth follows the user's program."""

    @wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if _has_room():
            return function(*args, **kwargs)
        return _on_new_thread(lambda: function(*args, **kwargs))

    return call


def too_deep() -> ScriptError:
    """The error to raise for a `RecursionError`, as from lists that are nested hundreds deep."""
    limit = f"Python's recursion limit of {sys.getrecursionlimit():,}"
    return ScriptError(f"lists or calls of eval are nested too deeply for {limit}")


def _has_room() -> bool:
    try:
        sys._getframe(min(sys.getrecursionlimit() // 2, _MOST_FRAMES))
    except ValueError:  # the stack is not that deep
        return True
    return False


def _on_new_thread(work: Callable[[], _Result]) -> _Result:
    threads = _threads.get([])
    if len(threads) >= _MOST_THREADS:
        raise ScriptError("calls are nested too deeply; does the recursion ever stop?")
    attributes = [(local, vars(local)) for local in _stack_locals.copy()]
    results: list[_Result] = []
    errors: list[BaseException] = []
    running = allocate_lock()

    def run() -> None:
        try:
            threads.append(get_ident())
            _threads.set(threads)
            for local, values in attributes:
                vars(local).update(values)
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            threads.remove(get_ident())
            running.release()

    running.acquire()
    try:
        start_new_thread(copy_context().run, (run,))
    except RuntimeError:
        message = "the program is nested too deeply: the system allows no more threads for it"
        raise ResourceError(message) from None
    try:
        running.acquire()
    except BaseException:
        _interrupt(threads[-1:])
        running.acquire(timeout=_SECONDS_TO_STOP)
        raise
    if errors:
        raise errors.pop()
    return results.pop()


def _interrupt(threads: list[int]) -> None:
    import ctypes

    raise_in: Any = ctypes.pythonapi.PyThreadState_SetAsyncExc
    for thread in threads:
        raise_in(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))
