"""Products of two-dimensional arrays that are not split by the rows of the left one."""

from __future__ import annotations

from collections.abc import Iterator

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import applied, block_calls, rows_of, run_each
from foretell.backends.blocks.strategies.transposes import swapped, swapped_info
from foretell.blocked.matrix import Blocked
from foretell.blocked.thunks import Shared, Thunk
from foretell.ops.core.elementwise import UFUNCS
from foretell.ops.core.family import dims_of
from foretell.ops.roles import Role
from foretell.ops.values import Value


def _share(_: range, opcode: str, columns: Value, rows: Value | None) -> Value:
    return catalog.operator(opcode).kernel(swapped(columns), columns if rows is None else rows)


def _summed(job: Job, columns: Blocked, rows: Blocked) -> list[Value]:
    """`x.T @ y`. A block is read once if both are the same, which BLAS can then see."""
    calls = block_calls(_share, job.operation.opcode, columns, None if rows is columns else rows)
    return [run_each(job.store, calls, UFUNCS["add"].name, job.operation.results[0].bytes)]


def _by_right_columns(job: Job, small: Value, columns: Blocked) -> list[Value]:
    shared = Shared(swapped(small))

    def rows(start: int, stop: int) -> Thunk:
        return applied(job.operation.opcode, rows_of(columns, range(start, stop)), shared)

    return [Blocked(job.store, swapped_info(job.operation.results[0]), rows, sources=[columns])]


@offers(Role.MATMUL)
def multiply(operation: Operation) -> Iterator[Strategy]:
    if len(dims_of(operation.results[0])) == 2:
        yield Strategy("cpmm", (True, True), (False,), _summed, by_columns=(0,))
        yield Strategy(
            "mapmm-left", (False, True), (True,), _by_right_columns, True, by_columns=(1, 2)
        )
