"""Calls a compiled kernel: checks operands, cuts the rows into chunks, and joins their totals."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

from foretell import catalog
from foretell.backends.cpu.codegen import argument_block
from foretell.backends.cpu.jit import NativeFunction
from foretell.backends.cpu.pool import POOL
from foretell.backends.cpu.schedule import CELLS_IN_A_LINE, Schedule, factors_of_total, overwritable
from foretell.backends.reference import evaluate
from foretell.ir.info import CELL_BYTES
from foretell.kernels.cplan import CNode, Layout
from foretell.kernels.partition import averages, cplan_partition
from foretell.kernels.shapes import OperandCheck, multiplies_matrices, total_shape
from foretell.ops.operator import Context, Kernel
from foretell.ops.values import Dense, Value
from foretell.support.lazy import np

_FEWEST_FLOPS_IN_A_CHUNK = 500_000
_FEWEST_CHUNKS_FOR_A_THREAD = 3
_MOST_CHUNKS = 256
_MOST_PARTIAL_CELLS = 2**20
_CHUNKS_ALWAYS_ALLOWED = 8
_FLOPS_FOR_A_PARTIAL_CELL = 512
"""So that clearing and joining a chunk's totals is a small part of its work."""


class _Total(NamedTuple):
    cells: slice
    shape: tuple[int, int] | None
    join: Kernel
    averaged_per_row: int
    """How many of each row's values go into one mean; 0 if it is no mean."""
    transposed: bool


