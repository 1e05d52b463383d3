"""A seccomp filter for the system calls that Landlock leaves open."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Iterable, Iterator

from foretell.frontends.scripts.sandbox import call_numbers
from foretell.frontends.scripts.sandbox.call_numbers import OTHERS
from foretell.frontends.scripts.sandbox.system import call

MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""The supported architectures with the kernel's tags for them, in the order of `call_numbers`."""

_SET_FILTER, _ASK_ACTION = 1, 2
_KEEP_SPECULATING = 4  # or older kernels slow the process down, and its times would be wrong
_LOAD, _AND, _IF_EQUAL, _IF_GREATER, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_PRETEND, _REFUSE, _ABSENT = _FAIL, _FAIL | errno.EPERM, _FAIL | errno.ENOSYS

_KIND_OF_SOCKET, _STREAM, _PACKETS = 0xF, 1, 5
_HARMLESS_IOCTLS = {
    "TCGETS": 0x5401,
    "TCGETS2": 0x802C542A,
    "TIOCGWINSZ": 0x5413,
    "FIONREAD": 0x541B,
    "FIONBIO": 0x5421,
    "FIONCLEX": 0x5450,
    "FIOCLEX": 0x5451,
}

_Steps = list[bytes]


def is_available() -> bool:
    try:
        call("syscall", _number(OTHERS["seccomp"]) or 0, _ASK_ACTION, 0, struct.pack("I", _FAIL))
    except OSError:
        return False
    return True


def install(*, stops_signals: bool) -> None:
    steps = [
        _step(_LOAD, _MACHINE_AT),
        _step(_IF_EQUAL, MACHINES[os.uname().machine], skip_if_true=1),
        _step(_RETURN, _ABSENT),
        _step(_LOAD, _NUMBER_AT),
        _step(_IF_GREATER, call_numbers.NEWEST, skip_if_false=1),
        _step(_RETURN, _ABSENT),
    ]
    for numbers, verdict in _rules(stops_signals):
        if (number := _number(numbers)) is not None:
            steps += [_step(_IF_EQUAL, number, skip_if_false=len(verdict)), *verdict]
    steps.append(_step(_RETURN, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    call("syscall", _number(OTHERS["seccomp"]) or 0, _SET_FILTER, _KEEP_SPECULATING, program)


def _rules(stops_signals: bool) -> Iterator[tuple[tuple[int, int | None], _Steps]]:
    # A filter cannot tell the scratch folder from others, and writers there give up on an error.
    yield from ((x, [_step(_RETURN, _PRETEND)]) for x in call_numbers.ATTRIBUTES.values())
    yield from ((x, [_step(_RETURN, _REFUSE)]) for x in call_numbers.REACHING_OUT.values())
    yield from ((x, [_step(_RETURN, _ABSENT)]) for x in call_numbers.OPAQUE.values())
    if stops_signals:
        yield from ((x, _only_if(0, [os.getpid()])) for x in call_numbers.SIGNALS.values())
    # A pair for datagrams could send to any address.
    yield OTHERS["socketpair"], _only_if(1, [_STREAM, _PACKETS], _KIND_OF_SOCKET)
    yield OTHERS["ioctl"], _only_if(1, _HARMLESS_IOCTLS.values(), otherwise=_FAIL | errno.ENOTTY)
    yield OTHERS["prlimit64"], _only_if(0, [0, os.getpid()])
    # Before Linux 6.2, Landlock lets a file be emptied by one who opens it for reading.
    modes = [os.O_RDONLY, *(x | y for x in (os.O_WRONLY, os.O_RDWR) for y in (0, os.O_TRUNC))]
    yield OTHERS["open"], _only_if(1, modes, os.O_ACCMODE | os.O_TRUNC)
    yield OTHERS["openat"], _only_if(2, modes, os.O_ACCMODE | os.O_TRUNC)


def _only_if(
    argument: int, values: Iterable[int], mask: int = 0xFFFFFFFF, otherwise: int = _REFUSE
) -> _Steps:
    steps = [_step(_LOAD, _ARGUMENTS_AT + 8 * argument), _step(_AND, mask)]
    for value in values:
        steps += [_step(_IF_EQUAL, value, skip_if_false=1), _step(_RETURN, _ALLOW)]
    return [*steps, _step(_RETURN, otherwise)]


def _step(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)


def _number(numbers: tuple[int, int | None]) -> int | None:
    return numbers[list(MACHINES).index(os.uname().machine)]
