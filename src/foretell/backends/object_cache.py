"""Object code on disk. Whatever goes wrong here, the code is simply compiled again.

Loading a file runs it, so the folder must be the user's alone. A damaged object would crash the
process, so each file starts with a digest of its key and its code.
"""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b

from foretell.runtime.resources import cache_folder

MOST_BYTES = 32 * 2**20
_SMALLEST_FILE_BYTES = 4096
_DIGEST_BYTES = 32
# Measuring the folder is slow, so one write in this many does it, chosen by its digest.
_WRITES_PER_TRIM = 16


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """The code stored under `key`, or else what `build` gives, which is then stored."""
    folder = _private_folder()
    if folder is None:
        return build()
    name = _digest(key.encode())
    path = os.path.join(folder, f"{name.hex()}.o")
    code = _read(path, name)
    if code is None:
        code = build()
        with suppress(OSError):
            _write(path, _digest(name + code) + code)
            if name[0] % _WRITES_PER_TRIM == 0:
                _trim(folder)
    return code


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=_DIGEST_BYTES).digest()


def _private_folder() -> str | None:
    root = cache_folder()
    if not os.path.isabs(root):  # the user has no home
        return None
    folder = os.path.join(root, "kernels")
    try:
        for level in (root, folder):
            os.makedirs(level, mode=0o700, exist_ok=True)
        return folder if _is_private(os.stat(folder)) else None
    except OSError:
        return None


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "geteuid"):  # Windows keeps a profile private through access lists
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _read(path: str, name: bytes) -> bytes | None:
    try:
        with open(path, "rb") as file:
            # The open file is checked too, as the folder may have been swapped since its check.
            content = file.read(MOST_BYTES) if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    if digest != _digest(name + code):
        return None
    with suppress(OSError):
        os.utime(path)  # trimming drops the least recently used
    return code


def _write(path: str, content: bytes) -> None:
    draft = f"{path}.{os.getpid()}.{threading.get_ident()}"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _trim(folder: str) -> None:
    files = []
    for entry in list(os.scandir(folder)):
        with suppress(OSError):  # another process may be trimming too
            if entry.name[2 * _DIGEST_BYTES :].startswith(".o"):
                status = entry.stat()
                files.append((status.st_mtime, status.st_size, entry.path))
    kept = 0
    for _, size, path in sorted(files, reverse=True):
        kept += max(size, _SMALLEST_FILE_BYTES)
        if kept > MOST_BYTES:
            with suppress(OSError):
                os.unlink(path)
