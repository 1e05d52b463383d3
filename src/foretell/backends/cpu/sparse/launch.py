"""Calls a sparse kernel on chunks of rows, and makes values of what it wrote."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from struct import Struct
from typing import Any, NamedTuple

from foretell import catalog
from foretell.backends.cpu import jit
from foretell.backends.cpu.assembly import Source
from foretell.backends.cpu.pool import POOL
from foretell.backends.cpu.sparse import codegen
from foretell.backends.cpu.sparse.operands import Operands, transpose
from foretell.backends.cpu.sparse.row_loops import VECTORS_IN_A_TILE
from foretell.backends.cpu.sparse.steps import Schedule, schedule_of
from foretell.backends.reference import evaluate
from foretell.ir.info import CACHE_LINE_BYTES
from foretell.kernels.cplan import CNode, CPlan
from foretell.kernels.partition import averages, reduction_of
from foretell.kernels.sparse_chunks import chunk_count, chunk_starts
from foretell.kernels.sparse_shapes import COLUMNS, DRIVER, ENTRIES, ROWS, transposed_nodes
from foretell.kernels.sparse_zeros import Backgrounds
from foretell.ops.operator import Context
from foretell.ops.sparse.elements import with_entries
from foretell.ops.values import Dense, Sparse, Value
from foretell.support.lazy import np

_MOST_KERNELS_CACHED = 512

_Masks = tuple[tuple[int, int], ...]


class _Variant(NamedTuple):
    schedule: Schedule
    native: jit.NativeFunction
    arguments: Struct


def sparse_kernel_source(cplan: CPlan, vector_width: int) -> str:
    return _usual_source(cplan, vector_width).text


def compile_for_usual_operands(cplan: CPlan) -> None:
    _compiled(_usual_source(cplan, jit.vector_width()))


def _usual_source(cplan: CPlan, vector_width: int) -> Source:
    """The IR for the usual operands: 32-bit indices and no computed masks."""
    transposed_nodes(cplan)
    return codegen.generate(schedule_of(cplan, {}), codegen.Target(vector_width))


@lru_cache(_MOST_KERNELS_CACHED)
def _compiled(source: Source) -> jit.NativeFunction:
    return jit.compile_function(source, codegen.KERNEL_NAME)


class SparseLauncher:
    """The FusedKernel for one sparse CPlan. It compiles once it has seen the operands."""

    def __init__(self, cplan: CPlan, vector_width: int, context: Context) -> None:
        self._cplan = cplan
        self._vector_width = vector_width
        self._context = context
        self._threads = context.settings.thread_count
        self._transposed = transposed_nodes(cplan)
        self._operands = Operands(cplan, self._transposed)
        self._backgrounds = Backgrounds(cplan, context)
        self._zeros = np.zeros(VECTORS_IN_A_TILE * vector_width)
        self._variants: dict[tuple[codegen.Target, _Masks], _Variant] = {}

    def __call__(self, *operands: Value) -> tuple[Value, ...]:
        cplan = self._cplan
        values = self._operands.checked(operands)
        backgrounds = None if values is None else self._backgrounds.of(values)
        if values is None or backgrounds is None:
            return evaluate(cplan, operands, self._context)
        driver = values[DRIVER]
        rows, columns = driver.shape
        chunks = chunk_count(cplan, rows, columns, driver.nnz)
        written = [_output_array(cplan.nodes[at], driver, chunks) for at in cplan.outputs]
        slots = [*self._operands.as_read(values), *written]
        self._run(driver, self._backgrounds.masks(backgrounds), chunks, slots)
        with np.errstate(all="ignore"):
            pairs = zip(cplan.outputs, written, strict=True)
            return tuple(
                [self._finished(at, elements, driver, backgrounds) for at, elements in pairs]
            )

    def _variant(self, target: codegen.Target, masks: _Masks) -> _Variant:
        if (target, masks) not in self._variants:
            schedule = schedule_of(self._cplan, dict(masks))
            native = _compiled(codegen.generate(schedule, target))
            variant = _Variant(schedule, native, codegen.argument_block(schedule))
            self._variants[target, masks] = variant
        return self._variants[target, masks]

    def _run(self, driver: Sparse, masks: _Masks, chunks: int, slots: Sequence[Any]) -> None:
        narrow = driver.indptr.dtype == driver.indices.dtype == np.int32
        index_type = np.int32 if narrow else np.int64
        row_starts = np.ascontiguousarray(driver.indptr, index_type)
        entry_columns = np.ascontiguousarray(driver.indices, index_type)
        target = codegen.Target(self._vector_width, 32 if narrow else 64)
        schedule, native, block = self._variant(target, masks)

        threads, columns, entries = (
            min(self._threads, chunks),
            int(driver.shape[1]),
            int(driver.nnz),
        )
        stride = codegen.scratch_stride(schedule, min(columns, entries))
        scratch = np.empty((threads, len(schedule.scratch) * stride + codegen.TOTAL_STRIDE))
        starts, counter = chunk_starts(row_starts, chunks), np.zeros(1, np.int64)
        header = codegen.Header(
            chunks=chunks,
            chunk_starts=starts.ctypes.data,
            next_chunk=counter.ctypes.data,
            row_starts=row_starts.ctypes.data,
            entry_columns=entry_columns.ctypes.data,
            entries=entries,
            columns=columns,
            scratch_stride=stride,
            zeros=self._zeros.ctypes.data,
        )
        arguments = block.pack(*header, *[x if type(x) is float else x.ctypes.data for x in slots])
        memory = (starts, counter, row_starts, entry_columns, self._zeros, slots, scratch)
        base, step = scratch.ctypes.data, scratch.strides[0]

        def job(thread: int, _kept_alive: object = memory) -> None:
            address = base + thread * step
            native(arguments, address + -address % CACHE_LINE_BYTES)

        if threads == 1:
            job(0)
        else:
            POOL.run(job, threads)

    def _finished(
        self, at: int, elements: Dense, driver: Sparse, backgrounds: Mapping[int, float]
    ) -> Value:
        node = self._cplan.nodes[at]
        if node.layout is ENTRIES:
            return with_entries(driver, elements)
        if node.layout is COLUMNS:
            elements = _sum_of(elements)
        if node.layout in (ROWS, COLUMNS):
            return transpose(elements) if at in self._transposed else elements

        combining, _ = reduction_of(node)
        parts = elements[:, 0].tolist()
        (source,) = node.inputs
        rows, columns = map(int, driver.shape)
        count = rows * self._cplan.nodes[source].width
        if self._cplan.nodes[source].layout is ENTRIES:
            count = rows * columns
            if unstored := count - int(driver.nnz):
                parts.append(backgrounds[source] * (unstored if combining == "+" else 1))
        total = reduce(catalog.operator(combining).bind(self._context), parts)
        return (total / count if averages(node) else total) + 0.0


def _output_array(node: CNode, driver: Sparse, chunks: int) -> Dense:
    rows, columns = driver.shape
    shape = {
        ENTRIES: (driver.nnz,),
        ROWS: (rows, node.width),
        COLUMNS: (chunks, columns, node.width),
    }.get(node.layout)
    return (
        np.empty(shape) if shape else np.full((chunks, codegen.TOTAL_STRIDE), reduction_of(node)[1])
    )


def _sum_of(parts: Dense) -> Dense:
    """Adds the parts in order, which NumPy's own sum does not promise."""
    total: Dense = parts[0] if len(parts) == 1 else parts[0] + parts[1]
    for part in parts[2:]:
        total += part
    return total
