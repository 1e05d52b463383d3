"""Detaches a child process from the files, sockets and shared memory that it inherited."""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress

from foretell.frontends.scripts.sandbox.overlay import Overlay, path_of
from foretell.frontends.scripts.sandbox.system import call

_FIXED, _NO_RESERVE, _MOVE_TO = 0x10, 0x4000, 0b11
_MEMORY_DEVICES = 1
"""The major number of /dev/zero and /dev/urandom."""
_replaced_streams: list[object] = []
"""Keeps the old streams open. Closing them would flush them, or wait for the parent's threads."""


def replace_descriptors(overlay: Overlay, stderr: str, keep: Sequence[int]) -> None:
    """Replaces each descriptor under the same number, so that code that still uses it does no
    harm."""
    for number in sorted({0, 1, 2, *map(int, os.listdir("/dev/fd"))} - {*keep}):
        try:
            is_inheritable = os.get_inheritable(number)
        except OSError:
            if number > 2:
                continue  # the listing's own
            is_inheritable = True
        if number == 2:
            substitute = os.open(stderr, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        else:
            substitute = _substitute(number, overlay)
        if substitute != number:
            os.dup2(substitute, number, is_inheritable)
            os.close(substitute)
    _replaced_streams.extend([sys.stdin, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__])
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        mode, buffering = "rww"[number], 1 if name == "stderr" else -1
        errors = "backslashreplace" if number else None
        stream = open(number, mode, buffering, errors=errors, closefd=False)  # noqa: SIM115
        vars(sys).update({name: stream, f"__{name}__": stream})


def _substitute(number: int, overlay: Overlay) -> int:
    with suppress(OSError):
        status, flags = os.fstat(number), fcntl.fcntl(number, fcntl.F_GETFL)
        is_readable = flags & os.O_ACCMODE != os.O_WRONLY and number != 1
        if stat.S_ISCHR(status.st_mode) and os.major(status.st_rdev) == _MEMORY_DEVICES:
            if number > 2 and flags & os.O_ACCMODE == os.O_RDONLY:
                return number
        elif stat.S_ISDIR(status.st_mode):
            return os.open(".", os.O_RDONLY, dir_fd=number)
        elif stat.S_ISREG(status.st_mode) and is_readable:
            path = f"/proc/self/fd/{number}" if sys.platform == "linux" else path_of(number)
            offset = os.lseek(number, 0, os.SEEK_CUR)
            # Of a file that is too large to copy, the content matters more than the writes.
            if flags & os.O_ACCMODE == os.O_RDWR and overlay.can_copy(status.st_size):
                copy = os.path.join(overlay.scratch, f"descriptor-{number}")
                overlay.copy(path, copy)
                substitute = os.open(copy, os.O_RDWR | flags & os.O_APPEND)
            else:
                substitute = os.open(path, os.O_RDONLY)
            os.lseek(substitute, offset, os.SEEK_SET)
            return substitute
    return os.open(os.devnull, os.O_RDWR)


def unshare_mappings() -> None:
    if sys.platform != "linux":
        return
    with open("/proc/self/maps", "rb") as listing:
        mappings = [x.rstrip(b"\n").split(maxsplit=5) for x in listing]
    for span, rights, offset, _, inode, *path in mappings:
        if rights[1:2] == b"w" and rights.endswith(b"s"):
            start, end = (int(x, 16) for x in span.split(b"-"))
            protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC * (b"x" in rights)
            try:
                file = _mapped_file(b"".join(path), int(inode))
                _map_privately(start, end - start, protection, file, int(offset, 16))
            except OSError:
                _copy_in_place(start, end - start, protection)


def _mapped_file(path: bytes, inode: int) -> int:
    status = os.stat(path)
    if status.st_ino != inode or not stat.S_ISREG(status.st_mode):
        raise FileNotFoundError(path)
    return os.open(path, os.O_RDONLY)


def _map_privately(start: int, size: int, protection: int, file: int, offset: int) -> None:
    try:
        call("mmap", start, size, protection, mmap.MAP_PRIVATE | _FIXED | _NO_RESERVE, file, offset)
    finally:
        os.close(file)


def _copy_in_place(start: int, size: int, protection: int) -> None:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    copy = call("mmap", 0, size, protection, flags, -1, 0)
    # Through the kernel, a page that cannot be read gives an error and not a crash.
    with open("/proc/self/mem", "rb") as memory, suppress(OSError):
        memory.seek(start)
        memory.readinto((ctypes.c_char * size).from_address(copy))
    call("mremap", copy, size, size, _MOVE_TO, start)
