"""A model of a process's resident memory, as matrices are allocated and freed."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.ir.info import UNKNOWN, Info
from foretell.ir.spans import Span
from foretell.ops.work import Library

_SMALLEST_MAPPED_BYTES = 2**17
_NOTABLE_RISE = 1.02


class Buffer:
    """Memory that one or more values share."""

    def __init__(
        self, size: float, resident: float, info: Info = UNKNOWN, span: Span | None = None
    ) -> None:
        self.size, self.info, self.span = size, info, span
        self.name = ""
        self.resident = resident
        """Zeros take no memory until they are written."""
        self.references = 0
        self.serial = 0
        """Its position in the order in which buffers were first held."""
        self.is_recycled = False
        self.is_viewed = False
        """Whether a value of another size is a view of it."""
        self.is_lent = False
        """Whether it is part of the caller's memory, which is counted separately."""


class Peak(NamedTuple):
    span: Span | None
    held: list[tuple[Buffer, float]]
    scratch: float


class Heap:
    """Behaves like glibc: a large block goes back to the system when it is freed. Once one of
    medium size has been freed, blocks up to that size come from a pool, which is slow to shrink."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._largest_recycled: float = _SMALLEST_MAPPED_BYTES
        self._pools: dict[str, float] = {}
        self.in_use = 0.0
        self.next_serial = 1
        self.idle = 0.0
        self.fixed = 0.0
        """The bytes of loaded libraries and of their own buffers."""
        self.loaded: set[Library] = set()
        self.peak = 0.0
        self.peak_in_use = 0.0
        self.peak_with_holes = 0.0
        """The peak if the allocator's pool never shrinks."""
        self.peak_span: Span | None = None
        """Where memory last rose notably on its way to the peak."""
        self.at_peak: list[tuple[Buffer, float]] = []
        """Copies of the buffers that are held at the peak, each with its resident bytes."""
        self.scratch_at_peak = 0.0
        self._held: dict[Buffer, None] = {}
        self._at_peak_span = 0.0
        self._medium = self._most_medium = 0.0

    def _is_medium(self, size: float) -> bool:
        return size <= self._machine.recycled_bytes

    def load(self, libraries: Iterable[Library]) -> None:
        for library in set(libraries) - self.loaded:
            self.loaded.add(library)
            self.fixed += self._machine.startup(library).bytes

    def keep(self, pool: str, size: float) -> None:
        """A library's pool grows to the most that was ever asked of it."""
        grown = max(0.0, size - self._pools.get(pool, 0.0))
        self._pools[pool] = self._pools.get(pool, 0.0) + grown
        self.fixed += grown

    def hold(self, buffer: Buffer) -> None:
        buffer.references += 1
        if buffer.references == 1:
            self._held[buffer] = None
            buffer.serial = buffer.serial or self.next_serial
            self.next_serial += 1
            buffer.is_recycled = buffer.size <= self._largest_recycled
            self.in_use += buffer.resident
            self._medium += buffer.size * self._is_medium(buffer.size)
            self.idle = max(0.0, self.idle - buffer.resident * buffer.is_recycled)

    def release(self, buffer: Buffer) -> None:
        buffer.references -= 1
        if buffer.references:
            return
        del self._held[buffer]
        self.in_use -= buffer.resident
        self._medium -= buffer.size * self._is_medium(buffer.size)
        if buffer.is_recycled:
            self.idle = min(self.idle + buffer.resident, 2 * self._largest_recycled)
        elif buffer.size <= self._machine.recycled_bytes:
            self._largest_recycled = max(self._largest_recycled, buffer.size)

    def touch(self, buffer: Buffer) -> None:
        if not buffer.is_lent:
            self.in_use += buffer.size - buffer.resident
            buffer.resident = buffer.size

    def share_out(self, one: Peak, since: int, workers: int) -> None:
        """Describes the peak of several workers from that of one. Each has its own copy of the
        buffers from the serial number `since` on."""
        self.peak_span, self.scratch_at_peak = one.span, one.scratch * workers
        self.at_peak = [x for x in one.held for _ in range(workers if x[0].serial >= since else 1)]

    def described_peak(self) -> Peak:
        return Peak(self.peak_span, self.at_peak, self.scratch_at_peak)

    def reach(self, scratch: float, span: Span) -> float:
        """Records a possible peak, and gives the resident bytes. Scratch space is mostly small
        blocks, which can reuse freed memory."""
        extra = (
            max(scratch, self.idle)
            if scratch <= 2 * self._largest_recycled
            else scratch + self.idle
        )
        if self.in_use + scratch > self.peak_in_use:
            self.peak_in_use = self.in_use + scratch
            if self.peak_in_use > _NOTABLE_RISE * self._at_peak_span:
                self._at_peak_span, self.peak_span = self.peak_in_use, span
                self.at_peak = [(copy(x), x.resident) for x in self._held]
                self.scratch_at_peak = scratch
        self._most_medium = max(
            self._most_medium, self._medium + scratch * self._is_medium(scratch)
        )
        unused = self._most_medium - self._medium - scratch * self._is_medium(scratch)
        self.peak_with_holes = max(self.peak_with_holes, self.in_use + scratch + unused)
        resident = self.fixed + self.in_use + extra
        self.peak = max(self.peak, resident)
        return resident
