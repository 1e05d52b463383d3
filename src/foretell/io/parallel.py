"""Work on the pieces of a file on several threads, in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from typing import TypeVar

from foretell.support.lazy import np

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_PIECES_AHEAD_PER_THREAD = 3
MOST_THREADS = 8  # more would wait for the one that reads or writes
_SCRATCH_BYTES = 2**23


def keep_scratch_memory() -> None:
    """Frees a large block, after which glibc keeps the memory of one piece for the next.

    Otherwise it returns that to the system each time, and page faults take a third of the time.
    """
    np.empty(_SCRATCH_BYTES, np.uint8)


def ordered_map(
    function: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int
) -> Iterator[Result]:
    """A parallel map. Unlike `Executor.map`, it holds few pieces at a time, and passes claims
    on."""
    if threads <= 1:
        yield from map(function, pieces)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    threads = min(threads, MOST_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for piece in pieces:
            pending.append(pool.submit(copy_context().run, function, piece))
            if len(pending) > threads * _PIECES_AHEAD_PER_THREAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
