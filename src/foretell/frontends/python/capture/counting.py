"""The iterable of a `for` loop, if its items can be taken by position."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from foretell.frontends.python.capture.joins import Unbound
from foretell.frontends.python.stand_ins import TracedArray, TracedNumber, record_of
from foretell.frontends.python.trace import Trace

_NEAR_A_LENGTH = 2


@dataclass(frozen=True)
class Counted:
    """A range, whose ends may be stand-ins, and the item for each of its numbers."""

    start: Any
    stop: Any
    step: int = 1
    item: Callable[[Any], Any] = lambda counter: counter

    @property
    def known(self) -> range | None:
        is_known = type(self.start) is type(self.stop) is int
        return range(self.start, self.stop, self.step) if is_known else None

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(self.start, self.stop, self.step))


def as_counted(source: Any) -> Counted | None:
    record = record_of(source)
    if type(source) is range:
        return Counted(source.start, source.stop, source.step)
    if type(record) is TracedArray and record.kind is np.ndarray and record.lazy.ndim:
        return Counted(0, source.shape[0], 1, lambda at: source[at])
    return source if type(source) is Counted else None


def counted(trace: Trace, callee: Any, *args: Any, **kwargs: Any) -> Any:
    """Replaces a call of `range`, `zip` or a similar function after `in`."""
    function = getattr(record_of(callee), "value", None)
    if function is range and 1 <= len(args) <= 3 and not kwargs and all(map(_is_integer, args)):
        start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        return Counted(_end(trace, start), _end(trace, stop), range(0, 0, step).step)
    sides = args[0] if len(args) == 1 and type(args[0]) is tuple else args
    if (
        function is np.ndindex
        and sides
        and not kwargs
        and all(type(x) is int and x >= 0 for x in sides)
    ):
        return _all_pairs([Counted(0, x) for x in sides])
    sources = [*map(as_counted, args[: None if function in (zip, product) else 1])]
    parts = [x for x in sources if x is not None]
    if parts and len(parts) == len(sources):
        known = [x.known for x in parts if x.known is not None]
        if function is enumerate:
            return _enumerated(parts[0], *args[1:], **kwargs)
        if function is reversed and len(args) == len(known) == 1 and not kwargs:
            backwards = known[0][::-1]
            return replace(
                parts[0], start=backwards.start, stop=backwards.stop, step=backwards.step
            )
        is_of_ranges = all(x.item is Counted.item for x in parts)  # `product` reads eagerly
        if function is product and is_of_ranges and len(known) == len(parts) and not kwargs:
            return _all_pairs(parts)
        is_even = len({*map(len, known)}) == 1 or not kwargs
        if function is zip and len(known) == len(parts) and is_even and {*kwargs} <= {"strict"}:
            return Counted(
                0, min(map(len, known)), 1, lambda at: tuple([_at(x, at) for x in parts])
            )
    return callee(*[_plain(x) for x in args], **kwargs)


def _plain(source: Any) -> Any:
    if type(source) is not Counted:
        return source
    return (
        range(source.start, source.stop, source.step)
        if source.item is Counted.item
        else iter(source)
    )


def _at(source: Counted, iteration: Any) -> Any:
    is_plain = source.start == 0 and source.step == 1
    return source.item(iteration if is_plain else source.start + iteration * source.step)


def _all_pairs(ranges: list[Counted]) -> Counted:
    """The Cartesian product of ranges. The last changes fastest."""
    lengths = [len(x.known or ()) for x in ranges]

    def item(iteration: Any) -> tuple[Any, ...]:
        spans = [math.prod(lengths[at + 1 :]) for at in range(len(ranges))]
        places = (iteration // span % length for span, length in zip(spans, lengths, strict=True))
        return tuple(map(_at, ranges, places))

    return Counted(0, math.prod(lengths), 1, item)


def _enumerated(source: Counted, start: Any = 0) -> Counted:
    def item(counter: Any) -> Any:
        is_plain = type(source.start) is type(start) is int and source.step == 1
        iteration = (
            counter if is_plain and not source.start else (counter - source.start) // source.step
        )
        return iteration if is_plain and not start else iteration + int(start), source.item(counter)

    return replace(source, item=item)


def _is_integer(value: Any) -> bool:
    record = record_of(value)
    if type(record) is TracedArray:
        kinds = record.kinds or {record.kind}
        return all(issubclass(x, int | np.integer) or x is Unbound for x in kinds)
    return isinstance(getattr(record, "value", value), int | np.integer)


def _end(trace: Trace, value: Any) -> Any:
    """One end of a range. A number near an array's length becomes a constant, as lengths are."""
    record = record_of(value)
    if type(record) is TracedArray:
        return trace.constant(int)(value)
    if type(record) is not TracedNumber:
        return int(value)
    lengths = {x for array in trace.arrays.values() for x in array.value.shape}
    is_a_length = any(abs(int(record.value) - x) <= _NEAR_A_LENGTH for x in lengths)
    return int(trace.pinned(record)) if is_a_length else trace.constant(int)(value)
