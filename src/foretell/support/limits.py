"""The stated limits on a script, and on the files that describe data, plans and machines."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from foretell.support.forks import NO_FORK, new_lock

if TYPE_CHECKING:
    from io import BufferedIOBase
    from typing import BinaryIO

SOURCE_BYTES = 16 * 2**20
NESTING = 500
"""Brackets, operands and bodies inside each other. A flat chain such as a + b + c counts once."""
CALL_DEPTH = 5_000

METADATA_BYTES = 16 * 2**20
PROFILE_BYTES = 2**20
POLICY_BYTES = 16 * 2**20
PLAN_BYTES = 64 * 2**20
COST_GRAPH_BYTES = 256 * 2**20
TRACE_BYTES = 256 * 2**20

_PYTHON_FRAMES = 200_000
_BYTES_IN_A_READ = 2**20


def over_limit(most: int, kind: str) -> str:
    return f"over {most >> 20} MiB, which is the limit for {kind}"


def read_limited(stream: BinaryIO | BufferedIOBase, most: int, kind: str) -> bytes:
    """All of a stream, or a ValueError. A file that is too large is not read at all."""
    pieces, size = [], 0
    is_too_large = stored_bytes(stream) > most
    while not is_too_large and (piece := stream.read(_BYTES_IN_A_READ)):
        pieces.append(piece)
        size += len(piece)
        is_too_large = size > most
    if is_too_large:
        raise ValueError(f"it is {over_limit(most, kind)}")
    return b"".join(pieces)


def stored_bytes(stream: BinaryIO | BufferedIOBase) -> int:
    """0 if the system does not tell."""
    try:
        return os.fstat(stream.fileno()).st_size
    except OSError:
        return 0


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
