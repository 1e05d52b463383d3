"""Makes NumPy's large allocations fail, so that such a call can be simulated instead.

A limit on the whole process would also hit the threads and buffers of BLAS, which then aborts.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_size_t, c_void_p
from time import perf_counter
from typing import Any

import numpy as np

from foretell.support import numpy_memory

_MOST_BLOCKS_WATCHED = 5000
"""A call that allocates more often consists of many small steps, which watching would slow down."""
_BLOCKS_TIMED = 200
_SMALL_BYTES, _LEAST_ROOM = 2**18, 2**23


class Allocations:
    def __init__(self, room: Callable[[], float]) -> None:
        """`room` returns the bytes that the process may still allocate."""
        self._room = room
        self._usual = numpy_memory.installed()
        handler = numpy_memory.copy_of(self._usual)
        callbacks = [self._checked(handler.malloc, 1), self._checked(handler.calloc, 2)]
        handler.malloc, handler.calloc = (ctypes.cast(x, c_void_p) for x in callbacks)
        self._watching = numpy_memory.capsule_of(handler, callbacks)
        self.largest: float | None = None
        self.blocks = 0
        self.seconds_for_a_block = self._delay()

    def _checked(self, address: int, factors: int) -> Any:
        types = c_void_p, c_void_p, *[c_size_t] * factors
        allocate = PYFUNCTYPE(*types)(address)

        def checked(context: int, size: int, count: int = 1) -> Any:
            self.blocks += 1
            if self.blocks == _MOST_BLOCKS_WATCHED:
                numpy_memory.install(self._usual)
            if size * count > _SMALL_BYTES and not self._allows(size * count):
                return None
            return allocate(context, size) if factors == 1 else allocate(context, size, count)

        return CFUNCTYPE(*types)(checked)

    def _allows(self, size: int) -> bool:
        return self.largest is None or size <= min(self.largest, max(self._room(), _LEAST_ROOM))

    def _delay(self) -> float:
        times = []
        for largest in (1e9, None):
            self.limit(largest)
            start = perf_counter()
            for _ in range(_BLOCKS_TIMED):
                np.empty(1)
            times.append(perf_counter() - start)
        return max(0.0, times[0] - times[1]) / _BLOCKS_TIMED

    def limit(self, largest: float | None) -> None:
        """Sets the size in bytes of the largest allowed allocation. None removes the limit."""
        self.largest, self.blocks = largest, 0
        numpy_memory.install(self._usual if largest is None else self._watching)
