"""Checks what the owner asked for, and starts the server."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, NamedTuple

from foretell.backends.federated.access import is_loopback, load_flight, token_in
from foretell.backends.federated.credentials import GivenFile, certificates_in, identity_in
from foretell.backends.federated.worker.folder import Folder
from foretell.backends.federated.worker.policy import POLICY_FILE, Policy
from foretell.errors import ScriptError, UsageError
from foretell.ir.spread import Level
from foretell.runtime.resources import usable_bytes
from foretell.settings import Settings

if TYPE_CHECKING:
    from foretell.backends.federated.worker.server import Tls

_SHARE_FOR_A_CLIENT = 0.25


class Service(NamedTuple):
    """The options of `foretell worker`."""

    data: str
    port: int
    host: str = "127.0.0.1"
    privacy: str | None = None
    min_rows: int | None = None
    cert: str | None = None
    key: str | None = None
    client_ca: str | None = None
    token_file: str | None = None
    memory: int | None = None
    idle_timeout: float = 300.0
    threads: int | None = None
    log: str | None = None


def start(service: Service) -> str:
    """Starts serving on other threads, and returns a line that says what and where."""
    check_exposure(service)
    for flag, limit in (("--idle-timeout", service.idle_timeout), ("--memory", service.memory)):
        if limit is not None and limit <= 0:
            raise UsageError(f"{flag} must be more than 0")
    if not os.path.isdir(root := os.path.realpath(service.data)):
        raise UsageError(f"--data needs a folder, and {service.data} is not one")
    threads = Settings(threads=service.threads).thread_count
    policy = Policy(root, Level(service.privacy) if service.privacy else None, service.min_rows)
    folder = Folder(root, policy, threads)
    for own in filter(None, (service.key, service.token_file, service.log)):
        if folder.holds(own):
            raise UsageError(f"{own} must not lie in the folder that is served")
    load_flight()
    _limit_blas(threads)
    from foretell.backends.federated.worker.server import Limits, Log, Worker

    memory = service.memory or usable_bytes() * _SHARE_FOR_A_CLIENT
    limits, tls = Limits(memory, service.idle_timeout, threads), _tls(service)
    token = service.token_file and token_in(GivenFile("--token-file", service.token_file))
    log = Log(open(service.log, "a") if service.log else sys.stderr)  # noqa: SIM115
    host = f"[{service.host}]" if ":" in service.host else service.host
    try:
        worker = Worker(f"{host}:{service.port}", folder, limits, log, tls, token)
    except Exception:  # Arrow tells no more than that the server did not start
        cause = "the port is taken, or the address is not this machine's"
        raise ScriptError(f"cannot listen on {host}:{service.port}: {cause}") from None
    listed = f"{POLICY_FILE} lists {len(policy.listed)}, and other " if policy.listed else "its "
    return (
        f"serving {root} on {host}:{worker.port}{' with TLS' * bool(tls)}; "
        f"{listed}data sets are at level {policy.default.level.value}"
    )


def check_exposure(service: Service) -> None:
    if (service.cert is None) != (service.key is None) or (service.client_ca and not service.cert):
        raise UsageError("TLS needs both --cert and --key")
    # Flight reads a whole request before it looks at a token, but checks certificates first.
    if not (is_loopback(service.host) or service.client_ca):
        raise UsageError(
            f"{service.host} is not a loopback address, so it needs TLS with client certificates: "
            "--cert, --key and --client-ca; a token is not enough"
        )


def _limit_blas(threads: int) -> None:
    import numpy  # noqa: F401 (so that its BLAS is there to find)
    from threadpoolctl import threadpool_limits

    threadpool_limits(threads, user_api="blas")


def _tls(service: Service) -> Tls | None:
    from foretell.backends.federated.worker.server import Tls

    if service.cert is None or service.key is None:
        return None
    identity = identity_in(GivenFile("--cert", service.cert), GivenFile("--key", service.key))
    if service.client_ca is None:
        return Tls(*identity, None)
    return Tls(*identity, certificates_in(GivenFile("--client-ca", service.client_ca)))
