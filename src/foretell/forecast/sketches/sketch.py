"""A sketch stands in for a value during the walk of a program. No result may depend on one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import Any

from foretell.ir.info import UNKNOWN, Info, Kind, constant
from foretell.ir.sizes import Size
from foretell.support.lazy import np

SAMPLE_SIDE = 256
"""The most rows, and the most columns, in the sample of a matrix."""
MOST_ITEMS = 500
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Doubt(IntEnum):
    """How unreliable a sketch's value or sample is, from least to most."""

    NONE = 0
    SAMPLED = 1
    """The value follows from a sample."""
    LONGEST = 2
    """The value holds if sizes are at their bounds, and no loop ends before its limit."""
    GUESSED = 3
    """The value is only of the right kind and range. It may set a size, but decides no branch."""


Found = tuple[Any, Doubt]
"""A scalar or a sample, and the doubt that its operation adds."""


@dataclass(eq=False, slots=True)
class Sketch:
    info: Info
    """The expected size, and a scalar's value."""
    sample: Any = None
    """A dense array of the elements whose rows and columns lie at `positions`. None if unknown.
    Where they are guessed, NaN stands for an element that is unknown."""
    doubt: Doubt = Doubt.NONE
    at_bound: bool = False
    """Whether the size is an upper bound instead of an estimate."""
    items: tuple[Sketch, ...] = ()
    """The first `MOST_ITEMS` entries of a list. The metadata of an encoding holds the encoded
    matrix."""
    names: tuple[str, ...] | None = None
    """The names of a list's entries or a frame's columns."""
    skew: tuple[float, float] = (1.0, 1.0)
    """For the rows and the columns, how much likelier two non-zeros are to share one than if
    they were spread evenly."""
    array_scalar: Any = None
    """The value of an array with no dimensions."""
    is_noted: bool = False
    """Whether the value is unknown for a reason that has already been reported."""

    @property
    def value(self) -> Any:
        return self.info.value

    @property
    def number(self) -> float | None:
        value = self.info.value
        return value if type(value) in (int, float) and math.isfinite(value) else None

    @property
    def is_list(self) -> bool:
        return self.info.kind is Kind.LIST and self.info.items is not None

    def is_whole_along(self, axis: int) -> bool:
        """Whether the sample has all rows (axis 0) or all columns (axis 1)."""
        return self.sample is not None and self.sample.shape[axis] == extents(self)[axis]

    @property
    def is_whole(self) -> bool:
        return self.is_whole_along(0) and self.is_whole_along(1)

    def doubted(self, doubt: Doubt) -> Sketch:
        return self if doubt <= self.doubt else replace(self, doubt=doubt)

    def without_contents(self) -> Sketch:
        if self.sample is None and self.value is None and self.array_scalar is None:
            return self
        return replace(
            self,
            info=self.info._replace(value=None),
            sample=None,
            array_scalar=None,
            doubt=Doubt.NONE,
        )


NOTED = Sketch(UNKNOWN, is_noted=True)


def extents(sketch: Sketch) -> tuple[int, int]:
    return sketch.info.max_rows, sketch.info.max_cols


def doubt_of(sketches: Iterable[Sketch]) -> Doubt:
    return max((x.doubt for x in sketches), default=Doubt.NONE)


def scalar(value: Any, doubt: Doubt = Doubt.NONE) -> Sketch:
    return Sketch(constant(value), doubt=doubt)


def sketch_of(info: Info) -> Sketch:
    return Sketch(info, items=tuple(map(sketch_of, info.items or ())))


def list_of(
    items: Sequence[Sketch], names: Sequence[str] | None = None, length: int | None = None
) -> Sketch:
    """The sketch of a list. The last of `items` is repeated up to `length`."""
    length = len(items) if length is None else length
    kept = (*items[:MOST_ITEMS], *list(items[-1:]) * (min(length, MOST_ITEMS) - len(items)))[
        :length
    ]
    infos = [x.info for x in kept]
    if length > len(kept) and infos[-1].has_elements:
        rows = infos[-1].rows.times(Size.of(length - len(kept) + 1))
        infos[-1] = infos[-1]._replace(rows=rows)
    info = Info(Kind.LIST, rows=Size.of(length), items=tuple(infos))
    return Sketch(info, items=kept, names=tuple(names) if names else None)


def results_of(*items: Sketch) -> Sketch:
    return Sketch(Info(Kind.RESULTS, items=tuple([x.info for x in items])), items=items)


