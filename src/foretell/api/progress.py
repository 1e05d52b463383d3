"""A progress bar for a long run on a terminal. It follows the forecast, at no cost to the run."""

from __future__ import annotations

import io
import shutil
import sys
from contextlib import suppress
from threading import Event, Lock, Thread
from time import perf_counter
from typing import TextIO, cast

from foretell.api.program import Program
from foretell.errors import ForetellError

_QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.25
_BAR_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"


def run_with_progress(program: Program, quiet_seconds: float = _QUIET_SECONDS) -> None:
    bar = _Bar(program, sys.stderr)
    watcher = Thread(target=bar.follow, args=(quiet_seconds,), daemon=True)
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = (cast(TextIO, _Clearing(stream, bar)) for stream in streams)
    watcher.start()
    try:
        program.run()
    finally:
        sys.stdout, sys.stderr = streams
        bar.end()


def bar_text(elapsed: float, expected: float | None) -> str:
    from foretell.reports.units import duration

    if expected is None:
        return f"{duration(elapsed)} so far; the total is unknown"
    if elapsed >= expected:
        return f"{duration(elapsed)} so far, past the forecast of {duration(expected)}"
    filled = int(_BAR_WIDTH * elapsed / expected)
    bar = "█" * filled + "░" * (_BAR_WIDTH - filled)
    return f"{bar} {elapsed / expected:4.0%}  about {duration(max(1, expected - elapsed))} left"


class _Bar:
    def __init__(self, program: Program, terminal: TextIO) -> None:
        self._program = program
        self._terminal = terminal
        self._start = perf_counter() - program._executable.setup_seconds
        self._ended = Event()
        self._shown = False
        self.lock = Lock()

    def follow(self, quiet_seconds: float) -> None:
        if self._ended.wait(quiet_seconds):
            return
        expected = None
        with suppress(ForetellError):  # the run may have changed a file by now
            expected = self._program.explain().seconds
        while not self._ended.wait(_REFRESH_SECONDS):
            text = bar_text(perf_counter() - self._start, expected)
            with self.lock:
                self._shown = not self._ended.is_set()
                width = shutil.get_terminal_size().columns - 1
                self._terminal.write((_CLEAR_LINE + text[:width]) * self._shown)
                self._terminal.flush()

    def clear(self) -> None:
        """With the lock held."""
        if self._shown:
            self._shown = False
            self._terminal.write(_CLEAR_LINE)
            self._terminal.flush()

    def end(self) -> None:
        with self.lock:
            self._ended.set()
            self.clear()


class _Clearing(io.TextIOBase):
    """Takes the bar away before other text is written."""

    def __init__(self, stream: TextIO, bar: _Bar) -> None:
        self._stream = stream
        self._bar = bar

    def write(self, text: str) -> int:
        with self._bar.lock:
            self._bar.clear()
            return self._stream.write(text)

    def flush(self) -> None:
        self._stream.flush()
