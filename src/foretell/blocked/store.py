"""The interface of a store, which runs tasks and keeps their results as blocks."""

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
"""A task has room for this many typical blocks: operands, results, scratch and stray copies."""
COPIES_OF_AN_ARRIVING_BLOCK = 3
LIGHT_BYTES = 2**17
"""Moving this many bytes between workers takes less time than scheduling a task."""


class Piece(NamedTuple):
    """A stored block. The store frees it once nothing refers to the handle."""

    handle: Any
    shape: tuple[int, ...]
    sparse_entries: int | None
    """The number of stored entries, or None if the block is dense."""
    frame_bytes: int | None = None
    """None unless it is a frame."""
    dtype: str = ""
    """Empty unless the block is an array."""

    @property
    def is_dense(self) -> bool:
        return self.sparse_entries is None and self.frame_bytes is None

    @property
    def stored_elements(self) -> int:
        return math.prod(self.shape) if self.sparse_entries is None else self.sparse_entries

    @property
    def bytes(self) -> int:
        """The approximate size. A sparse block has an index for each entry and each row."""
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
    """The most memory that one task may hold."""
    block_bytes: float
    block_rows: int | None = None
    """The user's own choice, which overrides `block_bytes`."""
    slots: int = 1
    """The number of tasks that run at once."""
    cache_bytes: float = 0.0
    """The memory for stored blocks. The rest go to disk."""
    workers: int = 1
    """The number of processes that share the slots and the cache."""
    worker_bytes: float = 0.0
    """The memory limit of each remote worker."""
    batch: int = 1
    """The number of blocks that the driver may fetch at a time."""

    def rows_in_a_block(self, rows: int, row_bytes: float) -> int:
        """The height of a block, chosen so that all slots get equally many blocks."""
        fitting = max(1, int(self.block_bytes / max(row_bytes, 1.0)))
        rounds = max(1, -(-rows // (fitting * self.slots)))
        return self.block_rows or max(1, -(-rows // (rounds * self.slots)))


class Store(Protocol):
    @property
    def capacity(self) -> Capacity: ...

    @property
    def is_remote(self) -> bool:
        """Whether its tasks run in other processes."""

    def run(self, tasks: Sequence[Thunk], outputs: Sequence[str]) -> list[Any]:
        """Runs tasks that each give one value per output, and returns one result per output.

        For KEEP that is a list of Pieces, and for GATHER a list of the values. Any other output
        names the operator that combines the tasks' values, in their order, into one. The first task
        to fail has its error raised.
        """

    def fetch(self, tasks: Sequence[Thunk]) -> list[Matrix]:
        """Like `run` with GATHER, for tasks that only select elements of stored blocks."""
