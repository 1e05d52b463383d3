"""Keeps a forked child from deadlocking on a lock that another thread held.

A fork does not wait for foretell's calls: their locks are released in the child. It waits only for
a step that would otherwise leave one of the two processes hanging: the compilation of one kernel,
one of foretell's imports, or one call of BLAS on several threads.
"""

from __future__ import annotations

import _imp
import os
import sys
import time
from _thread import LockType, allocate_lock, get_ident
from collections.abc import Callable
from types import FrameType
from typing import TypeVar
from weakref import WeakSet

_Result = TypeVar("_Result")

_POLLING_SECONDS = 0.001
_STALLED_IMPORT_SECONDS = 1.0
"""An import that loads no module for so long may itself be waiting for the thread that forks."""

_released_in_child: WeakSet[LockType] = WeakSet()
_awaited: list[LockType] = []
_forking = allocate_lock()
_in_blas: list[int] = []
_held_for_fork: dict[int, list[LockType]] = {}
"""The locks that each forking thread holds. It then holds the import lock too."""


def new_lock() -> LockType:
    """A lock that is released in a forked child. What it guards must be valid at every moment."""
    lock = allocate_lock()
    _released_in_child.add(lock)
    return lock


def new_awaited_lock() -> LockType:
    """A lock for the life of the process, which a fork waits for."""
    lock = new_lock()
    _awaited.append(lock)
    return lock


def delaying_forks(kernel: Callable[..., _Result]) -> Callable[..., _Result]:
    """Wraps a kernel so that a fork waits for it. OpenBLAS stops its threads before a fork, and a
    call that was using them never returns."""

    def call(*operands: object) -> _Result:
        if (thread := get_ident()) in _in_blas:
            return kernel(*operands)
        try:
            with _forking:
                _in_blas.append(thread)
            return kernel(*operands)
        finally:
            if thread in _in_blas:  # unless Ctrl-C came first
                _in_blas.remove(thread)

    return call


def _before_fork() -> None:
    _forking.acquire()
    while set(_in_blas) - {get_ident()}:
        time.sleep(_POLLING_SECONDS)
    held: list[LockType] = []
    modules, deadline = 0, 0.0
    while True:
        for lock in _awaited:
            lock.acquire()
            held.append(lock)
        _imp.acquire_lock()  # no import can start while it is held
        _held_for_fork[get_ident()] = held
        if modules != len(sys.modules):
            modules, deadline = len(sys.modules), time.monotonic() + _STALLED_IMPORT_SECONDS
        if not _another_thread_imports() or time.monotonic() > deadline:
            return
        _release_held()
        time.sleep(_POLLING_SECONDS)


def _another_thread_imports() -> bool:
    frames = sys._current_frames()
    del frames[get_ident()]
    return any(map(_imports_for_foretell, frames.values()))


def _imports_for_foretell(frame: FrameType | None) -> bool:
    was_import = False
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if was_import and package == "foretell":
            return True
        was_import = package in ("importlib", "_frozen_importlib")
        frame = frame.f_back
    return False


def _release_held() -> None:
    if (held := _held_for_fork.pop(get_ident(), None)) is not None:
        _imp.release_lock()
        while held:
            held.pop().release()


def _after_fork() -> None:
    _release_held()
    _forking.release()


def _in_child() -> None:
    _after_fork()
    _in_blas[:] = set(_in_blas) & {get_ident()}
    for lock in _released_in_child:
        if lock.locked():
            lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
