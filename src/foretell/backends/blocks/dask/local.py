"""A cluster of new processes on this machine, which admits only the process that started it.

They are started as commands, since `multiprocessing` would run the user's main module again.
"""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from foretell.errors import ResourceError
from foretell.support.forks import new_lock

_CLOSING_SECONDS = 5
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # or each thread keeps the blocks that it has freed
}

_lock = new_lock()
_clusters: dict[tuple[int, int, int, int], LocalCluster] = {}


class LocalCluster:
    """A scheduler and workers. They end when a pipe from this process closes, even on a kill."""

    def __init__(self, workers: int, threads: int, memory: int) -> None:
        self._owner = os.getpid()
        self._news: dict[str, Any] | None = None
        path = os.pathsep.join(os.path.abspath(x) for x in sys.path)
        sizes = map(str, (workers, threads, memory))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.nodes", "scheduler", *sizes],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for the driver, which then closes the pipe
        )
        atexit.register(self.close)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def address(self) -> str:
        return str(self._started()["address"])

    @property
    def credentials(self) -> dict[str, str]:
        """The TLS certificates and keys, as arguments of Dask's `Security`."""
        return dict(self._started()["credentials"])

    @property
    def client_environment(self) -> dict[str, str]:
        """The variables with which Dask lets another process connect."""
        prefix, credentials = "DASK_DISTRIBUTED__COMM__TLS__", self.credentials
        return {
            f"{prefix}CA_FILE": credentials["tls_ca_file"],
            f"{prefix}CLIENT__CERT": credentials["tls_client_cert"],
            f"{prefix}CLIENT__KEY": credentials["tls_client_key"],
        }

    def _started(self) -> dict[str, Any]:
        """Waits until all workers have joined."""
        assert self._process.stdout is not None
        with _lock:
            if self._news is None:
                news = json.loads(self._process.stdout.readline() or "{}")
                if "address" not in news:
                    self.close()
                    reason = news.get("error", "its scheduler ended")
                    raise ResourceError(f"cannot start a local cluster: {reason}")
                self._news = news
            return self._news

    def close(self) -> None:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        if os.getpid() == self._owner and not self._process.stdin.closed:
            with suppress(OSError):  # sent explicitly, as a forked child may hold the pipe open
                os.write(self._process.stdin.fileno(), b"\n")
            self._process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_CLOSING_SECONDS)
            self._process.stdout.close()


def local_cluster(workers: int, threads: int, memory: float) -> LocalCluster:
    key = os.getpid(), workers, threads, int(memory)
    with _lock:
        if key not in _clusters or not _clusters[key].is_running:
            _clusters[key] = LocalCluster(*key[1:])
        return _clusters[key]
