"""A progress bar for a long run on a terminal. It follows the forecast, at no cost to the run."""

from __future__ import annotations

import io
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from threading import Event, Lock, Thread
from time import perf_counter
from typing import TYPE_CHECKING, TextIO

from foretell.api.program import Program
from foretell.errors import ForetellError

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

_QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.25
_BAR_WIDTH = 24


def run_with_progress(program: Program, quiet_seconds: float = _QUIET_SECONDS) -> None:
    bar = _Bar(program, sys.stderr)
    Thread(target=bar.follow, args=(quiet_seconds,), daemon=True).start()
    # rich's own redirection would wrap the script's output, and send it to the bar's stream.
    with redirect_stdout(_Clearing(sys.stdout, bar)), redirect_stderr(_Clearing(sys.stderr, bar)):
        try:
            program.run()
        finally:
            bar.end()


def progress_line(elapsed: float, expected: float | None) -> Table | str:
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    from foretell.reports.units import duration

    if expected is None:
        return f"{duration(elapsed)} so far; the total is unknown"
    if elapsed >= expected:
        return f"{duration(elapsed)} so far, past the forecast of {duration(expected)}"
    line = Table.grid(padding=(0, 1))
    line.add_row(
        ProgressBar(expected, elapsed, _BAR_WIDTH),
        f"{elapsed / expected:4.0%}  about {duration(max(1, expected - elapsed))} left",
    )
    return line


class _Bar:
    def __init__(self, program: Program, terminal: TextIO) -> None:
        self._program = program
        self._terminal = terminal
        self._start = perf_counter() - program._executable.setup_seconds
        self._ended = Event()
        self._shown: Live | None = None
        self.lock = Lock()

    def follow(self, quiet_seconds: float) -> None:
        if self._ended.wait(quiet_seconds):
            return
        from rich.console import Console
        from rich.live import Live

        console, expected = Console(file=self._terminal, highlight=False), None
        with suppress(ForetellError):  # the run may have changed a file by now
            expected = self._program.explain().seconds
        while not self._ended.wait(_REFRESH_SECONDS):
            line = progress_line(perf_counter() - self._start, expected)
            with self.lock:
                if self._shown is None and not self._ended.is_set():
                    self._shown = Live(
                        console=console,
                        auto_refresh=False,
                        transient=True,
                        redirect_stdout=False,
                        redirect_stderr=False,
                    )
                    self._shown.start()
                    console.show_cursor()  # or a job that is killed would leave it hidden
                if self._shown is not None:
                    self._shown.update(line, refresh=True)

    def clear(self) -> None:
        """Erases the bar. The caller must hold the lock."""
        if self._shown is not None:
            self._shown.stop()
            self._shown = None

    def end(self) -> None:
        with self.lock:
            self._ended.set()
            self.clear()


class _Clearing(io.TextIOBase):
    """A stream that erases the bar before other text is written."""

    def __init__(self, stream: TextIO, bar: _Bar) -> None:
        self._stream = stream
        self._bar = bar

    def write(self, text: str) -> int:
        with self._bar.lock:
            self._bar.clear()
            return self._stream.write(text)

    def flush(self) -> None:
        self._stream.flush()
