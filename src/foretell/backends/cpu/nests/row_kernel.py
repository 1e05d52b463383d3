"""Calls the code of a schedule over blocks of rows, and joins the totals of its chunks."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from foretell.backends.cpu.nests.calling import (
    Compiled,
    Shared,
    address_reader,
    compiled,
    join_into_first_row,
)
from foretell.backends.cpu.nests.numpy_loops import may_raise
from foretell.backends.cpu.nests.row_codegen import argument_block, generate
from foretell.backends.cpu.pool import POOL
from foretell.kernels.loops.nest import CACHE_LINE_BYTES
from foretell.kernels.loops.rows.schedule import RowLaunch, Schedule, threads_for
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.support.lazy import np

_MOST_SCHEDULES_CACHED = 512


@lru_cache(_MOST_SCHEDULES_CACHED)
def _compiled(schedule: Schedule, vector_width: int) -> Compiled:
    return compiled(generate(schedule, vector_width))


class RowKernel:
    def __init__(self, launch: RowLaunch, vector_width: int) -> None:
        self.launch = launch
        self._code = _compiled(launch.schedule, vector_width)
        self._pack = argument_block(launch.schedule).pack
        self._address = address_reader()
        self._loops = self._address(self._code.loops)
        self._totals = [
            (
                x.shape,
                np.dtype(x.dtype),
                x.place.offset,
                x.place.strides,
                FUNCTIONS[x.function].ufunc,
            )
            for x in launch.schedule.totals
        ]

    def run(
        self, rows: int, slots: Sequence[float], arrays: object, threads: int
    ) -> list[Any] | None:
        """Gives a view of each total, or None if the reference kernels must run instead.

        `slots` has the address or the number of each operand and result, and anything for a total.
        `arrays` refers to all that the addresses point into.
        """
        launch, native, pack = self.launch, self._code.native, self._pack
        if self._code.signatures and may_raise(self._code.signatures):
            return None
        own, part = launch.schedule.scratch_bytes, launch.schedule.partial_bytes
        chunk_rows = launch.rows_in_a_chunk(rows)
        chunks = -(-rows // chunk_rows)
        threads, shared = min(threads, threads_for(chunks)), Shared()
        space, first, partials = None, 0, 0
        if own or part:
            space = np.empty(chunks * part + threads * own + CACHE_LINE_BYTES, np.uint8)
            partials = self._address(space)
            partials += (first := -partials % CACHE_LINE_BYTES)
        scratch = partials + chunks * part
        others = partials, rows, chunk_rows, *slots

        def job(thread: int, _kept_alive: object = (arrays, space)) -> None:
            arguments = pack(chunks, self._loops, scratch + thread * own, *others)
            native(arguments, ctypes.addressof(shared))

        if threads == 1:
            job(0)
        else:
            POOL.run(job, threads)
        if shared[1]:
            return None
        totals = []
        for shape, dtype, offset, strides, join in self._totals:
            if chunks > 1:
                parts = np.ndarray((chunks, *shape), dtype, space, first + offset, (part, *strides))
                join_into_first_row(join, parts)
            totals.append(np.ndarray(shape, dtype, space, first + offset, strides))
        return totals