class Launcher:
    """The FusedKernel for one CPlan in one program."""

    def __init__(self, schedule: Schedule, native: NativeFunction, context: Context) -> None:
        cplan = schedule.cplan
        self._schedule = schedule
        self._native = native
        self._context = context
        self._threads = context.settings.thread_count
        self._check = OperandCheck(cplan)
        self._pack = argument_block(schedule).pack
        self._address = address_reader()
        self._matrices = [
            (at, x.stride) for at, x in enumerate(cplan.operands) if x.layout is not Layout.SCALAR
        ]
        self._results = [
            (
                cplan.nodes[at],
                [schedule.operands.index(x) for x in overwritable(schedule, at)],
            )
            for at in schedule.results
        ]
        produced = [*schedule.operands, *schedule.results, *schedule.totals]
        self._outputs = [produced.index(at) for at in cplan.outputs]
        combine = dict(zip(cplan.outputs, cplan_partition(cplan, self).combine, strict=True))
        self._totals = [self._total(at, combine[at]) for at in schedule.totals]

    def _total(self, at: int, combine: str) -> _Total:
        cplan, offset = self._schedule.cplan, self._schedule.totals[at]
        node = cplan.nodes[at]
        return _Total(
            slice(offset, offset + node.width),
            total_shape(cplan, at),
            catalog.operator(combine).bind(self._context),
            cplan.nodes[node.inputs[0]].width // node.width if averages(node) else 0,
            multiplies_matrices(cplan, node) and factors_of_total(cplan, at) != node.inputs,
        )

    def __call__(self, *operands: Value) -> tuple[Value, ...]:
        return self.overwriting(operands, ())

    def overwriting(self, operands: Sequence[Value], spent: Collection[int]) -> tuple[Value, ...]:
        height, columns = self._check.rows_and_columns(operands)
        rows = height * columns
        values, slots = [*operands], [*operands]
        for at, stride in self._matrices:
            if not (rows and _is_plain_array(operands[at], stride)):
                return evaluate(self._schedule.cplan, operands, self._context)
            slots[at] = self._address(operands[at])
        free = {*spent}
        for node, fitting in self._results:
            taken = next((at for at in fitting if at in free), None) if free else None
            if taken is None:
                values.append(_new_result(node, height, columns * node.width))
            else:
                free.remove(taken)
                values.append(operands[taken])
            slots.append(self._address(values[-1]))

        partials = self._run(rows, slots, values)
        for total in self._totals:
            values.append(_finished(total, partials, rows))
        return tuple([values[at] for at in self._outputs])

    def _run(self, rows: int, slots: list[float], values: list[Value]) -> Dense:
        """Gives a row of partial totals for each chunk."""
        schedule, native = self._schedule, self._native
        chunk_rows = rows_in_a_chunk(schedule, rows)
        chunks = -(-rows // chunk_rows)
        threads = min(self._threads, chunks // _FEWEST_CHUNKS_FOR_A_THREAD) or 1

        # One allocation holds the chunk counter and then, from a cache line of their own, the
        # partial totals and each thread's scratch.
        partial_cells = chunks * schedule.total_cells
        workspace = np.empty(2 * CELLS_IN_A_LINE + partial_cells + threads * schedule.scratch_cells)
        workspace[0] = 0.0
        counter = self._address(workspace)
        first = 2 * CELLS_IN_A_LINE - counter // CELL_BYTES % CELLS_IN_A_LINE
        partials = counter + first * CELL_BYTES
        scratch = partials + partial_cells * CELL_BYTES
        arguments = self._pack(rows, chunk_rows, counter, partials, *slots)

        def job(thread: int, _kept_alive: object = (values, workspace)) -> None:
            native(arguments, scratch + thread * schedule.scratch_cells * CELL_BYTES)

        if threads == 1:
            job(0)
        else:
            POOL.run(job, threads)
        return workspace[first : first + partial_cells].reshape(chunks, schedule.total_cells)


def rows_in_a_chunk(schedule: Schedule, rows: int) -> int:
    """It depends on sizes alone, so the order of a sum is the same on any number of threads."""
    fewest_flops = _FEWEST_FLOPS_IN_A_CHUNK + schedule.total_cells * _FLOPS_FOR_A_PARTIAL_CELL
    worthwhile = int(rows * schedule.flops_per_row) // fewest_flops
    if worthwhile < 2:
        return rows
    affordable = max(_CHUNKS_ALWAYS_ALLOWED, _MOST_PARTIAL_CELLS // (schedule.total_cells or 1))
    blocks = -(-rows // schedule.block_rows)
    return -(-blocks // min(worthwhile, affordable, _MOST_CHUNKS)) * schedule.block_rows


def _new_result(node: CNode, rows: int, cols: int) -> Dense:
    if node.margins is None:
        return np.empty((rows, cols))
    top, bottom, left, right = node.margins
    if (left or right) and rows > 1 and not node.stride:  # the code writes its rows end to end
        return np.empty((rows, cols))
    whole: Dense = np.empty((top + rows + bottom, left + cols + right))
    return whole[top : top + rows, left : left + cols]


def _finished(total: _Total, partials: Dense, rows: int) -> Value:
    divisor = total.averaged_per_row * rows or 1
    if len(partials) > 1:
        join_into_first_row(total.join, partials[:, total.cells])
    if total.shape is None:
        return partials.item(0, total.cells.start) / divisor + 0.0
    cells = partials[0, total.cells].reshape(total.shape, order="F" if total.transposed else "C")
    return cells.copy() if divisor == 1 else cells / divisor


def join_into_first_row(join: Kernel, parts: Dense) -> None:
    """In pairs, which keeps a sum's error low."""
    count = len(parts)
    with np.errstate(all="ignore"):
        while count > 1:
            half = count // 2
            parts[:half] = join(parts[:half], parts[count - half : count])
            count -= half


def _is_plain_array(matrix: Value, stride: int = 0) -> bool:
    if type(matrix) is not np.ndarray or matrix.dtype != np.float64:
        return False
    if stride:
        return matrix.strides == (stride * CELL_BYTES, CELL_BYTES)
    return matrix.flags.c_contiguous


@cache
def address_reader() -> Callable[[Dense], int]:
    """NumPy's C API puts an array's data pointer right after the object header, and reading it
    there is several times quicker than `.ctypes.data`."""
    header, read = object.__basicsize__, ctypes.c_size_t.from_address

    def from_header(array: Dense) -> int:
        return read(id(array) + header).value

    probe = np.empty(2)[1:]
    return from_header if from_header(probe) == probe.ctypes.data else lambda x: x.ctypes.data
