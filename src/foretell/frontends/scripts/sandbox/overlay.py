"""The files as the script sees them: the real ones, with the script's changes laid over them.

A *name* is an absolute path without links, as the script would know it. A file that the script
writes is stored under the same name inside the scratch folder. This module calls `posix` directly,
since the functions of `os` are redirected here.
"""

from __future__ import annotations

import errno
import fcntl
import os
import posix
import stat
import sys
from contextlib import suppress
from io import FileIO
from os.path import basename, dirname, join

LARGEST_FILE = 1 << 30
_LARGEST_COPY, _ALL_COPIES, _ALWAYS_COPIED = 64 << 20, 256 << 20, 1 << 20
_MOST_LINKS = 40
_OWN_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/std", "/dev/fd/", "/proc/self/")
_MACOS_GET_PATH = 50

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Overlay:
    def __init__(self, scratch: str) -> None:
        self.scratch = scratch
        self.is_empty = True
        self.changed: dict[str, None] = {}
        """The changed names, in the order of their first changes."""
        self.shortened: list[str] = []
        self._root = join(scratch, "files")
        self._origins: dict[str, str | None] = {}
        """For each name, the real path that was moved there, or None if the real file was
        removed."""
        self._folder_names: dict[str, str] = {}
        self._opened: dict[int, tuple[str, str]] = {}
        self._copy_allowance = _ALL_COPIES
        posix.mkdir(self._root)

    def name(self, path: AnyPath, folder: int | None = None, follow: bool = True) -> str:
        """Resolves a path to a name. `follow` says whether to follow a link at the end of the
        path."""
        text = os.fsdecode(path)
        if not text:
            raise failure(errno.ENOENT)
        if not text.startswith("/"):
            text = join(posix.getcwd() if folder is None else self.name_of(folder), text)
        return self._resolved(text, follow, _MOST_LINKS)

    def open_to_read(self, name: str, flags: int) -> int:
        descriptor = posix.open(place := self.place(name), flags)
        self._opened[descriptor] = place, name
        return descriptor

    def name_of(self, descriptor: int) -> str:
        """Returns a descriptor's name, which differs from its real path if the script moved the
        folder."""
        path = path_of(descriptor)
        place, name = self._opened.get(descriptor, (path, path))
        return self.name(name if place == path else path)

    def _resolved(self, path: str, follow: bool, links_left: int) -> str:
        if path.startswith(self._root):
            path = path.removeprefix(self._root) or "/"
        if path == "/" or path.startswith(_OWN_DEVICES):
            return path
        head, _, last = path.rpartition("/")
        if (folder := self._folder_names.get(head)) is None:
            folder = self._folder_names[head] = self._resolved(head or "/", True, links_left)
        if last in ("", ".", ".."):
            return dirname(folder) if last == ".." else folder
        name = f"{folder.rstrip('/')}/{last}"
        if not follow or not stat.S_ISLNK(mode_of(place := self.place(name))):
            return name
        if not links_left:
            raise failure(errno.ELOOP)
        return self._resolved(join(folder, posix.readlink(place)), True, links_left - 1)

    def is_direct(self, name: str) -> bool:
        """Whether writing to the name is harmless without redirection."""
        return name.startswith(_OWN_DEVICES) or f"{name}/".startswith(f"{self.scratch}/")

    def written(self, name: str) -> str:
        """Returns the path where the script's version of a file is stored, if there is one."""
        return name if self.is_direct(name) else self._root + name

    def original(self, name: str) -> str | None:
        """Returns the real path that is visible under a name, or None if the script removed it."""
        above = name if self._origins else ""
        while above:
            if above in self._origins:
                origin = self._origins[above]
                return origin and origin + name[len(above) :]
            above = above.rpartition("/")[0]
        return name

    def place(self, name: str) -> str:
        """Returns the path of the current content. For a folder that really exists, that is the
        real one."""
        if self.is_empty:
            return name
        written, original = self.written(name), self.original(name)
        if original is None:
            return written
        mode = mode_of(written)
        is_real = not mode or (stat.S_ISDIR(mode) and stat.S_ISDIR(mode_of(original)))
        return original if is_real else written

    def mode(self, name: str) -> int:
        return mode_of(self.place(name))

    def entries(self, name: str) -> list[str]:
        place, written = self.place(name), self.written(name)
        found = dict.fromkeys(posix.listdir(place))
        if place != written and stat.S_ISDIR(mode_of(written)):
            found |= dict.fromkeys(posix.listdir(written))
        for moved in [x for x in [*self._origins] if dirname(x) == name]:
            if self.mode(moved):
                found[basename(moved)] = None
            else:
                found.pop(basename(moved), None)
        return [*found]

    def make_room(self, name: str) -> str:
        """Returns the path for a new file. The parent folder must exist, as the script sees it."""
        written = self.written(name)
        if written != name:
            if not stat.S_ISDIR(mode := self.mode(dirname(name))):
                raise failure(errno.ENOTDIR if mode else errno.ENOENT)
            self.is_empty = False
            make_folders(dirname(written))
            self.changed[name] = None
        return written

    def writable(self, name: str, *, keeps_content: bool = True) -> str:
        place = self.place(name)
        written = self.make_room(name)
        if place != written and (mode := mode_of(place)):
            if stat.S_ISDIR(mode):
                make_folders(written)
            elif not (keeps_content and stat.S_ISREG(mode)):
                FileIO(written, "w").close()
            elif not self.copy(place, written):
                self.shortened.append(name)
        return written

    def can_copy(self, size: int) -> bool:
        return size <= self._copy_limit()

    def _copy_limit(self) -> int:
        return max(_ALWAYS_COPIED, min(_LARGEST_COPY, self._copy_allowance))

    def copy(self, source: str, target: str) -> bool:
        """Copies a file, and returns whether all of it was copied. If not, sparse zeros follow the
        start."""
        size = posix.stat(source).st_size
        is_whole = self.can_copy(size)
        self._copy_allowance -= (count := size if is_whole else _ALWAYS_COPIED)
        _copy_start(source, target, count, min(size, LARGEST_FILE // 2))
        return is_whole

    def remove(self, name: str, *, is_folder: bool) -> None:
        self._check_removable(name, is_folder)
        if mode_of(written := self.written(name)):
            (posix.rmdir if is_folder else posix.unlink)(written)
        self._set_origin(name, None)

    def _check_removable(self, name: str, is_folder: bool) -> None:
        if name.startswith(_OWN_DEVICES):
            raise failure(errno.EPERM)
        if stat.S_ISDIR(posix.lstat(self.place(name)).st_mode) != is_folder:
            raise failure(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and self.entries(name):
            raise failure(errno.ENOTEMPTY)

    def rename(self, old: str, new: str) -> None:
        is_folder = stat.S_ISDIR(posix.lstat(self.place(old)).st_mode)
        if old == new:
            return
        if new.startswith(f"{old}/") or old.startswith(_OWN_DEVICES):
            raise failure(errno.EINVAL)
        if self.is_direct(new) and not self.is_direct(old):
            if is_folder:
                raise failure(errno.EXDEV)  # `shutil.move` then copies
            self.writable(old)
        if self.mode(new):
            self.remove(new, is_folder=is_folder)
        target = self.make_room(new)
        if mode_of(source := self.written(old)):
            _move(source, target)
        self._set_origin(new, None if self.is_direct(old) else self.original(old))
        if is_folder:
            for inner in [x for x in [*self._origins] if x.startswith(f"{old}/")]:
                self._origins[new + inner.removeprefix(old)] = self._origins.pop(inner)
        self._set_origin(old, None)

    def _set_origin(self, name: str, origin: str | None) -> None:
        self.forget_links()
        if not self.is_direct(name):
            self.is_empty = False
            self._origins[name] = origin
            self.changed[name] = None

    def forget_links(self) -> None:
        self._folder_names.clear()


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def mode_of(path: str) -> int:
    """Returns the file's mode, or 0 if there is no such file."""
    try:
        return posix.lstat(path).st_mode
    except OSError:
        return 0


def path_of(descriptor: int) -> str:
    if sys.platform == "linux":
        return posix.readlink(f"/proc/self/fd/{descriptor}")
    return os.fsdecode(fcntl.fcntl(descriptor, _MACOS_GET_PATH, bytes(1024)).rstrip(b"\0"))


def make_folders(path: str) -> None:
    if not mode_of(path):
        make_folders(dirname(path))
        with suppress(FileExistsError):
            posix.mkdir(path)


def _copy_start(source: str, target: str, count: int, size: int) -> None:
    with FileIO(source) as old, FileIO(target, "w") as new:
        while count > 0 and (block := old.read(min(count, _ALWAYS_COPIED))):
            count -= new.write(block)
        new.truncate(size)


def _move(source: str, target: str) -> None:
    """Moves a file or a folder. Before Linux 5.19, Landlock forbids renaming into another
    folder."""
    try:
        posix.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        status = posix.lstat(source)
        if stat.S_ISDIR(status.st_mode):
            posix.mkdir(target)
            for entry in posix.listdir(source):
                _move(join(source, entry), join(target, entry))
            posix.rmdir(source)
            return
        if stat.S_ISLNK(status.st_mode):
            posix.symlink(posix.readlink(source), target)
        else:
            _copy_start(source, target, status.st_size, status.st_size)
        posix.unlink(source)
