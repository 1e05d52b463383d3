"""Gives BLAS fewer threads while other processes keep the cores busy.

BLAS's threads wait for each other many times in one call. If one of them has lost its core, each
wait lasts a time slice, and two threads take several times as long as one. foretell's own threads
claim work piece by piece and sleep when none is left, and their pool allows for a late one.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from foretell.ops.operator import Kernel, Operator
from foretell.ops.roles import Role
from foretell.ops.values import Value, describe
from foretell.settings import Settings
from foretell.support.forks import delaying_forks

FEWEST_ELEMENTS_FOR_BLAS_THREADS = 2**12
_SECONDS_BETWEEN_SAMPLES = 0.1
"""Linux counts a core's time in hundredths of a second."""
_LEAST_SHARE_OF_A_CROWD = 0.4
"""The share of the cores in use by others below which threads, and so rounding, stay unchanged."""
_BUSY_COLUMNS = (1, 2, 3)
"""The columns user, nice and system of /proc/stat."""


class _Sample(NamedTuple):
    taken_at: float
    cores: int
    seconds_of_others: float


def _sample() -> _Sample | None:
    """None where the system does not tell. psutil is too slow to import for this."""
    try:
        with open("/proc/stat") as file:
            lines = [x.split() for x in file if x.startswith("cpu")]
    except OSError:
        return None
    cores = {f"cpu{x}" for x in os.sched_getaffinity(0)}
    ticks = sum(int(x[at]) for x in lines if x[0] in cores for at in _BUSY_COLUMNS)
    others = ticks / os.sysconf("SC_CLK_TCK") - time.process_time()
    return _Sample(time.monotonic(), len(cores), others)


class Crowd:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._is_watching = False
        self._last: _Sample | None = None
        self._free: int | None = None

    def watch(self) -> None:
        """Takes the first sample. The sooner that is, the sooner a run can notice a crowd."""
        if not self._is_watching:
            self._is_watching, self._last = True, _sample()

    def free_cores(self) -> int | None:
        """The cores that other processes left free lately, at least one; None if they took few."""
        self.watch()
        last = self._last
        if last and time.monotonic() > last.taken_at + _SECONDS_BETWEEN_SAMPLES:
            self._last = now = _sample() or last
            seconds = now.seconds_of_others - last.seconds_of_others
            taken = seconds / max(now.taken_at - last.taken_at, _SECONDS_BETWEEN_SAMPLES)
            is_crowded = now.cores == last.cores and taken >= _LEAST_SHARE_OF_A_CROWD * now.cores
            self._free = max(1, int(now.cores - taken)) if is_crowded else None
        return self._free


CROWD = Crowd()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CROWD.forget)


def on_free_cores(operator: Operator, kernel: Kernel, settings: Settings) -> Kernel:
    """Limits a BLAS kernel to the free cores. The reference path never depends on the load."""
    calls_blas = operator.calls_blas or operator.role is Role.MATMUL
    if not (calls_blas and settings.thread_count > 1):
        return kernel
    kernel = delaying_forks(kernel)
    if not settings.optimize:
        return kernel

    def limited(*operands: Value) -> Value:
        free = CROWD.free_cores()
        if free is None or not any(map(_is_large, operands)):
            return kernel(*operands)
        from foretell.runtime.blas_threads import BLAS_THREADS

        with BLAS_THREADS.at_most(free):
            return kernel(*operands)

    return limited


def _is_large(value: Value) -> bool:
    info = describe(value)
    return info.has_elements and info.elements >= FEWEST_ELEMENTS_FOR_BLAS_THREADS
