import io
import sys
import threading

from rich.console import Console

import foretell as ft
from foretell.cli.progress import progress_line, run_with_progress


def shown(elapsed, expected):
    console = Console(file=io.StringIO(), width=80, color_system=None)
    console.print(progress_line(elapsed, expected))
    return console.file.getvalue().split()


def test_the_bar_follows_the_forecast_and_never_guesses():
    assert " ".join(shown(30, 120)) == "━" * 6 + " 25% about 90 s left"
    assert " ".join(shown(130, 120)) == "2.2 min so far, past the forecast of 2.0 min"
    assert " ".join(shown(5, None)) == "5.0 s so far; the total is unknown"


def test_the_bar_gives_way_to_the_scripts_output(monkeypatch):
    drawn = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def flush(self):
            if "forecast" in self.getvalue() or "left" in self.getvalue():
                drawn.set()

    program, terminal = ft.compile("print('[bold]done')"), Terminal()
    run = program.run
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(program, "run", lambda: drawn.wait(60) and run())
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "stderr", terminal)
    run_with_progress(program, quiet_seconds=0)
    assert "\x1b[2K[bold]done\n" in terminal.getvalue()  # the line is erased first
    assert sys.stdout is terminal
