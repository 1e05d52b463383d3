"""The nest of one stage: its results and its folds run in the same loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from foretell.ir.info import CELL_BYTES, DTYPE_BYTES, Info
from foretell.kernels.loops import indexes
from foretell.kernels.loops.arranging import Boxes, collapsed, common_steps, tabled
from foretell.kernels.loops.functions import element_flops, kind_of
from foretell.kernels.loops.indexes import ZERO, Counter, Index, Read, counting
from foretell.kernels.loops.launches import packed_strides
from foretell.kernels.loops.nest import (
    Body,
    Form,
    Loop,
    Nest,
    Statement,
    Store,
    Summing,
    Value,
    statements_in,
)
from foretell.kernels.loops.plans import role_of
from foretell.kernels.loops.rows.memory import Memory, accessed
from foretell.kernels.loops.rows.schedule import Area, Extent, NestStage, PerRow, Place, most_of
from foretell.kernels.loops.scheduling import nested
from foretell.kernels.loops.spelling import AxisFact, Box, BoxWriter
from foretell.ops.roles import Role

_MOST_LANES = 64
_MOST_PLAIN_TERMS = 256
"""In each lane. Blocks and chunks keep the chains of additions short."""
_FEWEST_FLOPS_WAITING = 20
"""So long a chain of operations waits for its latencies, unless four registers run side by side."""
_MOST_FLOPS_INTERLEAVED = 150
_MOST_FLOPS_DOWN_COLUMNS = 6
_SHORTEST_LONG_LOOP = 1024


def index_in(shape: Sequence[int], counters: Sequence[Counter], rows: int) -> Index:
    """The rows get their counter, and the other axes that are longer than 1 the others in turn."""
    down = [x for x in counters if x.extent == rows]
    others = (x for x in counters if x.extent != rows)
    return tuple(
        [ZERO if x == 1 else counting(down[0] if x == rows else next(others)) for x in shape]
    )


class StageWriter(BoxWriter):
    """Spells one group, and loads what earlier ones have made."""

    _most_values = math.inf

    def __init__(self, memory: Memory, number: int, logs: bool) -> None:
        """With `logs`, a total of logarithms may be taken as the logarithm of a product."""
        self._memory, self._staging, self._number = memory, memory.staging, number
        self._group, self._rows, self._logs = self._staging.groups[number], self._staging.rows, logs
        plan, loops = self._staging.plan, self._group.loops
        super().__init__(plan, indexes.fold_stages(plan), [*map(range, loops)], {})
        self._loops = [*self._counters]
        self.row = self._loops[loops.index(self._rows)]
        self.in_planes = math.prod(loops) // self._rows <= memory.widest_in_planes
        self.places = [*memory.given]
        """By the array of an element."""

    def box(self) -> Box:
        staging, members = self._staging, self._group.members
        # From the operands on, so that a long chain does not make the recursion deep.
        for at in sorted(staging.behind(*members).difference(staging.homes)):
            is_plain = role_of(self._plan.nodes[at]) is Role.ELEMENTWISE
            if is_plain and staging.loops_of(at) == self._with_rows_first():
                self._value(at, index_in(staging.shape(at), self._loops, self._rows), None)
        stores = []
        for at in members:
            index = index_in(staging.shape(at), self._loops, self._rows)
            value = self._value(at, index, None)
            if at in staging.totals:
                stores.append(self._accumulating(at, index, value))
            elif at in staging.passed or at in self._plan.outputs:
                place = self._memory.new(at, in_planes=self._memory.is_short(at))
                stores.append(Store(self._reaching(place, index), (value,)))
        body = Body(tuple(self._values), tuple(stores))
        return Box(body, tuple(self._counters), self._starts, tuple(self._elements), None)

    def _with_rows_first(self) -> tuple[int, ...]:
        return self._rows, *[x for x in self._group.loops if x != self._rows]

    def _reaching(self, place: Place, at: Index) -> int:
        self.places.append(place)
        return self._access(len(self.places) - 1, at)

    def _constant(self, key: object, constant: Any, dtype: str) -> int:
        if isinstance(constant, AxisFact):
            constant = self._memory.given[constant.operand].strides[constant.axis]
        number = constant if isinstance(constant, int) else constant.item()
        if number == 0 and math.copysign(1, number) < 0:  # or its nest would equal that with 0.0
            zero = self._add(Value(Form.LITERAL, dtype))
            return self._add(Value(Form.APPLY, dtype, (zero,), "negative"))
        # Only this very NaN equals itself in a tuple.
        return self._add(
            Value(Form.LITERAL, dtype, number=math.nan if math.isnan(number) else number)
        )

    def _spelled(self, number: int, at: Index, choice: object) -> int:
        is_made_here = self._staging.homes.get(number, self._number) == self._number
        if is_made_here and number not in self._operands:
            return super()._spelled(number, at, choice)
        place = self._memory.holding(number, at, self.row, in_planes=self.in_planes)
        access = self._reaching(place, at)
        return self._add(Value(Form.LOAD, self._plan.nodes[number].info.dtype, access=access))

    def _terms(
        self, number: int, arguments: Sequence[Info], at: Index
    ) -> tuple[tuple[Counter, ...], list[list[Read]]]:
        if number not in self._group.members or not self._staging.is_fold(number):
            return super()._terms(number, arguments, at)
        node, lengths = self._plan.nodes[number], self._staging.folded(number)
        counters = self._loops[-sum(x > 1 for x in lengths) :]
        along = index_in(lengths, counters, self._rows)
        term = indexes.reads_of_term(role_of(node), arguments, node.info, at, along)
        return tuple(counters), [term]

    def _accumulating(self, number: int, at: Index, fold: int) -> Store:
        """Joins the block's share to the chunk's, which is a float64 for any sum of floats."""
        value, info = self._values[fold], self._plan.nodes[number].info
        term, dtype = self._values[value.inputs[0]], value.dtype
        if value.function == "add" and kind_of(dtype) == "f":
            source = self._staging.source_of(self._plan.nodes[number].inputs[0])
            is_log = (term.function, term.dtype) == ("log", "float64") and info.cells == 1
            if self._logs and is_log and source not in self._staging.homes:
                self._values[fold] = value._replace(inputs=term.inputs, summing=Summing.LOGS)
            if dtype != "float64":
                fold, dtype = self._add(Value(Form.CAST, "float64", (fold,))), "float64"
        strides = packed_strides(info._replace(dtype=dtype))
        place = self._memory.new_total(number, value.function, dtype, strides)
        before = self._add(Value(Form.LOAD, dtype, access=self._reaching(place, at)))
        joined = self._add(Value(Form.APPLY, dtype, (before, fold), value.function))
        return Store(self._reaching(place, at), (joined,))


def nest_stage(writer: StageWriter, memory: Memory, register_bytes: int) -> NestStage:
    box, row = writer.box(), writer.row.number
    apart = tabled([box], [x.strides for x in writer.places], range(len(box.starts)))
    boxes, arrays = collapsed(apart), [*writer.places, Place(Area.NONE, 0, ())]
    places = [
        accessed(arrays[element.array], offset, strides, down)
        for element, offset, strides, down in zip(
            box.elements,
            boxes.offsets[0].tolist(),
            boxes.strides[0].tolist(),
            apart.strides[0, :, row].tolist(),
            strict=True,
        )
    ]
    if row:  # then it is where the folds begin
        row = min(x.counters[0] for x in boxes.body.values if x.counters)
    extents: list[Extent] = boxes.extents[0].tolist()
    extents[row] = PerRow(int(boxes.extents[0, row]) // memory.staging.rows)
    lengths = [most_of(x, memory.block_rows) for x in extents]
    picks = any(x.form is Form.INDEX for x in box.body.values)
    if (
        writer.in_planes
        and not picks
        and all(x.array is not Area.PARTIALS and not x.pitch for x in places)
    ):
        extents[row] = lengths[row]  # scratch has room for whole blocks, so no remainder is needed
    nest = nested(boxes.body.values, boxes.body.stores, common_steps(boxes), boxes.loops)
    vector = _vector_loop(nest, boxes, row if writer.in_planes else boxes.loops[-1])
    is_down_columns = vector < row
    loops = {x.counter: x for x in statements_in(nest.body) if isinstance(x, Loop)}
    lanes = _lanes(
        nest,
        loops[boxes.loops[-1]],
        lengths[vector],
        register_bytes,
        vector == row and len(boxes.loops) > 1,
        is_down_columns,
    )
    if vector == row:
        lanes = min(lanes, lengths[row] & -lengths[row])
    lengths[vector] = -(-lengths[vector] // lanes)
    values = tuple([_summed(x, lengths) for x in nest.values])
    nest = nest._replace(values=values, body=_with_lanes(nest.body, vector, lanes))
    return NestStage(nest, tuple(extents), tuple(places))


def _vector_loop(nest: Nest, boxes: Boxes, preferred: int) -> int:
    """The one along which the fewest accesses have gaps."""

    def gaps(counter: int) -> tuple[int, bool]:
        return sum(steps[counter] not in (0, 1) for steps in nest.accesses), counter != preferred

    return min(reversed(boxes.loops), key=gaps)


def _lanes(
    nest: Nest,
    deepest: Loop,
    length: int,
    register_bytes: int,
    is_down_planes: bool,
    is_down_columns: bool,
) -> int:
    """Several registers' worth hide latencies, as far as the code stays quick to compile."""
    inside = [x for x in deepest.body if isinstance(x, int)]
    inside += [at for x in deepest.body if isinstance(x, Store) for at in x.values]
    used = [nest.values[at] for at in {*inside, *deepest.adds}]
    widest = max(DTYPE_BYTES[x.dtype] for x in used)
    applied = [(x.function, nest.values[x.inputs[-1]].dtype) for x in used if x.form is Form.APPLY]
    flops = sum(element_flops(*x) for x in applied) * CELL_BYTES / widest
    waits = flops >= _FEWEST_FLOPS_WAITING and length >= _SHORTEST_LONG_LOOP
    waits |= is_down_planes
    waits |= is_down_columns and flops <= _MOST_FLOPS_DOWN_COLUMNS
    registers = 1 if flops > _MOST_FLOPS_INTERLEAVED else 4 if waits else 2
    return min(registers * register_bytes // widest, _MOST_LANES, 1 << (length - 1).bit_length())


def _summed(value: Value, trips: Sequence[int]) -> Value:
    is_short = math.prod(trips[x] for x in value.counters) <= _MOST_PLAIN_TERMS
    is_plain = value.form is Form.FOLD and value.summing is Summing.COMPENSATED and is_short
    return value._replace(summing=Summing.PLAIN) if is_plain else value


def _with_lanes(body: Sequence[Statement], counter: int, lanes: int) -> tuple[Statement, ...]:
    return tuple(
        x._replace(
            body=_with_lanes(x.body, counter, lanes), lanes=lanes if x.counter == counter else 1
        )
        if isinstance(x, Loop)
        else x
        for x in body
    )
