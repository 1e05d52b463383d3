"""Ignores the warnings of one thread.

`warnings.catch_warnings` would silence every thread, and if two of them overlap, for good.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_ignored: ContextVar[tuple[type[Warning], ...]] = ContextVar("ignored", default=())


class _ByContext(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _ignored.get())


class _IgnoredHere(Warning, metaclass=_ByContext):
    """A filter category that matches whatever the current thread has asked to ignore."""


@contextmanager
def ignoring_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    # Not through `simplefilter`, after which the host's earlier warnings would be shown again.
    filters: Any = warnings.filters
    entry = "ignore", None, _IgnoredHere, None, 0
    token = _ignored.set((*_ignored.get(), category))
    filters.insert(0, entry)
    try:
        yield
    finally:
        _ignored.reset(token)
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(entry)


def quiet_fork() -> int:
    """`os.fork`, without Python's warning about threads, for a child that needs none of them."""
    with ignoring_warnings():
        return os.fork()
