"""Models the memory that a tensor really takes, from glibc's allocator or from CUDA's."""

from __future__ import annotations

_LARGEST_IN_THE_HEAP = 2**25
"""glibc maps each larger block separately, and unmaps the block when it is freed."""
_SHARE_LOST_IN_HOLES, _LARGEST_HOLES = 0.35, 3
"""The loss to fragmentation: a share of the short-lived blocks, plus multiples of the largest freed
block. An aligned block does not fit the hole left by a block of the same size."""
_SHARE_MAPPED_AGAIN = 0.15
"""The share of a block that needs new pages, since glibc keeps releasing the heap's free end."""
_LEAST_MAPPED_AGAIN = 2**20

_CARD_GRAIN, _SEGMENT_GRAIN, _LEAST_SEGMENT, _LARGEST_REST = 2**9, 2**21, 10 * 2**20, 2**20
CONTEXT_BYTES = 6e8
"""The GPU memory of CUDA itself, with the kernels and workspaces of cuBLAS and cuDNN."""


class Heap:
    """Models the memory of freed tensors that glibc keeps resident."""

    def __init__(self) -> None:
        self._live = self._high = self._swing = self._size = self._largest_freed = 0.0

    @property
    def idle_bytes(self) -> float:
        return self._size - self._live

    @staticmethod
    def holds(size: float) -> bool:
        return size < _LARGEST_IN_THE_HEAP

    def new_bytes(self, size: float) -> float:
        """Returns the bytes of new pages that such a block needs, once the heap has stopped
        growing."""
        if not self.holds(size):
            return size
        return size * _SHARE_MAPPED_AGAIN * (size >= _LEAST_MAPPED_AGAIN)

    def take(self, size: float) -> float:
        """Allocates a block, and returns the bytes of new pages."""
        before = self._size
        if self.holds(size):
            self._live += size
            self.make_room(0.0)
        return max(min(self._size - before, size), self.new_bytes(size))

    def make_room(self, size: float) -> None:
        """Grows the heap to hold `size` bytes beside the live blocks."""
        self._high = max(self._high, self._live + size)
        holes = _SHARE_LOST_IN_HOLES * self._swing + _LARGEST_HOLES * self._largest_freed
        self._size = max(self._size, self._live + size + holes)

    def give_back(self, size: float) -> None:
        if self.holds(size):
            self._live -= size
            self._swing = max(self._swing, self._high - self._live)
            self._largest_freed = max(self._largest_freed, size)


def bytes_on_card(size: float) -> float:
    """Rounds a block up as PyTorch's caching allocator does, which never splits off a small
    remainder."""
    size += -size % _CARD_GRAIN
    rest = -size % _SEGMENT_GRAIN
    return size + rest * (size >= _LEAST_SEGMENT and rest <= _LARGEST_REST)
