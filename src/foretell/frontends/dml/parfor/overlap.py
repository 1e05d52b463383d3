"""Whether two indexed accesses, made by different iterations, can touch the same element."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from foretell.frontends.dml.parfor.polynomials import Interval, Polynomial, is_open
from foretell.ir.spans import Span

_FARTHEST_DISTANCE = 64


class Overlap(Enum):
    NEVER = "never"
    CERTAIN = "certain"
    UNKNOWN = "unknown"


class Extent(Enum):
    WHOLE = "whole"
    UNKNOWN = "unknown"


Axis = Interval | Extent


class Access(NamedTuple):
    span: Span
    axes: tuple[Axis, ...]
    """Empty for an access to the whole variable."""
    is_definite: bool = True
    """Whether a conflict with this access is an error. If not, the loop just runs in order."""


class Iterations(NamedTuple):
    counter: str
    first: Interval | None
    step: Polynomial | None
    """None if the step is not a polynomial. Its sign does not matter."""
    iterations: int | None


def overlap(a: Access, b: Access, loop: Iterations) -> Overlap:
    farthest = min(1 if loop.iterations is None else loop.iterations - 1, _FARTHEST_DISTANCE)
    if farthest < 1:
        return Overlap.NEVER
    shared: set[int] | None = {*range(-farthest, 0), *range(1, farthest + 1)}
    for mine, theirs in zip(a.axes, b.axes, strict=False):
        distances = _distances(mine, theirs, loop, farthest)
        if distances is Overlap.NEVER:
            return Overlap.NEVER
        if distances is Overlap.UNKNOWN:
            shared = None
        elif isinstance(distances, set) and shared is not None:
            shared &= distances
    return Overlap.CERTAIN if shared and a.is_definite and b.is_definite else Overlap.UNKNOWN


def _distances(a: Axis, b: Axis, loop: Iterations, farthest: int) -> Overlap | set[int]:
    """How many iterations apart the two ranges are certain to meet; CERTAIN for any distance."""
    if Extent.WHOLE in (a, b):
        return Overlap.CERTAIN
    if isinstance(a, Extent) or isinstance(b, Extent):
        return Overlap.UNKNOWN
    if any(is_open(end) for end in (*a, *b)):
        return Overlap.UNKNOWN
    ends = [end.linear_in(loop.counter) for end in (*a, *b)]
    if None in ends:
        return Overlap.UNKNOWN
    slopes, (a_low, a_high, b_low, b_high) = zip(*filter(None, ends), strict=True)
    if any((slope - slopes[0]).terms for slope in slopes):
        return _against_fixed(a, b, loop)

    # They meet d iterations apart if -behind <= d * stride <= ahead.
    ahead, behind = a_high - b_low, b_high - a_low
    if not slopes[0].terms:
        reaches = (ahead.constant, behind.constant)
        if any(reach is not None and reach < 0 for reach in reaches):
            return Overlap.NEVER
        same = not (a_low - b_low).terms or None not in reaches
        return Overlap.CERTAIN if same else Overlap.UNKNOWN
    if loop.step is None or not loop.step.terms:
        return Overlap.UNKNOWN
    stride = slopes[0] * loop.step
    size = stride if stride.constant is None else Polynomial.of(abs(stride.constant))
    if all(((size - reach).constant or 0) > 0 for reach in (ahead, behind)):
        return Overlap.NEVER
    if stride.constant is None or ahead.constant is None or behind.constant is None:
        return Overlap.UNKNOWN
    meeting = range(-behind.constant, ahead.constant + 1)
    if meeting.start == ahead.constant and ahead.constant % stride.constant:
        return Overlap.NEVER
    found = {d for d in range(-farthest, farthest + 1) if d and d * stride.constant in meeting}
    return found if found or farthest + 1 != loop.iterations else Overlap.NEVER


def _against_fixed(a: Interval, b: Interval, loop: Iterations) -> Overlap:
    """The overlap of a moving range with a fixed one, which the first iteration may hit."""
    for moving, fixed in ((a, b), (b, a)):
        line = moving.low.linear_in(loop.counter)
        if line and loop.first and not (line[0] * loop.first.low + line[1] - fixed.low).terms:
            return Overlap.CERTAIN
    return Overlap.UNKNOWN
