"""Runs the parts of an operator on the pool's threads. NumPy releases the GIL in its loops."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from foretell.backends.cpu.pool import POOL
from foretell.runtime.blas_threads import BLAS_THREADS
from foretell.support.lazy import np


def run_parts(
    work: Callable[[Any], object], parts: Sequence[Any], threads: int, calls_blas: bool
) -> None:
    """Calls `work` on each part, and raises the first failure. A parfor's workers share threads."""
    threads = min(threads, len(parts), BLAS_THREADS.limit or threads)
    waiting, failures = deque(parts), list[Exception]()

    @np.errstate(all="ignore")
    def job(thread: int) -> None:
        # From both ends, so that two threads do not wait for the same new page.
        take = waiting.pop if thread % 2 else waiting.popleft
        try:
            while (part := _next_of(take)) is not None:
                work(part)
        except Exception as error:
            failures.append(error)
        finally:  # after a failure or Ctrl-C, the others stop too
            waiting.clear()

    with BLAS_THREADS.at_most(1) if calls_blas and threads > 1 else nullcontext():
        POOL.run(job, threads)
    if failures:
        raise failures.pop(0)


def _next_of(take: Callable[[], Any]) -> Any:
    try:
        return take()
    except IndexError:
        return None
