"""Spreads the prefetching of the operands' next block over the stages, by their share of work.

The CPU's own prefetcher loses track of interleaved rows, and idles while stages work in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from foretell.ir.info import CACHE_LINE_BYTES, DTYPE_BYTES, ELEMENT_BYTES
from foretell.kernels.loops.nest import (
    Form,
    Loop,
    Statement,
    Value,
    statements_in,
)
from foretell.kernels.loops.rows.memory import Memory
from foretell.kernels.loops.rows.schedule import NestStage, Place, ProductStage, Stage, most_of
from foretell.kernels.loops.scheduling import NestPricing

_WIDEST_ROW_BYTES = 8192
"""The CPU prefetches longer rows by itself, and their next block would not stay in the cache."""
_MOST_LINES_AT_ONCE = 4
_LEAST_SHARE_OF_THE_WORK = 0.1

_Run = tuple[Place, int]
"""A contiguous range to prefetch: its start, and its length in bytes."""


def with_prefetches(memory: Memory, register_bytes: int) -> Iterator[Stage]:
    stages, height = memory.stages, memory.block_rows
    if len(stages) == 1 and len(stages[0].extents) == 1:
        yield from stages
        return
    runs, weights = [*_runs(memory)], [_work(x, height) for x in stages]
    weights = [x * (x >= _LEAST_SHARE_OF_THE_WORK * max(weights)) for x in weights]
    bytes_per_flop, done = sum(size for _, size in runs) / sum(weights), 0.0
    for stage, weight in zip(stages, weights, strict=True):
        start, stop = round(done * bytes_per_flop), round((done + weight) * bytes_per_flop)
        done, parts = done + weight, []
        for place, size in runs:
            if (first := max(start, 0)) < (last := min(stop, size)):
                parts.append((place._replace(offset=place.offset + first), last - first))
            start, stop = start - size, stop - size
        if isinstance(stage, ProductStage):
            yield _product_fetching(stage, parts, height, register_bytes)
        else:
            yield _nest_fetching(stage, parts, height) if isinstance(stage, NestStage) else stage


def _runs(memory: Memory) -> Iterator[_Run]:
    staging = memory.staging
    for at, place in zip(memory.operands, memory.given, strict=False):
        if at in staging.order and (used := staging.width(at) * memory.item_bytes(at)):
            pitch = place.strides[staging.shape(at).index(staging.rows)]
            if used <= pitch <= min(_WIDEST_ROW_BYTES, used + CACHE_LINE_BYTES):
                size = pitch * memory.block_rows
                yield Place(place.array, size, (), pitch), size


def _work(stage: Stage, height: int) -> float:
    lengths = [most_of(x, height) for x in stage.extents]
    if isinstance(stage, NestStage):
        return NestPricing(stage.nest, lengths).flops(stage.nest.body)
    if isinstance(stage, ProductStage):
        return math.prod(lengths) * DTYPE_BYTES[stage.dtype] / ELEMENT_BYTES
    return 0


def _spread(size: int, loops: Sequence[tuple[int, int]]) -> tuple[list[int], int]:
    """The strides along loops with these lengths and steps, and the lines for each iteration."""
    strides = []
    for length, step in loops:
        strides.append(math.ceil(size / math.ceil(length / step) / step))
        size = strides[-1] * step
    return strides, math.ceil(size / CACHE_LINE_BYTES)


def _product_fetching(
    stage: ProductStage, runs: Sequence[_Run], height: int, register_bytes: int
) -> ProductStage:
    rows, depth, columns = (most_of(x, height) for x in stage.extents)
    strip = stage.tile[1] * register_bytes // DTYPE_BYTES[stage.dtype]
    prefetches = []
    for place, size in runs:
        (across, down, deep), lines = _spread(
            size, [(columns, strip), (rows, stage.tile[0]), (depth, 1)]
        )
        prefetches.append((place._replace(strides=(down, deep, across)), lines))
    return stage._replace(prefetches=tuple(prefetches))


def _nest_fetching(stage: NestStage, runs: Sequence[_Run], height: int) -> NestStage:
    """Each run goes in the outermost loop whose iterations then fetch few lines."""
    nest, places = stage.nest, stage.places
    found = {x.counter: x for x in statements_in(nest.body) if isinstance(x, Loop)}
    loops = []
    for counter, extent in enumerate(stage.extents):
        if counter and found.get(counter) not in found[counter - 1].body:
            break
        loops.append((most_of(extent, height), found[counter].lanes))
    for place, size in runs:
        options = [_spread(size, loops[: depth + 1]) for depth in range(len(loops))]
        strides, lines = next((x for x in options if x[1] <= _MOST_LINES_AT_ONCE), options[-1])
        still = (0,) * (nest.counters - len(strides))
        hint = Value(Form.PREFETCH, "uint8", access=len(places), number=lines)
        places += (place._replace(strides=(*strides, *still)),)
        nest = nest._replace(
            values=(*nest.values, hint),
            accesses=(*nest.accesses, (*[None] * len(strides), *still)),
            body=_beginning_with(nest.body, len(strides) - 1, len(nest.values)),
        )
    return stage._replace(nest=nest, places=places)


def _beginning_with(body: Sequence[Statement], counter: int, value: int) -> tuple[Statement, ...]:
    """Inserts the value at the start of the counter's loop."""
    return tuple(
        x._replace(
            body=(value, *x.body)
            if x.counter == counter
            else _beginning_with(x.body, counter, value)
        )
        if isinstance(x, Loop)
        else x
        for x in body
    )
