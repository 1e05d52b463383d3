"""Keeps a child process from inheriting work that another thread has half done.

Our own locks could simply be released in the child. Those of a module that is being imported, of
`functools.cached_property` and of BLAS cannot, so a fork first waits for calls that are under way.
"""

from __future__ import annotations

import os
import time
from _thread import LockType, allocate_lock, get_ident
from weakref import WeakSet

LONGEST_WAIT_SECONDS = 5.0
"""A call may run for hours, or wait for the thread that forks."""
_POLLING_SECONDS = 0.001

_door = allocate_lock()
_depths: dict[int, int] = {}
_released_in_child: WeakSet[LockType] = WeakSet()
_awaited: list[LockType] = []
_taken_for_fork: list[LockType] = []


class _NoFork:
    """A stretch of code that other threads do not fork in. Any number of threads may be in one."""

    def __enter__(self) -> None:
        thread = get_ident()
        if thread in _depths:
            _depths[thread] += 1
        else:
            with _door:
                _depths[thread] = 1

    def __exit__(self, *_: object) -> None:
        thread = get_ident()
        _depths[thread] -= 1
        if not _depths[thread]:
            del _depths[thread]


NO_FORK = _NoFork()


def new_lock() -> LockType:
    """A lock that is free in a child. What it guards must be usable at every moment."""
    lock = allocate_lock()
    _released_in_child.add(lock)
    return lock


def new_awaited_lock() -> LockType:
    """A lock for the life of the process, which a fork waits for however long that takes."""
    lock = new_lock()
    _awaited.append(lock)
    return lock


def _before() -> None:
    _door.acquire()
    _taken_for_fork.append(_door)
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while set(_depths) - {get_ident()} and time.monotonic() < deadline:
        time.sleep(_POLLING_SECONDS)
    for lock in _awaited:
        lock.acquire()
        _taken_for_fork.append(lock)


def _in_parent() -> None:
    taken = _taken_for_fork[::-1]
    _taken_for_fork.clear()
    for lock in taken:
        lock.release()


def _in_child() -> None:
    _taken_for_fork.clear()
    for thread in set(_depths) - {get_ident()}:
        del _depths[thread]
    for lock in (_door, *_released_in_child):
        if lock.locked():
            lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
