"""Splits the lines of a sort, or the elements of a search, among the threads.

NumPy uses one thread for these, but releases the GIL.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from foretell.backends.cpu.shared_parts import run_parts
from foretell.ir.info import Info
from foretell.ops.core.sharing import ELEMENTS_IN_A_PIECE
from foretell.ops.operator import Kernel
from foretell.ops.threads import MOST_THREADS
from foretell.ops.values import ArrayValue, Value
from foretell.support.lazy import np


def in_pieces(plain: Kernel, axis: int, whole: Info, result: Info, threads: int) -> Kernel:
    """A kernel that splits the first operand and the result along `axis`. `plain` raises errors."""
    length = (whole.lengths or ())[axis]
    step = ELEMENTS_IN_A_PIECE // (whole.elements // length)
    keys = [(*[slice(None)] * axis, slice(at, at + step)) for at in range(0, length, step)]

    def kernel(x: Value, *others: Value) -> Value:
        if type(x) is not ArrayValue or x.shape != whole.lengths or x.dtype != whole.dtype:
            return plain(x, *others)
        made: Any = np.empty(result.lengths or (), result.dtype)

        def work(key: tuple[slice, ...]) -> None:
            made[key] = plain(ArrayValue(x.array[key]), *others).array

        with suppress(Exception):
            run_parts(work, keys, min(threads, MOST_THREADS), calls_blas=False)
            return ArrayValue(made)
        return plain(x, *others)

    return kernel
