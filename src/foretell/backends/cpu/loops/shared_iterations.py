"""Shares the iterations of a loop among threads, if each works on its own elements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import linear
from foretell.backends.cpu.loops.code import Extent, LoopCode, Touch
from foretell.backends.cpu.loops.linear import Linear
from foretell.backends.cpu.loops.sharing import shared

_RUNS_FOR_A_PART = 8
"""Parts take runs of iterations in turn, since iterations often grow or shrink, as in a
triangle."""
_FEWEST_BYTES_IN_A_RUN = 1024
"""Threads that write next to each other contend for a cache line."""


def least_distance(touches: Sequence[Touch], counter: str, step: int, iterations: int) -> int:
    """The bytes between what two iterations write, or 0 unless each has elements of its own."""
    by_base = defaultdict[str, list[Touch]](list)
    for touch in touches:
        by_base[touch.base].append(touch)
    written = [x for x in by_base.values() if any(touch.writes for touch in x)]
    return min((_distance(x, int(counter[2:]), step, iterations) for x in written), default=0)


def _distance(touches: Sequence[Touch], counter: int, step: int, iterations: int) -> int:
    """`least_distance` for one buffer.

    All that an iteration touches must lie in a band, which the next iteration moves by its width or
    more. For iterations along an inner axis, that holds for addresses modulo some outer stride.
    """
    factors = {dict(x.offset.terms).get(counter, 0) for x in touches}
    moved = abs(step * min(factors))
    if len(factors) > 1 or not moved or any(x.reaches is None for x in touches):
        return 0
    periods = {abs(stride) for x in touches for stride, _ in x.reaches or ()}
    periods |= {abs(factor) for x in touches for _, factor in x.offset.terms}
    for period in (0, *[x for x in periods if x >= moved * iterations]):
        bands = [_band(x, counter, period, touches[0].offset.constant) for x in touches]
        fixed, lows, highs = zip(*bands, strict=True)
        if len({*fixed}) == 1 and max(highs) - min(lows) <= moved:
            return moved
    return 0


def _band(touch: Touch, counter: int, period: int, origin: int) -> tuple[object, int, int]:
    """The terms that are the same in all iterations, and the range of bytes that the rest give."""
    terms = [x for x in touch.offset.terms if not period or x[1] % period]
    constant = touch.offset.constant - origin
    constant -= period and (constant + period // 2) // period * period
    low = high = Linear(constant, tuple([x for x in terms if x[0] > counter]))
    for stride, last in touch.reaches or ():
        if not period or stride % period:
            low, high = low.plus(last, min(stride, 0)), high.plus(last, max(stride, 0))
    ends = linear.least(low, touch.facts), linear.most(high, touch.facts) + touch.size
    return tuple([x for x in terms if x[0] < counter]), *ends


@contextmanager
def shared_iteration(
    code: LoopCode, first: Index, count: Extent, nanoseconds: float, distance: int
) -> Iterator[str]:
    """Opens a loop whose iterations threads share, and yields the iteration's number."""
    turns = max(1, min(_RUNS_FOR_A_PART, count.most * distance // _FEWEST_BYTES_IN_A_RUN // 2))
    with shared(code, nanoseconds, count) as (part, parts):
        runs = code.multiply(parts, turns)
        with code.loop("turns", 0, turns, 1) as turn:
            run = code.add(code.multiply(turn, parts), part)
            shares = [code.multiply(count.size, code.add(run, after)) for after in (0, 1)]
            start, stop = (code.add(first, code.value(f"udiv i64 {x}, {runs}")) for x in shares)
            with code.loop("iterations", start, stop, 1) as iteration:
                yield iteration
