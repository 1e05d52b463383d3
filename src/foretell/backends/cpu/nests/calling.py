"""What all launches of generated nests have in common."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from foretell.backends.cpu import jit
from foretell.backends.cpu.nests.codegen import KERNEL_NAME, Generated
from foretell.backends.cpu.nests.numpy_loops import Signature, addresses_of
from foretell.support.lazy import np

_MOST_PARTS_JOINED_AT_ONCE = 16

Shared = ctypes.c_int64 * 3
"""The next task, whether an index was out of bounds, and the number of calls in a batch."""


class Compiled(NamedTuple):
    native: jit.NativeFunction
    loops: Any
    """The table of NumPy's loops."""
    signatures: tuple[Signature, ...]


def compiled(generated: Generated) -> Compiled:
    source, signatures = generated
    loops = np.array([*map(addresses_of, signatures)], np.uintp)
    return Compiled(jit.compile_function(source, KERNEL_NAME), loops, signatures)


def join_into_first_row(join: Any, parts: Any) -> None:
    """Reduces partial results into `parts[0]`: pairwise while many, to keep a sum's error low."""
    count = len(parts)
    with np.errstate(all="ignore"):
        while count > _MOST_PARTS_JOINED_AT_ONCE:
            half = count // 2
            parts[:half] = join(parts[:half], parts[count - half : count])
            count -= half
        parts[0] = join.reduce(parts[:count], 0, parts.dtype, initial=None)


@cache
def address_reader() -> Callable[[Any], int]:
    """A function that gives an array's address. NumPy's C API puts it right after the object
    header, and reading it there is several times quicker than `.ctypes.data`."""
    header, read = object.__basicsize__, ctypes.c_size_t.from_address

    def from_header(array: Any) -> int:
        return read(id(array) + header).value

    probe = np.empty(2)[1:]
    return from_header if from_header(probe) == probe.ctypes.data else lambda x: x.ctypes.data
