"""Shares the lines of a sort, or the elements of a search, out among the threads.

NumPy takes one thread for these, but lets go of Python's lock.
"""

from __future__ import annotations

from collections import deque
from typing import Any

from foretell.backends.cpu.pool import POOL
from foretell.ir.info import Info
from foretell.ops.core.sharing import CELLS_IN_A_PIECE, MOST_THREADS
from foretell.ops.operator import Kernel
from foretell.ops.values import ArrayValue, Value
from foretell.support.lazy import np


def in_pieces(plain: Kernel, axis: int, whole: Info, result: Info, threads: int) -> Kernel:
    """The first operand and the result are cut along the axis. `plain` gives the errors."""
    length = (whole.lengths or ())[axis]
    step = CELLS_IN_A_PIECE // (whole.cells // length)
    keys = [(*[slice(None)] * axis, slice(at, at + step)) for at in range(0, length, step)]

    def kernel(x: Value, *others: Value) -> Value:
        if type(x) is not ArrayValue or x.shape != whole.lengths or x.dtype != whole.dtype:
            return plain(x, *others)
        made: Any = np.empty(result.lengths or (), result.dtype)
        waiting, failures = deque(keys), []

        @np.errstate(all="ignore")
        def job(_: int) -> None:
            try:
                while key := _next_of(waiting):
                    made[key] = plain(ArrayValue(x.array[key]), *others).array
            except Exception as error:
                failures.append(type(error))
            finally:  # after a failure or Ctrl-C, the others stop too
                waiting.clear()

        POOL.run(job, min(threads, MOST_THREADS))
        return plain(x, *others) if failures else ArrayValue(made)

    return kernel


def _next_of(waiting: deque[Any]) -> Any:
    try:
        return waiting.popleft()
    except IndexError:
        return None
