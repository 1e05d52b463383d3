"""Runs a parfor on threads, each with its own variables, and merges their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from itertools import pairwise
from queue import Empty, SimpleQueue
from threading import Condition, Event, Thread
from time import process_time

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
_STEP_SECONDS_FOR_A_WORKER = 3e-5
"""Each further worker gains only if steps take this much longer on average."""
_SHORTEST_SAMPLE_SECONDS = 2e-3


class _Task:
    def __init__(self, start: int, stop: int) -> None:
        self.iterations = start, stop
        self.output: list[str] = []
        self.error: BaseException | None = None
        self.done = Event()


class Throttle:
    """Pauses workers while steps are so short that they would only queue for Python's lock.

    It changes which worker runs an iteration, and nothing that the iteration computes.
    """

    def __init__(self, workers: int, steps_run: Callable[[], int]) -> None:
        self.workers = self._useful = workers
        self._steps_run = steps_run
        self._steps, self._seconds = steps_run(), process_time()
        self._is_over = False
        self._changed = Condition()

    def wait(self, worker: int) -> None:
        """Called between tasks. Worker 0 never waits."""
        with self._changed:
            steps, seconds = self._steps_run(), process_time()
            if seconds - self._seconds >= _SHORTEST_SAMPLE_SECONDS:
                each = (seconds - self._seconds) / max(1, steps - self._steps)
                self._useful = 1 + int(each / _STEP_SECONDS_FOR_A_WORKER)
                self._steps, self._seconds = steps, seconds
                if self._useful > 1:
                    self._changed.notify_all()
            self._changed.wait_for(lambda: worker < self._useful or self._is_over)

    def end(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify_all()


def run_in_parallel(
    loop: For,
    counted: LoopRange,
    body: Action,
    variables: Variables,
    throttle: Throttle,
    context: Context,
) -> None:
    """Output and errors come in the order of the iterations."""
    assert loop.parallel is not None
    workers = throttle.workers
    count = min(counted.iterations, workers * _TASKS_PER_WORKER)
    tasks = [
        _Task(*ends) for ends in pairwise(counted.iterations * k // count for k in range(count + 1))
    ]
    waiting: SimpleQueue[_Task] = SimpleQueue()
    for task in tasks:
        waiting.put(task)
    cancelled = Event()

    def work(worker: int) -> None:
        try:
            run_tasks(worker, frames[worker])
        finally:
            throttle.end()

    def run_tasks(worker: int, frame: Variables) -> None:
        while not cancelled.is_set():
            try:
                task = waiting.get_nowait()
            except Empty:
                return
            held_output.set(task.output)
            try:
                for value in counted.values(*task.iterations):
                    if cancelled.is_set():
                        return
                    frame[loop.counter] = value
                    body(frame)
            except Exception as error:
                task.error = explained(error)
                return
            finally:
                task.done.set()
            throttle.wait(worker)

    summed = [name for name in loop.parallel.summed if name in loop.outputs]
    frames = [variables | {x: np.zeros_like(variables[x]) for x in summed} for _ in range(workers)]
    threads = [
        Thread(target=copy_context().run, args=(work, x), daemon=True) for x in range(workers)
    ]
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
    """The original with each element or entry that some copy changed."""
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
    # A copy, since assigning all elements at once may have left another variable's matrix here.
    merged = dense(copies[0]).copy()
    for copy in map(dense, copies[1:]):
        # By bits, so that NaN equals itself.
        np.copyto(merged, copy, where=copy.view(np.int64) != original.view(np.int64))
    return merged
