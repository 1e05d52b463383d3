"""Keeps a forked child from deadlocking on a lock that another thread held.

A fork does not wait for foretell's calls: their locks are released in the child. It waits only for
two short things that a child could neither finish nor repeat: the compilation of one kernel, and
one of foretell's imports.
"""

from __future__ import annotations

import _imp
import os
import sys
import time
from _thread import LockType, allocate_lock, get_ident
from types import FrameType
from weakref import WeakSet

_POLLING_SECONDS = 0.001
_STALLED_IMPORT_SECONDS = 1.0
"""An import that loads no module for so long may itself be waiting for the thread that forks."""

_released_in_child: WeakSet[LockType] = WeakSet()
_awaited: list[LockType] = []
_held_for_fork: dict[int, list[LockType]] = {}
"""By the thread that forks, which then holds the import lock too."""


def new_lock() -> LockType:
    """A lock that is free in a child. What it guards must be usable at every moment."""
    lock = allocate_lock()
    _released_in_child.add(lock)
    return lock


def new_awaited_lock() -> LockType:
    """A lock for the life of the process, which a fork waits for."""
    lock = new_lock()
    _awaited.append(lock)
    return lock


def _before_fork() -> None:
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


def _in_child() -> None:
    _release_held()
    for lock in _released_in_child:
        if lock.locked():
            lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_release_held, after_in_child=_in_child
    )
