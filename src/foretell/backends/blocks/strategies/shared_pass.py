"""Computes several reductions in one pass over the blocks that they share."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

from foretell.backends.blocks.strategies.by_partition import (
    BlockOperation,
    reduction_partition,
    totals_bytes,
)
from foretell.backends.blocks.strategies.strategy import Operation, Strategy
from foretell.blocked.matrix import Blocked, ranges_for, weight
from foretell.blocked.store import Capacity, Store
from foretell.blocked.thunks import Call, Given, Shared, compact
from foretell.ops.operator import Context
from foretell.ops.partition import Partition
from foretell.ops.values import Value, holds_elements

MOST_MATRICES = 3
"""A task holds a block of each matrix at once."""

Member = tuple[Operation, Sequence[Value]]


def partition_to_share(operation: Operation) -> Partition | None:
    """The operation's partition, if it only reduces, in one pass over rows, and cannot fail."""
    return None if operation.deferred_transposes else reduction_partition(operation)


def fit_together(operations: Sequence[Operation], capacity: Capacity) -> bool:
    """Whether the operations can share a pass. Their whole operands and results must be small, as
    no plan has left room for them."""
    held = 0.0
    for operation in operations:
        if (partition := partition_to_share(operation)) is None:
            return False
        alone = Strategy("", partition.split, (False,) * len(operation.results), tuple)
        held += alone.whole_bytes(operation)
    return held <= capacity.block_bytes


def run_together(store: Store, members: Sequence[Member]) -> list[list[Value]]:
    """The results of each member. All split operands must have the same height."""
    sources: dict[int, Blocked] = {}
    steps, wholes, outputs = [], [], list[str]()
    for operation, operands in members:
        partition = partition_to_share(operation)
        assert partition is not None
        places = []
        for operand, is_split in zip(operands, partition.split, strict=True):
            if is_split:
                if id(operand) not in sources:
                    sources[id(operand)] = Blocked.of(store, operand)
                places.append(list(sources).index(id(operand)))
            else:
                whole = operand.collected() if isinstance(operand, Blocked) else operand
                wholes.append(Shared(compact(whole)) if holds_elements(whole) else whole)
                places.append(-len(wholes))
        steps.append((BlockOperation(operation), tuple(places)))
        outputs += partition.combine
    matrices = list(sources.values())
    common = Given.CONTEXT, steps, matrices[0].shape[0]
    given_bytes = sum(totals_bytes(operation) for operation, _ in members)

    def task(rows: range) -> Call:
        own = [x.rows(rows.start, rows.stop) for x in matrices]
        call = Call(_totals, *common, rows, *own, *wholes[::-1])
        return call.with_sizes(weight(rows, matrices), given_bytes)

    totals = iter(store.run([task(x) for x in ranges_for(matrices)], outputs))
    return [list(islice(totals, len(operation.results))) for operation, _ in members]


def _totals(
    context: Context,
    steps: Sequence[tuple[BlockOperation, Sequence[int]]],
    height: int,
    rows: range,
    *values: Value,
) -> tuple[Any, ...]:
    return tuple(
        total
        for step, places in steps
        for total in step.results(context, rows, height, *[values[at] for at in places])
    )
