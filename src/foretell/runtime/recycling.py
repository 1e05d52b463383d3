"""Decides when a run keeps the memory of large dead arrays, to reuse it for its next results."""

from __future__ import annotations

from foretell import catalog
from foretell.ops.operator import Effect
from foretell.ops.roles import Role
from foretell.runtime.backend import Allocator, Resources
from foretell.runtime.instructions import Instruction

FEWEST_BYTES_RECYCLED = 2**25
"""The C library reuses smaller blocks by itself, and for any size."""


class Recycler:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._allocator: Allocator | None = None
        self._seen: set[int] | None = None
        """The ids of the large steps that have run; None outside a run."""

    def begin(self) -> None:
        self._allocator, self._seen = None, set()

    def before(self, instruction: Instruction) -> None:
        """Called before a step that needs much memory. Recycling starts when one runs again."""
        if (seen := self._seen) is None:
            return
        if not _allocates_through_numpy(instruction):
            self.release()
        elif all(x.info.bytes < FEWEST_BYTES_RECYCLED for x in instruction.results):
            return
        elif instruction.id not in seen:
            seen.add(instruction.id)
        elif allocator := self._allocator or self._resources.allocator():
            self._allocator = allocator
            allocator.start()

    def release(self) -> None:
        if self._allocator is not None:
            self._allocator.release()

    def end(self) -> None:
        if self._allocator is not None:
            self._allocator.stop()
        self._seen = None


def _allocates_through_numpy(instruction: Instruction) -> bool:
    """LAPACK, Arrow, SciPy's sparse routines and the FFT allocate by other means, so they cannot
    use recycled memory."""
    if any(x.info.is_frame or x.info.sparse for x in (*instruction.operands, *instruction.results)):
        return False
    if instruction.fusion is not None:
        return True
    operator = catalog.operator(instruction.opcode)
    if operator.fusion is not None:
        return True
    return not (
        operator.calls_blas
        or operator.role is Role.ALONG_AXES
        or operator.effect is not Effect.NONE
    )
