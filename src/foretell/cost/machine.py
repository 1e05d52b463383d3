"""The machine profile."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from foretell.cost.cluster import Cluster
from foretell.cost.gpu import Gpu
from foretell.ops.threads import MOST_THREADS
from foretell.ops.work import Library, Pace
from foretell.runtime.resources import usable_bytes

SHARE_OF_IDLE_MEMORY = 0.5
"""The share of a process's new pages that were idle. Other processes just freed the rest."""
_SHARE_CACHING_FILES = 0.7
_MOST_THREADS = {
    Pace.BLAS: 256,
    Pace.LAPACK: 32,
    Pace.PARSE: 8,
    Pace.FORMAT: 8,
    Pace.RANDOM: 64,
    Pace.FOURIER: 16,
    Pace.IRREGULAR_PIECES: MOST_THREADS,
    Pace.WINDOWS: MOST_THREADS,
}
_IN_STEPS = {
    "scalar_call_seconds": 0.025,
    "matrix_call_seconds": 1.0,
    "checked_call_seconds": 4.0,
    "kernel_call_seconds": 4.0,
    "planning_seconds": 60.0,
}
_ON_ONE_THREAD = {Pace.FOURIER: Pace.VECTOR, Pace.IRREGULAR_PIECES: Pace.IRREGULAR}


def overlapped(compute: float, memory: float) -> float:
    """Seconds for a kernel: prefetching hides about half of the shorter part behind the longer."""
    return max(compute, memory) + min(compute, memory) / 2


class Startup(NamedTuple):
    """What loading a part of the system costs, once."""

    seconds: float
    bytes: float


class Machine(NamedTuple):
    """The defaults are the built-in profile: a cloud machine with AVX2 and huge pages."""

    threads: int
    rates: Mapping[Pace, float] = {
        Pace.VECTOR: 2.5e9,
        Pace.FUNCTION: 5e9,
        Pace.BLAS: 3.6e10,
        Pace.LAPACK: 2.5e10,
        Pace.PANELS: 6e8,
        Pace.WINDOWS: 1.2e9,
        Pace.IRREGULAR: 4e8,
        Pace.PARSE: 1.2e7,
        Pace.FORMAT: 2.5e6,
        Pace.RANDOM: 8e8,
        Pace.READ: 3e9,
        Pace.WRITE: 6e8,
    }
    """`Work.flops` a second at each pace, on one thread."""
    fused_rate: float = 2.0e10
    """`Elementwise.flops` a second, on one thread."""
    cache_bytes: float = 16e6
    cache_bandwidth: float = 4e10
    thread_bandwidth: float = 1.7e10
    memory_bandwidth: float = 3e10
    """The most that all threads reach together."""
    fresh_page_bandwidth: float = 6e9
    idle_page_bandwidth: float = 1e12
    """For pages that no process has used lately. A virtual machine may have given them away."""
    recycled_bytes: float = 32e6
    """Smaller blocks come back from the allocator with their pages mapped."""
    scalar_call_seconds: float = 1e-7
    matrix_call_seconds: float = 2e-6
    checked_call_seconds: float = 2.5e-5
    kernel_call_seconds: float = 1e-5
    step_seconds: float = 2e-6
    """The time of one DML operator on a tiny matrix, with all its checks."""
    compile_seconds: float = 0.012
    """The time to compile the smallest kernel."""
    compile_seconds_per_flop: float = 2e-4
    planning_seconds: float = 2e-4
    """The time to parse and optimize, for each hop."""
    interpreter: Startup = Startup(0.09, 15e6)
    dense_library: Startup = Startup(0.11, 16e6)
    sparse_library: Startup = Startup(0.11, 10e6)
    file_library: Startup = Startup(0.11, 32e6)
    random_library: Startup = Startup(0.03, 7e6)
    function_library: Startup = Startup(0.08, 5e6)
    text_writer: Startup = Startup(0.25, 34e6)
    """Added to the file library's: for frames, Arrow loads pandas if that is installed."""
    kernel_compiler: Startup = Startup(0.09, 73e6)

    disk_bandwidth: float = 5e8
    """The rate for data that the system has not cached. It is not calibrated."""
    installed_memory: float | None = None
    """The RAM, whose unused part caches files. None for this machine's."""
    file_library_bytes: float = 0.0
    """The libraries that the current program may load for its files and frames."""
    cluster: Cluster | None = None
    gpu: Gpu | None = None
    memory: float | None = None
    """The budget in bytes; None for whatever this process may use."""
    origin: str = "built-in"
    """"built-in", "calibrated", or the name of the file that the profile came from."""

    def budget(self) -> float:
        return usable_bytes() if self.memory is None else self.memory

    def seconds_to_grow(self, size: float) -> float:
        """The time to raise a process's peak by `size`, beyond what fresh pages always cost."""
        slower = 1 / self.idle_page_bandwidth - 1 / self.fresh_page_bandwidth
        return SHARE_OF_IDLE_MEMORY * size * max(slower, 0.0)

    def file_cache(self) -> float:
        return _SHARE_CACHING_FILES * (self.installed_memory or usable_bytes())

    def shared_by(self, workers: int) -> Machine:
        """The machine as each of this many workers sees it."""
        bandwidth = self.memory_bandwidth / workers
        return self._replace(
            threads=max(1, self.threads // workers),
            cache_bytes=self.cache_bytes / workers,
            thread_bandwidth=min(self.thread_bandwidth, bandwidth),
            memory_bandwidth=bandwidth,
        )

    def as_interpreted(self) -> Machine:
        """The profile with call times that cover whole interpreted steps, not just NumPy's part."""
        whole: dict[str, Any] = {
            name: max(getattr(self, name), x * self.step_seconds) for name, x in _IN_STEPS.items()
        }
        return self._replace(**whole)

    def startup(self, library: Library) -> Startup:
        cost: Startup = getattr(self, library.value)
        return cost

    def rate(self, pace: Pace) -> float:
        return self.rates[_ON_ONE_THREAD.get(pace, pace)] * self.threads_at(pace)

    def threads_at(self, pace: Pace) -> int:
        return min(self.threads, _MOST_THREADS.get(pace, 1))

    def bandwidth(self, traffic: float, *, threaded: bool) -> float:
        threads = self.threads if threaded else 1
        if traffic <= self.cache_bytes:
            return self.cache_bandwidth * threads
        return min(self.thread_bandwidth * threads, self.memory_bandwidth)
