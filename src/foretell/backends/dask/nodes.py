"""The processes of a local cluster. The scheduler's starts the workers, and replaces any that die.

Each ends when its standard input does. They listen on the loopback interface alone.
"""

from __future__ import annotations

import asyncio
import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from typing import Any, NoReturn

_HOST = "127.0.0.1"
_POLLING_SECONDS = 0.02
_WATCHING_SECONDS = 0.25
_BATCHING_SECONDS = 0.0005
"""Dask holds messages back for up to 5 ms, which suits a network and not a loop of short steps."""
_CONFIGURATION = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.low-level-log-length": 0,
    "distributed.scheduler.work-stealing": False,  # blocks stay where they were made
    "distributed.scheduler.worker-saturation": 3.0,
    # Blocks beyond a worker's share go to disk as they are made, so it need never pause or spill.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.transfer.message-bytes-limit": "8MB",
    "distributed.worker.memory.transfer": 0.05,
    "distributed.worker.connections.outgoing": 4,
}


def _options() -> dict[str, Any]:
    import dask.config
    from distributed import Security

    dask.config.set(_CONFIGURATION)
    is_secure = Security().require_encryption
    protocol = "tls" if is_secure else "tcp"
    return {"host": _HOST, "protocol": protocol, "dashboard_address": f"{_HOST}:0"}


class _Crew:
    def __init__(self, count: int, threads: str, memory: str) -> None:
        self.folder = tempfile.mkdtemp(prefix="foretell-")
        self._arguments = ["worker", threads, memory, self.folder]
        self._lock = threading.Lock()
        self.workers = [self._hired() for _ in range(count)]

    def _hired(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", __spec__.name, *self._arguments]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0
        )

    def direct(self, address: str) -> None:
        for worker in self.workers:
            _tell(worker, address)

    def replace_the_dead(self, address: str) -> None:
        with self._lock:
            for at, worker in enumerate(self.workers):
                if worker.poll() is not None:
                    self.workers[at] = self._hired()
                    _tell(self.workers[at], address)

    def end(self) -> NoReturn:
        with self._lock:
            for worker in self.workers:
                worker.kill()
            for worker in self.workers:
                worker.wait()
            shutil.rmtree(self.folder, ignore_errors=True)
            os._exit(0)


def _tell(worker: subprocess.Popen[bytes], address: str) -> None:
    assert worker.stdin is not None
    worker.stdin.write(f"{address}\n".encode())


def _when_input_ends(action: Any) -> None:
    def watch() -> None:
        os.read(0, 1)
        action()

    threading.Thread(target=watch, daemon=True).start()


async def _schedule(crew: _Crew) -> None:
    options = _options()
    from distributed import Scheduler

    scheduler: Any = Scheduler(port=0, dashboard=False, local_directory=crew.folder, **options)
    await scheduler
    crew.direct(scheduler.address)
    while len(scheduler.running) < len(crew.workers):
        if any(x.poll() is not None for x in crew.workers):
            raise OSError("a worker ended as it started")
        await asyncio.sleep(_POLLING_SECONDS)
    gc.freeze()
    print(json.dumps({"address": scheduler.address}), flush=True)
    while scheduler.status.name != "closed":
        for stream in (*scheduler.stream_comms.values(), *scheduler.client_comms.values()):
            stream.interval = _BATCHING_SECONDS
        await asyncio.sleep(_WATCHING_SECONDS)
        crew.replace_the_dead(scheduler.address)


async def _work(threads: str, memory: str, folder: str) -> None:
    options = _options()
    from distributed import Worker

    import foretell.backends.dask.tasks  # noqa: F401  (while the scheduler starts)

    def end() -> NoReturn:
        shutil.rmtree(folder, ignore_errors=True)  # the scheduler was killed
        os._exit(0)

    address = sys.stdin.readline().strip() or end()
    _when_input_ends(end)
    worker: Any = Worker(
        address, nthreads=int(threads), memory_limit=int(memory), local_directory=folder, **options
    )
    await worker
    worker.batched_stream.interval = _BATCHING_SECONDS
    gc.freeze()
    await worker.finished()


def main(role: str, *arguments: str) -> None:
    gc.set_threshold(50_000)
    if role == "worker":
        asyncio.run(_work(*arguments))
        return
    crew = None
    try:
        crew = _Crew(int(arguments[0]), *arguments[1:])
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=crew.end).start())
        _when_input_ends(crew.end)
        asyncio.run(_schedule(crew))
    except Exception as error:
        print(json.dumps({"error": str(error.__cause__ or error)}), flush=True)
    finally:
        if crew is not None:
            crew.end()


if __name__ == "__main__":
    main(*sys.argv[1:])
