"""Tracks the memory that the real run would hold: real objects, plus the size of fake arrays."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any
from weakref import WeakSet

from foretell.forecast.external import LiveArray, Place, Result
from foretell.frontends.scripts.dry_run.accounts.ledger import Ledger
from foretell.frontends.scripts.dry_run.accounts.process import Process

FEWEST_BYTES_LISTED = 10**5
_MOST_POINTS = 2000
_LEAST_GROWTH_TRIMMED = 2**20
LEAST_GROWTH_LISTED = 1.005
"""The arrays at the peak are listed again only after the peak has grown by this factor."""
_SECONDS_FOR_A_REAL_PEAK = 2e-4
"""In less time than this, the script cannot touch enough new memory to matter."""


class Label:
    """The name of a buffer. The name may be found after the peak, and outlives the buffer."""

    name: str | None = None


class Buffer:
    """The memory of a fake array and its views, which is freed with the last of them."""

    __slots__ = (
        "__weakref__", "_memory", "copies", "elements", "entry", "holds", "is_mapped", "label",
        "place", "result", "touched",
    )  # fmt: skip

    def __init__(self, memory: Memory, result: Result, touched: float, place: Place | None) -> None:
        self._memory, self.result, self.place = memory, result, place
        self.label, self.touched = Label(), 0.0
        """`touched` is the bytes written so far. Pages that were never written take no memory."""
        self.elements: Any = None
        self.entry: int | None = None
        """The ledger's entry for the operation that last wrote the buffer."""
        self.holds: Sequence[object] = ()
        self.is_mapped = False
        """Whether the buffer maps a file, so that reading a page makes the page resident."""
        self.copies = 1
        """The number of arrays that the buffer represents, if skipped iterations would have made
        them."""
        self.touch(touched)

    def touch(self, size: float) -> None:
        size = min(size, self.result.bytes - self.touched)
        self.touched += size
        self._memory.fake_bytes += size

    def __del__(self) -> None:
        self._memory.fake_bytes -= self.touched


