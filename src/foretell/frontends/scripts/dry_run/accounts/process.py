"""Measures this process's resident memory, and the CPU time that the process gets."""

from __future__ import annotations

import ctypes
import mmap
import os
import resource
from contextlib import suppress
from time import perf_counter

from foretell.runtime.resources import resident_bytes
from foretell.support.lazy import cached_property

_RESET_PEAK = b"5"
_STATUS_BYTES = 4096
_PAGES_TIMED = 128
_SHARE_SPARED_BY_HUGE_PAGES = 0.8


class Process:
    """Create this before entering the sandbox, which forbids opening /proc for writing."""

    def __init__(self) -> None:
        self.descriptors: list[int] = []
        self._page = os.sysconf("SC_PAGE_SIZE")
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        with suppress(OSError):
            reset = os.open("/proc/self/clear_refs", os.O_WRONLY)
            sizes = [os.open(f"/proc/self/{name}", os.O_RDONLY) for name in ("statm", "status")]
            self.descriptors = [reset, *sizes]

    def resident(self) -> float:
        if not self.descriptors:
            return resident_bytes()
        return int(os.pread(self.descriptors[1], 128, 0).split()[1]) * self._page

    def take_peak(self) -> float:
        """Returns the largest resident size since the last call, and resets that figure."""
        if not self.descriptors:
            return resident_bytes()
        status = os.pread(self.descriptors[2], _STATUS_BYTES, 0)
        os.write(self.descriptors[0], _RESET_PEAK)
        return 1024.0 * int(status.partition(b"VmHWM:")[2].split(None, 1)[0])

    def seconds_waited(self) -> float:
        """Returns how long this thread has waited for a CPU that other programs were using."""
        with suppress(OSError), open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
            return int(file.read().split()[1]) / 1e9
        return 0.0

    def clock(self) -> float:
        """A clock in seconds that stops while this thread waits for a CPU."""
        return perf_counter() - self.seconds_waited()

    def seconds_in_faults(self) -> float:
        """Returns the time spent in page faults so far, beyond what huge pages would have cost."""
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt * self._seconds_for_a_fault

    @cached_property
    def _seconds_for_a_fault(self) -> float:
        times = []
        for _ in range(3):
            with mmap.mmap(-1, _PAGES_TIMED * self._page, mmap.MAP_PRIVATE) as pages:
                start = perf_counter()
                pages[:: self._page] = bytes(_PAGES_TIMED)
                times.append(perf_counter() - start)
        return min(times) / _PAGES_TIMED * _SHARE_SPARED_BY_HUGE_PAGES

    def trim(self) -> None:
        """Returns the allocator's free pages to the system."""
        if self._trim is not None:
            self._trim(0)
