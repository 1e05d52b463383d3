"""Reductions along an array's first axis whose partial results cannot simply be combined."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import block_calls, rows_of, run_each
from foretell.blocked.matrix import Blocked, ranges_for
from foretell.blocked.store import GATHER
from foretell.blocked.thunks import Call
from foretell.ops.core.family import axes_in
from foretell.ops.core.partitions import may_regroup
from foretell.ops.roles import Role
from foretell.ops.values import ArrayValue, Value
from foretell.support.lazy import np

_Found = tuple[Any, Any]
"""The best elements so far, and their positions. Both keep the first axis."""


def _continued(
    opcode: str, function: str, axes: str, dtype: str, carry: ArrayValue | None, block: ArrayValue
) -> Value:
    """Reduces `block`, continuing from `carry`. The reduced axes become one axis of length 1."""
    reduced = axes_in(axes)
    elements = np.moveaxis(block.array, sorted(reduced), range(len(reduced)))
    elements = elements.reshape(-1, *elements.shape[len(reduced) :])
    if carry is not None:
        elements = np.concatenate([carry.array, elements], dtype=dtype, casting="unsafe")
    return catalog.operator(opcode).kernel(ArrayValue(elements), function, "0", dtype, True)


def _as_result(job: Job, elements: Any) -> list[Value]:
    return [ArrayValue(elements.reshape(job.operation.results[0].lengths))]


@offers(Role.REDUCE)
def in_turn(operation: Operation) -> Iterator[Strategy]:
    _, function, axes, dtype, _ = (x.value for x in operation.operands)
    onward = partial(_continued, operation.opcode, function, axes, dtype)

    def run(job: Job, array: Blocked, *_: Value) -> list[Value]:
        carry: Value = None
        for rows in ranges_for([array], operation.results[0].element_bytes * array.info.max_cols):
            (carry,) = run_each(job.store, [Call(onward, carry, rows_of(array, rows))], GATHER)
        return _as_result(job, carry.array)

    if 0 in axes_in(axes) and not may_regroup(function, dtype):
        yield Strategy("", (True, *[False] * 4), (False,), run)


def _located(opcode: str, elements: Any) -> _Found:
    positions = catalog.operator(opcode).kernel(ArrayValue(elements), 0, True).array
    return np.take_along_axis(elements, positions, 0), positions


def _in_block(rows: range, opcode: str, block: ArrayValue) -> _Found:
    best, positions = _located(opcode, block.array)
    return best, positions + rows.start


def _better(opcode: str, earlier: _Found, later: _Found) -> _Found:
    """Merges two candidates with the operator itself, so ties and NaN behave as in memory."""
    best, is_later = _located(opcode, np.concatenate([earlier[0], later[0]]))
    return best, np.where(is_later, later[1], earlier[1])


@offers(Role.LOCATE)
def locate(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, array: Blocked, *_: Value) -> list[Value]:
        calls, found = block_calls(_in_block, operation.opcode, array), list[_Found]()
        size = operation.results[0].bytes + array.info.bytes / array.shape[0]
        wave = max(1, int(job.store.capacity.block_bytes / size))
        for first in range(0, len(calls), wave):
            found += run_each(job.store, calls[first : first + wave], GATHER)
            found = [reduce(partial(_better, operation.opcode), found)]
        return _as_result(job, found[0][1])

    if operation.operands[1].value == 0:
        yield Strategy(
            "", (True, False, False), (False,), run, scratch=4 * operation.results[0].bytes
        )
