"""Replaces Python's file functions with versions that use the overlay."""

from __future__ import annotations

import _io
import errno
import gc
import os
import posix
import stat
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from typing import Any, Self

from foretell.frontends.scripts.sandbox.overlay import AnyPath, Overlay, failure, make_folders

_READERS = ("stat", "access", "statvfs", "listxattr", "getxattr")
_READERS_OF_LINKS = ("lstat", "readlink")
_ATTRIBUTE_WRITERS = ("chmod", "chown", "lchown", "utime", "setxattr", "removexattr")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_UNNAMED = getattr(os, "O_TMPFILE", -1)


def redirect(overlay: Overlay) -> None:
    calls = _Calls(overlay)
    by_name: dict[str, Callable[..., Any]] = {
        "remove": calls.unlink,
        "replace": calls.rename,
        **{x: getattr(calls, x) for x in vars(_Calls) if x[0] != "_" and hasattr(posix, x)},
        **{x: partial(calls.look, x, True) for x in _READERS},
        **{x: partial(calls.look, x, False) for x in _READERS_OF_LINKS},
        **dict.fromkeys(_ATTRIBUTE_WRITERS, calls.set_attribute),
    }
    changes = [(getattr(posix, x), new) for x, new in by_name.items() if hasattr(posix, x)]
    changes.append((_io.open, calls.open_file))
    changes = [(old, _Call(old, new)) for old, new in changes]
    replace_everywhere(changes, spared=[posix, _io])
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([new for old, new in changes if old in able])
    os.register_at_fork(before=partial(setattr, overlay, "is_empty", False))  # workers may write


def replace_everywhere(changes: list[tuple[Any, Any]], spared: list[Any]) -> None:
    """Replaces functions in modules that are already imported, which hold them under other names
    too."""
    new_by_id = {id(old): new for old, new in changes}
    skipped = {id(vars(x)) for x in spared} | {id(vars(new)) for _, new in changes}
    for holder in gc.get_referrers(*(old for old, _ in changes)):
        if type(holder) is dict and id(holder) not in skipped:
            holder.update({k: new_by_id[id(x)] for k, x in holder.items() if id(x) in new_by_id})


class _Call:
    """A replacement that, like a built-in function, binds to no instance. Errors name the script's
    path."""

    def __init__(self, old: Callable[..., Any], new: Callable[..., Any]) -> None:
        update_wrapper(self, old)
        self._new = new

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._new(*args, **kwargs)
        except OSError as error:
            if args and isinstance(args[0], str | bytes | os.PathLike):
                error.filename = os.fspath(args[0])
            raise


