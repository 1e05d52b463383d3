"""Seconds and bytes for one operator or kernel. The optimizer and the forecast both use these."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from foretell import catalog
from foretell.cost.machine import Machine, overlapped
from foretell.ir.info import ELEMENT_BYTES, Info, Kind, results_info
from foretell.kernels.cplan import ArrayPlan, CNode, CPlan, KernelPlan, Layout
from foretell.kernels.shapes import is_elementwise, multiplies_matrices, role_of
from foretell.kernels.work import flops_of, flops_per_row
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.operator import MOST_ELEMENTS_BY_SHORTCUT, Operator
from foretell.ops.roles import Role
from foretell.ops.threads import MOST_THREADS
from foretell.ops.work import Library, Pace
from foretell.runtime.allocations import taken_by_arrays
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home

_CALLS_IN_A_SHORTCUT = 2
_FEWEST_ROWS_FOR_A_THREAD = 12
_ROWS_IN_A_BLOCK = 4
_SHORTEST_LONG_ROW = 4096
_CODE_OF_A_CALL = 30
_CODE_OF_A_REDUCTION = 20
_CODE_OF_A_PRODUCT = 70


class Estimate(NamedTuple):
    seconds: float
    scratch: float = 0.0
    allocates: bool = True
    memory_bound: bool = False
    loads: tuple[Library, ...] = ()
    untouched: bool = False
    """Whether the result is zeros, whose pages take no memory until they are written."""
    rare_scratch: float = 0.0
    kept: float = 0.0
    flops: float = 0.0
    traffic: float = 0.0
    memory_seconds: float = 0.0
    """The share of `seconds` that goes to waiting for memory."""
    claimed_scratch: float = 0.0
    claims: bool = False

    @property
    def most_scratch(self) -> float:
        return self.scratch + self.rare_scratch + self.claimed_scratch


def operator_estimate(
    machine: Machine,
    operator: Operator,
    result: Info,
    operands: Sequence[Info],
    in_place: bool = False,
) -> Estimate:
    """All infos must be bounded."""
    work = operator.cost(result, *operator.admit(operands))
    if in_place:
        # An assignment is spared the copy; any other operator still reads and writes each element.
        is_assignment = operator.indexes or operator.role in (Role.UPDATE, Role.SCATTER)
        spared = 2 * result.bytes * is_assignment
        work = work._replace(bytes=max(0, work.bytes - spared), allocates=False)
    if (
        operator.shortcut
        and max(x.elements for x in (result, *operands)) <= MOST_ELEMENTS_BY_SHORTCUT
    ):
        overhead = _CALLS_IN_A_SHORTCUT * machine.matrix_call_seconds
    elif not operator.self_checking:
        overhead = machine.checked_call_seconds
    elif all(x.kind in (Kind.SCALAR, Kind.NOTHING) for x in (result, *operands)):
        overhead = machine.scalar_call_seconds
    else:
        overhead = machine.matrix_call_seconds
    threads = min(machine.threads, MOST_THREADS) if work.shared else 1
    compute = work.flops / (machine.rate(work.pace) * threads)
    if work.serial:
        compute += work.serial.steps / machine.rate(work.serial.pace)
    memory = work.bytes / machine.bandwidth(
        work.bytes, threaded=work.shared or work.pace is Pace.BLAS
    )
    fresh = _fresh_page_seconds(machine, [work.scratch, result.bytes * work.allocates]) / threads
    # Dense loops mostly wait for memory and then compute; the other rates have the wait in them.
    busy = compute + memory if work.pace in (Pace.VECTOR, Pace.BLAS) else max(compute, memory)
    seconds = overhead + busy + fresh
    untouched = work.allocates and not (work.flops or work.bytes)
    memory_bound = memory + fresh > max(compute, overhead)
    return Estimate(
        seconds,
        work.scratch,
        work.allocates,
        memory_bound,
        work.loads,
        untouched,
        work.rare_scratch,
        work.kept,
        work.flops,
        work.bytes,
        fresh + busy * memory / ((compute + memory) or 1),
        work.claimed_scratch,
        work.claims,
    )


def kernel_estimate(
    machine: Machine,
    cplan: KernelPlan,
    results: Sequence[Info],
    operands: Sequence[Info],
    reusing: Container[int] = (),
    iterations: int = 1,
) -> Estimate:
    """The results at the positions in `reusing` need no fresh memory. If several `iterations` share
    one pass over the operands, the estimate is for one of them."""
    made = [result.bytes for at, result in enumerate(results) if at not in reusing]
    if isinstance(cplan, ArrayPlan):
        from foretell.cost.array_kernels import nest_work

        flops, traffic, scratch, threads, sweeps = nest_work(machine, cplan)
        return _compiled_estimate(machine, flops, traffic, scratch, made, threads, sweeps)
    if cplan.sparse:
        from foretell.cost.sparse_kernels import sparse_kernel_seconds

        seconds, scratch, flops = sparse_kernel_seconds(machine, cplan, results, operands)
        traffic = sum(value.bytes for value in (*results, *operands))
        waiting = min(seconds, traffic / machine.bandwidth(traffic, threaded=True))
        return Estimate(seconds, scratch, flops=flops, traffic=traffic, memory_seconds=waiting)
    layouts = [node.layout for node in cplan.operands]
    scanned = operands[layouts.index(Layout.ROWS)]
    rows = scanned.elements if is_elementwise(cplan) else scanned.max_rows
    threads = max(1, min(machine.threads, rows // _FEWEST_ROWS_FOR_A_THREAD))
    # Ranges of like shape mostly overlap in one matrix, as in a stencil.
    ranges = {(x.stride, y) for x, y in zip(cplan.operands, operands, strict=True) if x.stride}
    whole = [y for x, y in zip(cplan.operands, operands, strict=True) if not x.stride]
    traffic = sum(value.bytes for value in (*results, *whole, *[info for _, info in ranges]))
    scratch = threads * long_row_bytes(cplan, rows)
    if scratch > machine.cache_bytes:
        traffic += 2 * rows * long_row_bytes(cplan, 1)
    flops, scratch = rows * flops_per_row(cplan), scratch * iterations
    return _compiled_estimate(
        machine, flops, traffic, scratch, made, threads, iterations=iterations
    )


def _compiled_estimate(
    machine: Machine,
    flops: float,
    traffic: float,
    scratch: float,
    made: Sequence[float],
    threads: int,
    calls: int = 1,
    iterations: int = 1,
) -> Estimate:
    """`made` has the bytes of each result that needs new memory."""
    compute = flops / (machine.fused_rate * threads)
    memory = traffic / machine.bandwidth(traffic, threaded=threads > 1) / iterations
    fresh = _fresh_page_seconds(machine, [*made, scratch]) / threads
    seconds = calls * machine.kernel_call_seconds + overlapped(compute, memory) + fresh
    return Estimate(
        seconds,
        scratch,
        memory_bound=memory > max(compute, seconds / 3),
        flops=flops,
        traffic=traffic / iterations,
        memory_seconds=fresh + overlapped(compute, memory) * memory / ((compute + memory) or 1),
    )


def compile_seconds(machine: Machine, cplan: KernelPlan) -> float:
    return machine.compile_seconds + machine.compile_seconds_per_flop * code_size(cplan)


def code_of(cplan: KernelPlan) -> Hashable:
    """A key for a plan's code. Plans with the same key are compiled once."""
    if isinstance(cplan, CPlan):
        return cplan
    from foretell.cost.array_kernels import nest_code

    return nest_code(cplan)


