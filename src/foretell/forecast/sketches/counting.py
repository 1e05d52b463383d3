"""Estimates the number of distinct labels, and their skew, from a sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from foretell.forecast.sketches.sketch import Doubt
from foretell.support.lazy import np

_FEWEST_MATCHES = 8


def distinct(sample: Iterable[Hashable], population: int) -> int:
    """The number of distinct labels, by Chao's estimator, which infers the unseen ones from those
    seen once and twice."""
    counts = Counter(sample)
    seen, drawn = len(counts), counts.total()
    if drawn >= population:
        return seen
    if seen == drawn:
        return population
    once, twice = (sum(x == times for x in counts.values()) for times in (1, 2))
    unsampled = 1 - drawn / population
    unseen = once * (once - 1) / (2 * (twice + 1) + once * (1 - unsampled) / unsampled)
    return min(population, seen + round(unseen))


def labels_in(sample: Any, population: int, doubt: Doubt) -> int:
    """The estimated number of distinct labels. If the sample is guessed, only its range means
    anything."""
    if doubt < Doubt.GUESSED:
        return distinct(sample.flat, population)
    if sample.dtype == object or not sample.size or np.any(sample % 1 != 0):
        return population
    return int(min(population, np.ptp(sample) + 1))


def skew(sample: Iterable[Hashable], extent: int) -> float:
    """Estimates one axis of `Sketch.skew`, from the row or column indexes of some non-zeros."""
    counts = Counter(sample)
    drawn, matches = counts.total(), sum(x * (x - 1) for x in counts.values())
    if matches < 2 * _FEWEST_MATCHES:
        return 1.0
    return max(1.0, extent * matches / (drawn * (drawn - 1)))
