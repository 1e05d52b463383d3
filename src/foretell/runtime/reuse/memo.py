"""What one run looks up in the cache and puts there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from threading import local
from time import perf_counter
from typing import NamedTuple
from weakref import WeakValueDictionary

from foretell.ir.spans import Span
from foretell.ops.claims import NOTABLE_BYTES
from foretell.ops.values import (
    ArrayValue,
    Dense,
    ListValue,
    Value,
    describe,
    is_array,
    is_dense,
    is_elsewhere,
    is_frame,
    is_matrix,
)
from foretell.runtime.reuse.cache import CACHE, Entry
from foretell.runtime.reuse.joined import Joined
from foretell.runtime.reuse.keys import Keys, digest
from foretell.runtime.spilling import Memory, owner
from foretell.support.lazy import np, pa

LEAST_SECONDS = 5e-5
"""Work that takes less is not worth a cache lookup."""
# A kept matrix costs fresh pages, and cannot be overwritten. These are the most bytes to keep for
# each second that they took, when they are first computed and when they are computed again.
BYTES_A_SECOND_AT_FIRST = 1e8
BYTES_A_SECOND_ON_A_REPEAT = 8e9

OnSaving = Callable[[Span, str, float], None]
"""Takes a place, what was reused there (a "result", a "call" or "parts"), and the seconds saved."""

_ever_kept: WeakValueDictionary[int, Dense] = WeakValueDictionary()


class Start(NamedTuple):
    clock: float
    saved: float


class _Saved(local):
    seconds = 0.0


class Memo:
    def __init__(self, most_bytes: float, memory: Memory, listeners: Sequence[OnSaving]) -> None:
        self.keys = Keys()
        self.most_bytes = most_bytes
        self._memory = memory
        self._listeners = listeners
        self._saved = _Saved()
        self._unchecked_bytes = 0.0
        self._callers_arrays: list[Value] = []

    def beware_of(self, value: Value) -> None:
        """Notes an input, which the caller may change after the run."""
        if type(value) is ListValue:
            for item in value.items:
                self.beware_of(item)
        elif is_array(value) or (value is not None and is_matrix(value)):
            self._callers_arrays += _arrays(value)

    def start(self) -> Start:
        return Start(perf_counter(), self._saved.seconds)

    def found(self, key: bytes, span: Span, kind: str) -> Entry | None:
        entry = CACHE.get(key)
        if entry is not None:
            self._saved.seconds += entry.seconds
            for listener in self._listeners:
                listener(span, kind, entry.seconds)
        return entry

    def offer(
        self, key: bytes, values: Sequence[Value], start: Start, name: bytes | None = None
    ) -> bool:
        """Caches the values if that pays. Returns whether the work was long enough to look up."""
        seconds = perf_counter() - start.clock + self._saved.seconds - start.saved
        if seconds < LEAST_SECONDS:
            return False
        size = sum(map(_bytes, values))
        if size < min(seconds * BYTES_A_SECOND_ON_A_REPEAT, self.most_bytes) and (
            size < seconds * BYTES_A_SECOND_AT_FIRST or CACHE.has_seen(key)
        ):
            kept = [*map(self._detached, values)]
            CACHE.put(key, Entry(kept, name, size, seconds), self.most_bytes)
            self._unchecked_bytes += size
            if self._unchecked_bytes >= NOTABLE_BYTES:
                self._unchecked_bytes = 0.0
                self._memory.release_for(0.0)
        return True

    def name(self, name: bytes, values: Sequence[Value]) -> bool:
        """Derives the values' keys from `name`. Returns whether any was large enough for one."""
        return sum(self.keys.note(x, digest(name, at)) for at, x in enumerate(values)) > 0

    def _detached(self, value: Value) -> Value:
        """The value, copied if it shares memory with an input or keeps a larger matrix alive."""
        if type(value) is ListValue:
            return ListValue(tuple(map(self._detached, value.items)), value.names)
        if is_frame(value):
            columns = [pa.concat_arrays(x.chunks) if x.num_chunks else x for x in value.columns]
            return pa.Table.from_arrays(columns, schema=value.schema) if columns else value
        value = value.collected() if type(value) is Joined else value
        if is_array(value):
            return ArrayValue(self._own(value.array))
        if value is None or not is_matrix(value):
            return value
        return self._own(value) if is_dense(value) else value.copy()

    def _own(self, elements: Dense) -> Dense:
        base = owner(elements)
        is_whole = is_dense(base) and base.base is None and base.nbytes == elements.nbytes
        if not is_whole or any(np.may_share_memory(elements, x) for x in self._callers_arrays):
            elements = base = elements.copy("K")
        _ever_kept[id(base)] = base
        return elements


def unshared(value: Value) -> Value:
    """A value that the caller may write to without changing the cache."""
    if type(value) is ListValue:
        return ListValue(tuple(map(unshared, value.items)), value.names)
    if is_array(value) and id(owner(value)) in _ever_kept:
        return ArrayValue(value.array.copy("K"))
    if value is None or not is_matrix(value):
        return value
    return value if is_dense(value) and id(owner(value)) not in _ever_kept else value.copy()


def _arrays(matrix: Value) -> list[Value]:
    if is_array(matrix):
        return [matrix.array]
    return [matrix] if is_dense(matrix) else [matrix.data, matrix.indices, matrix.indptr]


def _bytes(value: Value) -> float:
    """Infinite for what cannot outlive the run."""
    if is_array(value):  # a copy of one with gaps would have other strides
        return value.nbytes if value.array.flags.forc else inf
    if is_dense(value):
        return value.nbytes if value.flags.c_contiguous else inf
    if type(value) is ListValue:
        return sum(map(_bytes, value.items))
    if is_frame(value):
        return float(value.get_total_buffer_size())
    if is_elsewhere(value) and type(value) is not Joined:
        return inf
    return len(value) if type(value) is str else describe(value).bytes
