"""Where each task enters a worker. Every version must keep this, to be told from another."""

from __future__ import annotations

from functools import cache
from importlib import metadata
from typing import Any


@cache
def version() -> str:
    try:
        return metadata.version("foretell")
    except metadata.PackageNotFoundError:
        return "unknown"


def enter(driver_version: str, name: str, *arguments: Any) -> Any:
    if driver_version != version():
        raise ImportError(f"this worker has foretell {version()}, not {driver_version}")
    from foretell.backends.dask import tasks

    return getattr(tasks, name)(*arguments)
