"""Limits the threads of BLAS, which has one setting for the whole process.

While runs overlap, the lowest limit holds. The last to end puts back what the first one found.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from foretell.support.forks import new_lock
from foretell.support.lazy import after_import


class _Limits:
    def __init__(self) -> None:
        self._lock = new_lock()
        self._wanted: list[tuple[int, int]] = []
        self._found: dict[str, int] = {}
        self._libraries: list[Any] = []
        self._modules_seen = 0

    @contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        wish = get_ident(), threads
        try:
            with self._lock:
                self._wanted.append(wish)
                self._apply()
            yield
        finally:
            with self._lock:
                self._wanted.remove(wish)
                self._apply()

    @property
    def limit(self) -> int | None:
        return min([threads for _, threads in self._wanted], default=None)

    def extend_to_new_libraries(self) -> None:
        """SciPy brings a BLAS of its own, and may be imported in the middle of a run."""
        if self._wanted:
            with self._lock:
                self._apply()

    def forget_other_threads(self) -> None:
        self._wanted = [wish for wish in self._wanted if wish[0] == get_ident()]
        if self._found:
            self._apply()
            # That has started OpenBLAS's threads again, and a dry run can only guard a child that
            # has none. They come back with the next product.
            for library in self._libraries:
                if stop_threads := getattr(library.dynlib, "blas_thread_shutdown_", None):
                    stop_threads()

    def _apply(self) -> None:
        if not self._wanted:
            for library in self._libraries:
                if library.filepath in self._found:
                    _set_threads(library, self._found.pop(library.filepath))
            return
        if self._modules_seen != len(sys.modules):  # the search takes a millisecond
            from threadpoolctl import ThreadpoolController

            self._modules_seen = len(sys.modules)
            self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        lowest = min(threads for _, threads in self._wanted)
        for library in self._libraries:
            self._found.setdefault(library.filepath, library.num_threads)
            _set_threads(library, lowest)


def _set_threads(library: Any, threads: int) -> None:
    # For OpenBLAS, threadpoolctl 3.8 heeds only the thread that set the first limit, and that
    # one's run need not be the last to end.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(threads)


BLAS_THREADS = _Limits()
after_import.append(BLAS_THREADS.extend_to_new_libraries)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=BLAS_THREADS.forget_other_threads)
