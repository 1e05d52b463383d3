"""Seconds and bytes for one operator or kernel on a GPU."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.fused import parts_of, sources_of, written_for
from foretell.backends.cuda.schedule import (
    THREADS,
    Kernel,
    Loops,
    Schedule,
    accumulated_as,
    sector_bytes,
)
from foretell.backends.cuda.stages import LibraryCall
from foretell.cost.gpu import Gpu
from foretell.cost.machine import overlapped
from foretell.ir.info import Info, results_info
from foretell.kernels.loops.functions import element_flops, kind_of
from foretell.kernels.loops.nest import Form
from foretell.kernels.loops.plans import role_of, shape_of
from foretell.ops.fusion_roles import Product
from foretell.ops.roles import Role
from foretell.ops.work import Pace

_WIDE = ("float64", "complex128")
_FLOPS_OF_AN_INSTRUCTION = 2
"""A card's rate counts a multiply-add as two."""
_INSTRUCTIONS_OF_AN_ACCESS = 3
_INSTRUCTIONS_OF_A_DIVISION = 25
_INSTRUCTIONS_OF_AN_EXCHANGE = 6
_THREADS_THAT_FILL_A_CARD = 2**15
_SHARE_OF_A_FURTHER_LAUNCH = 0.25
_SHARE_OF_BANDWIDTH_FOR_GATHERS = 0.3
_SHARE_OF_BANDWIDTH_FOR_COPIES = 0.5
_SHARE_OF_BLAS_FOR_FACTORS = 0.2
_SECONDS_FOR_A_PIVOT = 3e-6
_LAUNCHES_OF_A_FACTORIZATION = 15
_LAUNCHES_OF_A_SPARSE_PRODUCT = 4
_PASSES_OF_A_SORT = 10
_PASSES_FOR_AN_AXIS_OF_A_TRANSFORM = 4
_COPIES_IN_A_LIBRARY = 3


class GpuEstimate(NamedTuple):
    seconds: float
    added: float
    """Bytes on the device, with its results."""
    kernels: int = 0
    """The number of generated kernels, which NVRTC compiles."""


def gpu_estimate(gpu: Gpu, operation: Operation) -> GpuEstimate:
    estimate = _total(_part(gpu, x) for x in parts_of(operation))
    waits = any(x.is_scalar for x in operation.results)
    return estimate._replace(seconds=estimate.seconds + gpu.wait_seconds * waits)


def compiling_seconds(gpu: Gpu, operations: Iterable[Operation]) -> float:
    """The time to compile the operations' kernels, if none is cached on disk."""
    return gpu.compile_seconds * len({x for operation in operations for x in sources_of(operation)})


def _total(estimates: Iterable[GpuEstimate]) -> GpuEstimate:
    return GpuEstimate(*map(sum, zip(GpuEstimate(0.0, 0.0), *estimates, strict=True)))


def _part(gpu: Gpu, operation: Operation) -> GpuEstimate:
    if (written := written_for(operation)) is None:
        return _operator(gpu, operation)
    schedule = written.schedule
    seconds, added, _ = _total(
        _kernel(gpu, schedule, x) if isinstance(x, Kernel) else _library_call(gpu, schedule, x)
        for x in schedule.calls
    )
    launches = sum(len(x.rows) if isinstance(x, Kernel) else 1 for x in schedule.calls)
    seconds += gpu.launch_seconds * (1 + (launches - 1) * _SHARE_OF_A_FURTHER_LAUNCH)
    seconds += gpu.wait_seconds * any(x.may_fail for x in written.codes.values())
    made = {at for call in schedule.calls for at in call.outputs}
    added += sum(schedule.arrays[at].bytes for at in made)
    return GpuEstimate(seconds, added, len(written.sources))


def _kernel(gpu: Gpu, schedule: Schedule, kernel: Kernel) -> GpuEstimate:
    """Each array passes through the memory once, in whole sectors."""
    moved: dict[int, float] = {}
    for loops in kernel.stages:
        sizes, along_terms = loops.boxes.item_bytes, loops.lanes_are_adjacent
        wasteful = sector_bytes(loops, along_terms) * (len(kernel.stages) == 1)
        for access, (array, *_) in enumerate(loops.sources):
            if isinstance(array, int) and array not in kernel.shared:
                size = loops.touched[:, access].sum() * max(sizes[access], wasteful[access])
                moved[array] = max(moved.get(array, 0.0), size)
    traffic = sum(moved.values()) + sum(schedule.arrays[x].bytes for x in kernel.parts.values())
    compute = sum(_seconds_to_compute(gpu, kernel, x) for x in kernel.stages)
    return GpuEstimate(overlapped(compute, float(traffic) / gpu.bandwidth), 0.0)


