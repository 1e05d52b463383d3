"""The entry point of each task on a worker. It checks versions, so every version must keep it."""

from __future__ import annotations

import sys
from functools import cache
from importlib import metadata
from typing import Any


@cache
def version() -> str:
    try:
        return metadata.version("foretell")
    except metadata.PackageNotFoundError:
        return "unknown"


def software() -> str:
    """What a worker must share with the driver before it loads a task's bytecode."""
    return f"foretell {version()} on Python {sys.version_info.major}.{sys.version_info.minor}"


def enter(driver_software: str, name: str, *arguments: Any) -> Any:
    if driver_software != software():
        raise ImportError(f"this worker has {software()}, not {driver_software}")
    from foretell.backends.blocks.dask import tasks

    return getattr(tasks, name)(*arguments)
