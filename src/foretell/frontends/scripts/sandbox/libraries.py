"""Adapts the parts of the standard library that bypass the overlay: SQLite, locks and sockets."""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import posix
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from types import FrameType
from typing import Any

from foretell.frontends.scripts.sandbox.file_calls import replace_everywhere
from foretell.frontends.scripts.sandbox.overlay import Overlay
from foretell.frontends.scripts.sandbox.system import call
from foretell.frontends.scripts.sandbox.writes import Writes

_SENDING = ("connect", "sendto", "getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo")
_NETWORK_EVENTS = frozenset(f"socket.{x}" for x in (*_SENDING, "sendmsg", "__new__"))
_UNIX_FAMILY, _FROM_DESCRIPTOR = 1, -1
_POSITION_OF_URI = 6


def adapt(overlay: Overlay) -> None:
    changes: dict[str, Callable[[], None]] = {
        "sqlite3": partial(_redirect_sqlite, overlay),
        "multiprocessing.synchronize": _use_unnamed_semaphores,
    }
    for module in [x for x in changes if x in sys.modules]:
        changes.pop(module)()
    sys.meta_path.insert(0, _BeforeImport(changes))


class _BeforeImport:
    """Adapts a module only when the script imports it, so that others add no time or memory."""

    def __init__(self, changes: dict[str, Callable[[], None]]) -> None:
        self._changes = changes

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if change := self._changes.pop(name, None):
            change()


def _redirect_sqlite(overlay: Overlay) -> None:
    """Redirects SQLite in advance, because it silently opens a read-only file and fails only
    later."""
    from urllib.parse import quote, unquote, urlsplit

    module: Any = import_module("_sqlite3")
    original = module.connect

    @wraps(original)
    def connect(database: Any, *args: Any, **options: Any) -> Any:
        path, query = os.fsdecode(database), ""
        if path.startswith("file:"):
            parts = urlsplit(path)
            path, query = unquote(parts.path), parts.query
        if path in ("", ":memory:") or "mode=memory" in query:
            return original(database, *args, **options)
        name = overlay.name(path)
        place = overlay.place(name)
        is_real = overlay.mode(name) and place != overlay.written(name)
        if is_real and not overlay.can_copy(posix.stat(place).st_size):
            query = "mode=ro&immutable=1"
        elif overlay.mode(os.path.dirname(name)):
            place = overlay.writable(name)
            for log in filter(overlay.mode, (f"{name}-wal", f"{name}-journal") if is_real else ()):
                overlay.writable(log)
        uri = f"file:{quote(os.fsencode(place))}?{query}"
        return original(uri, *args[:_POSITION_OF_URI], **options | {"uri": True})

    module.connect = connect
    if "sqlite3" in sys.modules:
        replace_everywhere([(original, connect)], spared=[])


def _use_unnamed_semaphores() -> None:
    """Named semaphores are files in a shared folder. Pools of threads need semaphores too."""
    if sys.platform != "linux":
        return
    module: Any = import_module("_multiprocessing")
    named = module.SemLock

    class Unnamed(named):  # type: ignore[misc,valid-type]
        def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
            rights, shared = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS
            address = call("mmap", 0, mmap.PAGESIZE, rights, shared, -1, 0)
            call("sem_init", address, True, value, returns=ctypes.c_int)
            return named._rebuild(address, kind, maxvalue, None)

    module.SemLock = Unnamed


def network_hook(writes: Writes) -> Callable[[str, tuple[Any, ...]], None]:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event not in _NETWORK_EVENTS:
            return
        if event == "socket.__new__":
            if args[1] in (_UNIX_FAMILY, _FROM_DESCRIPTOR):
                return  # perhaps one of a pair
        elif event == "socket.sendmsg" and args[1] is None:
            return
        writes.tried_network |= not _is_importing_library(sys._getframe())
        raise PermissionError(errno.EPERM, "a dry run cannot use the network")

    return hook


def _is_importing_library(frame: FrameType | None) -> bool:
    """Whether a library is being imported. Some libraries merely probe for a network then."""
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") == "__main__":
        return False
    return "-packages/" in frame.f_code.co_filename
