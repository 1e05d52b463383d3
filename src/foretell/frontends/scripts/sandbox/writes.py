"""Tracks what a script in the sandbox has written, and redirects libraries that bypass Python."""

from __future__ import annotations

import os
import posix
import re
import stat
from collections.abc import Mapping, Sequence
from typing import Any

from foretell.frontends.scripts.sandbox.overlay import AnyPath, Overlay, mode_of

_LOOKS_LIKE_PATH = r"/|\.[A-Za-z]\w{0,11}$"
_NAMES_A_PATH = r"path|file(_?name)?$|fname|dir$|folder|where"
_LONGEST_PATH = 4096


class Writes:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self.tried_network = False

    @property
    def paths(self) -> list[str]:
        """The paths that the script has written or removed, except those it both created and
        removed."""
        return [x for x in self._overlay.changed if self._overlay.mode(x) or mode_of(x)]

    @property
    def shortened(self) -> list[str]:
        """The files opened for update that were too large to copy. They read as zeros after their
        start."""
        return self._overlay.shortened

    def for_reading(self, path: AnyPath) -> str:
        """Returns the path that holds a file's current content."""
        return self._overlay.place(self._overlay.name(path))

    def redirected(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        """Redirects the paths in a failed call's arguments to the overlay. Returns None if there
        are none."""
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        names = {key: name for key, x in given.items() if (name := self._named_file(str(key), x))}
        # A folder or a large file cannot be copied, so it is taken for an input if it can be.
        names = {key: x for key, x in names.items() if not self._is_bulky(x)} or names
        if not names:
            return None
        for key, name in names.items():
            place = self._overlay.writable(name)
            given[key] = place if isinstance(given[key], str) else _path_object(place)
        return tuple(given[x] for x in range(len(args))), {x: given[x] for x in kwargs}

    def _named_file(self, keyword: str, value: object) -> str | None:
        if not issubclass(type(value), str | os.PathLike):
            return None
        text = os.fsdecode(value)  # type: ignore[arg-type]
        if not 0 < len(text) < _LONGEST_PATH or not text.isprintable() or "://" in text:
            return None
        try:
            name = self._overlay.name(text)
        except OSError:
            return None
        if self._overlay.is_direct(os.path.abspath(text)) and text.startswith("/"):
            return None
        is_likely = (
            not isinstance(value, str)
            or re.search(_LOOKS_LIKE_PATH, text)
            or re.search(_NAMES_A_PATH, keyword)
            or (len(text) > 2 and self._overlay.mode(name))  # a mode such as "w" is no file
        )
        has_folder = stat.S_ISDIR(self._overlay.mode(os.path.dirname(name)))
        return name if is_likely and has_folder else None

    def _is_bulky(self, name: str) -> bool:
        place = self._overlay.place(name)
        if place == self._overlay.written(name) or not (mode := mode_of(place)):
            return False
        return stat.S_ISDIR(mode) or not self._overlay.can_copy(posix.stat(place).st_size)


def _path_object(path: str) -> os.PathLike[str]:
    from pathlib import Path

    return Path(path)
