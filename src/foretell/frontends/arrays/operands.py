"""Detects operands that change before a plan reads them, as NumPy would have read them at once."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from foretell.errors import UnsupportedError, UsageError
from foretell.frontends.arrays.nodes import current_scope
from foretell.frontends.arrays.positions import Spans, current_position, here
from foretell.ops.values import Value, is_sparse


class Watch:
    def __init__(self, look: Callable[[], object], complaint: str) -> None:
        self._look, self._before = look, look()
        self._complaint, self._called_at = complaint, current_position()

    def require_unchanged(self) -> None:
        if self._look() != self._before:
            raise UsageError(self._complaint, Spans().of(self._called_at).location())


def watch_elements(value: Value) -> Watch:
    """Watches an array through a hash of its elements, which takes less memory than a copy."""
    parts = (value.data, value.indices, value.indptr) if is_sparse(value) else (value,)
    return Watch(
        lambda: [*map(_digest, parts)],
        "a NumPy operand was changed before this was computed, and foretell does not copy "
        "large operands; pass its .copy(), or make the lazy array after the change",
    )


def _digest(array: Any) -> bytes:
    from xxhash import xxh3_128

    digest = xxh3_128()
    flags: Any = (
        ["external_loop", "buffered", "grow_inner", "zerosize_ok"],
        [["readonly", "contig"]],
    )
    for stretch in np.nditer(array, *flags):
        digest.update(np.asarray(stretch).view(np.uint8).data)
    return digest.digest()


def watch_file(path: str) -> Watch | None:
    """Watches a file for changes. None for a URL, or a file that is yet to be written."""

    def look() -> object:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    complaint = f"{path} has changed since ft.read; read it again, or .compute() before changing it"
    return Watch(look, complaint) if look() else None


def _owner(array: Any) -> Any:
    return array.base if isinstance(array.base, np.ndarray) else array


def mark_outdated(array: Any) -> None:
    """Records that `array += x` rebound one name to a lazy array, and left any alias stale."""
    if scope := current_scope():
        scope.outdated.append(ref(_owner(array)))


def require_up_to_date(value: Any) -> None:
    scope = current_scope()
    if scope and isinstance(value, np.ndarray):
        owner = _owner(value)
        if any(x() is owner for x in scope.outdated):
            message = (
                "a NumPy array was updated in place with a traced value, under another name; "
                "make it with ft.asarray(np.zeros(...)), or write a = a + x"
            )
            raise here(UnsupportedError(message))
