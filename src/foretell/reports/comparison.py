"""What changed between two plans or two cost graphs, ready to be shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Compared(NamedTuple):
    """One total, such as the time."""

    label: str
    old: str
    new: str
    change: str
    has_grown: bool

    @property
    def text(self) -> str:
        return from_to(self.old, self.new)


class Comparison(NamedTuple):
    title: str
    totals: Sequence[Compared]
    columns: Sequence[str]
    rows: Sequence[dict[str, str]]
    notes: Sequence[tuple[str, str]]
    """Pairs of a label and a text."""


def from_to(old: str, new: str) -> str:
    return new if old == new else f"{old} → {new}"
