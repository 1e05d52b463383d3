"""Puts an output in place at a URL, as `destination` does on a disk."""

from __future__ import annotations

import uuid
from contextlib import ExitStack, suppress

from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.metadata import metadata_path


class Upload(ExitStack):
    """Write a file or folder at `draft`, then commit it. Until then the old one is untouched."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url.rstrip("/")
        parent, _, name = self._url.rpartition("/")
        if not name or paths.is_folder(url):
            raise ScriptError(
                f"cannot write {url}: it is a folder; remove it or choose another name"
            )
        self._folder = f"{parent}/.foretell-{uuid.uuid4().hex}"
        self.draft = f"{self._folder}/new"
        paths.make_folder(self._folder)
        self.callback(self._discard)

    def _discard(self) -> None:
        with suppress(OSError), paths.file_system(self._folder) as (system, folder):
            system.rm(folder, recursive=True)

    def commit(self, metadata: bytes | None) -> None:
        """The old `.mtd` goes first and the new one comes last: none describes the wrong data."""
        beside, is_list = metadata_path(self._url), paths.is_folder(self.draft)
        if is_list and paths.exists(self._url):
            raise ScriptError(f"cannot write a list to {self._url}: a file is there; remove it")
        with paths.file_system(self.draft) as (_, draft), ExitStack() as undo:
            if paths.is_file(beside):
                with paths.open_file(beside) as stream:
                    undo.callback(_put, beside, stream.read())
                paths.remove(beside)
            with paths.file_system(self._url) as (system, target):
                system.mv(draft, target, recursive=is_list)
            undo.pop_all()
        if metadata is not None:
            _put(beside, metadata)


def _put(url: str, content: bytes) -> None:
    with paths.open_file(url, "wb") as stream:
        stream.write(content)
