"""Chooses the lengths of sample inputs, so that operands with matching shapes still match."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import prod

LONGEST_KEPT = 32
"""No length up to this is shrunk."""
_FIRST_LEVEL = 32

Sizing = dict[int, int]
"""Maps each full length to the length in the sample inputs."""
Sizes = tuple[int, ...]
"""The shrunk length of each group's shortest member."""

_WIDEST_GROUP = 4
_MOST_OFFSET = 8


class Groups:
    """Lengths of about the same size shrink together, and keep their ratios and small offsets."""

    def __init__(self, lengths: Iterable[int]) -> None:
        self._members: list[list[int]] = []
        for length in sorted({x for x in lengths if x > LONGEST_KEPT}):
            if self._members and length <= _WIDEST_GROUP * self._members[-1][0] + _MOST_OFFSET:
                self._members[-1].append(length)
            else:
                self._members.append([length])
        self.full: Sizes = tuple(x[0] for x in self._members)
        self._divisors = [1]
        """The factor by which each group is shorter than the longest, so that a tall matrix stays
        tall."""
        for members in reversed(self._members[:-1]):
            width = 1 << ((members[-1] - _MOST_OFFSET) // members[0]).bit_length()
            self._divisors.insert(0, self._divisors[0] * 2 * max(width, 2))
        self.first_level = _FIRST_LEVEL * self._divisors[0]

    def sizes_at(self, level: float) -> Sizes:
        """Returns the sizes at which the longest group has a length of about `level`."""
        pairs = zip(self.full, self._divisors, strict=False)
        return tuple(min(_like(full, level / divisor), full) for full, divisor in pairs)

    def smaller(self, sizes: Sizes, group: int, factor: int) -> Sizes:
        """Shrinks only one group, to show what depends on that group."""
        level = sizes[group] if self.full[group].bit_count() == 1 else sizes[group] // 2 * 32 / 15
        size = _like(self.full[group], max(level / factor, _FIRST_LEVEL // 2))
        return (*sizes[:group], size, *sizes[group + 1 :])

    def sizing(self, sizes: Sizes) -> Sizing:
        found: Sizing = {}
        for members, size in zip(self._members, sizes, strict=True):
            found.update(zip(members, _shrunk(members, size), strict=True))
        return found

    def share(self, sizes: Sizes) -> float:
        """Returns the share of the full work at these sizes, if the work is linear in each
        group."""
        return prod(x / y for x, y in zip(sizes, self.full, strict=True))


def _like(length: int, level: float) -> int:
    """Returns a length near `level` that is a power of two only if `length` is one, since those are
    special to caches and to the FFT."""
    return round(level) if length.bit_count() == 1 else round(level * 15) // 32 * 2 + length % 2


def _shrunk(members: Sequence[int], size: int) -> list[int]:
    base, found = members[0], [size]
    if size == base:
        return [*members]
    for before, length in pairwise(members):
        times = round(length / base)
        if abs(length - times * base) <= _MOST_OFFSET:
            found.append(times * size + length - times * base)
        elif length - before <= _MOST_OFFSET:
            found.append(found[-1] + length - before)
        else:
            found.append(max(round(length * size / base), found[-1] + 1))
    return found
