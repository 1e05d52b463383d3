"""How many threads a parfor gets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.ir.blocks import For
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Context
from foretell.ops.values import ListValue, Value, describe, is_dense, is_elsewhere, is_scalar
from foretell.runtime.resources import available_bytes
from foretell.settings import forces_blocks

held_output: ContextVar[list[str] | None] = ContextVar("held_output", default=None)
"""In a worker, the lines that wait for earlier iterations to finish."""

# Threads help only while kernels run, as the steps between them hold Python's lock.
_SHORTEST_LINE_SECONDS = 5e-5
_SHORTEST_LOOP_SECONDS = 0.02
_SMALLEST_UNSIZED_BYTES = 1e6
_COPIES_IF_UNSIZED = 4


class IterationCost(NamedTuple):
    seconds: float
    seconds_per_line: float
    peak_bytes: float

    def pays_for_threads(self, iterations: int) -> bool:
        long_enough = self.seconds * iterations >= _SHORTEST_LOOP_SECONDS
        return long_enough and self.seconds_per_line >= _SHORTEST_LINE_SECONDS


def worker_count(
    loop: For,
    counted: LoopRange,
    variables: Mapping[str, Value],
    cost: Callable[[], IterationCost | None],
    context: Context,
) -> int:
    assert loop.parallel is not None
    results = _results(loop, variables)
    if loop.parallel.checked:
        _check(loop, results, context)
    most = loop.parallel.most_workers
    workers = min(context.settings.thread_count, counted.iterations, most or counted.iterations)
    if (
        workers < 2
        or forces_blocks(context.settings)
        or not may_be_split(loop, counted, variables)
        or any(map(is_elsewhere, results.values()))
    ):
        return 1

    iteration = cost()
    if iteration is None:
        largest = max((describe(value).bytes for value in variables.values()), default=0)
        pays, peak = largest >= _SMALLEST_UNSIZED_BYTES, _COPIES_IF_UNSIZED * largest
    else:
        pays, peak = iteration.pays_for_threads(counted.iterations), iteration.peak_bytes
    if not pays:
        return 1
    each = peak + sum(describe(value).bytes for value in results.values())
    return int(max(1, min(workers, available_bytes(context.settings.memory) // max(each, 1))))


def may_be_split(loop: For, counted: LoopRange, variables: Mapping[str, Value]) -> bool:
    assert loop.parallel is not None
    results = _results(loop, variables)
    return (
        min(counted.iterations, loop.parallel.most_workers or counted.iterations) > 1
        and not loop.parallel.in_order_because
        and held_output.get() is None
        and loop.outputs <= results.keys()
        and all(map(_can_merge, results.values()))
    )


def _results(loop: For, variables: Mapping[str, Value]) -> dict[str, Value]:
    assert loop.parallel is not None
    names = (*loop.parallel.merged, *loop.parallel.summed)
    return {name: variables[name] for name in names if name in variables}


def _can_merge(value: Value) -> bool:
    if is_scalar(value):
        return False
    return isinstance(value, ListValue) or is_dense(value) or is_elsewhere(value)


def _check(loop: For, results: Mapping[str, Value], context: Context) -> None:
    assert loop.parallel is not None
    place = loop.span.location()
    for name in loop.parallel.summed:
        if is_scalar(results.get(name)):
            message = f"parfor iterations are not independent: they all add to the scalar {name}"
            raise ScriptError(f"{message}; use for, or make {name} a matrix", place)
    if (doubt := loop.parallel.in_order_because) and not place.in_library:
        context.warn(
            f"{place}: this parfor runs sequentially, as {doubt}; add check=0 if that cannot happen"
        )
