"""The code that runs in the measured process."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from foretell.frontends.scripts.command import Command, is_own_file, run_as_main
from foretell.frontends.scripts.measuring.board import Board
from foretell.frontends.scripts.measuring.probes import Probes
from foretell.frontends.scripts.measuring.resident import Gauge, resident_bytes


def run_command(descriptor: int) -> None:
    board = Board(descriptor)
    os.close(descriptor)
    command = Command(*next(board.notes("command")))
    probes = Probes(board)
    probes.hide_from_compilers()
    atexit.register(lambda: _post_peak(probes.board))
    try:
        run_as_main(command, probes.rewrite)
    except BaseException as error:
        if probes.board is not board:
            raise  # in a fork of the script's
        files = {path for path, _ in board.notes("statements")}
        _post_failure(board, error, lambda path: path in files or _is_own_source(path))
        if isinstance(error, SystemExit):
            raise
        if sys.excepthook is not sys.__excepthook__:
            sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)


def run_call(descriptor: int, call: Callable[[], object], home: str | None) -> None:
    """Measures a call in a fork. `home` is the function's file, which is measured even if
    installed."""
    from foretell.frontends.scripts.measuring.live_functions import add_probes
    from foretell.frontends.scripts.sandbox.inherited import unshare_mappings

    def is_own(path: str) -> bool:
        return path == home or _is_own_source(path)

    unshare_mappings()  # an argument may be a memory map
    probes = Probes(Board(descriptor))
    add_probes(probes, call, is_own)
    probes.hide_from_compilers()
    with suppress(OSError), open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # forgets the peak, which a fork inherits
    probes.board.post("ready", resident_bytes())
    start = time.perf_counter()
    try:
        try:
            call()
        finally:
            probes.board.post("seconds", time.perf_counter() - start)
            _post_peak(probes.board)
    except BaseException as error:
        _post_failure(probes.board, error, is_own)


def _is_own_source(path: str) -> bool:
    """Whether a path is the user's source. Code compiled from a string has no lines to show."""
    import linecache

    return is_own_file(path) and bool(linecache.getlines(path) or not path.startswith("<"))


def _post_peak(board: Board) -> None:
    with suppress(OSError), Gauge(os.getpid()) as gauge:
        board.post("peak", gauge.read()[1])


def _post_failure(board: Board, error: BaseException, is_own: Callable[[str], bool]) -> None:
    from foretell.frontends.scripts.failures import stop_for

    if stop := stop_for(error, is_own):
        board.post("failure", stop.place and tuple(stop.place), stop.reason, stop.traceback)
