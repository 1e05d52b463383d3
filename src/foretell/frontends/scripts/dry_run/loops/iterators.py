"""Counts the items that an iterator has left, and skips items."""

from __future__ import annotations

import csv
import gc
import io
import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sized
from operator import length_hint
from time import perf_counter
from types import GeneratorType
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.text_files import line_count

_SEQUENCES: tuple[Any, ...] = (range(1), range(2**70), [], (), "", np.empty(1))
_BY_POSITION = {type(iter(x)) for x in _SEQUENCES}
_CSV_READER = type(csv.reader([]))
_SECONDS_TO_SKIP = 0.1
NEVER_SKIPPED: set[type] = set()
"""Iterator types whose items are costly and alike, as a data loader's are. Their `len` includes the
items already taken."""


class Counted:
    """Wraps an iterator whose length is known."""

    def __init__(self, items: Iterator[Any], length: int) -> None:
        self._items, self._length = items, length

    def __iter__(self) -> Counted:
        return self

    def __next__(self) -> Any:
        self._length -= 1
        return next(self._items)

    def __length_hint__(self) -> int:
        return min(max(self._length, 0), 2**62)


def _product(*parts: Any, repeat: int = 1) -> int:
    return int(math.prod(map(len, parts)) ** repeat)


LENGTHS: dict[Any, Callable[..., int]] = {
    itertools.product: _product,
    itertools.combinations: lambda items, r: math.comb(len(items), r),
    itertools.permutations: lambda items, r=None: math.perm(len(items), r),
    np.ndindex: lambda *shape: int(np.prod(shape, dtype=object)),
}
"""Computes the lengths of these functions' iterators, which do not report their own."""


def parts_of(iterator: Any) -> list[Any]:
    """Returns the inner iterators that this iterator advances in step, as `zip` does."""
    kind = type(iterator)
    if kind in (enumerate, zip, map):
        given = iterator.__reduce__()[1]
        return [*(given[:1] if kind is enumerate else given[1:] if kind is map else given)]
    if kind is _CSV_READER:
        return [x for x in gc.get_referents(iterator) if isinstance(x, io.IOBase)]
    return []


def generators_in(iterator: Any) -> list[Any]:
    if type(iterator) is GeneratorType:
        return [iterator]
    return [x for part in parts_of(iterator) for x in generators_in(part)]


def items_left(iterator: Any, taken: int) -> int | None:
    """Returns the number of items left after `taken` have been taken, or None if that is
    unknown."""
    if parts := parts_of(iterator):
        counts = (items_left(x, taken) for x in parts)
        return min((x for x in counts if x is not None), default=None)
    # A length, unlike a hint, counts the items that have been taken too.
    if not isinstance(iterator, Sized) and (hint := length_hint(iterator, -1)) >= 0:
        return hint
    total = None
    if isinstance(iterator, io.IOBase) and os.path.isfile(path := getattr(iterator, "name", "")):
        total = line_count(path) if isinstance(path, str) else None
    elif type(iterator) is GeneratorType and iterator.gi_code.co_name == "__iter__":
        total = _length_of(iterator.gi_frame and iterator.gi_frame.f_locals.get("self"))
    elif isinstance(iterator, Sized):
        total = _length_of(iterator)
    return None if total is None or total < taken else total - taken


def _length_of(owner: Any) -> int | None:
    try:
        return len(owner)
    except TypeError:  # a progress bar need not know
        return None


def skip_items(iterator: Any, count: int) -> tuple[Any, int]:
    """Skips up to `count` items. Returns the advanced iterator, and the number of skipped items."""
    kind = type(iterator)
    if kind in NEVER_SKIPPED:
        return iterator, 0
    if kind in _BY_POSITION:
        iterator.__setstate__((iterator.__reduce__()[2] or 0) + count)
        return iterator, count
    if kind in (enumerate, zip, map):
        parts, counts = zip(*[skip_items(x, count) for x in parts_of(iterator)], strict=True)
        given = iterator.__reduce__()[1]
        if kind is enumerate:
            return enumerate(parts[0], given[1] + count), counts[0]
        return kind(*given[:1] * (kind is map), *parts), min(counts)
    deadline, done, step = perf_counter() + _SECONDS_TO_SKIP, 0, 1
    while done < count and perf_counter() < deadline:
        deque(itertools.islice(iterator, step := min(2 * step, count - done)), 0)
        done += step
    return iterator, done
