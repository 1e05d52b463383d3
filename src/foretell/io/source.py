"""Where a reader's bytes come from: a file, a folder of parts or a pipe, gzipped or not."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from foretell.errors import ScriptError, suggestion
from foretell.io import paths
from foretell.io.download import Download, start_of
from foretell.io.metadata import metadata_path
from foretell.io.options import Options
from foretell.support.lazy import cached_property

_GZIP_MAGIC = b"\x1f\x8b\x08"
_USUAL_GZIP_RATIO = 3
_HEAD_BYTES = 4096
_MOST_EXPANSION = 500
_UNPACKED_FREELY = 2**28
_BYTES_UNPACKED_AT_ONCE = 2**20


class Part:
    """One file. It can be opened any number of times, even if it is a pipe, and by a worker."""

    def __init__(
        self, name: str, version: tuple[Any, ...] | None, partition: tuple[str, ...] = ()
    ) -> None:
        self.name = name
        self.partition = partition
        """The folders named COLUMN=VALUE that contain it, below the path that is read."""
        self._location = paths.absolute(name)
        self._piped: bytes | None = None
        self._is_on_worker = False
        self._version = version or (None,)
        if self._version[0] is None:  # a pipe, or a server that does not say how much it will send
            with paths.open_file(name) as pipe:
                self._piped = pipe.read()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "head": self.head, "_start": b"", "_is_on_worker": True}

    def open_raw(self) -> BinaryIO:
        if self._piped is not None:
            return io.BytesIO(self._piped)
        try:
            if self._is_on_worker:
                self.require_unchanged(self._location)
            if paths.is_url(self.name):
                remote = Download(
                    self._location, self.stored_bytes, self._start, self._require_same
                )
                return io.BufferedReader(remote)
            return paths.open_file(self._location)
        except OSError as error:
            if not self._is_on_worker:
                raise
            raise ScriptError(
                f"a worker cannot read {self._location}: {error.strerror or 'no such file'}; "
                "each worker must see the file at that path"
            ) from None

    def _require_same(self) -> None:
        if not self._is_on_worker:  # a worker has just checked
            self.require_unchanged(self._location)

    @cached_property
    def _start(self) -> bytes:
        return start_of(self._location, self._version, self._require_same)

    def require_unchanged(self, file: str | int) -> None:
        if paths.version(file) != self._version:
            raise self.error(
                "the file changed while its rows were still needed; write to another path"
                + ", and let each worker see the same file, not a copy" * self._is_on_worker
            )

    @cached_property
    def is_gzipped(self) -> bool:
        with self.open_raw() as stream:
            return stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC

    @property
    def stored_bytes(self) -> int:
        return int(self._version[0]) if self._piped is None else len(self._piped)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.open_raw() as stream:
            if not self.is_gzipped:
                yield stream
                return
            import gzip
            import zlib

            try:
                with gzip.GzipFile(fileobj=stream) as unpacked:
                    yield io.BufferedReader(_Unpacked(self, stream, unpacked))
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise self.error(f"the gzip data is cut short or damaged: {error}") from None

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(_HEAD_BYTES)

    def place(self, line: int | None = None) -> str:
        return self.name if line is None else f"{self.name}, line {line}"

    def error(self, message: str, line: int | None = None) -> ScriptError:
        return ScriptError(f"{self.place(line)}: {message}")


class _Unpacked(io.RawIOBase):
    """Decompresses gzip data, and stops as soon as it has expanded implausibly."""

    def __init__(self, part: Part, packed: BinaryIO, unpacked: io.BufferedIOBase) -> None:
        self._part, self._packed, self._unpacked = part, packed, unpacked

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._unpacked.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(memoryview(buffer)[:_BYTES_UNPACKED_AT_ONCE])
        if self._unpacked.tell() > max(_UNPACKED_FREELY, _MOST_EXPANSION * self._packed.tell()):
            raise self._part.error(
                f"it unpacks to over {_MOST_EXPANSION} times its size, which is the limit for "
                "gzip; if that is expected, unpack it first"
            )
        return count


def _ignore(warning: str) -> None:
    pass


class Source:
    """Where a reader's bytes come from, along with its options."""

    def __init__(
        self,
        path: str,
        options: Options,
        warn: Callable[[str], None] = _ignore,
        threads: int = 1,
        room: float = math.inf,
    ) -> None:
        self.path = path
        self.options = options
        self.warn = warn
        self.threads = threads
        self.room = room
        """The bytes of memory that the reader may use: see `foretell.io.room`."""

    def for_tasks(self, threads: int = 1) -> Source:
        """A copy that can be pickled. It does not carry the parts, and drops its warnings."""
        copy = Source(self.path, self.options, threads=threads, room=self.room)
        copy.expected_bytes = self.expected_bytes
        return copy

    @cached_property
    def _status(self) -> paths.Status | None:
        return paths.status(self.path)

    @property
    def is_on_disk(self) -> bool:
        """Whether it is a file or folder, which unlike a pipe can be inspected before it is
        read."""
        return self._status is not None and (self._status.is_folder or bool(self._status.version))

    @cached_property
    def parts(self) -> list[Part]:
        """The files to read: at least one. Empty files are left out if a folder has others."""
        self.require_existence()
        if self._status is not None and not self._status.is_folder:
            return [Part(self.path, self._status.version)]
        parts = list(self._parts_in(self.path, ()))
        if not parts:
            raise self.error("the folder holds no parts")
        return [part for part in parts if part.stored_bytes] or parts[:1]

    def _parts_in(self, folder: str, partition: tuple[str, ...]) -> Iterator[Part]:
        for name in sorted(paths.names_in(folder), key=_numbers_in_order):
            if name.startswith(("_", ".")) or name.endswith(".mtd"):
                continue
            found = paths.status(path := paths.inside(folder, name))
            if found is not None and found.version:
                yield Part(path, found.version, partition)
            elif found is not None and found.is_folder and "=" in name and name not in partition:
                yield from self._parts_in(path, (*partition, name))
            else:
                raise self.error(f"expected a folder of part files, but {path} is not a file")

    @property
    def only_part(self) -> Part:
        if len(self.parts) > 1:
            raise self.error(f"expected one file, found a folder of {len(self.parts)}")
        return self.parts[0]

    @cached_property
    def expected_bytes(self) -> int:
        """Roughly how much there is to parse."""
        return sum(x.stored_bytes * (_USUAL_GZIP_RATIO if x.is_gzipped else 1) for x in self.parts)

    def require_existence(self) -> None:
        if self._status is not None:
            return
        folder, name = os.path.split(self.path)
        hint = ""
        if not paths.is_url(self.path) and os.path.isdir(folder or "."):
            siblings = [x for x in os.listdir(folder or ".")[:1000] if not x.endswith(".mtd")]
            hint = suggestion(name, siblings)
        raise ScriptError(f"cannot read {self.path}: no such file{hint}")

    def who_says(self, field: str) -> str:
        """Where an option came from, for a message."""
        return metadata_path(self.path) if field in self.options.stored else "the call of read"

    def error(self, message: str) -> ScriptError:
        return ScriptError(f"{self.path}: {message}")


def _numbers_in_order(name: str) -> list[str]:
    """Puts part-9 before part-10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]


def quoted(text: str | bytes, width: int = 40) -> str:
    """A piece of a file, quoted and shortened for a message."""
    shown = text[: width + 1].decode(errors="replace") if isinstance(text, bytes) else text
    shown = shown if len(shown) <= width else shown[:width] + "..."
    return '"' + "".join(c if c.isprintable() else repr(c)[1:-1] for c in shown) + '"'
