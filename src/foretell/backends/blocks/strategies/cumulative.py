"""Scans down the columns: one pass finds each block's carry, and another applies it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import (
    ANY_OPERATOR,
    Job,
    Operation,
    Strategy,
    offers,
)
from foretell.backends.blocks.strategies.tasks import rows_of, run_each
from foretell.blocked.matrix import Blocked, of_pieces, ranges_for
from foretell.blocked.store import GATHER, KEEP, Store
from foretell.blocked.thunks import Call
from foretell.ops.core.partitions import may_regroup
from foretell.ops.roles import Role
from foretell.ops.storage import dense
from foretell.ops.values import ArrayValue, Matrix, Value
from foretell.support.lazy import np

_Scan = Callable[[Value, Value], Value]
"""Takes the last row of the result so far, or None, and the next block."""


def _of_matrix(opcode: str, carry: Matrix | None, block: Matrix) -> Matrix:
    kernel = catalog.operator(opcode).kernel
    if carry is None:
        return kernel(block)
    elements = np.zeros((block.shape[0] + 1, block.shape[1]))
    elements[:1, : carry.shape[1]] = carry  # which leaves the first weight of cumsumprod zero
    elements[1:] = dense(block)
    return kernel(elements)[1:]


def _of_array(
    opcode: str, attributes: Sequence[Value], carry: ArrayValue | None, block: ArrayValue
) -> Value:
    kernel = catalog.operator(opcode).kernel
    if carry is None:
        return kernel(block, *attributes)
    elements = np.concatenate([carry.array, block.array], dtype=carry.dtype, casting="unsafe")
    return kernel(ArrayValue(elements), *attributes)[1:]


def _last(scan: _Scan, carry: Value, block: Value) -> Value:
    return scan(carry, block)[-1:].copy()


def _carries(
    store: Store, scan: _Scan, regroups: bool, carry: Value, blocks: Sequence[Call]
) -> list[Value]:
    """The carry into each block, and the one out of the last."""
    carries = [carry]
    if regroups:
        tasks = [Call(_last, scan, None, x).with_sizes(x.weight) for x in blocks]
        for total in run_each(store, tasks, GATHER):
            carries.append(_last(scan, carries[-1], total))
    else:
        for block in blocks:
            carries += run_each(store, [Call(_last, scan, carries[-1], block)], GATHER)
    return carries


def _scanned(job: Job, matrix: Blocked, scan: _Scan, regroups: bool) -> list[Value]:
    store, row = job.store, job.operation.results[0].element_bytes * matrix.info.max_cols
    regroups &= not job.context.settings.strict_math
    blocks = [rows_of(matrix, x) for x in ranges_for([matrix], row)]
    wave = max(1, int(store.capacity.block_bytes / row))  # so that the carries fit in a block
    pieces, carry = [], None
    for first in range(0, len(blocks), wave):
        own = blocks[first : first + wave]
        *carries, carry = _carries(store, scan, regroups, carry, own)
        tasks = [Call(scan, x, y).with_sizes(y.weight) for x, y in zip(carries, own, strict=True)]
        pieces += run_each(store, tasks, KEEP)
    return [of_pieces(store, pieces)]


def _running(operation: Operation, *, regroups: bool) -> Strategy:
    def run(job: Job, matrix: Blocked) -> list[Value]:
        return _scanned(job, matrix, partial(_of_matrix, operation.opcode), regroups)

    return Strategy("", (True,), (True,), run, work=2, passes=2)


@offers(ANY_OPERATOR)
def running(operation: Operation) -> Iterator[Strategy]:
    if operation.cplan is None and (function := catalog.operator(operation.opcode).accumulates):
        yield _running(operation, regroups=may_regroup(function, "float64"))


@offers("cumsumprod")
def recurrence(operation: Operation) -> Iterator[Strategy]:
    yield _running(operation, regroups=False)


@offers(Role.SCAN)
def running_along_first_axis(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, array: Blocked, function: str, axis: int, dtype: str) -> list[Value]:
        scan = partial(_of_array, operation.opcode, (function, axis, dtype))
        return _scanned(job, array, scan, may_regroup(function, dtype))

    if operation.operands[2].value == 0:
        yield Strategy("", (True, False, False, False), (True,), run, work=2, passes=2)
