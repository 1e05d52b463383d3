"""How a federated matrix is split over its sites, and the privacy label of each piece."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

EITHER_AXIS = -1


class Level(Enum):
    PUBLIC = "public"
    AGGREGATES = "aggregates"
    PRIVATE = "private"


_RANKS = {level: rank for rank, level in enumerate(Level)}


class Label(NamedTuple):
    """The privacy label of one piece. The default is that of a value that the client sent."""

    level: Level = Level.PUBLIC
    min_rows: int = 1
    axis: int | None = None
    """The axis of the piece along which the data set's rows run; None if they run along neither,
    and EITHER_AXIS if all elements are the same."""
    data_set: str = ""

    @property
    def is_public(self) -> bool:
        return self.level is Level.PUBLIC

    @property
    def strictness(self) -> tuple[int, int]:
        return _RANKS[self.level], self.min_rows


class Share(NamedTuple):
    site: str
    """HOST:PORT"""
    size: int
    label: Label


class Spread(NamedTuple):
    """The pieces of a federated matrix. A site stores a share of columns transposed, so each piece
    has `size` rows."""

    shares: tuple[Share, ...]
    by_columns: bool = False

    @property
    def size(self) -> int:
        return sum(share.size for share in self.shares)

    @property
    def cuts(self) -> list[tuple[str, int]]:
        return [(share.site, share.size) for share in self.shares]

    @property
    def is_public(self) -> bool:
        return all(share.label.is_public for share in self.shares)

    def transposed(self) -> Spread:
        return Spread(self.shares, not self.by_columns)

    def lies_like(self, other: Spread) -> bool:
        return self.by_columns == other.by_columns and self.cuts == other.cuts

    def join(self, other: Spread) -> Spread:
        """A guess for a value that is one of two. It converges in a loop, as only labels change."""
        if not self.lies_like(other):
            return self
        pairs = zip(self.shares, other.shares, strict=True)
        stricter = [max(pair, key=lambda share: share.label.strictness) for pair in pairs]
        return self._replace(shares=tuple(stricter))
