"""Replaces pools of processes and threads. Tasks run one by one, but count as parallel."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

from foretell.frontends.scripts.dry_run.accounts.ledger import PYTHON
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.source.syntax import PLAIN_LOOP


class Pool:
    """Has the methods of `multiprocessing`'s pools, of executors, and of joblib's `Parallel`."""

    def __init__(self, run: Run, workers: int | None, *, has_threads: bool) -> None:
        cores = run.machine.threads
        self._run, self._has_threads = run, has_threads
        self._workers = (
            cores if workers is None else cores + 1 + workers if workers < 0 else workers
        )
        kind = (
            "threads, in which only NumPy's work runs in parallel" if has_threads else "processes"
        )
        text = f"tasks are shared evenly by {self._workers} {kind}, and their memory adds up"
        run.assume("pool", text)

    def _task(self, width: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        run, ledger, memory = self._run, self._run.ledger, self._run.memory
        with run.bookkeeping():
            totals, outer = ledger.totals(), memory.parallel_tasks
            memory.parallel_tasks = width, memory.held()
        try:
            return run.hooks.callee(function)(*args, **kwargs)
        finally:
            with run.bookkeeping():
                memory.parallel_tasks, spared = outer, ledger.added_since(totals)
                spared[0] *= [not (self._has_threads and x.name == PYTHON) for x in ledger.entries]
                ledger.add(spared * [[1 / min(width, run.machine.threads) - 1], [0]])

    def starmap(self, function: Any, items: Iterable[Any], *_: Any, **__: Any) -> list[Any]:
        count, index = operator.length_hint(items), self._run.ledger.current
        task = partial(self._task, min(self._workers, count or self._workers), function)
        self._run.program.loops.setdefault(index, PLAIN_LOOP)
        results: list[Any] = self._run.hooks.collect(
            index, items, lambda x: (task(*y) for y in x), True
        )
        return results

    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        from concurrent.futures import Future

        future: Future[Any] = Future()
        future.set_result(self._task(self._workers, function, *args, **kwargs))
        return future

    def apply_async(
        self, func: Any, args: Any = (), kwds: Any = None, callback: Any = None, **_: Any
    ) -> Any:
        result = self._task(self._workers, func, *args, **kwds or {})
        if callback is not None:
            callback(result)
        return _ready(result)

    def apply(self, func: Any, args: Any = (), kwds: Any = None) -> Any:
        return self._task(1, func, *args, **kwds or {})

    def map(self, function: Any, items: Iterable[Any], *others: Any, **_: Any) -> list[Any]:
        """In `others`, an executor passes further iterables, and a pool passes the chunk size."""
        return self.starmap(function, [*zip(items, *filter(_is_iterable, others), strict=False)])

    def imap(self, *args: Any, **kwargs: Any) -> Any:
        return iter(self.map(*args, **kwargs))

    imap_unordered = imap

    def map_async(self, *args: Any, **kwargs: Any) -> Any:
        return _ready(self.map(*args, **kwargs))

    def __call__(self, calls: Iterable[tuple[Any, Any, Any]]) -> list[Any]:
        def call(function: Any, args: Any, kwargs: Any) -> Any:
            return self._run.hooks.callee(function)(*args, **kwargs)

        return self.starmap(call, [*calls])

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object, **__: object) -> None:
        """Does nothing, because every task has already ended."""

    __exit__ = join = terminate = shutdown = close


def _is_iterable(value: Any) -> bool:
    return isinstance(value, Iterable)


def _ready(result: Any) -> Any:
    return SimpleNamespace(get=lambda *_, **__: result, wait=lambda *_: None, ready=lambda: True)


def maker_for(run: Run, package: str, name: str) -> Callable[..., Pool] | None:
    """Returns a replacement for the class of a pool, or None if the name is not such a class."""
    if name not in _CLASSES.get(package, ()):
        return None

    def make(*args: Any, **kwargs: Any) -> Pool:
        counts = [*args[:1], *[kwargs.get(x) for x in ("processes", "max_workers", "n_jobs")]]
        workers = next(filter(None, counts), 1 if name == "Parallel" else None)
        has_threads = (
            "Thread" in name or "thread" in f"{kwargs.get('prefer')}{kwargs.get('backend')}"
        )
        if (initializer := kwargs.get("initializer")) is not None:
            initializer(*kwargs.get("initargs", ()))
        return Pool(run, workers, has_threads=has_threads)

    return make


_CLASSES = {
    "multiprocessing": ("Pool", "ThreadPool"),
    "concurrent": ("ProcessPoolExecutor", "ThreadPoolExecutor"),
    "joblib": ("Parallel",),
}
