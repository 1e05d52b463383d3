"""Runs a parfor on threads, each with its own variables, and merges their results."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import copy_context
from itertools import pairwise
from queue import Empty, SimpleQueue
from threading import Event, Thread

import numpy as np

from foretell import catalog
from foretell.ir.blocks import For
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Context
from foretell.ops.storage import dense
from foretell.ops.values import ListValue, Value, collected
from foretell.runtime.blas_threads import BLAS_THREADS
from foretell.runtime.block_code import Action, Variables
from foretell.runtime.failures import explained
from foretell.runtime.parfor_plan import held_output

_TASKS_PER_WORKER = 16


class _Task:
    def __init__(self, start: int, stop: int) -> None:
        self.trips = start, stop
        self.output: list[str] = []
        self.error: BaseException | None = None
        self.done = Event()


def run_in_parallel(
    loop: For,
    counted: LoopRange,
    body: Action,
    variables: Variables,
    workers: int,
    context: Context,
) -> None:
    """Output and errors come in the order of the iterations."""
    assert loop.parallel is not None
    count = min(counted.trips, workers * _TASKS_PER_WORKER)
    tasks = [
        _Task(*ends) for ends in pairwise(counted.trips * k // count for k in range(count + 1))
    ]
    waiting: SimpleQueue[_Task] = SimpleQueue()
    for task in tasks:
        waiting.put(task)
    cancelled = Event()

    def work(frame: Variables) -> None:
        while not cancelled.is_set():
            try:
                task = waiting.get_nowait()
            except Empty:
                return
            held_output.set(task.output)
            try:
                for value in counted.values(*task.trips):
                    if cancelled.is_set():
                        return
                    frame[loop.counter] = value
                    body(frame)
            except Exception as error:
                task.error = explained(error)
                return
            finally:
                task.done.set()

    summed = [name for name in loop.parallel.summed if name in loop.outputs]
    frames = [variables | {x: np.zeros_like(variables[x]) for x in summed} for _ in range(workers)]
    threads = [Thread(target=copy_context().run, args=(work, x), daemon=True) for x in frames]
    with BLAS_THREADS.at_most(max(1, context.settings.thread_count // workers)):
        try:
            for thread in threads:
                thread.start()
            _report(tasks, context)
        except Exception:
            cancelled.set()
            _join(threads)
            raise
        finally:
            cancelled.set()  # after Ctrl-C, each worker ends with its iteration
        _join(threads)

    add = catalog.operator("+").bind(context)
    for name in loop.outputs:
        parts = [collected(frame.pop(name)) for frame in frames]
        if name in summed:
            for part in parts:
                variables[name] = add(variables[name], part)
        else:
            variables[name] = _merged(variables[name], parts)


def _report(tasks: Sequence[_Task], context: Context) -> None:
    for task in tasks:
        task.done.wait()
        for line in task.output:
            context.print(line)
        if task.error is not None:
            raise task.error


def _join(threads: Sequence[Thread]) -> None:
    for thread in threads:
        if thread.is_alive():
            thread.join()


def _merged(original: Value, copies: Sequence[Value]) -> Value:
    """The original with each cell or entry that some copy changed."""
    copies = [copy for copy in copies if copy is not original]
    if isinstance(original, ListValue):
        items = list(original.items)
        for copy in copies:
            for position, item in enumerate(copy.items):
                if item is not original.items[position]:
                    items[position] = item
        return ListValue(tuple(items), original.names)
    if not copies:
        return original
    # A copy, since assigning all cells at once may have left another variable's matrix here.
    merged = dense(copies[0]).copy()
    for copy in map(dense, copies[1:]):
        # By bits, so that NaN equals itself.
        np.copyto(merged, copy, where=copy.view(np.int64) != original.view(np.int64))
    return merged
