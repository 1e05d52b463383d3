"""Takes a sample of rows. It is the same for all inputs, so that X and y stay in step."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from foretell.ir.info import Info
from foretell.ops.values import ArrayValue, ListValue, Value, is_dense, is_frame
from foretell.support.lazy import np

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
"""The fractions of its multiples are spread evenly, and follow no period that data may have."""
_LARGEST_SHARE = 0.1
_FEWEST_ROWS, _MOST_ROWS, _ENOUGH_ELEMENTS = 200, 200_000, 5e6
_ABOUT_AS_LONG = 1.25
"""The height of a text file is an estimate."""
_SHORTEST_SAMPLED = 0.05
"""An input with a smaller share of the tallest input's rows is not sampled."""
_DRAWN_AT_ONCE = 2**16


class Rows:
    """Which axes of some inputs count their records. A vector of weights, say, must stay whole."""

    def __init__(self, inputs: Iterable[Sequence[int]]) -> None:
        """`inputs` are the shapes of the inputs."""
        shapes = [(x[0], math.prod(x[1:])) for x in inputs]
        self._tallest, width = max(shapes, default=(0, 1))
        self._widths = {cols for _, cols in shapes}
        rows = min(_MOST_ROWS, _ENOUGH_ELEMENTS / max(1, width), self._tallest * _LARGEST_SHARE)
        self.is_empty = not self._tallest
        self.usual_share = min(1.0, max(rows, _FEWEST_ROWS) / max(1, self._tallest))

    def axes(self, shape: Sequence[int]) -> tuple[bool, bool]:
        """Whether an input's rows are sampled, and whether its columns are, as a graph's are."""
        rows, cols = (*shape, 1, 1)[:2]
        has_records = rows >= self._tallest * _SHORTEST_SAMPLED and rows not in self._widths
        is_as_wide = cols == self._tallest or (cols == rows and self._is_tallest(rows))
        return self._is_tallest(rows) or has_records, is_as_wide and cols > 1

    def _is_tallest(self, rows: int) -> bool:
        return rows * _ABOUT_AS_LONG >= self._tallest


def shapes_in(infos: Iterable[Info]) -> Iterator[tuple[int, int]]:
    for info in infos:
        if info.has_elements and info.shape:
            yield info.shape
        yield from shapes_in(info.items or ())


def _choices(share: float) -> Iterator[Any]:
    """An endless series of masks that say which rows are kept. A larger share keeps a superset."""
    for start in itertools.count(0, _DRAWN_AT_ONCE):
        yield np.arange(start, start + _DRAWN_AT_ONCE) * _GOLDEN_RATIO % 1 < share


def each_choice(share: float) -> Iterator[bool]:
    return itertools.chain.from_iterable(x.tolist() for x in _choices(share))


def records_in(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The records of a CSV file, in which a field in quotes may hold line breaks."""
    pending: list[bytes] = []
    for line in lines:
        is_odd = line.count(b'"') % 2
        if pending or is_odd:
            pending.append(line)
            if is_odd and len(pending) > 1:
                yield b"".join(pending)
                pending = []
        elif line.strip():
            yield line
    yield from pending


def kept(count: int, share: float) -> Any:
    parts = zip(range(0, max(1, count), _DRAWN_AT_ONCE), _choices(share), strict=False)
    return np.concatenate([start + np.flatnonzero(x[: count - start]) for start, x in parts])


def sampled(value: Any, rows: Rows, share: float) -> Value:
    if isinstance(value, ListValue):
        return ListValue(tuple([sampled(x, rows, share) for x in value.items]), value.names)
    if type(value) is ArrayValue:
        return ArrayValue(sampled(value.array, rows, share)) if value.shape else value
    is_local = isinstance(value, np.ndarray) or hasattr(value, "indptr") or is_frame(value)
    if not is_local or math.isclose(share, 1):
        return value
    by_rows, by_columns = rows.axes(value.shape)
    if by_rows:
        chosen = kept(value.shape[0], share)
        value = value.take(chosen) if is_frame(value) else value[chosen]
    if by_columns and not is_frame(value):
        value = value[:, kept(value.shape[1], share)]
    return np.ascontiguousarray(value) if is_dense(value) else value