class _Calls:
    """Parameters are named as in `os`."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def look(self, function: str, follow: bool, /, path: Any, *args: Any, **options: Any) -> Any:
        if not (self._overlay.is_empty or isinstance(path, int)):
            follow = options.get("follow_symlinks", follow)
            name = self._overlay.name(path, options.pop("dir_fd", None), follow)
            path = _like(path, self._overlay.place(name))
        return getattr(posix, function)(path, *args, **options)

    def chdir(self, path: Any) -> None:
        place = self._overlay.place(name := self._folder(path))
        if place != name and stat.S_ISDIR(self._overlay.mode(name)):
            make_folders(place := self._overlay.written(name))  # which tells its name
        posix.chdir(place)

    def getcwd(self) -> str:
        return posix.getcwd() if self._overlay.is_empty else self._overlay.name(".")

    def getcwdb(self) -> bytes:
        return os.fsencode(self.getcwd())

    def open_file(self, file: Any, *args: Any, **options: Any) -> Any:
        if len(args) < 7 and options.get("opener") is None:
            options["opener"] = partial(self.open, mode=0o666)
        return _io.open(file, *args, **options)

    def open(self, path: AnyPath, flags: int, mode: int = 0o777, *, dir_fd: Any = None) -> int:
        overlay = self._overlay
        if overlay.is_empty and not flags & _WRITING:
            return posix.open(path, flags, mode, dir_fd=dir_fd)
        name = overlay.name(path, dir_fd, follow=not flags & (os.O_NOFOLLOW | os.O_EXCL))
        if not flags & _WRITING:
            return overlay.open_to_read(name, flags)
        if overlay.is_direct(name):
            return posix.open(name, flags, mode)
        if not (found := overlay.mode(name)) and not flags & os.O_CREAT:
            raise failure(errno.ENOENT)
        if found and flags & os.O_CREAT and flags & os.O_EXCL:
            raise failure(errno.EEXIST)
        if stat.S_ISLNK(found):
            raise failure(errno.ELOOP)
        if stat.S_ISDIR(found):
            if flags & _UNNAMED != _UNNAMED:
                raise failure(errno.EISDIR)
            return posix.open(overlay.scratch, flags, mode)
        return posix.open(overlay.writable(name, keeps_content=not flags & os.O_TRUNC), flags, mode)

    def truncate(self, path: Any, length: int) -> None:
        file = posix.dup(path) if isinstance(path, int) else self.open(path, os.O_WRONLY)
        try:
            posix.ftruncate(file, length)
        finally:
            posix.close(file)

    def set_attribute(self, path: Any, *_: Any, **options: Any) -> None:
        """Does nothing, since the kernel's filter drops such changes in the scratch folder too."""
        if not isinstance(path, int):
            self.look("lstat", False, path, dir_fd=options.get("dir_fd"))

    def fchmod(self, fd: int, mode: int) -> None:
        posix.fstat(fd)

    def fchown(self, fd: int, uid: int, gid: int) -> None:
        posix.fstat(fd)

    def _new(self, path: AnyPath, folder: int | None) -> str:
        name = self._overlay.name(path, folder, follow=False)
        if self._overlay.mode(name):
            raise failure(errno.EEXIST)
        return self._overlay.make_room(name)

    def mkdir(self, path: AnyPath, mode: int = 0o777, *, dir_fd: Any = None) -> None:
        posix.mkdir(self._new(path, dir_fd), mode | stat.S_IRWXU)

    def mkfifo(self, path: AnyPath, mode: int = 0o666, *, dir_fd: Any = None) -> None:
        posix.mkfifo(self._new(path, dir_fd), mode)

    def symlink(
        self, src: AnyPath, dst: AnyPath, target_is_directory: bool = False, *, dir_fd: Any = None
    ) -> None:
        posix.symlink(src, self._new(dst, dir_fd))
        self._overlay.is_empty = False
        self._overlay.forget_links()

    def link(self, src: AnyPath, dst: AnyPath, **options: Any) -> None:
        source = self._overlay.place(self._overlay.name(src, options.get("src_dir_fd")))
        self._overlay.copy(source, self._new(dst, options.get("dst_dir_fd")))

    def unlink(self, path: AnyPath, *, dir_fd: Any = None) -> None:
        self._overlay.remove(self._overlay.name(path, dir_fd, follow=False), is_folder=False)

    def rmdir(self, path: AnyPath, *, dir_fd: Any = None) -> None:
        self._overlay.remove(self._overlay.name(path, dir_fd, follow=False), is_folder=True)

    def rename(
        self, src: AnyPath, dst: AnyPath, *, src_dir_fd: Any = None, dst_dir_fd: Any = None
    ) -> None:
        name = partial(self._overlay.name, follow=False)
        self._overlay.rename(name(src, src_dir_fd), name(dst, dst_dir_fd))

    def _folder(self, path: Any) -> str:
        overlay = self._overlay
        return overlay.name_of(path) if isinstance(path, int) else overlay.name(_or_here(path))

    def listdir(self, path: Any = None) -> list[Any]:
        if self._overlay.is_empty:
            return posix.listdir(path)
        return [_like(path, x) for x in self._overlay.entries(self._folder(path))]

    def scandir(self, path: Any = None) -> Any:
        if self._overlay.is_empty:
            return posix.scandir(path)
        folder = self._folder(path)
        shown = "" if isinstance(path, int) else os.fspath(_or_here(path))
        entries = self._overlay.entries(folder)
        return _Listing(iter([_Entry(self, folder, x, shown) for x in entries]))


def _or_here(path: Any) -> Any:
    return "." if path is None else path


def _like(given: Any, path: str) -> Any:
    return os.fsencode(path) if isinstance(given, bytes) else path


class _Entry:
    """Replaces `os.DirEntry`, which Python code cannot create."""

    def __init__(self, calls: _Calls, folder: str, name: str, shown_folder: Any) -> None:
        self.name = _like(shown_folder, name)
        self.path = os.path.join(shown_folder, self.name)
        self.stat = partial(calls.look, "stat", True, os.path.join(folder, name))

    def __fspath__(self) -> Any:
        return self.path

    def _is(self, kind: int, follow_symlinks: bool) -> bool:
        try:
            return stat.S_IFMT(self.stat(follow_symlinks=follow_symlinks).st_mode) == kind
        except OSError:
            return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_IFDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_IFREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._is(stat.S_IFLNK, False)

    def is_junction(self) -> bool:
        return False

    def inode(self) -> Any:
        return self.stat(follow_symlinks=False).st_ino


class _Listing:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