def sample_shape(info: Info) -> tuple[int, int]:
    return min(info.max_rows, SAMPLE_SIDE), min(info.max_cols, SAMPLE_SIDE)


@lru_cache(256)
def positions(extent: int, count: int = SAMPLE_SIDE) -> Any:
    """The sampled positions along an axis, from the first to the last. They have no fixed stride
    that a period in the data could match."""
    if extent <= count:
        return np.arange(extent)
    steps = np.arange(count)
    starts = steps * (extent / count)
    widths = np.floor(starts + extent / count) - np.floor(starts)
    found = np.floor(starts) + np.floor(steps * GOLDEN_RATIO % 1 * widths)
    found[-1] = extent - 1
    return np.minimum(found, 2.0**62).astype(np.int64)


def nearest(sketch: Sketch, axis: int, wanted: Any) -> Any:
    """Maps positions along an axis of a matrix to the nearest indexes in its sample."""
    if sketch.is_whole_along(axis):
        return wanted
    count = sketch.sample.shape[axis]
    return np.minimum((wanted * (count / extents(sketch)[axis])).astype(np.int64), count - 1)


def resampled(elements: Any, shape: tuple[int, int]) -> Any:
    """Resizes a sample to `shape`, by dropping or repeating rows and columns evenly."""
    picks = [
        np.arange(new) * old // max(1, new) for old, new in zip(elements.shape, shape, strict=True)
    ]
    return elements[np.ix_(*picks)]


def with_extremes(elements: Any, shape: tuple[int, int]) -> Any:
    """Like `resampled`, but keeps the largest and the smallest value of each column."""
    elements = resampled(elements, (len(elements), shape[1]))
    made, columns = resampled(elements, shape), np.arange(shape[1])
    for pick, missing in ((np.argmin, np.inf), (np.argmax, -np.inf)):
        into, taken = (pick(np.where(np.isnan(x), missing, x), axis=0) for x in (made, elements))
        made[into, columns] = elements[taken, columns]
    return made


def is_same(a: Sketch, b: Sketch) -> bool:
    if a is b:
        return True
    if (a.info, a.doubt, a.at_bound, a.names) != (b.info, b.doubt, b.at_bound, b.names):
        return False
    if (
        a.array_scalar is not b.array_scalar
        or len(a.items) != len(b.items)
        or not all(map(is_same, a.items, b.items))
    ):
        return False
    if a.sample is None or b.sample is None or a.sample is b.sample:
        return a.sample is b.sample
    return a.info.is_matrix and np.array_equal(a.sample, b.sample, equal_nan=True)


def either(a: Sketch, b: Sketch) -> Sketch:
    """The sketch of a value that may be either of two: the larger one, marked as less reliable."""
    if is_same(a, b):
        return a
    if a.info.is_scalar and b.info.is_scalar:
        if a.value is not None and a.info == b.info:
            return a.doubted(b.doubt)
        if a.number is None or b.number is None:
            return Sketch(a.info.join(b.info), is_noted=a.is_noted or b.is_noted)
        return (a if a.number >= b.number else b).doubted(Doubt.GUESSED)
    smaller, larger = sorted((a, b), key=_bulk)
    if _bulk(smaller)[:2] != _bulk(larger)[:2] or extents(a) != extents(b):
        return replace(larger, at_bound=True, doubt=Doubt.GUESSED)
    if larger.is_list and smaller.is_list:
        items = [*map(either, larger.items, smaller.items)]
        merged = list_of(items, larger.names, larger.info.rows.low)
        return replace(merged, at_bound=a.at_bound or b.at_bound)
    elements = _larger_elements(larger, smaller)
    doubt = Doubt.NONE if elements is None else max(Doubt.LONGEST, a.doubt, b.doubt)
    info = larger.info._replace(nnz=a.info.nnz.join(b.info.nnz), uniform=False)
    return replace(
        larger,
        info=info,
        sample=elements,
        array_scalar=None,
        doubt=doubt,
        at_bound=a.at_bound or b.at_bound,
    )


def _bulk(sketch: Sketch) -> tuple[bool, int, int, float]:
    info = sketch.info
    if sketch.is_list:
        return False, info.rows.low, 0, 0
    return not info.is_bounded, 0, info.elements, info.bytes


def _larger_elements(a: Sketch, b: Sketch) -> Any:
    """The elementwise maximum of two samples, so that labels which one branch shifts keep their
    range."""
    if a.sample is None or b.sample is None or a.sample.shape != b.sample.shape:
        return None
    return np.fmax(a.sample, b.sample) if a.info.is_matrix and b.info.is_matrix else None
