"""Gives the body of a stage its loops: it merges them, and picks the vector loop and its lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from foretell.ir.info import DTYPE_BYTES, ELEMENT_BYTES
from foretell.kernels.loops.arranging import collapsed, common_steps, tabled
from foretell.kernels.loops.functions import element_flops
from foretell.kernels.loops.nest import (
    Form,
    Loop,
    Nest,
    Statement,
    Store,
    Summing,
    Value,
    statements_in,
)
from foretell.kernels.loops.rows.bodies import StageWriter
from foretell.kernels.loops.rows.memory import Memory, accessed
from foretell.kernels.loops.rows.schedule import Area, Extent, NestStage, PerRow, Place, most_of
from foretell.kernels.loops.scheduling import nested

_MOST_LANES = 64
_MOST_REGISTERS = 4
_MOST_PLAIN_TERMS = {"float32": 16, "float64": 256}
"""The most terms in each lane of a plain sum. Blocks and chunks keep sums short."""
_FEWEST_FLOPS_WAITING = 20
"""A chain of this many flops waits for its latencies, unless four registers are interleaved."""
_MOST_FLOPS_INTERLEAVED = 150
_MOST_FLOPS_DOWN_COLUMNS = 6
_SHORTEST_LONG_LOOP = 1024
_ROWS_IN_A_TILE = 4
_MOST_FLOPS_IN_A_TILE = 16


def nest_stage(memory: Memory, number: int, register_bytes: int) -> NestStage:
    """The stage for the group with this number."""
    if not _gains_from_tiles(memory, number):
        return _arranged(StageWriter(memory, number, 1), register_bytes, _MOST_REGISTERS)
    # Both have the same lanes, so that equal rows give equal bits.
    single, tiled = (
        _arranged(StageWriter(memory, number, rows), register_bytes, 1)
        for rows in (1, _ROWS_IN_A_TILE)
    )
    return tiled._replace(for_a_short_block=single)


def _gains_from_tiles(memory: Memory, number: int) -> bool:
    """Long rows with little work wait for memory. In a tile they share the traffic of their totals
    and vectors, and are read side by side."""
    staging, (loops, members, _) = memory.staging, memory.staging.groups[number]
    is_long = len(loops) == 2 and loops[0] == staging.rows and loops[1] > _SHORTEST_LONG_LOOP
    is_long |= len(members) > 1 and any(map(staging.goes_row_by_row, members))
    computed = [
        x for x in staging.dependencies(*members) if staging.group_of.get(x, number) == number
    ]
    is_light = sum(map(staging.flops, computed)) <= _MOST_FLOPS_IN_A_TILE
    return is_long and is_light and any(map(staging.is_reduction, members))


def _arranged(writer: StageWriter, register_bytes: int, most_registers: int) -> NestStage:
    box, row, tile_rows = writer.box(), writer.row.number, len(writer.tile)
    block_rows, rows = writer.memory.block_rows, writer.row.extent
    apart = tabled([box], [x.strides for x in writer.places], range(len(box.starts)))
    boxes, arrays = collapsed(apart), [*writer.places, Place(Area.NONE, 0, ())]
    tables = boxes.offsets[0], boxes.strides[0], apart.strides[0, :, row] // tile_rows
    places = [
        accessed(arrays[element.array], *others)
        for element, *others in zip(box.elements, *[x.tolist() for x in tables], strict=True)
    ]
    if row:  # then it is where the reductions begin
        row = min(x.counters[0] for x in boxes.body.values if x.counters)
    extents: list[Extent] = boxes.extents[0].tolist()
    extents[row] = PerRow(int(boxes.extents[0, row]) // rows)
    lengths = [most_of(x, block_rows // tile_rows) for x in extents]
    nest = nested(boxes.body.values, boxes.body.stores, common_steps(boxes), boxes.loops)
    if tile_rows > 1 or (writer.in_planes and _stays_in_scratch(nest, places)):
        extents[row] = lengths[row]
    if writer.in_planes:
        vector = row
    else:  # all rows may add to the same elements of a total
        along = [x for x in boxes.loops if x != row] or [row]
        vector = min(along[::-1], key=lambda x: sum(y[x] not in (0, 1) for y in nest.accesses))
    flops, element_bytes = _innermost_work(nest, boxes.loops[-1])
    waits = flops >= _FEWEST_FLOPS_WAITING and lengths[vector] >= _SHORTEST_LONG_LOOP
    waits |= vector < boxes.loops[-1] and (writer.in_planes or flops <= _MOST_FLOPS_DOWN_COLUMNS)
    # Several registers hide latencies, as far as the code stays quick to compile.
    registers = 1 if flops > _MOST_FLOPS_INTERLEAVED else min(most_registers, 4 if waits else 2)
    fitting = (
        lengths[row] & -lengths[row] if vector == row else 1 << (lengths[vector] - 1).bit_length()
    )
    lanes = min(registers * register_bytes // element_bytes, _MOST_LANES, fitting)
    lengths[vector] = -(-lengths[vector] // lanes)
    values = tuple([_summed(x, lengths) for x in nest.values])
    nest = nest._replace(values=values, body=_with_lanes(nest.body, vector, lanes))
    return NestStage(nest, tuple(extents), tuple(places))


def _stays_in_scratch(nest: Nest, places: Sequence[Place]) -> bool:
    """Whether the nest may run over a short block's padding, and so needs no remainder loop."""
    picks = any(x.form is Form.INDEX for x in nest.values)
    return not picks and all(x.array is not Area.PARTIALS and not x.pitch for x in places)


def _innermost_work(nest: Nest, counter: int) -> tuple[float, int]:
    """The flops for a register's worth of elements, and the bytes of the widest of those."""
    loop = next(x for x in statements_in(nest.body) if isinstance(x, Loop) and x.counter == counter)
    inside = [x for x in loop.body if isinstance(x, int)]
    inside += [at for x in loop.body if isinstance(x, Store) for at in x.values]
    used = [nest.values[at] for at in {*inside, *loop.adds}]
    widest = max(DTYPE_BYTES[x.dtype] for x in used)
    applied = [(x.function, nest.values[x.inputs[-1]].dtype) for x in used if x.form is Form.APPLY]
    return sum(element_flops(*x) for x in applied) * ELEMENT_BYTES / widest, widest


def _summed(value: Value, iterations: Sequence[int]) -> Value:
    is_short = math.prod(iterations[x] for x in value.counters) <= _MOST_PLAIN_TERMS.get(
        value.dtype, 0
    )
    is_plain = value.form is Form.REDUCE and value.summing is Summing.COMPENSATED and is_short
    return value._replace(summing=Summing.PLAIN) if is_plain else value


def _with_lanes(body: Sequence[Statement], counter: int, lanes: int) -> tuple[Statement, ...]:
    def changed(loop: Loop) -> Loop:
        own = lanes if loop.counter == counter else 1
        return loop._replace(body=_with_lanes(loop.body, counter, lanes), lanes=own)

    return tuple([changed(x) if isinstance(x, Loop) else x for x in body])
