"""The process's cache of results."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from heapq import nsmallest

from foretell.ops.values import Value
from foretell.support.forks import new_lock

_MOST_ENTRIES = 20_000
_BYTES_FOR_AN_ENTRY = 700
_SHARE_EVICTED_AT_ONCE = 0.1
_RUNS_BETWEEN_TRIES = 32


class Entry:
    def __init__(
        self, values: Sequence[Value], name: bytes | None, size: float, seconds: float
    ) -> None:
        self.values = values
        self.name = name
        """The key by which later steps know the values; None if they use the contents."""
        self.bytes = size + _BYTES_FOR_AN_ENTRY
        self.seconds = seconds
        """The time to compute the values with nothing reused."""
        self.worth = 0.0


class Cache:
    """Evicts the entries that save the fewest seconds per byte. Each eviction raises the worth of
    later uses, so an expensive entry that is never used again is evicted in the end."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, Entry] = {}
        self._seen: tuple[set[Hashable], set[Hashable]] = set(), set()
        self._lock = new_lock()
        self._floor = 0.0
        self.bytes = 0.0

    def get(self, key: Hashable) -> Entry | None:
        entry = self._entries.get(key)
        if entry is not None:
            entry.worth = self._floor + entry.seconds / entry.bytes
        return entry

    def has_seen(self, key: Hashable) -> bool:
        """Notes a key, and returns whether it was seen recently."""
        newer, older = self._seen
        if key in newer or key in older:
            return True
        newer.add(key)
        if len(newer) > _MOST_ENTRIES:
            self._seen = set(), newer
        return False

    def put(self, key: Hashable, entry: Entry, most_bytes: float) -> None:
        with self._lock:
            if key in self._entries or entry.bytes > most_bytes:
                return
            entry.worth = self._floor + entry.seconds / entry.bytes
            self._entries[key] = entry
            self.bytes += entry.bytes
        self.shrink(most_bytes)

    def shrink(self, most_bytes: float) -> None:
        """Evicts many small entries at once, to avoid searching a full cache for each new one."""
        with self._lock:
            while self._entries and (self.bytes > most_bytes or len(self._entries) > _MOST_ENTRIES):
                count = 1 + int(len(self._entries) * _SHARE_EVICTED_AT_ONCE)
                roomy = min(most_bytes * (1 - _SHARE_EVICTED_AT_ONCE), self.bytes)
                is_crowded = len(self._entries) > _MOST_ENTRIES
                for key, entry in nsmallest(count, self._entries.items(), key=lambda x: x[1].worth):
                    del self._entries[key]
                    self.bytes -= entry.bytes
                    self._floor = entry.worth
                    if self.bytes <= roomy and not is_crowded:
                        break
            if not self._entries:
                self.bytes = self._floor = 0.0


CACHE = Cache()


class Backoff:
    """Work that was too short to cache is looked up only now and then."""

    _left = 0

    def is_waiting(self) -> bool:
        self._left -= 1
        return self._left >= 0

    def learn(self, was_worth_it: bool) -> None:
        self._left = 0 if was_worth_it else _RUNS_BETWEEN_TRIES
