"""Splits a stack of matrix products among the threads, each of which calls BLAS by itself.

BLAS takes one matrix at a time. It uses one thread for a small one, and for a medium one its
threads mostly wait for each other.
"""

from __future__ import annotations

import math
from itertools import product
from typing import Any

from foretell.backends.cpu.shared_parts import run_parts
from foretell.ops.operator import Kernel
from foretell.ops.values import ArrayValue, Value
from foretell.support.lazy import np

_FEWEST_STEPS_FOR_A_THREAD = 2**22
_FEWEST_MATRICES_FOR_A_THREAD = 2
_TASKS_FOR_A_THREAD = 8
_MOST_THREADS = 32
"""OpenBLAS has buffers for only so many callers."""


def on_threads(plain: Kernel, threads: int) -> Kernel:
    """A threaded product. `plain` handles operands not worth splitting, and raises errors."""
    threads = min(threads, _MOST_THREADS)

    def kernel(x: Value, y: Value) -> Value:
        if type(x) is not ArrayValue or type(y) is not ArrayValue:
            return plain(x, y)
        stack = _stack_to_share(x.array, y.array, threads)
        return (
            plain(x, y) if stack is None else ArrayValue(_product(x.array, y.array, stack, threads))
        )

    return kernel


def _stack_to_share(x: Any, y: Any, threads: int) -> tuple[int, ...] | None:
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-2] or x.dtype != y.dtype:
        return None
    if max(x.size * y.shape[-1], y.size * x.shape[-2]) < threads * _FEWEST_STEPS_FOR_A_THREAD:
        return None
    try:
        stack: tuple[int, ...] = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    except ValueError:
        return None
    return stack if math.prod(stack) >= threads * _FEWEST_MATRICES_FOR_A_THREAD else None


def _product(x: Any, y: Any, stack: tuple[int, ...], threads: int) -> Any:
    result = np.empty((*stack, x.shape[-2], y.shape[-1]), x.dtype)
    x, y = (np.broadcast_to(z, (*stack, *z.shape[-2:])) for z in (x, y))

    def multiply(part: tuple[slice, ...]) -> None:
        np.matmul(x[part], y[part], out=result[part])

    run_parts(multiply, _parts(stack, threads * _TASKS_FOR_A_THREAD), threads, calls_blas=True)
    return result


def _parts(stack: tuple[int, ...], count: int) -> list[tuple[slice, ...]]:
    cuts = []
    for length in stack:
        step = math.ceil(length / count)
        cuts.append([slice(start, start + step) for start in range(0, length, step)])
        count = math.ceil(count / len(cuts[-1]))
    return [*product(*cuts)]
