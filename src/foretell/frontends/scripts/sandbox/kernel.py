"""What the kernel enforces: Landlock for files, a filter of system calls, and no privileges."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys

from foretell.frontends.scripts.sandbox import call_filter
from foretell.frontends.scripts.sandbox.system import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_CAPABILITIES_VERSION = 0x20080522
_PASS_FILE_PERMISSIONS = 0b110

_WRITE_FILE, _MAKE_AND_REMOVE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_FILE_RIGHTS_SINCE = {1: _WRITE_FILE | _MAKE_AND_REMOVE, 2: _REFER, 3: _TRUNCATE}
_TCP_SINCE, _BIND_AND_CONNECT = 4, 0b11
_SCOPES_SINCE, _SOCKETS_AND_SIGNALS = 6, 0b11
_SINKS = ("/dev/null", "/dev/zero", "/dev/full")


def missing_support() -> str | None:
    """Returns why the kernel cannot enforce the sandbox here, or None if it can."""
    if sys.platform != "linux":
        return "only Linux can keep a script from writing"
    if os.uname().machine not in call_filter.MACHINES or sys.maxsize < 2**32:
        return "the sandbox needs a 64-bit Python on x86-64 or ARM"
    if not os.path.isdir("/proc/self/fd"):
        return "/proc is not mounted"
    try:
        _landlock_version()
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            return "Landlock is switched off in this kernel"
        return "this kernel or container has no Landlock, which came with Linux 5.13"
    return None if call_filter.is_available() else "this kernel cannot filter system calls"


def restrict(scratch: str) -> None:
    if reason := missing_support():
        raise OSError(reason)
    if len(os.listdir("/proc/self/task")) > 1:
        raise OSError("the sandbox would not hold for the threads that are already running")
    version = _landlock_version()
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0, returns=ctypes.c_int)
    _write_only_in(scratch, version)
    _drop_privileges()
    call_filter.install(stops_signals=version < _SCOPES_SINCE)


def _landlock_version() -> int:
    return call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION)


def _write_only_in(scratch: str, version: int) -> None:
    rights = sum(x for since, x in _FILE_RIGHTS_SINCE.items() if version >= since)
    network = _BIND_AND_CONNECT * (version >= _TCP_SINCE)
    handled = struct.pack("QQQ", rights, network, _SOCKETS_AND_SIGNALS * (version >= _SCOPES_SINCE))
    ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    allowed = {scratch: rights} | {x: _WRITE_FILE for x in _SINKS if os.path.exists(x)}
    for path, granted in allowed.items():
        place = os.open(path, os.O_PATH)
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", granted, place), 0)
        os.close(place)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _drop_privileges() -> None:
    """Root can still read every file, but cannot set the clock, mount, reboot and so on."""
    header = struct.pack("Ii", _CAPABILITIES_VERSION, 0)
    held = ctypes.create_string_buffer(24)
    call("capget", header, ctypes.addressof(held), returns=ctypes.c_int)
    kept = struct.unpack("6I", held.raw)[0] & _PASS_FILE_PERMISSIONS
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0), returns=ctypes.c_int)