def reused_operands(instruction: Instruction) -> dict[int, str]:
    """By the position of a result, the operand whose memory it takes unless that is shared."""
    if instruction.placement and instruction.placement.runs_at is not Home.LOCAL:
        return {}
    if instruction.fusion is None:
        return {0: instruction.operands[0].name} if instruction.in_place else {}
    if isinstance(instruction.fusion.cplan, ArrayPlan):
        return taken_by_arrays(instruction, instruction.fusion.cplan)
    spent = {
        x.name: x.info.shape
        for x in instruction.operands
        if x.name in instruction.releases and x.info.is_matrix and not x.info.sparse
    }
    reused = {}
    for at, result in enumerate(() if instruction.fusion.cplan.sparse else instruction.results):
        if name := next((x for x, shape in spent.items() if shape == result.info.shape), None):
            del spent[name]
            reused[at] = name
    return reused


def instruction_estimate(
    machine: Machine, instruction: Instruction, *, overwrites: bool = True
) -> Estimate | None:
    """None where a size is unknown. `overwrites` is False if its operands are shared."""
    alone, placement = _in_this_process(machine, instruction, overwrites), instruction.placement
    if alone is None or placement is None:
        return alone
    placed = alone._replace(
        seconds=placement.seconds,
        scratch=placement.driver_bytes,
        memory_seconds=min(alone.memory_seconds, placement.seconds),
    )
    if placement.runs_at is Home.LOCAL:
        return placed
    return placed._replace(
        allocates=True, untouched=False, rare_scratch=0.0, claimed_scratch=0.0, memory_bound=False
    )


