"""Replaces an output file or folder atomically."""

from __future__ import annotations

import atexit
import errno
import os
import re
import shutil
import stat
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.metadata import LINEAGE_KEY, lineage_path, metadata_path
from foretell.support.permissions import access_to, grant, within_folders
from foretell.support.replacing import flush, flush_folder, prepare_to_replace

_PART_NAME = re.compile(r"part-(?:[mr]-)?\d+.*|\d+-m-\d+|_SUCCESS|\..*\.crc")
_LIST_ENTRY_NAME = re.compile(r"\d+_.*", re.DOTALL)

_drafts: dict[str, int] = {}
"""The process that made each draft folder. Ctrl-C may come before or during a clean-up."""
_written = threading.local()


def open_if_stream(path: str) -> BinaryIO | None:
    """Opens a pipe, a device or a file descriptor, which are written into and never replaced."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    for descriptor, printed in ((1, sys.stdout), (2, sys.stderr)):
        with suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                # Sharing the descriptor keeps the order with print, even in a redirected file.
                printed.flush()
                return open(os.dup(descriptor), "wb")
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    if is_stored and not re.fullmatch(r"/(dev|proc/\w+)/fd/\d+", os.path.abspath(path)):
        return None
    return open(path, "ab")


class Replacement(ExitStack):
    """Write a file or folder at `draft`, then commit it. Until then the old one is untouched."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        self._target = os.path.realpath(path)  # through a link, not over it
        # A link's target may have a .mtd of its own, which must not go stale.
        beside_target = filter(os.path.exists, [metadata_path(self._target)])
        self._metadata = {os.path.realpath(x) for x in (metadata_path(path), *beside_target)}
        with write_lock(self._target):
            self._check_target()
        self.draft = self._draft_for(self._target)

    def _check_target(self) -> None:
        described = any(map(os.path.isfile, self._metadata))
        if os.path.isdir(self._target) and not (described and _holds_only_output(self._target)):
            raise ScriptError(
                f"cannot write {self._path}: it is a folder, and not just an earlier output; "
                "remove it or choose another name"
            )
        if any(os.path.exists(x) and not os.path.isfile(x) for x in self._metadata):
            raise ScriptError(f"cannot write {metadata_path(self._path)}: it is not a file")
        if os.path.exists(self._target) and not os.access(self._target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    def _draft_for(self, target: str) -> str:
        """A private temporary path, from which a rename can move the file to `target`."""
        parent = os.path.dirname(target)
        os.makedirs(parent, exist_ok=True)
        folder = os.path.join(parent, f".foretell-{os.urandom(8).hex()}")
        _drafts[folder] = os.getpid()
        self.callback(_discard, folder)
        os.mkdir(folder, 0o700)
        return os.path.join(folder, "new")

    def commit(self, metadata: bytes | None, *, describes: str | None = None) -> None:
        """Puts the draft in place. The old `.mtd` is removed first and the new one is added last,
        so that neither describes the wrong data.

        If `describes` names an existing file or folder, only its readers may read the new file.
        """
        with write_lock(self._target if describes is None else os.path.realpath(describes)):
            self._commit(metadata, describes)

    def commit_beside_own(self, result: str) -> None:
        """Commits next to `result`, unless another writer has replaced it since this thread did."""
        target = os.path.realpath(result)
        with write_lock(target):
            own_target, stamp = getattr(_written, "last", (None, None))
            if own_target != target or stamp == _stamp(target):
                self._commit(None, result)

    def _commit(self, metadata: bytes | None, describes: str | None) -> None:
        drafts = {name: self._draft_for(name) for name in self._metadata}
        moves = [(name, draft + ".old") for name, draft in drafts.items() if os.path.exists(name)]
        if replaces := os.path.exists(self._target):
            prepare_to_replace(self.draft, self._target)
            if os.path.isdir(self._target) or os.path.isdir(self.draft):
                moves.append((self._target, self.draft + ".old"))  # only files swap atomically
        if describes is not None:
            _limit_readers(self.draft, self._target, describes, os.path.realpath(describes))
        if metadata is not None:
            for name, draft in drafts.items():
                with open(draft, "xb") as stream:
                    stream.write(metadata)
                if os.path.exists(name):
                    prepare_to_replace(draft, name)
                elif replaces:
                    flush(draft)
                _limit_readers(draft, name, self.draft, self._target)
        for name in {self._path.rstrip("/"), self._target, *self._metadata}:
            _remove_checksum(name)
        with ExitStack() as undo:
            for name, aside in moves:
                os.replace(name, aside)
                undo.callback(os.replace, aside, name)
            os.replace(self.draft, self._target)
            undo.pop_all()
        if metadata is not None:
            for name, draft in drafts.items():
                os.replace(draft, name)
        _remove_trace(self._path)
        _written.last = self._target, _stamp(self._target)
        if replaces or moves:
            for folder in {os.path.dirname(x) for x in (self._target, *drafts)}:
                flush_folder(folder)


def _stamp(path: str) -> tuple[int, ...]:
    return paths.stamp(os.stat(path))


def _limit_readers(draft: str, target: str, result: str, result_target: str) -> None:
    """Limits a draft's readers to those of `result`. Each target is the file's final real path."""
    access = within_folders(access_to(result), result_target, apart_from=target)
    grant(draft, access._replace(mode=(access.mode | 0o600) & access_to(draft).mode))


def _remove_trace(path: str) -> None:
    """Removes the lineage file, which described the old contents."""
    trace = lineage_path(path)
    with suppress(OSError):
        if os.path.isfile(trace):
            with open(trace, "rb") as file:
                is_ours = file.read(len(LINEAGE_KEY) + 2).endswith(LINEAGE_KEY.encode())
            if is_ours:
                os.remove(trace)


def _discard(folder: str) -> None:
    """Removes a draft folder. It is renamed first, so that no worker can add a part meanwhile."""
    with suppress(OSError):
        os.rename(folder, folder + ".old")
    for name in (folder + ".old", folder):
        shutil.rmtree(name, ignore_errors=True)
    _drafts.pop(folder, None)


@atexit.register
def _discard_the_rest() -> None:
    for folder, owner in list(_drafts.items()):
        if owner == os.getpid():
            _discard(folder)


def _remove_checksum(path: str) -> None:
    """Hadoop rejects a file that differs from the checksum that it once left next to it."""
    folder, name = os.path.split(path)
    checksum = os.path.join(folder, f".{name}.crc")
    if os.path.isfile(checksum):
        os.remove(checksum)


def _holds_only_output(folder: str) -> bool:
    """Whether the folder holds nothing but parts, or the entries of a list."""
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if _LIST_ENTRY_NAME.fullmatch(name):
            entry = path.removesuffix(".mtd") if not os.path.exists(metadata_path(path)) else path
            ours = os.path.exists(entry) and os.path.isfile(metadata_path(entry))
            if not ours or (os.path.isdir(path) and not _holds_only_output(path)):
                return False
        elif not (_PART_NAME.fullmatch(name) and os.path.isfile(path)):
            return False
    return True


@contextmanager
def write_lock(target: str) -> Iterator[None]:
    """A lock for the writers of one path, across threads and processes.

    Where the system offers no lock, nobody waits. A killed process releases the lock.
    """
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
            with suppress(FileNotFoundError):  # the previous holder removes the file
                if os.path.samestat(os.fstat(descriptor), os.lstat(lock)):
                    return descriptor
        except BaseException as error:
            os.close(descriptor)
            if isinstance(error, OSError):
                return None
            raise
        os.close(descriptor)
