"""The strategy that follows from the partition rule of an operator or of a CPlan."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import (
    ANY_OPERATOR,
    Job,
    Operation,
    Strategy,
    offers,
)
from foretell.backends.blocks.strategies.tasks import is_at_hand
from foretell.backends.local import LocalBackend
from foretell.blocked.matrix import Blocked, of_pieces, ranges_for, row_bytes, weight
from foretell.blocked.store import KEEP
from foretell.blocked.thunks import Call, Given, Shared, compact
from foretell.ir.info import ELEMENT_BYTES, Kind
from foretell.kernels.cplan import INPUT, ArrayPlan, CPlan, Layout
from foretell.kernels.partition import across_rows, cplan_partition
from foretell.ops.core.partitions import partition_by_role
from foretell.ops.fusion_roles import Product
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.operator import Context, Kernel
from foretell.ops.partition import STACK, Partition
from foretell.ops.roles import Role
from foretell.ops.values import Value, holds_elements, is_dense

_ONLY_VIEWS = (Role.VIEW, Role.TRANSPOSE, Role.BROADCAST, Role.SAME)


class BlockOperation:
    """A picklable operation on one block. Each process builds its own kernel."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self._across = _across(operation)
        self._ready: dict[tuple[int, ...], tuple[Kernel, Partition]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockOperation, (self._operation,)

    def results(self, context: Context, rows: range, height: int, *operands: Value) -> Any:
        if self._operation.cplan is None:
            operands = _converted(self._operation.opcode, operands)
        elif self._operation.cplan.sparse:
            operands = self._turned([compact(x) for x in operands], 0)
        strides = tuple(map(_stride, operands))
        if strides not in self._ready:
            self._ready[strides] = _prepared(self._operation, strides, context)
        kernel, partition = self._ready[strides]
        if partition.block_kernel is None:
            made = kernel(*operands)
        else:
            made = partition.block_kernel(rows, height, *operands)
        return self._turned(made, len(operands)) if type(made) is tuple else (made,)

    def _turned(self, values: Sequence[Value], first: int) -> tuple[Value, ...]:
        numbered = enumerate(values, first)
        return tuple([TRANSPOSE.kernel(x) if at in self._across else x for at, x in numbered])

    def result(self, *arguments: Any) -> Value:
        return self.results(*arguments)[0]


def _across(operation: Operation) -> tuple[int, ...]:
    return across_rows(operation.cplan) if isinstance(operation.cplan, CPlan) else ()


def _converted(opcode: str, operands: Sequence[Value]) -> tuple[Value, ...]:
    operator = catalog.operator(opcode)
    return tuple([operator.converted(at, compact(x)) for at, x in enumerate(operands)])


def _stride(operand: Value) -> int:
    has_gaps = is_dense(operand) and not operand.flags.c_contiguous
    return int(operand.strides[0] // operand.itemsize) if has_gaps else 0


def _for_block(cplan: CPlan, strides: Sequence[int]) -> CPlan:
    """The plan with a block's real strides, as a strided view may be copied on its way there."""
    unread = iter(strides)
    nodes = (
        x._replace(stride=next(unread) if x.op == INPUT else 0, margins=None) for x in cplan.nodes
    )
    return cplan._replace(nodes=tuple(nodes))


def _prepared(
    operation: Operation, strides: Sequence[int], context: Context
) -> tuple[Kernel, Partition]:
    if isinstance(operation.cplan, CPlan):
        fused = LocalBackend(context).prepare(_for_block(operation.cplan, strides))
        return fused, cplan_partition(operation.cplan, fused)
    partition = _partition(operation)
    assert partition is not None
    if operation.cplan is not None:
        return LocalBackend(context).prepare(operation.cplan), partition
    return catalog.operator(operation.opcode).bind(context), partition


def _partition(operation: Operation) -> Partition | None:
    if isinstance(operation.cplan, ArrayPlan):
        from foretell.kernels.loops.partition import array_partition

        return array_partition(operation.cplan)
    if operation.cplan is not None:
        return cplan_partition(operation.cplan, tuple)
    operator = catalog.operator(operation.opcode)
    operands = operator.admit(operation.operands)
    return operator.partition(*operands) or partition_by_role(operator, operands, operation.results)


def _height(operation: Operation, partition: Partition) -> int | None:
    split = [x for x, is_split in zip(operation.operands, partition.split, strict=True) if is_split]
    heights = {x.rows.exact if x.has_elements else None for x in split or operation.results}
    return heights.pop() if len(heights) == 1 else None


@offers(ANY_OPERATOR)
@offers(ANY_OPERATOR, on=Kind.ARRAY)
@offers(ANY_OPERATOR, on=Kind.FRAME)
def by_partition(operation: Operation) -> Iterator[Strategy]:
    if not any(x.has_elements for x in (*operation.operands, *operation.results)):
        return
    across = _across(operation)
    operation = _with_turned(operation, across)
    partition = _partition(operation)
    height = partition and _height(operation, partition)
    if partition is None or not height:
        return
    stacked = tuple(x == STACK for x in partition.combine)
    is_map = stacked == (True,) and operation.results[0].rows.exact == height
    defers = bool(is_map and _is_safe(operation, partition) and operation.results[0].shape)

    def run(job: Job, *operands: Value) -> Sequence[Value]:
        return mapped(job._replace(operation=operation), partition, height, operands, defers)

    name, is_cheap = _name(operation, stacked), defers and _is_cheap(operation)
    yield Strategy(
        name, partition.split, stacked, run, defers, is_cheap=is_cheap, by_columns=across
    )


def _is_cheap(operation: Operation) -> bool:
    """Whether the result is only a view of the operand, and of at least half of it."""
    if operation.role is None:
        return False
    given, result = operation.operands[0], operation.results[0]
    keeps_elements = operation.role is Role.CONVERSION and "float64" in (given.dtype, result.dtype)
    return (keeps_elements or operation.role in _ONLY_VIEWS) and 2 * result.bytes >= given.bytes


def _is_safe(operation: Operation, partition: Partition) -> bool:
    """Whether no data can make it fail. Only then may it be deferred, or run early, without an
    error naming the wrong line."""
    if partition.may_fail or any(x.is_frame for x in operation.operands):
        return False
    return bool(
        operation.cplan
        or not any(partition.split)
        or catalog.operator(operation.opcode).self_checking
    )


def reduction_partition(operation: Operation) -> Partition | None:
    """The operation's partition, if all its results are reductions and it may run early."""
    if _across(operation):
        return None
    partition = _partition(operation)
    if partition is None or STACK in partition.combine or not any(partition.split):
        return None
    return partition if _height(operation, partition) and _is_safe(operation, partition) else None


def totals_bytes(operation: Operation) -> float:
    """The results' size, as if dense. Infinite if it has no `reduction_partition`."""
    if reduction_partition(operation) is None:
        return math.inf
    return sum(
        x.elements * max(x.element_bytes, ELEMENT_BYTES)
        for x in operation.results
        if x.has_elements
    )


def _name(operation: Operation, stacked: tuple[bool, ...]) -> str:
    if operation.cplan is not None:
        return "mapmmchain" * (isinstance(operation.cplan, CPlan) and _is_chain(operation.cplan))
    is_product = isinstance(catalog.operator(operation.opcode).fusion, Product)
    if is_product or operation.role is Role.MATMUL:
        return "mapmm" if stacked[0] else "cpmm"
    return ""


def _with_turned(operation: Operation, positions: Sequence[int]) -> Operation:
    values, count = enumerate((*operation.operands, *operation.results)), len(operation.operands)
    infos = [TRANSPOSE.rule(x) if at in positions else x for at, x in values]
    return operation._replace(operands=infos[:count], results=infos[count:])


def _is_chain(cplan: CPlan) -> bool:
    """Whether it has both products of `t(X) %*% f(X %*% v)`."""
    products = [
        x for x in cplan.nodes if x.inputs and isinstance(catalog.operator(x.op).fusion, Product)
    ]
    return {x.layout for x in products} >= {Layout.ROWS, Layout.TOTAL}


def mapped(
    job: Job, partition: Partition, height: int, operands: Sequence[Value], defers: bool
) -> Sequence[Value]:
    step, results = BlockOperation(job.operation), job.operation.results
    sources = [x for x in operands if isinstance(x, Blocked)]
    parts = [Shared(compact(x)) if holds_elements(x) else x for x in operands]

    def task(function: Any, start: int, stop: int) -> Call:
        block = [x.rows(start, stop) if isinstance(x, Blocked) else x for x in parts]
        return Call(function, Given.CONTEXT, range(start, stop), height, *block)

    if defers:
        rows = lambda start, stop: task(step.result, start, stop)  # noqa: E731
        is_cheap = _is_cheap(job.operation) and all(map(is_at_hand, sources))
        return [Blocked(job.store, results[0], rows, sources=sources, is_cheap=is_cheap)]
    outputs = [KEEP if x == STACK else x for x in partition.combine]
    widest = max(row_bytes(x) * (y == KEEP) for x, y in zip(results, outputs, strict=True))
    totals = totals_bytes(job.operation)
    tasks = [
        task(step.results, x.start, x.stop).with_sizes(weight(x, sources, widest), totals)
        for x in ranges_for(sources, widest)
    ]
    made = job.store.run(tasks, outputs)
    return [of_pieces(job.store, x) if y == KEEP else x for x, y in zip(made, outputs, strict=True)]