def _seconds_to_compute(gpu: Gpu, kernel: Kernel, loops: Loops) -> float:
    values, wide = loops.boxes.body.values, 0.0
    narrow = float(_INSTRUCTIONS_OF_AN_ACCESS * len(loops.sources))
    narrow += _INSTRUCTIONS_OF_A_DIVISION * sum(len(x) - 1 for x in loops.terms)
    for value in (x for x in values if x.form in (Form.APPLY, Form.REDUCE, Form.SCAN)):
        dtype = (
            accumulated_as(value) if value.form is Form.REDUCE else values[value.inputs[-1]].dtype
        )
        count = element_flops(value.function, "float64") * (1 + 2 * (kind_of(dtype) == "c"))
        wide, narrow = (wide + count, narrow) if dtype in _WIDE else (wide, narrow + count)
    points, terms = loops.point_counts.astype(float), loops.term_counts
    starts = points * (-(-kernel.rows // kernel.tile) if loops.is_total else 1) * loops.lanes
    each: float = _INSTRUCTIONS_OF_A_DIVISION * max(0, len(loops.points) - 1)
    each += _INSTRUCTIONS_OF_AN_EXCHANGE * math.log2(loops.lanes)
    seconds = points * terms * (wide / gpu.flops + narrow / gpu.float32_flops)
    seconds += starts * each / gpu.float32_flops
    threads = starts.clip(max=kernel.blocks * THREADS)
    return float(_FLOPS_OF_AN_INSTRUCTION * seconds @ (_THREADS_THAT_FILL_A_CARD / threads).clip(1))


def _library_call(gpu: Gpu, schedule: Schedule, call: LibraryCall) -> GpuEstimate:
    node = schedule.plan.nodes[call.outputs[0]]
    operands = [schedule.arrays[at] for at in call.inputs]
    traffic = node.info.bytes + sum(x.bytes for x in operands)
    if role_of(node) is not Role.MATMUL:
        return GpuEstimate(traffic / (gpu.bandwidth * _SHARE_OF_BANDWIDTH_FOR_COPIES), 0.0)
    dtype, inner = node.info.dtype, shape_of(schedule.plan.infos_for(node)[0])[-1]
    flops = 2.0 * node.info.elements * inner * (4 if kind_of(dtype) == "c" else 1)
    rate = gpu.blas_flops if dtype in _WIDE else gpu.float32_flops
    # CuPy packs the factors of a stack first.
    factors = schedule.plan.infos_for(node) if len(shape_of(node.info)) > 2 else []
    copies = sum(x.bytes for x in factors if not x.packed)
    return GpuEstimate(max(flops / rate, (traffic + 2 * copies) / gpu.bandwidth), copies)


def _operator(gpu: Gpu, operation: Operation) -> GpuEstimate:
    operands, (result, *others) = list(operation.operands), operation.results
    result = results_info(result, *others) if others else result
    operator = catalog.operator(operation.opcode)
    work = operator.cost(result, *operator.admit(operands))
    if isinstance(operator.fusion, Product):
        return _sparse_product(gpu, operands, result, operator.fusion)
    if work.pace is Pace.LAPACK or operator.role is Role.BY_MATRIX:
        seconds = work.flops / (gpu.blas_flops * _SHARE_OF_BLAS_FOR_FACTORS)
        seconds += _SECONDS_FOR_A_PIVOT * (operands[0].lengths or (0,))[-1] + 2 * gpu.wait_seconds
        seconds += _LAUNCHES_OF_A_FACTORIZATION * gpu.launch_seconds
        widening = 2 if operands[0].dtype in ("float32", "complex64") else 1
        return GpuEstimate(seconds, 2 * widening * (operands[0].bytes + result.bytes), kernels=1)
    added = result.bytes * work.allocates or result.bytes * (operation.opcode == "<surround>")
    traffic = max(work.bytes, added)
    if operator.role in (Role.ALONG_AXIS, Role.ALONG_AXES):
        passes = _PASSES_FOR_AN_AXIS_OF_A_TRANSFORM * (len(operands) - 3)
        passes = _PASSES_OF_A_SORT if operator.role is Role.ALONG_AXIS else passes
        traffic, added = passes * (operands[0].bytes + result.bytes), _COPIES_IN_A_LIBRARY * added
    seconds = gpu.launch_seconds + traffic / (gpu.bandwidth * _SHARE_OF_BANDWIDTH_FOR_COPIES)
    return GpuEstimate(seconds, added)


def _sparse_product(gpu: Gpu, factors: list[Info], result: Info, role: Product) -> GpuEstimate:
    left, right = factors
    flops = 2.0 * result.elements * (left.max_rows if role.left_transposed else left.max_cols)
    traffic = left.bytes + right.bytes + result.bytes
    for factor in (x for x in factors if x.sparse):
        flops *= factor.density
    seconds = (traffic + 4 * flops) / (gpu.bandwidth * _SHARE_OF_BANDWIDTH_FOR_GATHERS)
    return GpuEstimate(seconds + _LAUNCHES_OF_A_SPARSE_PRODUCT * gpu.launch_seconds, traffic)
