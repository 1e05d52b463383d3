"""Reads a file at a URL in few requests, and fetches little that is not used."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import Any

from foretell.io import paths

_FEWEST_BYTES = 2**16
_MOST_BYTES_AHEAD = 2**23


_latest_start: tuple[object, bytes] = None, b""


def start_of(url: str, version: tuple[Any, ...], check: Callable[[], None]) -> bytes:
    """The file's first bytes, cached. They are enough for most of the reads that planning makes."""
    global _latest_start
    key, start = _latest_start
    if key != (url, version) or not paths.identifies_contents(version):
        with Download(url, version[0], b"", check) as stream:
            start = stream.read(_FEWEST_BYTES)
        _latest_start = (url, version), start
    return start


class Download(io.RawIOBase):
    """A remote file with read-ahead, which grows on sequential reads and is reset by a seek."""

    def __init__(self, url: str, size: int, start: bytes, check: Callable[[], None]) -> None:
        """`start` is what is known of the file's first bytes. `check` runs before any request."""
        self._url, self._size, self._check = url, size, check
        self._file: Any = None
        self._position = self._held_from = 0
        self._held = start

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        if origins[whence] + offset < 0:
            raise OSError("a position before the start of the file")
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, room: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._held_from < len(self._held):
            self._fetch(len(room))
        content = memoryview(self._held)[self._position - self._held_from :][: len(room)]
        room[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _fetch(self, wanted: int) -> None:
        goes_on = self._position == self._held_from + len(self._held)
        ahead = min(_MOST_BYTES_AHEAD, 4 * len(self._held)) * goes_on
        if self._file is None:
            self._check()
            with paths.file_system(self._url) as (system, name):
                self._file = system.open(name, "rb", cache_type="none")
        self._held, self._held_from = b"", self._position
        with paths.as_os_errors():
            # On every read, as memory:// gives all readers one object.
            self._file.seek(self._position)
            count = min(max(wanted, ahead, _FEWEST_BYTES), self._size - self._position)
            self._held = self._file.read(count)

    def close(self) -> None:
        super().close()
        self._held, file, self._file = b"", self._file, None
        if file is not None:
            with paths.as_os_errors():
                file.__exit__(None, None, None)
