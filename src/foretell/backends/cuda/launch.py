"""Compiles a CPlan's kernels with NVRTC, and launches them. CuPy keeps the machine code on disk."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from foretell.backends.cuda.codegen import OPTIONS, cuda_source, row_outputs
from foretell.backends.cuda.library import DeclinedError, DeviceValue, cp
from foretell.backends.cuda.tiling import THREADS, tiling_for
from foretell.backends.cuda.totals import cell_count, totals_of
from foretell.kernels.cplan import CPlan, Layout
from foretell.kernels.shapes import OperandCheck, check_cplan, total_shape
from foretell.support.lazy import np

_MOST_KERNELS = 1024
_MOST_TILES = 65535
_REGISTER_GRAIN = 8


@lru_cache(_MOST_KERNELS)
def launcher_for(cplan: CPlan) -> Launcher:
    return Launcher(cplan)


class Launcher:
    def __init__(self, cplan: CPlan) -> None:
        check_cplan(cplan)
        tiling = tiling_for(cplan)
        assert tiling is not None
        if tiling.tiles > _MOST_TILES:
            raise DeclinedError
        self._cplan, self._tiling, self._check = cplan, tiling, OperandCheck(cplan)
        self._operands, self._row_outputs = cplan.operands, row_outputs(cplan)
        self._totals = totals_of(cplan, tiling)
        self._shapes = [total_shape(cplan, x.node) for x in self._totals]
        self._cells = cell_count(cplan, self._totals)
        self._partial_cells = sum(cplan.nodes[x.node].width * x.span for x in self._totals)
        module = cp.RawModule(code=cuda_source(cplan, tiling), options=OPTIONS)
        self._fused = module.get_function("fused")
        self._finish = module.get_function("finish") if self._totals else None
        self._blocks = _resident_blocks(self._fused)

    def __call__(self, *operands: DeviceValue) -> tuple[DeviceValue, ...]:
        height, columns = self._check.rows_and_columns(operands)
        rows, tiling, nodes = np.int64(height * columns), self._tiling, self._cplan.nodes
        results = {at: cp.empty((height, columns * nodes[at].width)) for at in self._row_outputs}
        arguments = [rows, *self._arguments(operands), *results.values()]
        wanted = -(-height * columns // tiling.rows_in_a_block)
        blocks = min(wanted, max(1, self._blocks // tiling.tiles))
        if self._finish is None:
            self._fused((blocks, tiling.tiles), (THREADS,), (*arguments,))
            return tuple([results[at] for at in self._cplan.outputs])
        count = blocks * tiling.parts_in_a_block
        parts, totals = cp.empty(self._partial_cells * count), cp.empty(self._cells)
        self._fused((blocks, tiling.tiles), (THREADS,), (*arguments, parts))
        grid = min(self._cells, self._blocks)
        self._finish((grid,), (THREADS,), (rows, np.int64(count), parts, totals))
        results |= self._taken_apart(totals)
        return tuple([results[at] for at in self._cplan.outputs])

    def _arguments(self, operands: Sequence[DeviceValue]) -> list[DeviceValue]:
        arguments: list[DeviceValue] = []
        for node, operand in zip(self._operands, operands, strict=True):
            if node.layout is Layout.SCALAR:
                arguments.append(np.float64(operand))
            elif node.stride:
                arguments += [operand, np.int64(operand.strides[0] // operand.itemsize)]
            else:
                arguments.append(cp.ascontiguousarray(operand))
        return arguments

    def _taken_apart(self, cells: DeviceValue) -> dict[int, DeviceValue]:
        """Only scalars make this process wait, and it fetches them all at once."""
        pairs = list(zip(self._totals, self._shapes, strict=True))
        places = [total.first for total, shape in pairs if shape is None]
        fetched = cells[places[0] : places[-1] + 1].get() if places else None
        return {
            total.node: cells[total.first : total.first + shape[0] * shape[1]].reshape(shape)
            if shape
            else float(fetched[total.first - places[0]]) + 0.0  # type: ignore[index]
            for total, shape in pairs
        }


def _resident_blocks(kernel: DeviceValue) -> int:
    """So many run at once. With no more than that, none is left to run alone at the end."""
    card = cp.cuda.Device().attributes
    registers = -(-kernel.num_regs // _REGISTER_GRAIN) * _REGISTER_GRAIN * THREADS
    limits = (
        card["MaxThreadsPerMultiProcessor"] // THREADS,
        card["MaxRegistersPerMultiprocessor"] // registers,
        card["MaxSharedMemoryPerMultiprocessor"] // (kernel.shared_size_bytes + 1024),
    )
    return int(card["MultiProcessorCount"] * max(1, min(limits)))
