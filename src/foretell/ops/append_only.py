"""Immutable sequences that can be appended to without a copy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

Entry = TypeVar("Entry")

_COPIED_UP_TO = 64


class _Prefix(Sequence[Any]):
    """A prefix of a list that longer sequences share. It behaves like a tuple."""

    __slots__ = ("length", "shared")

    def __init__(self, shared: list[Any], length: int) -> None:
        self.shared, self.length = shared, length

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return islice(self.shared, self.length)

    def __getitem__(self, at: Any) -> Any:
        chosen = range(self.length)[at]
        if isinstance(chosen, int):
            return self.shared[chosen]
        return tuple(map(self.shared.__getitem__, chosen))

    def __eq__(self, other: object) -> bool:
        return tuple(self) == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)


def appended(entries: Sequence[Entry], added: Entry) -> Sequence[Entry]:
    """A sequence with one more entry. Only the first append to `entries` avoids a copy."""
    length = len(entries)
    if length < _COPIED_UP_TO:
        return (*entries, added)
    if isinstance(entries, _Prefix):
        if len(entries.shared) == length:
            entries.shared.append(added)
        if entries.shared[length] is added:  # another thread may have appended first
            return _Prefix(entries.shared, length + 1)
    return _Prefix([*entries, added], length + 1)
