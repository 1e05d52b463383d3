"""Writes a schedule over blocks of rows as a function, whose tasks are the chunks."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from foretell.backends.cpu.assembly import WORD_BYTES, Index
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.codegen import Generated, KernelWriter
from foretell.backends.cpu.nests.copies import Strided, write_copy
from foretell.backends.cpu.nests.memory import Iteration, advanced
from foretell.backends.cpu.nests.products import Factor, Multiplication, write_product
from foretell.backends.cpu.nests.vectors import Vector
from foretell.backends.cpu.nests.writer import Sizes, write_nest
from foretell.ir.info import CACHE_LINE_BYTES, DTYPE_BYTES
from foretell.kernels.loops.functions import identity_of
from foretell.kernels.loops.nest import Form, Loop, statements_in
from foretell.kernels.loops.rows.schedule import (
    Area,
    CopyStage,
    Extent,
    NestStage,
    PerRow,
    Place,
    ProductStage,
    Schedule,
    Stage,
    Total,
)

_SCRATCH, _PARTIALS, _ROWS, _CHUNK_ROWS, _FIRST_ARRAY = range(2, 7)
_CALLS = 2
"""The word of %shared that has the number of calls in a batch."""
_ARGUMENTS = "the scratch, the partial totals, the rows, those of a chunk, and each array"


def argument_block(schedule: Schedule) -> struct.Struct:
    slots = ["d" if at in schedule.numbers else "Q" for at in range(schedule.arrays)]
    return struct.Struct(f"={_FIRST_ARRAY}Q{''.join(slots)}")


def generate(schedule: Schedule, vector_width: int, *, batched: bool = False) -> Generated:
    """A `batched` function takes the arguments of several calls on the same rows, one after
    another, and does all the calls on a block while that is in the cache."""
    return _RowWriter(schedule, vector_width, batched).written()


class _RowWriter:
    def __init__(self, schedule: Schedule, vector_width: int, batched: bool) -> None:
        self._schedule, self._batched = schedule, batched
        self._kernel = KernelWriter(vector_width)
        self._code = self._kernel.code
        self._arrays: dict[int | Area, str] = {}
        self._first: Index = 0
        self._rows: Index = 0
        """The block's first row, and its number of rows."""

    def written(self) -> Generated:
        code, kernel, schedule = self._code, self._kernel, self._schedule
        rows, chunk_rows = (kernel.argument("i64", at) for at in (_ROWS, _CHUNK_ROWS))
        height = schedule.block_rows
        with self._each_call(0):
            for stage in schedule.prologue:
                self._stage(stage)
        with kernel.claiming() as chunk:
            with self._each_call(chunk):
                for total in schedule.totals:
                    self._clear(total)
            start = code.multiply(chunk, chunk_rows)
            stop = code.minimum(code.add(start, chunk_rows), rows)
            with code.loop("blocks", start, code.add(stop, height - 1), height) as self._first:
                self._rows = code.minimum(code.value(f"sub i64 {stop}, {self._first}"), height)
                self._rows = code.value(f"freeze i64 {self._rows}")
                with self._each_call(chunk) if self._batched else nullcontext():
                    for number, stage in enumerate(schedule.stages, 1):
                        code.do(f"; stage {number}")
                        self._stage(stage)
        return kernel.finished(_ARGUMENTS, *_remarks(schedule))

    @contextmanager
    def _each_call(self, chunk: Index) -> Iterator[None]:
        code = self._code
        if not self._batched:
            self._find_arrays("%arguments", chunk)
            yield
            return
        calls = code.value(f"load i64, ptr {advanced(code, '%shared', _CALLS * WORD_BYTES)}")
        size = argument_block(self._schedule).size
        with code.loop("calls", 0, code.multiply(calls, size), size) as offset:
            self._find_arrays(advanced(code, "%arguments", offset), chunk)
            yield

    def _find_arrays(self, arguments: str, chunk: Index) -> None:
        code, schedule = self._code, self._schedule

        def pointer(at: int) -> str:
            return code.value(
                f"load ptr, ptr {advanced(code, arguments, at * WORD_BYTES)}, align 1"
            )

        own = code.multiply(chunk, schedule.partial_bytes)
        self._arrays[Area.PARTIALS] = advanced(code, pointer(_PARTIALS), own)
        self._arrays[Area.SCRATCH] = pointer(_SCRATCH)
        for at in range(schedule.arrays):
            if at in schedule.numbers:
                self._arrays[at] = advanced(code, arguments, (_FIRST_ARRAY + at) * WORD_BYTES)
            else:
                self._arrays[at] = pointer(_FIRST_ARRAY + at)

    def _clear(self, total: Total) -> None:
        """Fills a partial total with its identity. A total occupies whole cache lines."""
        code, size = self._code, DTYPE_BYTES[total.dtype]
        iteration, start = Iteration(code, CACHE_LINE_BYTES // size), self._address(total.place)
        line = Vector.constant(
            code, total.dtype, iteration.lanes, identity_of(total.function, total.dtype)
        )
        if (length := math.prod(total.shape) * size) <= CACHE_LINE_BYTES:
            memory.store(iteration, [line], start)
            return
        with code.loop("clear", 0, length + CACHE_LINE_BYTES - 1, CACHE_LINE_BYTES) as offset:
            memory.store(iteration, [line], advanced(code, start, offset))

    def _address(self, place: Place) -> str:
        code = self._code
        offset = code.add(code.multiply(self._first, place.pitch), place.offset)
        if place.array is Area.NONE:
            return str(offset)
        # Freezing hides how the address was computed, which saves LLVM much time on loops.
        return code.value(f"freeze ptr {advanced(code, self._arrays[place.array], offset)}")

    def _stage(self, stage: Stage) -> None:
        code = self._code
        extents = [
            code.multiply(self._rows, x.times) if isinstance(x, PerRow) else x
            for x in stage.extents
        ]
        if isinstance(stage, NestStage) and stage.for_a_short_block:
            whole, short, end = code.labels("whole", "short", "staged")
            is_whole = code.value(f"icmp eq i64 {self._rows}, {self._schedule.block_rows}")
            code.branch(is_whole, whole, short)
            forms = stage._replace(for_a_short_block=None), stage.for_a_short_block
            for label, form in zip((whole, short), forms, strict=True):
                code.start_block(label)
                self._stage(form)
                code.jump(end)
            code.start_block(end)
        elif isinstance(stage, NestStage):
            self._nest(stage, extents)
        elif isinstance(stage, CopyStage):
            source, target = (self._strided(x) for x in (stage.source, stage.target))
            write_copy(code, stage.item_bytes, source, target, extents)
        else:
            self._product(stage, *extents)

    def _nest(self, stage: NestStage, extents: Sequence[Index]) -> None:
        places = dict(enumerate(map(self._address, stage.places)))
        strides = {
            (access, counter): stride
            for access, place in enumerate(stage.places)
            for counter, stride in enumerate(place.strides)
        }
        sizes = Sizes(extents, places, strides, {}, has_rare_remainders=True)
        write_nest(self._kernel.target, stage.nest, sizes)

    def _strided(self, place: Place) -> Strided:
        return Strided(self._address(place), place.strides)

    def _product(self, stage: ProductStage, rows: Index, depth: Index, columns: Index) -> None:
        code, places = self._code, (stage.left, stage.right, stage.result)
        left, right, result = (Factor(self._address(x), *x.strides) for x in places)
        runs = [(self._strided(place), lines) for place, lines in stage.prefetches]

        def prefetch(row: Index, column: Index, term: Index) -> None:
            for run, lines in runs:
                memory.prefetch(code, run.moved(code, row, term, column).pointer, lines)

        job = Multiplication(
            stage.dtype, left, right, result, rows, depth, columns, stage.accumulates, prefetch
        )
        write_product(self._kernel.target, job, stage.tile)


def _remarks(schedule: Schedule) -> Iterator[str]:
    yield f"in blocks of {schedule.block_rows} rows"
    for number, stage in enumerate(schedule.stages, 1):
        sides = " x ".join(map(_extent_text, stage.extents))
        yield f"stage {number}, over {sides}: {_what(stage)}"


def _what(stage: Stage) -> str:
    if isinstance(stage, CopyStage):
        return "a transposition"
    if isinstance(stage, ProductStage):
        return f"a product, in tiles of {stage.tile[0]} x {stage.tile[1]} registers"
    inside, values = [*statements_in(stage.nest.body)], stage.nest.values
    loops = [x for x in inside if isinstance(x, Loop)]
    names = [
        values[x].function for x in inside if isinstance(x, int) and values[x].form is Form.APPLY
    ]
    names += [f"{values[at].function}.reduce" for x in loops for at in x.totals]
    return f"{' '.join(names) or 'a copy'}, in {max(x.lanes for x in loops)} lanes"


def _extent_text(extent: Extent) -> str:
    if isinstance(extent, PerRow):
        return "rows" if extent.times == 1 else f"({extent.times} rows)"
    return str(extent)
