"""Lets an operator's kernel split its work among the threads of the running program.

The parts must depend only on the operands, so that the result is the same on any number of threads.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

MOST_THREADS = 8
"""NumPy holds the GIL between its loops, so more threads would mostly wait."""
_ELEMENTS_IN_A_BAND = 2**16
_FEWEST_ELEMENTS_IN_BANDS = 2**19

Part = TypeVar("Part")
Sharer = Callable[[Callable[[Any], object], Sequence[Any], int, bool], None]
"""Takes the arguments of `share_out`."""

sharer: ContextVar[Sharer | None] = ContextVar("sharer", default=None)
"""The back end's implementation of `share_out`. None outside a run, where one thread is used."""


def share_out(
    work: Callable[[Part], object],
    parts: Sequence[Part],
    *,
    most_threads: int = MOST_THREADS,
    calls_blas: bool = False,
) -> None:
    """Calls `work` on each part, in any order. Only the calling thread can claim memory."""
    if len(parts) > 1 and most_threads > 1 and (share := sharer.get()) is not None:
        share(work, parts, most_threads, calls_blas)
    else:
        for part in parts:
            work(part)


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def is_banded(rows: int, cols: int) -> bool:
    return rows > 1 and rows * cols >= _FEWEST_ELEMENTS_IN_BANDS


def in_bands(work: Callable[[slice], object], rows: int, cols: int) -> None:
    """Splits a large matrix's rows among threads, in cache-sized bands. A small one is one band."""
    if is_banded(rows, cols):
        share_out(work, slices(rows, max(1, _ELEMENTS_IN_A_BAND // cols)))
    else:
        work(slice(0, rows))
