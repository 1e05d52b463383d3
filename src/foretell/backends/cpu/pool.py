"""The process's worker threads, which help the calling thread with one job."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from time import perf_counter, sleep

_LEAST_LOSS_SECONDS = 5e-4
_TIMES_THE_LOSS = 8
_MOST_WARY_SECONDS = 0.1
_SHORT_JOB_SECONDS = 0.005

Job = Callable[[int], None]
"""Takes a thread's number, and works until nothing is left to claim. It must not raise, and must
itself refer to all memory that it uses, which then outlives a caller that was interrupted."""


class _Invitation:
    """An offer of a job to one worker. Under the lock, a worker accepts or the caller withdraws."""

    def __init__(self, job: Job, number: int, delay: float) -> None:
        self._job: Job | None = job
        self._number, self._delay = number, delay
        self._lock = threading.Lock()

    def accept(self) -> None:
        if self._delay and self._job is not None:
            sleep(self._delay)
        with self._lock:
            if self._job is not None:
                self._job(self._number)

    def close(self) -> None:
        with self._lock:
            self._job = None


class _Pool:
    def __init__(self) -> None:
        self.forget_workers()

    def forget_workers(self) -> None:
        self._invitations: SimpleQueue[_Invitation] = SimpleQueue()
        self._growing = threading.Lock()
        self._workers = 0
        self._wary_seconds = 0.0
        """For this many more seconds of work, the caller does short jobs alone."""

    def run(self, job: Job, threads: int) -> None:
        """Runs `job` on up to `threads` threads. The caller does the part of any busy worker.

        On a crowded machine a worker may lose its core in the middle of a piece of work. Short jobs
        then take longer with its help than without, so for a while workers join in late.
        """
        began, is_wary = perf_counter(), self._wary_seconds > 0
        invitations = self._invitations_to(job, threads, _SHORT_JOB_SECONDS * is_wary)
        try:
            for invitation in invitations:
                self._invitations.put(invitation)
            job(0)
        finally:
            finished = perf_counter()
            for invitation in invitations:
                invitation.close()
        self._wary_seconds -= (finished - began) * is_wary
        if (lost := perf_counter() - finished - threads * (finished - began)) > _LEAST_LOSS_SECONDS:
            self._wary_seconds = min(_TIMES_THE_LOSS * lost, _MOST_WARY_SECONDS)

    def start(self, job: Job, threads: int) -> None:
        """Starts `job` on the workers only, and does not wait for it."""
        for invitation in self._invitations_to(job, threads):
            self._invitations.put(invitation)

    def _invitations_to(self, job: Job, threads: int, delay: float = 0.0) -> list[_Invitation]:
        if self._workers < threads - 1:
            self._grow(threads - 1)
        return [_Invitation(job, 1 + at, delay) for at in range(min(threads - 1, self._workers))]

    def _grow(self, workers: int) -> None:
        with self._growing:
            while self._workers < workers:
                name = f"foretell-{self._workers + 1}"
                try:
                    threading.Thread(target=self._serve, name=name, daemon=True).start()
                except RuntimeError:  # the system allows no more threads
                    return
                self._workers += 1

    def _serve(self) -> None:
        while True:
            self._invitations.get().accept()


POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.forget_workers)
