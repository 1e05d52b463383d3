"""Extrapolates from a few measured points, by how each figure grows with each group of lengths."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple

from foretell.frontends.scripts.dry_run.sampling.points import Point

_LEAST_OTHER_BYTES, _LEAST_GROWTH_BYTES = 4e6, 4e3
_LEAST_BYTES_OF_A_POWER, _LEAST_SECONDS_OF_A_POWER = 2e5, 4e-3
"""A smaller figure is too noisy to show more than linear growth."""
_STEEPEST_LINE = 1.33
"""Caches and logarithms make linear work look steeper than it is."""
_MOST_EXTRA_EXPONENT = 0.07
_MOST_SHARES_OF_A_SUM = 1.45


class Probe(NamedTuple):
    """A point at which one group of lengths is shorter than at the base point."""

    point: Point
    shrinking: float
    """The group's length at the base point, divided by its length here."""
    growing: float
    """The group's full length, divided by its length at the base point."""


class Fit(NamedTuple):
    base: Point
    probes: Sequence[Probe]
    overhead: float
    """The seconds of the call on tiny operands."""
    exponent: float | None = None
    """The exponent of the time in the amount of data, if it is known for this kind of function."""

    @property
    def points(self) -> list[Point]:
        return [self.base, *[x.point for x in self.probes]]

    def amount(self, values: Sequence[float], *, may_be_steep: bool = True) -> float:
        """Extrapolates an exact figure, given its value at each point."""
        base, parts = values[0], []
        for value, probe in zip(values[1:], self.probes, strict=True):
            exponent = _exponent(base, value, probe.shrinking)
            if exponent < -0.6:  # as the number of chunks does with their size
                parts.append((1.0, 1 / probe.growing))
            elif exponent < 1.4 or not may_be_steep:
                parts.append((_share(base, value, probe.shrinking), probe.growing))
            else:
                parts.append((1.0, probe.growing ** min(round(exponent), 4)))
        return base * _together(parts)

    def bytes(self, figure: Callable[[Point], float], other: Callable[[Point], float]) -> float:
        """Extrapolates bytes. The figure `other` is noisy, and counts only if it is large."""
        figures, extra = [max(0.0, figure(x)) for x in self.points], other(self.base)
        full = figures[0]
        if figures[0] - min(figures) > _LEAST_GROWTH_BYTES:
            full = self.amount(figures, may_be_steep=figures[0] > _LEAST_BYTES_OF_A_POWER)
        if extra < max(_LEAST_OTHER_BYTES, 0.1 * figures[0]):
            return full
        others = [max(other(x.point), extra / self._in_data(x)[0]) for x in self.probes]
        return full + self.amount([extra, *others])

    def _in_data(self, probe: Probe) -> tuple[float, float]:
        """Converts a probe's ratios of lengths into ratios of bytes."""
        base, smaller = (x.operand_bytes + x.peak + 1 for x in (self.base, probe.point))
        power = min(max(1, round(_exponent(base, smaller, probe.shrinking))), 4)
        return probe.shrinking**power, probe.growing**power

    def seconds(self) -> float:
        """Extrapolates the time, which for each group is constant, linear in the data, or a
        power."""
        fixed = min(self.overhead, *[0.5 * x.seconds for x in self.points]) if self.probes else 0.0
        base, parts = self.base.seconds - fixed, []
        for probe in self.probes:
            value, (shrinking, growing) = probe.point.seconds - fixed, self._in_data(probe)
            seen, is_square = _exponent(base, value, shrinking), shrinking > probe.shrinking
            if seen < 0.3 and self.base.peak < 1.5 * probe.point.peak:
                continue
            is_steep = base > _LEAST_SECONDS_OF_A_POWER and seen > (
                _STEEPEST_LINE if is_square else 1.75
            )
            if self.exponent is None and is_steep:
                parts.append((1.0, growing ** (1.5 if is_square else 2)))
            elif self.exponent and self.exponent > 1 and is_square:
                parts.append((1.0, growing**self.exponent))
            else:
                extra = min(max(seen - 1.05, 0) / 3, _MOST_EXTRA_EXPONENT)
                share = _share(base, value, shrinking)
                parts.append((1.0 if seen > 0.7 else max(share, 0.05), growing ** (1 + extra)))
        return fixed + base * _together(parts)

    def length(self, values: Sequence[int]) -> int:
        if (exact := self.exact_length(values)) is not None:
            return exact
        # A count of a few, as of one group's rows, is mostly chance.
        return max(0, round(self.amount(values, may_be_steep=min(values) > 100)))

    def exact_length(self, values: Sequence[int]) -> int | None:
        """Returns the full length if `values` follow an operand's length, or a simple formula of
        those."""
        known = {x: [y.sizing.get(x, x) for y in self.points] for x in self.base.sizing}
        if (full := next((k for k, x in known.items() if x == [*values]), None)) is not None:
            return full
        if len(set(values)) == 1:
            return values[0]
        for (a, first), (b, second) in permutations(known.items(), 2):
            for join in (int.__add__, int.__sub__, int.__mul__):
                if [*map(join, first, second)] == [*values]:
                    return join(a, b)
        pairs = (k for k, x in known.items() if [math.comb(n, 2) for n in x] == [*values])
        return next((math.comb(x, 2) for x in pairs), None)


def _exponent(base: float, value: float, shrinking: float) -> float:
    if base <= 0 or value <= 0:
        return 1.0 if base > 0 else 0.0
    return math.log(base / value) / math.log(shrinking)


def _share(base: float, value: float, shrinking: float) -> float:
    """Returns the share of the figure at the base point that is proportional to the group's
    length."""
    share = (1 - value / base) / (1 - 1 / shrinking) if base > 0 else 0.0
    return 0.0 if share < 0.04 else share


def _together(parts: Sequence[tuple[float, float]]) -> float:
    """Combines pairs of a share and its growth. Shares that sum to about one are terms of a sum, as
    for the rows and the entries of a sparse matrix. Other shares are factors."""
    if sum(share for share, _ in parts) <= _MOST_SHARES_OF_A_SUM:
        return 1 + sum(share * (growth - 1) for share, growth in parts)
    return math.prod(1 + share * (growth - 1) for share, growth in parts)
