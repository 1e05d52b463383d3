"""Seconds and bytes for one operator or kernel on a GPU."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.fused import kernels_of
from foretell.backends.cuda.stages import stages_of
from foretell.backends.cuda.tiling import is_matrix_product, tiling_for
from foretell.backends.reference import node_infos
from foretell.cost.gpu import Gpu
from foretell.cost.machine import overlapped
from foretell.ir.info import Info
from foretell.kernels.cplan import CPlan, Layout
from foretell.kernels.shapes import is_cellwise, role_of
from foretell.ops.fusion_roles import Cell, Product
from foretell.ops.work import Pace

_STEPS_OF_A_MULTIPLY_ADD = 2
"""One of its factors comes from shared memory, or from another lane."""
_STEPS_OF_AN_EXCHANGE = 3
_SHARE_OF_BANDWIDTH_FOR_GATHERS = 0.3
_SHARE_OF_BANDWIDTH_FOR_COPIES = 0.5
_SHARE_OF_BLAS_FOR_FACTORS = 0.3
_SECONDS_FOR_A_PIVOT = 3e-6
_LAUNCHES_OF_A_FACTORIZATION = 15
_LAUNCHES_OF_A_SPARSE_PRODUCT = 4


class GpuEstimate(NamedTuple):
    seconds: float
    added: float
    """Bytes on the device, with its results."""
    kernels: int = 0
    """Of ours, which NVRTC compiles."""


def gpu_estimate(gpu: Gpu, operation: Operation) -> GpuEstimate:
    if isinstance(operation.cplan, CPlan):
        estimate = _stages(gpu, operation, operation.cplan)
    else:
        estimate = _operator(gpu, operation)
    waits = any(x.is_scalar for x in operation.results)
    return estimate._replace(seconds=estimate.seconds + gpu.wait_seconds * waits)


def compiling_seconds(gpu: Gpu, operations: Iterable[Operation]) -> float:
    """With no kernel on disk yet."""
    return gpu.compile_seconds * len({x for operation in operations for x in kernels_of(operation)})


def _stages(gpu: Gpu, operation: Operation, cplan: CPlan) -> GpuEstimate:
    infos, parts = node_infos(cplan, operation.operands), []
    for kernel, inputs, outputs in stages_of(cplan):
        operands, results = [infos[at] for at in inputs], [infos[at] for at in outputs]
        if kernel is None:
            parts.append(_operator(gpu, Operation(cplan.nodes[outputs[0]].op, operands, results)))
        else:
            parts.append(_kernel(gpu, kernel, operands, results))
    return GpuEstimate(*map(sum, zip(*parts, strict=True)))


def _kernel(gpu: Gpu, cplan: CPlan, operands: list[Info], results: list[Info]) -> GpuEstimate:
    scanned = operands[[node.layout for node in cplan.operands].index(Layout.ROWS)]
    rows = scanned.cells if is_cellwise(cplan) else scanned.max_rows
    compute = rows * _steps_per_row(cplan) * 2 / gpu.flops
    memory = sum(x.bytes for x in (*operands, *results)) / gpu.bandwidth
    seconds = gpu.launch_seconds + overlapped(compute, memory)
    return GpuEstimate(seconds, sum(x.bytes for x in results), kernels=1)


def _steps_per_row(cplan: CPlan) -> float:
    """Every lane computes a value of width 1, and those with no column go through the motions."""
    tiling, steps = tiling_for(cplan), 0.0
    assert tiling is not None
    for node in (x for x in cplan.nodes if x.inputs):
        role, widths = role_of(node), [cplan.nodes[at].width for at in node.inputs]
        if isinstance(role, Cell):
            steps += role.flops * tiling.slots(node.width)
        elif is_matrix_product(cplan, node):
            sides = sorted(widths if node.layout is Layout.TOTAL else (widths[0], node.width))
            each = _STEPS_OF_A_MULTIPLY_ADD * tiling.slots(sides[1]) + _STEPS_OF_AN_EXCHANGE
            steps += sides[0] * each
        else:
            exchanges = (tiling.lanes.bit_length() - 1) * (node.layout is Layout.ROWS)
            steps += tiling.slots(max(widths)) + _STEPS_OF_AN_EXCHANGE * exchanges
    return steps * tiling.lanes * tiling.tiles


def _operator(gpu: Gpu, operation: Operation) -> GpuEstimate:
    operands, (result,) = list(operation.operands), operation.results
    if operation.opcode == "<gram>":
        return _operator(gpu, Operation("t%*%", operands * 2, [result]))
    if kernels := kernels_of(operation):
        return _kernel(gpu, kernels[0], operands, [result])
    operator = catalog.operator(operation.opcode)
    work = operator.cost(result, *operator.admit(operands))
    if isinstance(operator.fusion, Product):
        return _product(gpu, operands, result, operator.fusion)
    if work.pace is Pace.LAPACK:
        seconds = work.flops / (gpu.blas_flops * _SHARE_OF_BLAS_FOR_FACTORS)
        seconds += _SECONDS_FOR_A_PIVOT * operands[0].max_rows + 2 * gpu.wait_seconds
        seconds += _LAUNCHES_OF_A_FACTORIZATION * gpu.launch_seconds
        return GpuEstimate(seconds, 2 * (operands[0].bytes + result.bytes), kernels=1)
    added = result.bytes * work.allocates or result.bytes * (operation.opcode == "<surround>")
    traffic = max(work.bytes, added)
    seconds = gpu.launch_seconds + traffic / (gpu.bandwidth * _SHARE_OF_BANDWIDTH_FOR_COPIES)
    return GpuEstimate(seconds, added)


def _product(gpu: Gpu, factors: list[Info], result: Info, role: Product) -> GpuEstimate:
    left, right = factors
    flops = 2.0 * result.cells * (left.max_rows if role.left_transposed else left.max_cols)
    traffic = left.bytes + right.bytes + result.bytes
    if not (left.sparse or right.sparse):
        seconds = gpu.launch_seconds + max(flops / gpu.blas_flops, traffic / gpu.bandwidth)
        return GpuEstimate(seconds, result.bytes)
    for factor in (x for x in factors if x.sparse):
        flops *= factor.density
    gathered = traffic + 4 * flops
    seconds = gathered / (gpu.bandwidth * _SHARE_OF_BANDWIDTH_FOR_GATHERS)
    seconds += _LAUNCHES_OF_A_SPARSE_PRODUCT * gpu.launch_seconds
    return GpuEstimate(seconds, traffic)
