"""Runs a reader's tasks so that they report the same errors as one pass through the file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

from foretell.blocked.matrix import Blocked
from foretell.blocked.store import GATHER, KEEP, Piece, Store
from foretell.blocked.thunks import Call, Stored, Thunk, one_result
from foretell.errors import ScriptError
from foretell.io.matrices import count_non_zeros
from foretell.io.source import Source
from foretell.ops.storage import dense, prefers_sparse
from foretell.ops.values import Matrix
from foretell.support.lazy import np, sp

Item = TypeVar("Item")

_TASKS_IF_FORCED = 6


def run_in_order(store: Store, tasks: Sequence[Call]) -> tuple[list[Piece], list[Any]]:
    """Each task gives a block to store and a note to return. The earliest task's error is
    raised."""
    if not tasks:
        return [], []
    if store.is_remote:
        tasks = [Call(_error_as_note, x.function, *x.arguments) for x in tasks]
    pieces, notes = store.run(tasks, [KEEP, GATHER])
    for note in notes:
        if isinstance(note, ScriptError):
            raise note
    return pieces, notes


def _error_as_note(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except ScriptError as error:
        return np.zeros((0, 0)), ScriptError(error.message)


def gathered(store: Store, tasks: Sequence[Thunk]) -> list[Any]:
    return store.run([Call(one_result, x) for x in tasks], [GATHER])[0] if tasks else []


def whole(piece: Piece) -> Stored:
    return Stored(piece.handle, slice(0, piece.shape[0]))


def matrix_of(store: Store, pieces: Sequence[Piece], cols: int) -> Blocked | Matrix:
    rows = sum(x.shape[0] for x in pieces)
    return Blocked.of_pieces(store, pieces) if rows and cols else np.zeros((rows, cols))


def stored_as_part(block: Matrix, all_rows: int) -> Matrix:
    """The block in the format (dense or CSR) that suits a matrix of `all_rows` such rows."""
    nnz = count_non_zeros(block) * all_rows / max(1, block.shape[0])
    return sp.csr_array(block) if prefers_sparse(all_rows, block.shape[1], nnz) else dense(block)


def non_zeros_of(matrix: Blocked) -> int:
    tasks = [Call(count_non_zeros, matrix.rows(x.start, x.stop)) for x in matrix.ranges()]
    return sum(gathered(matrix.store, tasks))


def task_bytes(store: Store, total_bytes: float) -> float:
    """The bytes for one task. If the user asks for blocks, even a small file is split."""
    capacity = store.capacity
    fewest = max(capacity.slots, _TASKS_IF_FORCED if capacity.block_rows else 1)
    return min(capacity.block_bytes, total_bytes / fewest + 1)


def task_source(source: Source, store: Store) -> Source:
    """The source to give a task. On a worker it gets one thread, as the others run other tasks."""
    return source.for_tasks(1 if store.is_remote else source.threads)


def runs(weights: Iterable[float], most: float) -> Iterator[slice]:
    """Splits a sequence into runs that weigh at most `most`. A heavier item is a run by itself."""
    start, stop, total = 0, 0, 0.0
    for weight in weights:
        if stop > start and total + weight > most:
            yield slice(start, stop)
            start, total = stop, 0.0
        stop, total = stop + 1, total + weight
    if stop > start:
        yield slice(start, stop)


class Resumable(Generic[Item]):
    """Items that can only be read from the start, as from gzip.

    In one process, each task continues where the last one stopped. A worker starts from the
    beginning.
    """

    def __init__(self, produce: Callable[..., Iterator[Item]], *arguments: Any) -> None:
        self._call = (produce, *arguments)
        self._parked: dict[int, Iterator[Item]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Resumable, self._call

    def items(self, start: int, stop: int, *, is_last: bool = False) -> Iterator[Item]:
        produce, *arguments = self._call
        rest = self._parked.pop(start, None) or islice(produce(*arguments), start, None)
        yield from rest if is_last else islice(rest, stop - start)
        if not is_last:
            self._parked[stop] = rest
