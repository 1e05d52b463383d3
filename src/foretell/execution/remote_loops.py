"""Runs the iterations of a parfor on the workers of a cluster, each with the whole of its data."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from time import perf_counter
from typing import Any, NoReturn

import numpy as np

from foretell import catalog
from foretell.backends.local import LocalBackend
from foretell.blocked.store import GATHER, Store
from foretell.blocked.thunks import Call, Given, Shared, Thunk
from foretell.errors import ForetellError, InternalError
from foretell.execution.remote_profiles import merge, packed
from foretell.execution.resources import MachineResources
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Context
from foretell.ops.storage import dense
from foretell.ops.values import ListValue, Value, collected, holds_elements, is_scalar
from foretell.planner.recompiler import Recompiler
from foretell.planner.remote_parfor import Shipment, task_count
from foretell.runtime.block_code import Variables
from foretell.runtime.executor import Executor
from foretell.runtime.guard import Guard
from foretell.runtime.parfor_plan import held_output
from foretell.runtime.profiler import Profiler


def run_on(
    store: Store,
    sent: Shipment,
    counted: LoopRange,
    variables: Variables,
    context: Context,
    profiler: Profiler | None,
) -> None:
    """Output and errors come in the order of the iterations."""
    loop = sent.loop
    assert loop.parallel is not None
    given = {x: collected(y) for x, y in variables.items() if x in sent.reads or is_scalar(y)}
    summed = [x for x in loop.parallel.summed if x in loop.outputs]
    merged = sorted(loop.outputs.difference(summed))
    count = task_count(counted.iterations, store.capacity.slots, loop.parallel.most_workers)
    ends = pairwise(counted.iterations * at // count for at in range(count + 1))
    body = Shared(np.frombuffer(sent.payload, np.uint8).reshape(1, -1))
    common = (
        Given.CONTEXT,
        body,
        bool(profiler),
        loop.counter,
        counted,
        merged,
        summed,
        tuple(given),
    )
    values = [_shared(x) for x in given.values()]
    tasks = [Call(_iterations, iterations, *common, *values) for iterations in ends]
    start = perf_counter()
    reports, *totals = store.run(tasks, [GATHER, *["+"] * len(summed)])

    for lines, error, *_ in reports:
        for line in lines:
            context.print(line)
        if error is not None:
            raise error
    if profiler is not None:
        merge(profiler, [x[2] for x in reports], sent.sources, perf_counter() - start)
    for name, total in zip(summed, totals, strict=True):
        variables[name] = catalog.operator("+").bind(context)(given[name], total)
    for at, name in enumerate(merged):
        variables[name] = _changed(given[name], [changes[at] for *_, changes in reports])


def _shared(value: Value) -> Thunk:
    if isinstance(value, ListValue):
        return Call(_listed, value.names, *map(_shared, value.items))
    return Shared(value) if holds_elements(value) else value


def _listed(names: Any, *items: Value) -> ListValue:
    return ListValue(items, names)


def _changes(original: Value, copy: Value) -> tuple[Any, Any]:
    """The positions of the elements or entries that differ, and their new values."""
    if isinstance(original, ListValue):
        changed = [at for at, x in enumerate(original.items) if copy.items[at] is not x]
        return changed, [collected(copy.items[at]) for at in changed]
    elements = dense(collected(copy)).reshape(-1)
    # By bits, so that NaN equals itself.
    positions = np.flatnonzero(
        elements.view(np.int64) != dense(original).reshape(-1).view(np.int64)
    )
    return positions, elements[positions]


def _changed(original: Value, changes: Sequence[tuple[Any, Any]]) -> Value:
    if isinstance(original, ListValue):
        new = {at: x for change in changes for at, x in zip(*change, strict=True)}
        items = (new.get(at, x) for at, x in enumerate(original.items))
        return ListValue(tuple(items), original.names)
    matrix = dense(original).copy()
    for positions, elements in changes:
        matrix.reshape(-1)[positions] = elements
    return matrix


def _iterations(
    iterations: tuple[int, int],
    context: Context,
    body: Any,
    is_measured: bool,
    counter: str,
    counted: LoopRange,
    merged: Sequence[str],
    summed: Sequence[str],
    names: Sequence[str],
    *values: Value,
) -> tuple[Value, ...]:
    given = dict(zip(names, values, strict=True))
    frame = given | {x: np.zeros(given[x].shape) for x in summed}
    lines: list[str] = []
    profiler = Profiler()
    token = held_output.set(lines)
    try:
        assert isinstance(context, Hashable)
        run = (
            _executed(body.tobytes(), context, [profiler])
            if is_measured
            else _body(body.tobytes(), context)
        )
        for value in counted.values(*iterations):
            frame[counter] = value
            run(frame)
    except ForetellError as error:
        return (lines, error.with_traceback(None)), *[0.0] * len(summed)
    finally:
        held_output.reset(token)
    changes = [_changes(given[x], frame[x]) for x in merged]
    return (lines, None, packed(profiler), changes), *[collected(frame[x]) for x in summed]


@lru_cache(maxsize=4)
def _body(payload: bytes, context: Context) -> Callable[[Variables], None]:
    return _executed(payload, context, ())


def _executed(
    payload: bytes, context: Context, observers: Sequence[Profiler]
) -> Callable[[Variables], None]:
    plan, compiled, machine = pickle.loads(payload)
    settings = context.settings.replace(gpu=False, gpu_memory=None)  # which is the driver's
    recompiler = Recompiler(compiled, settings, machine, _no_eval)
    guard = Guard(settings, MachineResources(machine, context))
    own = _WithFallbacks(context, recompiler, guard)
    return Executor(plan, recompiler, own, LocalBackend(context), guard, observers).run


class _WithFallbacks:
    """A task's context, which can also run an expression as written where a rewrite fails."""

    def __init__(self, task: Context, recompiler: Recompiler, guard: Guard) -> None:
        self.settings = task.settings
        self._task = task
        self._link = cache(recompiler.link)
        self._guard = guard

    def print(self, text: str) -> None:
        self._task.print(text)

    def warn(self, text: str) -> None:
        self._task.warn(text)

    def call(self, scope: str, name: str, arguments: ListValue) -> Value:
        plan, recompiler = self._link(scope, name, (None,) * len(arguments.items), False)
        variables = dict(zip(plan.main.parameters, arguments.items, strict=True))
        Executor(plan, recompiler, self, LocalBackend(self._task), self._guard).run(variables)
        return variables[plan.main.results[0]]


def _no_eval(*_: object) -> NoReturn:
    raise InternalError("a parfor on a worker reached eval")
