"""The stated limits on a script."""

from __future__ import annotations

import sys

from foretell.forks import NO_FORK, new_lock

SOURCE_BYTES = 16 * 2**20
NESTING = 500
"""Brackets, operands and bodies inside each other. A flat chain such as a + b + c counts once."""
CALL_DEPTH = 5_000

_PYTHON_FRAMES = 200_000


class _RoomToRecurse:
    """A class, as a generator would take twice as long, on every call of a program."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._outer_limits: list[int] = []

    def __enter__(self) -> None:
        NO_FORK.__enter__()
        with self._lock:
            self._outer_limits.append(sys.getrecursionlimit())
            sys.setrecursionlimit(max(self._outer_limits[0], _PYTHON_FRAMES))

    def __exit__(self, *_: object) -> None:
        try:
            with self._lock:
                sys.setrecursionlimit(self._outer_limits.pop())
        finally:
            NO_FORK.__exit__()


_ROOM = _RoomToRecurse()


def room_to_recurse() -> _RoomToRecurse:
    """Lift Python's recursion limit above ours, until the last thread that needs it leaves.

    All compiling and running happens in here, so this is also what a fork waits for.
    """
    return _ROOM
