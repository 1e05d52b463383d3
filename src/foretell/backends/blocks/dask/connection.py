"""Connects to the cluster that the settings name. Connections last until the process ends."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Security, rpc

from foretell.backends.blocks.dask.link import Link
from foretell.backends.blocks.dask.versions import check_scheduler_versions
from foretell.errors import ResourceError, UsageError
from foretell.support.forks import new_lock

_TIMEOUT_SETTING = "distributed.comm.timeouts.connect"
_TIMEOUT_SECONDS = 5.0
_LOCAL_TIMEOUT_SECONDS = 60.0
"""Longer, as our own scheduler is known to exist, and replaces dead workers."""
_CLOSING_SECONDS = 2
_GRACE_SECONDS = 1
"""Extra time, so that Dask's own error comes first."""
_BATCHING_SECONDS = 0.0005
"""Dask would hold a graph back for 10 ms after the release of the last one's futures."""

_lock = new_lock()
_links: dict[tuple[int, str], Link] = {}

# Our clients' failures are raised, so their log would only repeat them. Each client logs on its own
# thread, so the host program's clients still log.
_thread = threading.local()
logging.getLogger("distributed.client").addFilter(lambda _: not hasattr(_thread, "is_ours"))


class _Client(Client):  # type: ignore[misc]
    async def _start(self, timeout: float, **options: Any) -> Any:
        """Dask would wait for ever on a port that accepts and is silent, as a dashboard's is."""
        _thread.is_ours = True
        return await asyncio.wait_for(self._join(timeout, **options), timeout + _GRACE_SECONDS)

    async def _join(self, timeout: float, **options: Any) -> Any:
        """A scheduler of another version may not understand even a client's first request."""
        self.status = "connecting"  # or `close` would do nothing
        async with rpc(
            self._start_arg, timeout=timeout, connection_args=self.connection_args
        ) as scheduler:
            await check_scheduler_versions(scheduler)
        return await super()._start(timeout, **options)

    def close_quietly(self, owner: int) -> None:
        if os.getpid() == owner:
            with suppress(Exception):
                self.close(timeout=_CLOSING_SECONDS)
            with suppress(Exception):
                self._loop_runner.stop()  # a client that never connected would keep its thread


def link_for(cluster: Any, credentials: Mapping[str, str] | None = None) -> Link:
    """A link to `cluster`. Only our local cluster has `credentials`; others use Dask's settings."""
    if isinstance(cluster, Client):
        if cluster.asynchronous:
            raise UsageError("cluster cannot be an asynchronous Client")
        if cluster.status != "running":
            raise ResourceError("the Client that was given as the cluster is closed")
        return Link(cluster, _timeout())
    if not isinstance(cluster, str):
        raise UsageError(f'cluster must be an address, a Client or "local", not {cluster!r}')
    key = os.getpid(), cluster
    with _lock:
        if key not in _links or not _links[key].is_open:
            timeout = _LOCAL_TIMEOUT_SECONDS if credentials else _timeout()
            security = Security(require_encryption=True, **credentials) if credentials else None
            _links[key] = Link(_client(cluster, timeout, security), timeout)
        return _links[key]


def _timeout() -> float:
    """The user's timeout, or else a short one: Dask's default is for clusters still starting."""
    chosen = dask.config.get(_TIMEOUT_SETTING)
    is_default = chosen == dask.config.get(
        _TIMEOUT_SETTING, config=dask.config.merge(*dask.config.defaults)
    )
    return _TIMEOUT_SECONDS if is_default else float(parse_timedelta(chosen))


def _client(address: str, timeout: float, security: Any) -> Any:
    # A client that fails half-way must be closed too: its finalizer could deadlock the next one.
    client: Any = _Client.__new__(_Client)
    atexit.register(client.close_quietly, os.getpid())
    try:
        client.__init__(
            address, timeout=timeout, security=security, set_as_default=False, name="foretell"
        )
    except Exception as error:
        client.close_quietly(os.getpid())
        atexit.unregister(client.close_quietly)
        if isinstance(error, ResourceError):
            raise
        reason = str(error.__cause__ or error) or "no scheduler answers at that port"
        raise ResourceError(f"cannot reach a Dask scheduler at {address}: {reason}") from None
    client.scheduler_comm.interval = _BATCHING_SECONDS
    return client
