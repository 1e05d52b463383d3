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
from foretell.ir.info import CACHE_LINE_BYTES
from foretell.kernels.loops.rows.schedule import RowLaunch, Schedule, threads_for
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.support.lazy import np

_MOST_SCHEDULES_CACHED = 512


@lru_cache(_MOST_SCHEDULES_CACHED)
def _compiled(schedule: Schedule, vector_width: int, batched: bool) -> Compiled:
    return compiled(generate(schedule, vector_width, batched=batched))


class RowKernel:
    def __init__(self, launch: RowLaunch, vector_width: int, batched: bool = False) -> None:
        self.launch = launch
        self._code = _compiled(launch.schedule, vector_width, batched)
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

    def may_raise(self) -> bool:
        """Whether a SciPy loop that it calls would report an error where Python cannot see it."""
        return bool(self._code.signatures) and may_raise(self._code.signatures)

    def run(
        self, rows: int, calls: Sequence[Sequence[float]], arrays: object, threads: int
    ) -> list[list[Any]] | None:
        """For each call, a view of each total; or None if the reference kernels must run instead.

        A call lists the address or number of each operand and result; a total's entry is ignored.
        Only a batched kernel takes several. `arrays` keeps alive all that the addresses point into.
        """
        launch, native, pack, loops = self.launch, self._code.native, self._pack, self._loops
        if self.may_raise():
            return None
        own, part = launch.schedule.scratch_bytes, launch.schedule.partial_bytes
        chunk_rows = launch.rows_in_a_chunk(rows)
        chunks = -(-rows // chunk_rows)
        threads, shared = min(threads, threads_for(chunks)), Shared(0, 0, len(calls))
        size = chunks * part + threads * own
        space, first, base = None, 0, 0
        if size:
            space = np.empty(len(calls) * size + CACHE_LINE_BYTES, np.uint8)
            base = self._address(space)
            base += (first := -base % CACHE_LINE_BYTES)

        def job(thread: int, _kept_alive: object = (arrays, space)) -> None:
            arguments, partials, scratch = b"", base, chunks * part + thread * own
            for slots in calls:
                arguments += pack(
                    chunks, loops, partials + scratch, partials, rows, chunk_rows, *slots
                )
                partials += size
            native(arguments, ctypes.addressof(shared))

        if threads == 1:
            job(0)
        else:
            POOL.run(job, threads)
        if shared[1]:
            return None
        return [self._joined(space, first + at * size, chunks) for at in range(len(calls))]

    def _joined(self, space: Any, first: int, chunks: int) -> list[Any]:
        totals, part = [], self.launch.schedule.partial_bytes
        for shape, dtype, offset, strides, join in self._totals:
            if chunks > 1:
                parts = np.ndarray((chunks, *shape), dtype, space, first + offset, (part, *strides))
                join_into_first_row(join, parts)
            totals.append(np.ndarray(shape, dtype, space, first + offset, strides))
        return totals
