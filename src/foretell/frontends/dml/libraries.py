"""Libraries of functions written in DML: folders, and the jar of the `systemds` package."""

from __future__ import annotations

import os
import posixpath
from typing import TYPE_CHECKING, Protocol

from foretell.errors import UsageError
from foretell.frontends.dml.sources import decode_source, read_source
from foretell.ir.spans import Source
from foretell.support.lazy import cached_property

if TYPE_CHECKING:
    from zipfile import ZipFile

SYSTEMDS = "systemds"
JAR_PREFIX = f"{SYSTEMDS}:"
"""The prefix of the name of each source that comes from the jar."""
INSTALL_HINT = 'SystemDS\'s library needs the systemds extra: pip install ".[systemds]"'


class Library(Protocol):
    def names(self) -> list[str]:
        """The library's functions, each of which has a file of that name."""

    def function_file(self, name: str) -> Source: ...

    def sourced_file(self, path: str) -> Source | None: ...


class FolderLibrary:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return [name[:-4] for name in os.listdir(self._folder) if name.endswith(".dml")]

    def function_file(self, name: str) -> Source:
        return read_source(os.path.join(self._folder, f"{name}.dml"))

    def sourced_file(self, path: str) -> Source | None:
        path = os.path.join(self._folder, path)
        return read_source(path) if os.path.isfile(path) else None


class SystemdsLibrary:
    """The DML in SystemDS's jar, if it is installed. This needs no import and no Java."""

    _FUNCTIONS = "scripts/builtin"

    @cached_property
    def jar(self) -> ZipFile | None:
        from importlib.util import find_spec
        from zipfile import ZipFile

        package = find_spec(SYSTEMDS)
        if package is None or package.origin is None:
            return None
        path = os.path.join(os.path.dirname(package.origin), "SystemDS.jar")
        return ZipFile(path) if os.path.isfile(path) else None

    @cached_property
    def _members(self) -> set[str]:
        return (
            {name for name in self.jar.namelist() if name.endswith(".dml")} if self.jar else set()
        )

    def names(self) -> list[str]:
        paths = map(posixpath.split, self._members)
        return [name[:-4] for folder, name in paths if folder == self._FUNCTIONS]

    def function_file(self, name: str) -> Source:
        return self._read(f"{self._FUNCTIONS}/{name}.dml")

    def sourced_file(self, path: str) -> Source | None:
        candidates = (posixpath.normpath(folder + path) for folder in ("", "scripts/"))
        return next((self._read(member) for member in candidates if member in self._members), None)

    def _read(self, member: str) -> Source:
        assert self.jar is not None
        return decode_source(JAR_PREFIX + member, self.jar.read(member))


def search_path(chosen: str | None) -> list[Library]:
    """The libraries in the order in which a function is looked up."""
    systemds = SystemdsLibrary()
    own = FolderLibrary(os.path.join(os.path.dirname(__file__), "library"))
    if chosen is None:
        return [own, systemds]
    if chosen == SYSTEMDS:
        if systemds.jar is None:
            raise UsageError(INSTALL_HINT)
        return [systemds, own]
    if not os.path.isdir(chosen):
        raise UsageError(f"the library {chosen} is not a folder")
    return [FolderLibrary(chosen), own, systemds]
