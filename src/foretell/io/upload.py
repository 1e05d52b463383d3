"""Replaces an output at a URL, as `destination` does on a disk."""

from __future__ import annotations

import os
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.metadata import metadata_bytes, metadata_path


class Upload(ExitStack):
    """Write a file or folder at `draft`, then commit it. Until then the old one is untouched."""

    def __init__(self, url: str, *, by_workers: bool) -> None:
        super().__init__()
        self._url = url.rstrip("/")
        if paths.is_folder(url):
            raise ScriptError(
                f"cannot write {url}: it is a folder; remove it or choose another name"
            )
        with paths.file_system(self._url) as (_, name):
            self._is_object = paths.is_in_bucket(name)
        if self._is_object and "/" not in name:
            raise ScriptError(f"cannot write {url}: expected a bucket and then a name")
        if self._is_object and not by_workers:  # an object appears whole, once it is uploaded
            folder = self.enter_context(TemporaryDirectory(prefix="foretell-"))
            self.draft = os.path.join(folder, "new")
        else:
            parent = paths.split_query(self._url)[0].rpartition("/")[0]
            folder = f"{parent}/.foretell-{uuid.uuid4().hex}"
            self.draft = f"{folder}/new"
            paths.make_folder(folder)
            self.callback(_discard, folder)

    def commit(self, metadata: bytes | None) -> None:
        """The old `.mtd` is removed first and the new one added last, so neither is ever wrong."""
        beside, is_list = metadata_path(self._url), paths.is_folder(self.draft)
        if is_list and paths.exists(self._url):
            raise ScriptError(f"cannot write a list to {self._url}: a file is there; remove it")
        with ExitStack() as undo:
            if paths.is_file(beside):
                with paths.open_file(beside) as stream:
                    undo.callback(_put, beside, stream.read())
                try:
                    paths.remove(beside)
                except PermissionError:  # permission to write does not imply permission to delete
                    _put(beside, metadata_bytes({}))
            self._move(is_list)
            undo.pop_all()
        if metadata is not None:
            _put(beside, metadata)

    def _move(self, is_list: bool) -> None:
        with paths.file_system(self._url) as (system, target):
            if paths.is_url(self.draft):
                with paths.file_system(self.draft) as (_, draft):
                    if self._is_object:  # a move would fail after the copy if it may not delete
                        system.cp_file(draft, target)
                    else:
                        system.mv(draft, target, recursive=is_list)
            elif is_list:
                for file in Path(self.draft).rglob("*"):  # `put` would create a missing bucket
                    if file.is_file():
                        system.put_file(
                            str(file), f"{target}/{file.relative_to(self.draft).as_posix()}"
                        )
            else:
                system.put_file(self.draft, target)


def _discard(url: str) -> None:
    with suppress(OSError), paths.file_system(url) as (system, folder):
        system.rm(folder, recursive=True)


def _put(url: str, content: bytes) -> None:
    with paths.open_file(url, "wb") as stream:
        stream.write(content)