class Memory:
    def __init__(
        self,
        process: Process,
        ledger: Ledger,
        overhead_bytes: float,
        name_arrays: Callable[[Memory], list[LiveArray]],
    ) -> None:
        self.process, self._ledger, self._name_arrays = process, ledger, name_arrays
        self.overhead_bytes = overhead_bytes
        """The part of the resident size that belongs to foretell."""
        self.fake_bytes = 0.0
        self.kept_bytes = self.compiler_bytes = 0.0
        """Buffers that BLAS would keep, and the compiler that `jit` would load."""
        self.buffers: WeakSet[Buffer] = WeakSet()
        self.padded_containers: dict[int, tuple[Any, Buffer]] = {}
        """Containers that were filled for skipped iterations, each with a buffer for those
        items."""
        self.made_at: dict[int, Place] = {}
        """The line that made each real array or table, by the object's id."""
        self.peak, self.peak_place = 0.0, ledger.statement.place
        self._at_peak: list[tuple[Label | None, LiveArray]] = []
        self._unnamed_in: int | None = None
        """The statement of the peak, until its result has been assigned to a variable."""
        self.first_used: defaultdict[int, float] = defaultdict(float)
        """The bytes by which each statement raised the peak through fake arrays."""
        self.line_peaks: dict[Place, float] = {}
        self.is_muted = False
        self.parallel_tasks = 1, 0.0
        """The number of a pool's tasks that would run at once, and the bytes held before this
        task."""
        self.curve: list[tuple[float, float]] = []
        self._listed_peak = self._resident = self._looked_at = 0.0

    def new_buffer(self, result: Result, touched: float | None = None) -> Buffer:
        touched = result.bytes if touched is None else touched
        self.buffers.add(buffer := Buffer(self, result, touched, self._ledger.statement.place))
        return buffer

    def before_bookkeeping(self, operation: str | None) -> None:
        self._resident = self.process.resident()
        if self._unnamed_in not in (None, self._ledger.current):
            self.name_arrays()
        if perf_counter() - self._looked_at > _SECONDS_FOR_A_REAL_PEAK:
            self.observe(self.process.take_peak() - self._resident, operation)

    def after_bookkeeping(self, *, was_long: bool) -> None:
        growth = self.process.resident() - self._resident
        if growth > _LEAST_GROWTH_TRIMMED:  # or foretell's freed pages would pass for the script's
            self.process.trim()
            growth = max(self.process.resident() - self._resident, 0.0)
        self.overhead_bytes += growth
        if was_long:
            self.process.take_peak()
        self._looked_at = perf_counter()

    def count_as_the_scripts(self, size: float) -> None:
        """Counts as the script's the memory that a library loaded during a run on sample inputs."""
        self._resident += size

    def release_freed_pages(self) -> None:
        """Returns to the system what the script has freed. Call this during bookkeeping, before
        any other trimming, which would count those pages as foretell's savings."""
        before = self.process.resident()
        self.process.trim()
        self._resident -= before - self.process.resident()

    def held(self) -> float:
        """Returns the bytes that the real run would hold now. Call this during bookkeeping."""
        loaded = self.kept_bytes + self.compiler_bytes
        return self._resident - self.overhead_bytes + self.fake_bytes + loaded

    def observe(
        self, scratch: float = 0.0, operation: str | None = None, entry: int | None = None
    ) -> None:
        """Updates the peak, during bookkeeping. `operation` holds `scratch` bytes for a moment. Any
        growth is charged to the ledger's `entry`, or else to the current statement."""
        self._drop_unused_padding()
        if self.is_muted:
            return
        entry = self._ledger.current if entry is None else entry
        place = self._ledger.entries[entry].statement.place
        total = self.held() + max(scratch, 0.0)
        total += (self.parallel_tasks[0] - 1) * max(total - self.parallel_tasks[1], 0.0)
        self.line_peaks[place] = max(self.line_peaks.get(place, 0.0), total)
        self._add_point(total)
        if total > self._listed_peak * LEAST_GROWTH_LISTED:
            self._listed_peak, self.peak_place = total, place
            name = f"scratch space of {operation}" if operation else None
            others = self._name_arrays(self)
            others += [LiveArray(name, None, "", scratch, place)] * (scratch > total / 100)
            self._at_peak, self._unnamed_in = [(None, x) for x in others], self._ledger.current
            self._at_peak += [
                (
                    x.label,
                    LiveArray(None, x.result.shape, x.result.dtype, x.touched, x.place, x.copies),
                )
                for x in self.buffers
            ]
        if (new := total - max(self.peak, self._resident - self.overhead_bytes)) > 0:
            self.first_used[entry] += new
        self.peak = max(self.peak, total)

    def name_arrays(self) -> None:
        self._unnamed_in = None
        self._name_arrays(self)

    def arrays_at_peak(self) -> list[LiveArray]:
        """Lists the arrays at the peak, and merges similar items of one list into a single
        entry."""
        alike: defaultdict[LiveArray, list[LiveArray]] = defaultdict(list)
        for label, array in self._at_peak:
            array = array._replace(name=label.name) if label else array
            in_list = without_position(array.name)
            alike[array._replace(name=in_list, bytes=0, copies=1)].append(array)
        joined = [x[0] for x in alike.values() if len(x) == 1]
        joined += [
            kind._replace(bytes=sum(x.bytes for x in group), copies=sum(x.copies for x in group))
            for kind, group in alike.items()
            if len(group) > 1
        ]
        return sorted((x for x in joined if x.bytes >= FEWEST_BYTES_LISTED), key=_by_size_and_place)

    def _drop_unused_padding(self) -> None:
        for key in [*self.padded_containers]:
            # The entry and the call each hold one reference.
            if (
                sys.getrefcount(self.padded_containers[key][0]) <= 2
                or not self.padded_containers[key][0]
            ):
                del self.padded_containers[key]

    def _add_point(self, size: float) -> None:
        curve = self.curve
        if curve and abs(size - curve[-1][1]) < size / 200:
            return
        curve.append((max(sum(self._ledger.seconds), curve[-1][0] if curve else 0.0), size))
        if len(curve) == _MOST_POINTS:
            fours = (curve[at : at + 4] for at in range(0, _MOST_POINTS, 4))
            extremes = ({pick(x, key=lambda y: y[1]) for pick in (min, max)} for x in fours)
            curve[:] = [point for pair in extremes for point in sorted(pair)]


def without_position(name: str | None) -> str | None:
    """Turns `frames[3]` into `frames[...]`, so that the items of a list share one name."""
    return name and re.sub(r"\[\d+\]$", "[...]", name)


def _by_size_and_place(array: LiveArray) -> tuple[Any, ...]:
    return -array.bytes, array.place or Place("", 0), array.name or ""
