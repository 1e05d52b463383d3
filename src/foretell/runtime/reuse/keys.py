"""The key of a value: a digest of how it was made, or else of its contents.

Values with one key have the same bits, so that `D == rowMins(D)` holds wherever each came from.
"""

from __future__ import annotations

import marshal
import os
from typing import NamedTuple
from weakref import ref

from xxhash import xxh3_128_digest

from foretell.lineage import fingerprints
from foretell.ops.values import (
    Dense,
    ListValue,
    Value,
    holds_elements,
    is_array,
    is_dense,
    is_scalar,
)
from foretell.runtime.reuse.joined import Joined

SMALL_BYTES = 2**15
"""A smaller matrix is known by its contents each time."""


def digest(*parts: object) -> bytes:
    """Hashes scalars, bytes and tuples. marshal's versions after 2 would also record identity."""
    return xxh3_128_digest(marshal.dumps(parts, 2))  # type: ignore[arg-type]


class Growth(NamedTuple):
    """Describes a matrix as an earlier one with a few more columns."""

    earlier: object
    """The key of the earlier matrix, which may have been freed."""
    added: Dense


class _Known(NamedTuple):
    watch: object
    key: bytes
    growth: Growth | None


class Keys:
    """The keys of live values. They last one run, as the caller may then change an input."""

    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}

    def of(self, value: Value) -> object:
        if (known := self._known.get(id(value))) is not None:
            return known.key
        if value is None or is_scalar(value):
            return value
        if type(value) is ListValue:
            return digest(value.names, *map(self.of, value.items))
        if type(value) is Joined:
            return value.key
        key = (
            bytes.fromhex(fingerprints.of_value(value)) if holds_elements(value) else os.urandom(16)
        )
        if is_array(value):  # whose strides decide the order of a sum
            key = digest(key, value.array.strides)
        self.note(value, key)
        return key

    def note(self, value: Value, key: bytes, growth: Growth | None = None) -> bool:
        """Gives a value a key, unless it has one. Returns whether it is large enough for that."""
        is_small = (is_dense(value) or is_array(value)) and value.nbytes < SMALL_BYTES
        if is_small or not hasattr(value, "shape"):
            return False
        known, place = self._known, id(value)
        if type(value) is not Joined:
            known.setdefault(place, _Known(ref(value, lambda _: known.pop(place, 0)), key, growth))
        return True

    def growth_of(self, value: Value) -> Growth | None:
        known = self._known.get(id(value))
        return known.growth if known else None

    def forget(self, value: Value) -> None:
        """Drops the key of a value that may be overwritten."""
        self._known.pop(id(value), None)
