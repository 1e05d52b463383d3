"""How often each statement and operation runs, and how long it takes."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from foretell.cost.machine import Machine
from foretell.forecast.external import Basis, Place, Result

PYTHON = "python"
"""The name of the operation that is charged with everything that really runs in a statement."""

Totals = tuple[list[float], list[float]]
"""The seconds and the runs of each entry."""


class Statement(NamedTuple):
    place: Place
    code: str
    scope: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The variables that the statement assigns."""
    is_import: bool = False


class Entry:
    """One operation in one statement. Its totals are in the ledger's lists, at `index`."""

    def __init__(
        self, index: int, name: str, statement: Statement, basis: Basis, scope: tuple[str, ...]
    ) -> None:
        self.index, self.name, self.statement = index, name, statement
        self.basis, self.scope = basis, scope
        self.results: tuple[Result, ...] = ()
        self.scratch_bytes = self.flops = self.traffic = 0.0
        self.inputs: set[int] = set()
        self.price: Callable[[Machine], float] | None = None
        """Computes the seconds of the operation's largest run on any machine."""
        self.at_most = self.per_iteration = False

    @property
    def result_bytes(self) -> float:
        return sum(x.bytes for x in self.results)


class Ledger:
    """Charges time to the current statement. The clock is paused during bookkeeping."""

    def __init__(self, start: Statement) -> None:
        self.entries: list[Entry] = []
        self.seconds: list[float] = []
        self.runs: list[float] = []
        self.hook_counts: list[int] = []
        self.hook_seconds = 0.0
        """The time that one hook adds to a statement."""
        self.loop_seconds = self.iteration_seconds = self.call_seconds = self.array_seconds = 0.0
        """The time that hooks add to a loop, to a batch of iterations, to a library call, and to an
        operator or an index on a real array."""
        self.hooks_run = 0.0
        self.doubtful_seconds = 0.0
        """The time of iterations that may not happen, because their loop may end early."""
        self.irregular_steps = 0
        """Counts the steps that only the rewritten code can handle, such as making a large
        array."""
        self._operations: dict[tuple[int, str, tuple[str, ...]], Entry] = {}
        self._pauses = 0
        self.current = self.add_statement(start, 0)
        self.since = perf_counter()

    def add_statement(self, statement: Statement, hooks: int) -> int:
        return self._add(PYTHON, statement, Basis.TIMED, statement.scope, hooks).index

    def _add(
        self, name: str, statement: Statement, basis: Basis, scope: tuple[str, ...], hooks: int
    ) -> Entry:
        self.entries.append(entry := Entry(len(self.entries), name, statement, basis, scope))
        self.seconds.append(0.0)
        self.runs.append(0)
        self.hook_counts.append(hooks)
        return entry

    @property
    def statement(self) -> Statement:
        return self.entries[self.current].statement

    @property
    def is_paused(self) -> bool:
        return self._pauses > 0

    def start(self, index: int) -> None:
        """Switches the clock to a statement that begins, and counts one run of that statement."""
        if self._pauses:
            return
        now, hooks = perf_counter(), self.hook_counts[index]
        self.seconds[self.current] += now - self.since
        self.seconds[index] -= hooks * self.hook_seconds
        self.runs[index] += 1
        self.hooks_run += hooks
        self.current, self.since = index, now

    def return_to(self, index: int) -> None:
        """Switches the clock back to a statement, after a function that the statement called."""
        if not self._pauses:
            now = perf_counter()
            self.seconds[self.current] += now - self.since
            self.current, self.since = index, now

    def discount(self, seconds: float) -> None:
        """Subtracts a hook's overhead from the current statement."""
        self.seconds[self.current] -= seconds
        self.hooks_run += seconds / (self.hook_seconds or 1)

    def pause(self) -> None:
        if not self._pauses:
            self.seconds[self.current] += perf_counter() - self.since
        self._pauses += 1

    def resume(self) -> None:
        self._pauses -= 1
        self.since = perf_counter()

    def charge(
        self, name: str, basis: Basis, seconds: float, scope: tuple[str, ...] | None = None
    ) -> Entry:
        """Records one run of an operation in the current statement."""
        key = self.current, name, scope or self.statement.scope
        if (entry := self._operations.get(key)) is None:
            entry = self._operations[key] = self._add(name, self.statement, basis, key[2], 0)
        if basis is Basis.EXTRAPOLATED:
            entry.basis = basis
        self.seconds[entry.index] += seconds
        self.runs[entry.index] += 1
        return entry

    def totals(self) -> Totals:
        return self.seconds.copy(), self.runs.copy()

    def added_since(self, before: Totals) -> Any:
        """Returns the increase of each entry, as an array whose two rows are seconds and runs."""
        return np.array(self.totals()) - widened(np.array(before), len(self.entries))

    def add(self, amounts: Any) -> None:
        seconds, runs = np.array(self.totals()) + widened(amounts, len(self.entries))
        self.seconds[:], self.runs[:] = seconds.tolist(), runs.tolist()

    def run_since(self, before: Totals) -> list[Entry]:
        return [self.entries[at] for at in np.flatnonzero(self.added_since(before)[1])]


def widened(amounts: Any, entries: int) -> Any:
    """Pads the amounts with zeros, for entries that were added to the ledger later."""
    wider = np.zeros((2, entries))
    wider[:, : amounts.shape[1]] = amounts
    return wider
