"""The state of one dry run, which all its parts share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from types import ModuleType
from typing import Any, NoReturn
from weakref import finalize

import numpy as np

from foretell.forecast.assumptions import Assumption
from foretell.forecast.external import Place, Stop
from foretell.frontends.scripts.dry_run.accounts.allocations import Allocations
from foretell.frontends.scripts.dry_run.accounts.ledger import Ledger, Statement
from foretell.frontends.scripts.dry_run.accounts.memory import Memory
from foretell.frontends.scripts.dry_run.accounts.process import Process
from foretell.frontends.scripts.dry_run.job import MOST_BYTES, Job
from foretell.frontends.scripts.dry_run.source.rewriting import Program
from foretell.frontends.scripts.dry_run.source.syntax import HOOKS
from foretell.frontends.scripts.dry_run.values.fake_arrays import Fake
from foretell.frontends.scripts.dry_run.values.live_arrays import name_arrays
from foretell.frontends.scripts.sandbox import Writes

_LARGEST_REAL_ARRAY = 2**23
_LARGEST_WHEN_SHORT = 2**18
"""The largest real array once time or memory is short."""
_SHARE_OF_THE_LIMIT_PLANNED = 0.6
_GRACE_FOR_TENSORS, _MOST_GRACE = 1.5, 4
_MOST_SHARE_WAITED = 0.75
_LONG_WORK_SECONDS = 5e-4


class Run:
    finish: Callable[[Stop | None], NoReturn]
    """Sends the answer, and ends the process."""

    def __init__(self, job: Job, process: Process, writes: Writes) -> None:
        self.job, self.machine, self.writes = job, job.machine, writes
        self.main = job.main
        self.hooks: Any = ModuleType(HOOKS)
        vars(self.hooks).update(runs_original=False)
        self.allocations = Allocations(self.bytes_to_spare)
        self.ledger = Ledger(Statement(Place(job.main, 0), "", is_import=True))
        self.program = Program(self.ledger)
        self.memory = Memory(process, self.ledger, 0.0, lambda x: name_arrays(x, self.is_own))
        self.assumed: dict[tuple[Place, str], str] = {}
        self.unknown: dict[Place, str] = {}
        self.matched: set[Assumption] = set()
        self.shadows: dict[int, Fake] = {}
        """A shadow is the fake value that a real array or object would have become, had it received
        the real data. The key is the id of the real one."""
        self.largest_real: float = _LARGEST_REAL_ARRAY
        self.import_seconds = self.library_bytes = 0.0
        self.importing_since: float | None = None
        self.tensors: Any = None
        """The session of `tensors/`, once the script has imported PyTorch."""
        self.seconds_in_tensors = 0.0
        self.has_made_up_values = False
        self.has_guessed_sizes = False
        self.has_huge_pages = _has_huge_pages()
        self._started, self._waited = perf_counter(), process.seconds_waited()
        self._is_bookkeeping = False

    def is_own(self, path: str) -> bool:
        return path in self.program.files

    @property
    def place(self) -> Place:
        return self.ledger.statement.place

    def seconds_used(self) -> float:
        return (self.importing_since or perf_counter()) - self._started - self.import_seconds

    def share_waited(self) -> float:
        """Returns the share of the time so far that this thread has waited for a CPU."""
        waited = self.memory.process.seconds_waited() - self._waited
        return min(waited / (perf_counter() - self._started), 0.95)

    def seconds_against_the_limit(self) -> float:
        """Returns the seconds that count against the time limit. Waiting for a busy CPU does not
        count. One step of a large network cannot be shortened, so tensors get extra time."""
        grace = min(_GRACE_FOR_TENSORS * self.seconds_in_tensors, _MOST_GRACE * self.job.time_limit)
        return self.seconds_used() * (1 - min(self.share_waited(), _MOST_SHARE_WAITED)) - grace

    def seconds_to_spare(self) -> float:
        return max(0.0, self.job.time_limit * _SHARE_OF_THE_LIMIT_PLANNED - self.seconds_used())

    def bytes_to_spare(self) -> float:
        loaded = max(self.library_bytes - MOST_BYTES / 3, 0.0)
        return MOST_BYTES + loaded - self.memory.process.resident()

    def keep_within_limits(self) -> None:
        is_short = not self.seconds_to_spare() or self.bytes_to_spare() < MOST_BYTES / 4
        self.largest_real = _LARGEST_WHEN_SHORT if is_short else _LARGEST_REAL_ARRAY

    @contextmanager
    def bookkeeping(self, after: str | None = None) -> Iterator[None]:
        """Excludes the time and memory of the block from the script's. First records the peak of
        what has really run, which is attributed to the call named `after`."""
        if self._is_bookkeeping:
            yield
            return
        self.ledger.pause()
        self._is_bookkeeping, limit, start = True, self.allocations.largest, perf_counter()
        if limit is not None:
            self.allocations.limit(None)
        self.memory.before_bookkeeping(after)
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            self.memory.after_bookkeeping(was_long=perf_counter() - start > _LONG_WORK_SECONDS)
            if limit is not None:
                self.allocations.limit(limit)
            self._is_bookkeeping = False
            self.ledger.resume()

    def look_at_memory(self, after: str) -> None:
        with self.bookkeeping(after):
            self.memory.observe()

    @contextmanager
    def unhooked(self) -> Iterator[None]:
        """Runs the user's functions in their original form, without hooks."""
        ran_original, self.hooks.runs_original = self.hooks.runs_original, True
        try:
            yield
        finally:
            self.hooks.runs_original = ran_original

    def set_shadow(self, real: Any, shadow: Fake) -> None:
        if id(real) not in self.shadows:
            finalize(real, self.shadows.pop, id(real), None)
        self.shadows[id(real)] = shadow

    def assume(self, kind: str, text: str, place: Place | None = None) -> None:
        self.assumed[place or self.place, kind] = text

    def given(self, key: str, statement: Statement) -> float | None:
        """Returns the value that `--assume` gives for this key and statement, or None."""
        found = [x for x in self.job.assumptions if x.key == key and self._is_for(x, statement)]
        self.matched.update(found)
        return found[-1].value if found else None

    def _is_for(self, assumption: Assumption, statement: Statement) -> bool:
        file, line = statement.place
        if assumption.variable is not None:
            return assumption.variable in statement.targets
        if assumption.file is None:
            is_in_file = file == self.main
        else:
            is_in_file = (os.sep + file).endswith(os.sep + os.path.normpath(assumption.file))
        if assumption.code is not None:
            return is_in_file and assumption.code[0] == statement.code
        return is_in_file and assumption.line == line

    def as_typed(self, place: Place) -> str:
        """Formats a place as `--assume` takes it."""
        return f"{os.path.basename(place.file)}:" * (place.file != self.main) + str(place.line)

    def stop(self, reason: str) -> NoReturn:
        self.finish(Stop(self.place, reason))


def _has_huge_pages() -> bool:
    """Whether the kernel grants the huge pages that NumPy requests for each large array."""
    with suppress(OSError), open("/sys/kernel/mm/transparent_hugepage/enabled") as file:
        return "[never]" not in file.read()
    return False
