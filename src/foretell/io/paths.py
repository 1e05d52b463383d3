"""File operations on a local path, or through fsspec on a URL such as s3://bucket/key."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

from foretell.errors import ForetellError, ScriptError

_URL = re.compile(r"(?:\w+::)*[A-Za-z][\w+.-]+://")
_QUERY = re.compile(r"(https?://[^?]*|[^?]*(?=\?\w+=))(\?.*)", re.DOTALL)
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "created")


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def split_query(path: str) -> tuple[str, str]:
    """Splits off a URL's query, such as ?token=1, which is not part of the file's name."""
    found = _QUERY.fullmatch(path) if is_url(path) else None
    return (found[1], found[2]) if found else (path, "")


def is_in_bucket(name: str) -> bool:
    """Whether fsspec's name for a URL is BUCKET/KEY. Object stores have no real folders."""
    return not (name.startswith("/") or os.path.isabs(name))


def absolute(path: str) -> str:
    """The absolute path. It is not normalized, as that would be wrong for `link/..`."""
    return path if is_url(path) or os.path.isabs(path) else os.path.join(os.getcwd(), path)


@contextmanager
def file_system(url: str) -> Iterator[tuple[Any, str]]:
    """fsspec's file system, and its name for the URL. Its exceptions become OSError."""
    try:
        import fsspec
    except ImportError:
        raise ScriptError(f"cannot open {url}: a URL needs fsspec; pip install fsspec") from None
    try:
        system, name = fsspec.core.url_to_fs(url)
    except Exception as error:  # an unknown protocol, or which package to install
        raise ScriptError(f"cannot open {url}: {error}") from None
    with as_os_errors():
        system.invalidate_cache()  # another process may have written there
        yield system, name


@contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, ForetellError):
        raise
    except Exception as error:  # each protocol's package has classes of its own
        raise OSError(str(error) or type(error).__name__) from None


def _details(url: str) -> dict[str, Any]:
    with file_system(url) as (system, name):
        try:
            return dict(system.info(name))
        except (FileNotFoundError, NotADirectoryError):
            return {}


def exists(path: str) -> bool:
    return bool(_details(path)) if is_url(path) else os.path.exists(path)


def is_file(path: str) -> bool:
    return _details(path).get("type") == "file" if is_url(path) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    return _details(path).get("type") == "directory" if is_url(path) else os.path.isdir(path)


class Status(NamedTuple):
    is_folder: bool
    version: tuple[Any, ...] | None
    """None for a folder or a pipe."""


def status(path: str) -> Status | None:
    """What is at a path, or None. It checks only once, as each check of a URL is a request."""
    if not is_url(path):
        own = version(path) if os.path.isfile(path) else None
        return Status(os.path.isdir(path), own) if os.path.exists(path) else None
    if not (details := _details(path)):
        return None
    is_file = details.get("type") == "file"
    own = tuple(map(details.get, _VERSION_KEYS)) if is_file else None
    return Status(details.get("type") == "directory", own)


def names_in(folder: str) -> list[str]:
    if not is_url(folder):
        return os.listdir(folder)
    with file_system(folder) as (system, name):
        found = [x.rstrip("/") for x in system.ls(name, detail=False)]
        return [x.rpartition("/")[2] for x in found if x != name.rstrip("/")]


def inside(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if is_url(folder) else os.path.join(folder, name)


def version(file: str | int) -> tuple[Any, ...]:
    """The size of a file, by path or descriptor, followed by whatever else shows a change."""
    if isinstance(file, str) and is_url(file):
        if not (details := _details(file)):
            raise FileNotFoundError(file)
        return tuple(map(details.get, _VERSION_KEYS))
    found = os.stat(file)
    return found.st_size, found.st_mtime_ns


def identifies_contents(version: tuple[Any, ...]) -> bool:
    """Whether a URL's version has a tag, which unlike a timestamp changes with every write."""
    return any(version[1:4])


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """Identifies a local file. Unlike `version`, it differs for a copy of the same size and
    time."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def open_file(path: str, mode: str = "rb") -> BinaryIO:
    if not is_url(path):
        return cast(BinaryIO, open(path, mode))
    with file_system(path) as (system, name):
        if mode != "rb":
            return cast(BinaryIO, _RemoteFile(system.open(name, "wb"), writes=True))
        return io.BufferedReader(_RemoteFile(system.open(name, mode), writes=False))


class _RemoteFile(io.RawIOBase):
    """Raises only OSError, and keeps its own position: memory:// gives all readers one object."""

    def __init__(self, file: Any, *, writes: bool) -> None:
        self._file, self._writes, self._position = file, writes, 0

    def readable(self) -> bool:
        return not self._writes

    seekable = readable

    def writable(self) -> bool:
        return self._writes

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with as_os_errors():
            if whence == os.SEEK_END:
                offset += self._file.seek(0, os.SEEK_END)
            self._position = offset + self._position * (whence == os.SEEK_CUR)
        return self._position

    def readinto(self, room: Any) -> int:
        with as_os_errors():
            if self._file.tell() != self._position:
                self._file.seek(self._position)
            content = self._file.read(len(room))
        room[: len(content)] = content
        self._position += len(content)
        return len(content)

    def write(self, data: Any) -> int:
        content = bytes(data)
        with as_os_errors():
            self._file.write(content)
        self._position += len(content)
        return len(content)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with as_os_errors():
                # For some protocols, only this ends an upload.
                self._file.__exit__(None, None, None)


def make_folder(path: str) -> None:
    if is_url(path):
        with file_system(path) as (system, name):
            if not is_in_bucket(name):  # in a bucket, it would only create a mistyped bucket
                system.makedirs(name, exist_ok=True)
    else:
        os.mkdir(path)


def remove(path: str) -> None:
    if is_url(path):
        with file_system(path) as (system, name):
            system.rm_file(name)  # `rm` would take the name for a pattern
    else:
        os.remove(path)
