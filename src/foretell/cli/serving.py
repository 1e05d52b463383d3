"""The command `worker`."""

from __future__ import annotations

import os
import signal
import sys
import time
from typing import NoReturn

from foretell.backends.federated.worker.starting import Service, start
from foretell.cli.request import WorkerCommand


def serve(request: WorkerCommand) -> NoReturn:
    """Serves until the process is interrupted or terminated."""
    line = start(Service(**request.options))
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _stop)
    print(f"foretell worker: {line}", flush=True)
    while True:
        time.sleep(3600)


def _stop(*_: object) -> NoReturn:
    """Flight's own shutdown would wait for each client to hang up, and a site keeps no state."""
    sys.stdout.flush()
    os._exit(0)
