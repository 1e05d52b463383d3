"""A client of a cluster that never waits for ever, and explains its failures."""

from __future__ import annotations

import asyncio
import concurrent.futures
import socket
import time
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from distributed import KilledWorker

from foretell.backends.blocks.dask.entry import version
from foretell.backends.blocks.dask.versions import check_scheduler_versions, check_worker_versions
from foretell.errors import ResourceError

_POLLING_SECONDS = 0.5
_PAUSE_FOR_FIRST_WORKERS = 0.05
_LOST = (OSError, asyncio.CancelledError, concurrent.futures.CancelledError)

_T = TypeVar("_T")


class ClusterResources(NamedTuple):
    workers: int
    threads: int
    memory: float
    """The threads and the memory are each the least of any worker."""
    is_here: bool


class Link:
    def __init__(self, client: Any, timeout: float) -> None:
        """`timeout` is how many seconds the cluster may be without workers."""
        self.client = client
        self._timeout = timeout
        self._name = f"the cluster at {client.scheduler.address}"
        self._checked: set[str] = set()
        """The addresses of workers whose Python and Dask are those of this process."""

    @property
    def is_open(self) -> bool:
        return bool(self.client.status == "running")

    def submit(self, graph: Mapping[Any, Any], keys: list[Any]) -> list[Any]:
        if not self.is_open:
            raise self._lost()
        return list(self.client.get(graph, keys, sync=False))

    def wait(self, work: Coroutine[Any, Any, _T]) -> _T:
        """Runs `work` on the client's event loop, where the client's methods give awaitables."""
        try:
            return self._watched(work)
        except KilledWorker:
            raise ResourceError(
                f"workers of {self._name} died on every attempt to run the same task; "
                "they may have too little memory"
            ) from None
        except (ImportError, AttributeError):
            self.check_workers()  # a worker may have joined since the last check
            raise

    def holders(self, futures: Sequence[Any]) -> Mapping[Any, Sequence[str]]:
        """By each future's key, the addresses of the workers that hold its result."""

        async def ask() -> Any:
            return await self.client.who_has(futures)

        return dict(self._watched(ask()))

    def _watched(self, work: Coroutine[Any, Any, _T]) -> _T:
        pending = self._started(work)
        count, staffed = None, time.monotonic()
        try:
            while concurrent.futures.wait([pending], _POLLING_SECONDS).not_done:
                if not self.is_open:
                    raise self._lost()
                # A busy scheduler may be slow to answer, which says nothing of its workers.
                if count is not None and not count.done():
                    continue
                if count is None or count.result():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > self._timeout:
                    raise ResourceError(f"{self._name} has no workers")
                count = self._started(self._worker_count())
            return pending.result()
        except _LOST:
            raise self._lost() from None
        finally:
            pending.cancel()

    def _started(self, work: Coroutine[Any, Any, _T]) -> concurrent.futures.Future[_T]:
        return asyncio.run_coroutine_threadsafe(work, self.client.loop.asyncio_loop)

    async def _worker_count(self) -> int:
        """Counts the workers, and checks new ones, as one with another Dask may never answer."""
        addresses = await self.client.nthreads()
        if joined := addresses.keys() - self._checked:
            self._checked.update(await check_worker_versions(self.client.scheduler, joined))
        return len(addresses)

    def _lost(self) -> ResourceError:
        return ResourceError(f"the connection to {self._name} was lost")

    def check_workers(self) -> Sequence[Any]:
        """Checks each worker's versions, and returns its threads, memory limits and host."""

        def look(dask_worker: Any) -> Any:  # nested, and so sent as code
            import importlib.metadata
            import importlib.util
            import socket

            from distributed.system import MEMORY_LIMIT

            found = None
            if importlib.util.find_spec("foretell"):
                found = next(
                    (x.version for x in importlib.metadata.distributions(name="foretell")),
                    "unknown",
                )
            memory = dask_worker.memory_manager.memory_limit
            return found, dask_worker.state.nthreads, memory, MEMORY_LIMIT, socket.gethostname()

        async def ask() -> Any:
            scheduler, deadline = self.client.scheduler, time.monotonic() + self._timeout
            await check_scheduler_versions(scheduler)
            while not (
                alike := await check_worker_versions(scheduler, await self.client.nthreads())
            ):
                if time.monotonic() > deadline:
                    return {}
                await asyncio.sleep(_PAUSE_FOR_FIRST_WORKERS)
            self._checked.update(alike)
            return await self.client.run(look, workers=alike, on_error="ignore")

        answers = self._watched(ask())
        if not answers:
            raise ResourceError(f"{self._name} has no workers")
        for address, (found, *_) in sorted(answers.items()):
            if found != version():
                has = f"has foretell {found}" if found else "does not have foretell"
                raise ResourceError(
                    f"the worker at {address} {has}; install foretell {version()} on every worker"
                ) from None
        return [x[1:] for x in answers.values()]

    def survey(self) -> ClusterResources:
        workers = self.check_workers()
        hosts = [host for *_, host in workers]
        memory = min(limit or whole / hosts.count(host) for _, limit, whole, host in workers)
        is_here = set(hosts) == {socket.gethostname()}
        return ClusterResources(len(workers), min(x[0] for x in workers), memory, is_here)
