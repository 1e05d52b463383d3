"""Lets the writers of one path take turns, across threads and processes."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def turn_at(target: str) -> Iterator[None]:
    """Where the system offers no lock, nobody waits. A killed process gives up its turn."""
    folder, name = os.path.split(target)
    lock = os.path.join(folder, f".foretell-{zlib.crc32(os.fsencode(name)):08x}.lock")
    descriptor = _locked(lock)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                os.remove(lock)
            os.close(descriptor)


def _locked(lock: str) -> int | None:
    if sys.platform == "win32":
        return None
    import fcntl

    while True:
        try:
            # NFS locks only what is open for writing, which another user's lock may not be.
            access = os.O_RDWR if os.access(lock, os.W_OK) == os.path.exists(lock) else os.O_RDONLY
            descriptor = os.open(lock, access | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except OSError:
            return None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):  # whoever had the turn removes the file
                if os.path.samestat(os.fstat(descriptor), os.lstat(lock)):
                    return descriptor
        except BaseException as error:
            os.close(descriptor)
            if isinstance(error, OSError):
                return None
            raise
        os.close(descriptor)
