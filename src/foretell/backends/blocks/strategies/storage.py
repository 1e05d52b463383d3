"""Strategies that only change where a matrix is stored."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.transposes import transposed
from foretell.blocked.matrix import Blocked
from foretell.ir.info import Kind


def checkpointed(matrix: Blocked) -> Blocked:
    if (source := matrix.transpose_of) is not None:
        kept = checkpointed(source)
        return matrix if kept is source else transposed(kept)
    room = matrix.store.capacity.cache_bytes
    return matrix if matrix.is_cheap and matrix.info.bytes > room else matrix.kept()


@offers("<reblock>", "<checkpoint>")
@offers("<reblock>", "<checkpoint>", on=Kind.ARRAY)
@offers("<reblock>", "<checkpoint>", on=Kind.FRAME)
def keeping(operation: Operation) -> Iterator[Strategy]:
    def run(_: Job, matrix: Blocked) -> list[Blocked]:
        return [checkpointed(matrix)]

    yield Strategy(
        "", (True,), (True,), run, work=0, by_columns=(0, 1) * bool(operation.deferred_transposes)
    )