def _in_this_process(
    machine: Machine, instruction: Instruction, overwrites: bool
) -> Estimate | None:
    results = [result.info for result in instruction.results]
    operands = [operand.info for operand in instruction.operands]
    if instruction.fusion is not None:
        reusing = reused_operands(instruction) if overwrites else ()
        cplan, iterations = instruction.fusion.cplan, instruction.fusion.iterations
        return kernel_estimate(machine, cplan, results, operands, reusing, iterations)
    if not all(info.is_bounded for info in (*results, *operands)):
        return None
    result = results[0] if len(results) == 1 else results_info(*results)
    operator = catalog.operator(instruction.opcode)
    is_symmetric = operator.name == "%*%t" and len({x.name for x in instruction.operands}) == 1
    if is_symmetric and not operands[0].sparse:  # NumPy computes one triangle of it
        operator, operands = catalog.operator("<gram>"), [catalog.operator("t").rule(operands[0])]
    in_place = instruction.in_place and overwrites
    return operator_estimate(machine, operator, result, operands, in_place)


def _fresh_page_seconds(machine: Machine, blocks: Sequence[float]) -> float:
    return (
        sum(size for size in blocks if size > machine.recycled_bytes) / machine.fresh_page_bandwidth
    )


def long_row_bytes(cplan: CPlan, rows: int) -> float:
    """The bytes of one block that wait between stages, where rows are long enough to matter.

    A value waits if a product makes or reads it, or while a reduction runs along its row.
    """
    nodes, waiting = cplan.nodes, set()
    for at, node in enumerate(nodes):
        if multiplies_matrices(cplan, node):
            waiting.update([at, *node.inputs])
        elif node.layout is Layout.ROWS and node.width == 1:
            waiting.update(node.inputs)
    kept = [nodes[at] for at in waiting.difference(cplan.outputs) if nodes[at].inputs]
    elements = sum(
        x.width for x in kept if x.layout is Layout.ROWS and x.width >= _SHORTEST_LONG_ROW
    )
    return elements * min(rows, _ROWS_IN_A_BLOCK) * ELEMENT_BYTES


def code_size(cplan: KernelPlan) -> float:
    """A plan's code size. A costly function is just a call, and a reduction is much code."""
    if isinstance(cplan, ArrayPlan):
        from foretell.cost.array_kernels import nest_code_size

        return nest_code_size(cplan)

    def size(node: CNode) -> float:
        if isinstance(role_of(node), Elementwise):
            return min(flops_of(node), _CODE_OF_A_CALL)
        return _CODE_OF_A_PRODUCT if multiplies_matrices(cplan, node) else _CODE_OF_A_REDUCTION

    return sum(size(node) for node in cplan.nodes if node.inputs)
