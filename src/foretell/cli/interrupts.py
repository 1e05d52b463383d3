"""Makes sure that Ctrl-C ends a command, wherever it arrives."""

from __future__ import annotations

import signal
import sys
import time
from _thread import interrupt_main, start_new_thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_BEFORE_REPEATING = 0.05


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """Restores a KeyboardInterrupt that C code turns into an error, as NumPy's import does, or that
    a finalizer drops."""
    is_interrupted, usual_hook = False, sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    def repeat_if_dropped(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            start_new_thread(_interrupt_soon, ())  # importing threading would slow each start
        else:
            usual_hook(dropped)

    if not _took_over(interrupt):
        yield
        return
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


def _took_over(handler: Callable[..., None]) -> bool:
    """Installs a SIGINT handler, if this is the main thread and Python's own handler is in
    place."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return False
    try:
        signal.signal(signal.SIGINT, handler)
    except ValueError:
        return False
    return True


def _interrupt_soon() -> None:
    time.sleep(_SECONDS_BEFORE_REPEATING)
    interrupt_main()
