"""Replaces a file so that neither a failure nor a power cut leaves half of one."""

from __future__ import annotations

import os
from contextlib import suppress
from tempfile import TemporaryDirectory

from foretell.errors import ScriptError
from foretell.support.permissions import access_to, grant


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Writes so that a reader sees the old file or the new. A pipe or device is written into."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ScriptError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def _replace(target: str, data: bytes) -> None:
    parent, replaces = os.path.dirname(target), os.path.exists(target)
    with TemporaryDirectory(prefix=".foretell-", dir=parent) as private:
        with open(draft := os.path.join(private, "new"), "xb") as file:
            file.write(data)
        if replaces:
            open(target, "ab").close()  # a file that is read-only stays as it is
            prepare_to_replace(draft, target)
        os.replace(draft, target)
    if replaces:
        flush_folder(parent)


def prepare_to_replace(draft: str, earlier: str) -> None:
    """Flushes a file or folder to the disk, and gives it the permissions of the earlier one."""
    flush(draft)
    grant(draft, access_to(earlier))


def flush(path: str) -> None:
    """Flushes a file, or a folder with everything in it, to the disk."""
    if os.path.isdir(path):
        for name in os.listdir(path):
            flush(os.path.join(path, name))
        flush_folder(path)
    else:
        with open(path, "rb+") as file:  # Windows flushes only what is open for writing
            os.fsync(file)


def flush_folder(folder: str) -> None:
    """Makes the renames in a folder durable. Windows and some file systems offer no way to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
