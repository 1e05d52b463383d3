"""Sees to it that Ctrl-C ends a command, wherever it lands."""

from __future__ import annotations

import signal
import sys
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer, current_thread, main_thread
from typing import Any

_SECONDS_BEFORE_REPEATING = 0.05


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """C code may turn one into an error, as NumPy's import does, and a finalizer drops it."""
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (is_usual and current_thread() is main_thread()):
        yield
        return
    is_interrupted, usual_hook = False, sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    def repeat_if_dropped(dropped: Any) -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            usual_hook(dropped)
            return
        timer = Timer(_SECONDS_BEFORE_REPEATING, interrupt_main)
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = repeat_if_dropped
    try:
        yield
    except Exception:
        if is_interrupted:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = usual_hook
