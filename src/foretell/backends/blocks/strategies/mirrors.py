"""Transposes, and operators that can work on the source of a deferred transpose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import (
    ANY_OPERATOR,
    Job,
    Operation,
    Strategy,
    offers,
    strategies,
)
from foretell.backends.blocks.strategies.tasks import rearranged
from foretell.backends.blocks.strategies.transposes import swapped_info, transposed
from foretell.blocked.matrix import Blocked
from foretell.ir.info import Info, Kind, array_info
from foretell.ops.core import keys
from foretell.ops.core.family import axes_in, dims_of
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.roles import Role
from foretell.ops.values import ArrayValue, Value


def _same(_: Job, matrix: Blocked, *__: Value) -> list[Value]:
    return [matrix]


@offers("t")
def transpose(operation: Operation) -> Iterator[Strategy]:
    plain = Strategy("", (True,), (True,), _same, defers=True, is_cheap=True)
    yield plain._replace(by_columns=(0,) if operation.deferred_transposes else (1,), work=0)


def is_deferred(operation: Operation) -> bool:
    """Whether the result on blocks is a deferred transpose, given an operand that is not."""
    if operation.role is Role.TRANSPOSE:
        order = axes_in(operation.operands[1].value)
        return order == (1, 0, *range(2, len(order)))
    if operation.role is Role.VIEW:
        pattern = operation.operands[1].value.rstrip(keys.WHOLE_AXIS + keys.GAP)
        return bool(pattern == keys.NEW_AXIS and operation.operands[0].dims)
    return operation.opcode == "t"


def _permuted(block: ArrayValue, order: Sequence[int]) -> ArrayValue:
    return ArrayValue(block.array.transpose(order))


def _within_rows(array: Blocked, order: Sequence[int]) -> Blocked:
    info = array_info([array.shape[at] for at in order], array.info.dtype)
    return rearranged(array, info, _permuted, order)


@offers(Role.TRANSPOSE)
def transpose_array(operation: Operation) -> Iterator[Strategy]:
    order = axes_in(operation.operands[1].value)

    def run(_: Job, array: Blocked, __: str) -> list[Value]:
        """Moves the new first axis to the second place, and then swaps the first two axes."""
        rest = [at for at in order[1:] if at]
        deferred = transposed(_within_rows(array, [0, order[0], *rest]))
        return [_within_rows(deferred, [[order[0], 0, *rest].index(at) for at in order])]

    if is_deferred(operation):
        by_columns = (0,) if operation.deferred_transposes else (2,)
        yield Strategy("", (True, False), (True,), _same, True, 0, True, by_columns=by_columns)
    elif order and order[0]:
        yield Strategy("", (True, False), (True,), run, True, shuffled=operation.operands[0].bytes)


def _with_second_axis(block: ArrayValue) -> ArrayValue:
    return ArrayValue(block.array[:, None])


@offers(Role.VIEW)
def as_one_row(operation: Operation) -> Iterator[Strategy]:
    """`x[None]`, which a product with a vector on its left needs."""

    def run(job: Job, array: Blocked, _: str) -> list[Value]:
        return [rearranged(array, swapped_info(job.operation.results[0]), _with_second_axis)]

    if is_deferred(operation):
        yield Strategy("", (True, False), (True,), run, True, 0, True, by_columns=(2,))


@offers("as.matrix", "compress", "decompress")
def identity(operation: Operation) -> Iterator[Strategy]:
    first, *others = operation.operands
    if first.is_matrix:
        split, both = (True, *[False] * len(others)), (0, len(operation.operands))
        by_columns = both if 0 in operation.deferred_transposes else ()
        yield Strategy("", split, (True,), _same, True, 0, is_cheap=True, by_columns=by_columns)


def _flipped(infos: Sequence[Info]) -> list[Info]:
    return [swapped_info(x) if _has_two_axes(x) else x for x in infos]


def _has_two_axes(value: Info) -> bool:
    return value.is_matrix or len(value.dims or ()) > 1


def _goes_by_elements(operation: Operation) -> bool:
    """Whether it gives the transposed result for transposed operands."""
    if operation.role not in (Role.ELEMENTWISE, Role.CAST, Role.SAME):
        return isinstance(catalog.operator(operation.opcode).fusion, Elementwise)
    return len({len(dims_of(x)) for x in operation.operands if x.is_array} - {0}) == 1


def _run_as(mirror: Operation, strategy: Strategy, job: Job, *operands: Value) -> Sequence[Value]:
    return strategy.run(job._replace(operation=mirror), *operands)


@offers(ANY_OPERATOR)
@offers(ANY_OPERATOR, on=Kind.ARRAY)
def mirrored(operation: Operation) -> Iterator[Strategy]:
    if not operation.deferred_transposes or operation.cplan is not None:
        return
    operator = catalog.operator(operation.opcode)
    opcode = operator.name if _goes_by_elements(operation) else operator.mirror
    if opcode is None:
        return
    mirror = Operation(opcode, _flipped(operation.operands), _flipped(operation.results))
    values = (*operation.operands, *operation.results)
    matrices = tuple(at for at, x in enumerate(values) if _has_two_axes(x))
    for strategy in strategies(mirror):
        run = partial(_run_as, mirror, strategy)
        yield strategy._replace(name="by-columns", run=run, by_columns=matrices)
