"""Reads the resident size of a process."""

from __future__ import annotations

import os
import sys
from typing import Self

_STATUS_BYTES = 1 << 16


class Gauge:
    def __init__(self, process: int) -> None:
        self._process = process
        is_linux = sys.platform == "linux"
        self._status = os.open(f"/proc/{process}/status", os.O_RDONLY) if is_linux else None

    def read(self) -> tuple[int, int]:
        """Returns the current and the highest resident bytes, or zeros once the process has
        ended."""
        if self._status is None:
            return (size := self._ask_psutil()), size
        status = os.pread(self._status, _STATUS_BYTES, 0)
        return _field(status, b"VmRSS:"), _field(status, b"VmHWM:")

    def _ask_psutil(self) -> int:
        import psutil

        try:
            return int(psutil.Process(self._process).memory_info().rss)
        except psutil.Error:
            return 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._status is not None:
            os.close(self._status)


def resident_bytes() -> int:
    with Gauge(os.getpid()) as gauge:
        return gauge.read()[0]


def _field(status: bytes, name: bytes) -> int:
    return 1024 * int(status.partition(b"\n" + name)[2].partition(b"kB")[0] or 0)
