"""What a transport offers: somewhere to run tasks, and to keep their results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from foretell.blocked.thunks import Thunk
from foretell.ir.info import DTYPE_BYTES, ELEMENT_BYTES
from foretell.ops.values import Matrix, Value, is_array, is_frame, is_sparse

KEEP = "<keep>"
GATHER = "<gather>"

BLOCKS_IN_A_TASK = 8
"""A task has room for so many of the usual size: operands, results, scratch and stray copies."""
COPIES_OF_AN_ARRIVING_BLOCK = 3
LIGHT_BYTES = 2**17
"""So much takes less time to move between workers than a task takes to schedule."""


class Piece(NamedTuple):
    """A block that was kept. The store lets it go once nothing refers to the handle."""

    handle: Any
    shape: tuple[int, ...]
    sparse_entries: int | None
    """None if it is dense."""
    frame_bytes: int | None = None
    """None unless it is a frame."""
    dtype: str = ""
    """Of an array."""

    @property
    def is_dense(self) -> bool:
        return self.sparse_entries is None and self.frame_bytes is None

    @property
    def stored_elements(self) -> int:
        return math.prod(self.shape) if self.sparse_entries is None else self.sparse_entries

    @property
    def bytes(self) -> int:
        """Roughly: a sparse one has an index for each element and each row."""
        if self.frame_bytes is not None:
            return self.frame_bytes
        indices = 0 if self.sparse_entries is None else self.sparse_entries + self.shape[0]
        return DTYPE_BYTES.get(self.dtype, ELEMENT_BYTES) * (self.stored_elements + indices)

    @staticmethod
    def of(handle: Any, block: Value) -> Piece:
        shape = tuple(map(int, block.shape))
        if is_array(block):
            return Piece(handle, shape, None, dtype=block.dtype)
        if is_frame(block):
            return Piece(handle, shape, None, block.nbytes)
        return Piece(handle, shape, int(block.nnz) if is_sparse(block) else None)


class Capacity(NamedTuple):
    task_bytes: float
    """The most that one task may hold."""
    block_bytes: float
    block_rows: int | None = None
    """The user's own choice, which overrides `block_bytes`."""
    slots: int = 1
    """Tasks that run at once."""
    cache_bytes: float = 0.0
    """Kept blocks beyond this lie on disk."""
    workers: int = 1
    """The processes that share the slots and the cache."""
    worker_bytes: float = 0.0
    """The limit of each, if they are remote."""
    batch: int = 1
    """Blocks that the driver may take at a time."""

    def rows_in_a_block(self, rows: int, row_bytes: float) -> int:
        """So that each slot gets as many blocks."""
        fitting = max(1, int(self.block_bytes / max(row_bytes, 1.0)))
        rounds = max(1, -(-rows // (fitting * self.slots)))
        return self.block_rows or max(1, -(-rows // (rounds * self.slots)))


class Store(Protocol):
    @property
    def capacity(self) -> Capacity: ...

    @property
    def is_remote(self) -> bool:
        """Its tasks run in other processes."""

    def run(self, tasks: Sequence[Thunk], outputs: Sequence[str]) -> list[Any]:
        """Each task gives a tuple with an entry for each output, and this a result for each.

        For KEEP that is a list of Pieces, and for GATHER a list of the values. Any other output
        names the operator that combines the tasks' values, in their order, into one.
        The first task to fail has its error raised.
        """

    def fetch(self, tasks: Sequence[Thunk]) -> list[Matrix]:
        """As GATHER, for tasks that compute nothing: each picks elements of kept blocks."""
