"""The memory that a measured process shares with its parent."""

from __future__ import annotations

import marshal
import mmap
from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

MOST_COUNTERS = 1 << 20
_HEAD, _NOTES = 24, 24 + 8 * MOST_COUNTERS
SIZE = _NOTES + (32 << 20)
"""The size of the board. Only the pages that are used take memory."""
_NOTES_LENGTH, _COUNTERS_USED = 1, 2


class Statement(NamedTuple):
    number: int
    """The statement's number, which also indexes its counter. 0 means no statement."""
    line: int
    follows: int
    """If not 0, this statement has no count of its own, and runs whenever that one raises
    nothing."""
    errors: int
    """The counter of the errors that this statement raised, if another statement follows it."""
    body: int
    """For a loop, the number of the first statement in its body."""


class Board:
    def __init__(self, descriptor: int | None = None) -> None:
        """Without a descriptor, the board is private and nobody reads it."""
        if descriptor is None:
            self._memory = mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE)
        else:
            self._memory = mmap.mmap(descriptor, SIZE)
        self.now = memoryview(self._memory)[:_HEAD].cast("q")
        """The first item is the number of the statement that is running."""
        self.counts = memoryview(self._memory)[_HEAD:_NOTES].cast("q")

    @property
    def counters_used(self) -> int:
        return self.now[_COUNTERS_USED] + 1

    def new_counter(self) -> int:
        if (number := self.now[_COUNTERS_USED] + 1) == MOST_COUNTERS:
            raise OverflowError("too many statements")
        self.now[_COUNTERS_USED] = number
        return number

    def post(self, kind: str, *content: Any) -> None:
        note = marshal.dumps((kind, *content))
        start = _NOTES + self.now[_NOTES_LENGTH]
        self._memory[start : start + len(note)] = note
        self.now[_NOTES_LENGTH] += len(note)

    def notes(self, kind: str) -> Iterator[tuple[Any, ...]]:
        length = self.now[_NOTES_LENGTH]  # the other process may go on posting
        posted = BytesIO(self._memory[_NOTES : _NOTES + length])
        while posted.tell() < length:
            if (note := marshal.load(posted))[0] == kind:
                yield note[1:]
