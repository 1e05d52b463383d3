"""Finds the numbers at given ranks in a column exactly, without holding the column.

A regular sample of each block's sorted numbers confines each rank to a bracket. A second pass
counts what lies below each bracket and gathers what lies within, as in Munro and Paterson's
selection.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from foretell.ops.values import Dense
from foretell.support.lazy import np


class Found(NamedTuple):
    up_to_low: Any
    below_high: Any
    """For each bracket, the counts of numbers up to its low end and below its high end."""
    inside: Dense
    """The numbers that lie strictly within any bracket."""


class Brackets(NamedTuple):
    """For each rank, counted from 1, a low and a high bound on the number at that rank."""

    ranks: Any
    lows: Dense
    highs: Dense
    most_inside: int

    @staticmethod
    def around(ranks: Any, sample: Dense, stride: int, blocks: int) -> Brackets:
        ends = np.concatenate([[-math.inf], sample, [math.inf]])
        ends.sort()
        # Besides those that its samples stand for, each block may have `stride - 1` below a number.
        unseen = blocks * (stride - 1)
        firsts = np.clip((ranks - 1 - unseen) // stride + 1, 0, len(sample))
        lasts = np.minimum(-(-ranks // stride), len(sample) + 1)
        lows, highs = ends[firsts], ends[lasts]
        most = ((lasts - firsts) * stride + unseen)[lows < highs].sum()
        return Brackets(ranks, lows, highs, int(most))

    def search(self, numbers: Dense) -> Found:
        numbers = np.sort(numbers)
        starts = np.searchsorted(numbers, self.lows, "right")
        stops = np.searchsorted(numbers, self.highs, "left")
        is_open, size = starts < stops, len(numbers) + 1
        depth = np.bincount(starts[is_open], None, size) - np.bincount(stops[is_open], None, size)
        return Found(starts, stops, numbers[np.cumsum(depth[:-1]) > 0])

    def numbers(self, found: Iterable[Found]) -> Dense:
        """The number at each rank, given the result of `search` for each block."""
        up_to_low, below_high = np.zeros((2, len(self.ranks)), np.int64)
        parts = [np.array([math.inf])]
        for own in found:
            up_to_low += own.up_to_low
            below_high += own.below_high
            parts.append(own.inside)
        inside = np.concatenate(parts)
        inside.sort()
        places = np.searchsorted(inside, self.lows, "right") + self.ranks - up_to_low - 1
        within = np.where(self.ranks > below_high, self.highs, inside.take(places, mode="clip"))
        return np.where(self.ranks <= up_to_low, self.lows, within)
