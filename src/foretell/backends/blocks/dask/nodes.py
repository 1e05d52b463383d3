"""The processes of a local cluster. The scheduler starts the workers, and replaces any that die.

Each process ends when its standard input closes. It has one port, on the loopback interface, and
admits only holders of a TLS key that the scheduler makes and sends through pipes.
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
    "distributed.scheduler.http.routes": [],  # or their modules would be loaded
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
_CREDENTIALS = (
    "tls_ca_file",
    *[f"tls_{x}_{y}" for x in ("scheduler", "worker", "client") for y in ("cert", "key")],
)


class _WithoutHttp:
    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask has no setting that leaves out this server, which asks for no credentials."""


def _configure(folder: str) -> None:
    import dask.config

    dask.config.set(_CONFIGURATION)
    tempfile.tempdir = folder  # Dask puts a key in a temporary file while OpenSSL loads it


def _options(credentials: dict[str, str], folder: str) -> dict[str, Any]:
    from distributed import Security

    security = Security(require_encryption=True, **credentials)
    return {"host": _HOST, "protocol": "tls", "security": security, "local_directory": folder}


class _WorkerProcesses:
    def __init__(self, count: int, threads: str, memory: str) -> None:
        self.folder = tempfile.mkdtemp(prefix="foretell-")
        self._arguments = ["worker", threads, memory, self.folder]
        self._lock = threading.Lock()
        self.workers = [self._launched() for _ in range(count)]

    def _launched(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", __spec__.name, *self._arguments]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0
        )

    def direct(self, invitation: str) -> None:
        for worker in self.workers:
            _tell(worker, invitation)

    def replace_the_dead(self, invitation: str) -> None:
        with self._lock:
            for at, worker in enumerate(self.workers):
                if worker.poll() is not None:
                    self.workers[at] = self._launched()
                    _tell(self.workers[at], invitation)

    def end(self) -> NoReturn:
        with self._lock:
            for worker in self.workers:
                worker.kill()
            for worker in self.workers:
                worker.wait()
            shutil.rmtree(self.folder, ignore_errors=True)
            os._exit(0)


def _tell(worker: subprocess.Popen[bytes], line: str) -> None:
    assert worker.stdin is not None
    worker.stdin.write(f"{line}\n".encode())


def _when_input_ends(action: Any) -> None:
    def watch() -> None:
        os.read(0, 1)
        action()

    threading.Thread(target=watch, daemon=True).start()


async def _schedule(processes: _WorkerProcesses) -> None:
    _configure(processes.folder)
    from distributed import Scheduler, Security

    class PrivateScheduler(_WithoutHttp, Scheduler):  # type: ignore[misc]
        pass

    temporary = Security.temporary()
    credentials = {name: getattr(temporary, name) for name in _CREDENTIALS}
    scheduler: Any = PrivateScheduler(
        port=0, dashboard=False, **_options(credentials, processes.folder)
    )
    await scheduler
    invitation = json.dumps({"address": scheduler.address, "credentials": credentials})
    processes.direct(invitation)
    while len(scheduler.running) < len(processes.workers):
        if any(x.poll() is not None for x in processes.workers):
            raise OSError("a worker ended as it started")
        await asyncio.sleep(_POLLING_SECONDS)
    gc.freeze()
    print(invitation, flush=True)
    while scheduler.status.name != "closed":
        for stream in (*scheduler.stream_comms.values(), *scheduler.client_comms.values()):
            stream.interval = _BATCHING_SECONDS
        await asyncio.sleep(_WATCHING_SECONDS)
        processes.replace_the_dead(invitation)


async def _work(threads: str, memory: str, folder: str) -> None:
    _configure(folder)
    from distributed import Worker

    import foretell.backends.blocks.dask.tasks  # noqa: F401  (while the scheduler starts)

    class PrivateWorker(_WithoutHttp, Worker):  # type: ignore[misc]
        pass

    def end() -> NoReturn:
        shutil.rmtree(folder, ignore_errors=True)  # the scheduler was killed
        os._exit(0)

    invitation = json.loads(sys.stdin.readline() or end())
    _when_input_ends(end)
    options = _options(invitation["credentials"], folder)
    worker: Any = PrivateWorker(
        invitation["address"], nthreads=int(threads), memory_limit=int(memory), **options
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
    processes = None
    try:
        processes = _WorkerProcesses(int(arguments[0]), *arguments[1:])
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=processes.end).start())
        _when_input_ends(processes.end)
        asyncio.run(_schedule(processes))
    except Exception as error:
        print(json.dumps({"error": str(error.__cause__ or error)}), flush=True)
    finally:
        if processes is not None:
            processes.end()


if __name__ == "__main__":
    main(*sys.argv[1:])
