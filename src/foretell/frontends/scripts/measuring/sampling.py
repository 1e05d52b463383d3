"""Samples the board and the resident size in the parent process, and adds up each line."""

from __future__ import annotations

import linecache
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import compress, count
from operator import ne

from foretell.forecast.external import Measured, MeasuredLine, Place, Stop
from foretell.frontends.scripts.measuring.board import Board, Statement
from foretell.frontends.scripts.measuring.resident import Gauge

_INTERVAL = 0.001
"""The seconds between samples, in which a process can grow by only a few megabytes."""
_COUNTERS_PER_INTERVAL = 1000
"""Comparing more counters than this in one interval would take CPU time from the child."""


class Sampler:
    def __init__(self, board: Board, size_before_call: int | None = None) -> None:
        """Create the sampler just before the child starts. For a fork, pass the parent's resident
        size."""
        self._size_before_call = size_before_call
        self._board = board
        self._start = self._time = time.perf_counter()
        self._seconds: defaultdict[int, float] = defaultdict(float)
        self._peaks: defaultdict[int, int] = defaultdict(int)
        self._running = self._size = self._highest = 0
        self._counts: list[int] = []

    def watch(self, process: int, poll: Callable[[], int | None]) -> Measured:
        """Samples the process until `poll` returns its exit status."""
        with Gauge(process) as gauge:
            while self._size_before_call and not any(self._board.notes("ready")) and poll() is None:
                time.sleep(_INTERVAL)
                self._time = time.perf_counter()
            while (status := poll()) is None:
                self._sample(gauge)
                time.sleep(_INTERVAL * max(1, len(self._counts) / _COUNTERS_PER_INTERVAL))
        return self._measured(time.perf_counter() - self._start, status)

    def _sample(self, gauge: Gauge) -> None:
        running, now = self._board.now[0], time.perf_counter()
        size, highest = gauge.read()
        for number in (self._running, running):
            self._seconds[number] += (now - self._time) / 2
        if self._board.now[0] == running:
            self._note_size(running, size)
        if highest > max(self._highest, size):  # a peak has come and gone since the last sample
            self._note_size(self._running, highest)
        self._size, previous = size or self._size, self._size
        self._note_counts(min(previous, self._size) or self._size)
        self._running, self._time, self._highest = running, now, max(highest, self._highest)

    def _note_size(self, number: int, size: int) -> None:
        self._peaks[number] = max(self._peaks[number], size)

    def _note_counts(self, size: int) -> None:
        """Records the size for statements that ran, but were too short for any sample to hit."""
        counts = self._board.counts[: self._board.counters_used].tolist()
        if counts != self._counts:
            self._counts += [0] * (len(counts) - len(self._counts))
            for number in compress(count(), map(ne, counts, self._counts)):
                self._note_size(number, size)
            self._counts = counts

    def _measured(self, seconds: float, status: int) -> Measured:
        board = self._board
        (peak,) = next(board.notes("peak"), (0,))
        self._note_counts(self._size or peak)
        if peak > self._highest:
            self._note_size(self._running, peak)
        statements = {
            x[0]: (Place(path, x[1]), Statement(*x))
            for path, listed in board.notes("statements")
            for x in listed
        }
        calls = self._calls([x for _, x in statements.values()], 0 if peak else board.now[0])
        (seconds,) = next(board.notes("seconds"), (seconds,))
        lines, iterations = self._by_place([*statements.values()], calls)
        last = statements[board.now[0]][0] if board.now[0] in statements else None
        peak = max(peak, self._highest)
        # A fork lacks the pages of its parent's libraries until it touches them.
        lacking = sum((self._size_before_call or 0) - size for (size,) in board.notes("ready"))
        lines = {
            x: line._replace(peak_bytes=line.peak_bytes + lacking) for x, line in lines.items()
        }
        return Measured(seconds, peak + lacking, lines, iterations, _failure(board, status, last))

    def _calls(self, statements: list[Statement], unfinished: int) -> dict[int, int]:
        """Counts each statement's runs. `unfinished` was running when the process ended
        abruptly."""
        counts = self._board.counts
        calls: dict[int, int] = {}
        finished: dict[int, int] = {}
        for number, _, follows, errors, _ in statements:
            calls[number] = finished[follows] if follows else counts[number]
            finished[number] = max(0, calls[number] - counts[errors] - (number == unfinished))
            if follows and number not in self._peaks:
                self._peaks[number] = self._peaks[follows]
        return calls

    def _by_place(
        self, statements: list[tuple[Place, Statement]], calls: dict[int, int]
    ) -> tuple[dict[Place, MeasuredLine], dict[Place, float]]:
        """Groups statements by line. A line with several statements reports the runs of the
        first."""
        for path in {place.file for place, _ in statements}:
            linecache.checkcache(path)
        lines: dict[Place, MeasuredLine] = {}
        iterations: dict[Place, float] = {}
        for place, statement in statements:
            if runs := calls[statement.number]:
                line = lines.get(place, MeasuredLine(linecache.getline(*place).strip(), runs, 0, 0))
                lines[place] = line._replace(
                    seconds=line.seconds + self._seconds[statement.number],
                    peak_bytes=max(line.peak_bytes, self._peaks[statement.number]),
                )
                if statement.body:
                    iterations[place] = calls[statement.body] / runs
        return lines, iterations


def _failure(board: Board, status: int, last: Place | None) -> Stop | None:
    for place, reason, traceback in board.notes("failure"):
        return Stop(place and Place(*place), reason, is_scripts_error=True, traceback=traceback)
    if status == 0:
        return None
    if status == -signal.SIGKILL:
        reason = "the script was killed, as happens when memory runs out"
    elif status < 0:
        reason = f"the script was ended by signal {-status} ({signal.strsignal(-status)})"
    else:
        reason = f"the script exited with status {status}"
    return Stop(last, reason, is_scripts_error=True)
