"""The body of one stage, whose results and reductions run in the same loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from foretell.ir.info import Info
from foretell.kernels.loops import indexes
from foretell.kernels.loops.bodies import Box, BoxWriter, OperandStride, reduction_function
from foretell.kernels.loops.indexes import ZERO, Affine, Counter, Index, Read, counting
from foretell.kernels.loops.launches import packed_strides
from foretell.kernels.loops.nest import Body, Form, Store, Summing, Value
from foretell.kernels.loops.plans import role_of
from foretell.kernels.loops.rows.memory import Memory
from foretell.kernels.loops.rows.schedule import Place
from foretell.ops.roles import Role

_WIDEST_READ_IN_PLACE = 2
"""A column of rows this narrow loads with one shuffle, which is quicker than planes."""


def index_in(shape: Sequence[int], counters: Sequence[Counter], rows: int, row: Affine) -> Index:
    """The rows get `row`, and the other axes that are longer than 1 the other counters in turn."""
    others = (counting(x) for x in counters if x.extent != rows)
    return tuple([ZERO if x == 1 else row if x == rows else next(others) for x in shape])


class StageWriter(BoxWriter):
    """Writes the body of one group, which loads what earlier groups have computed."""

    _most_values = math.inf

    def __init__(self, memory: Memory, number: int, tile_rows: int) -> None:
        """Each iteration takes `tile_rows` rows."""
        self.memory, self._staging, self._number = memory, memory.staging, number
        self._group, self._rows = self._staging.groups[number], self._staging.rows
        plan, loops = self._staging.plan, self._group.loops
        super().__init__(plan, indexes.reduction_stages(plan), [*map(range, loops)], {})
        self._loops = [*self._counters]
        self.row = self._loops[loops.index(self._rows)]
        self.tile = [counting(self.row).scaled(tile_rows, x) for x in range(tile_rows)]
        self.in_planes = math.prod(loops) // self._rows <= memory.widest_in_planes
        self.places = [*memory.given]
        """Indexed by an Element's `array`."""

    def box(self) -> Box:
        staging, members = self._staging, self._group.members
        by_rows = self._rows, *[x for x in self._group.loops if x != self._rows]
        # From the operands on, so that a long chain does not make the recursion deep.
        for at in sorted(staging.dependencies(*members).difference(staging.group_of)):
            if (
                role_of(self._plan.nodes[at]) is Role.ELEMENTWISE
                and staging.loops_of(at) == by_rows
            ):
                for index in self._indexes(staging.shape(at), self._loops):
                    self._value(at, index, None)
        stores = []
        for at in members:
            for index in self._indexes(staging.shape(at), self._loops):
                value = self._value(at, index, None)
                if at in staging.totals:
                    stores.append(self._accumulating(at, index, value))
                elif at in staging.passed or at in self._plan.outputs:
                    place = self.memory.new(at, in_planes=self.memory.is_short(at))
                    stores.append(Store(self._reaching(place, index), (value,)))
        body = Body(tuple(self._values), tuple(stores))
        return Box(body, tuple(self._counters), self._starts, tuple(self._elements), None)

    def _indexes(self, shape: Sequence[int], counters: Sequence[Counter]) -> list[Index]:
        return [*dict.fromkeys(index_in(shape, counters, self._rows, x) for x in self.tile)]

    def _reaching(self, place: Place, at: Index) -> int:
        self.places.append(place)
        return self._access(len(self.places) - 1, at)

    def _constant(self, key: object, constant: Any, dtype: str) -> int:
        if isinstance(constant, OperandStride):
            constant = self.memory.given[constant.operand].strides[constant.axis]
        number = constant if isinstance(constant, int) else constant.item()
        if number == 0 and math.copysign(1, number) < 0:  # or its nest would equal that with 0.0
            zero = self._add(Value(Form.LITERAL, dtype))
            return self._add(Value(Form.APPLY, dtype, (zero,), "negative"))
        number = math.nan if math.isnan(number) else number  # which equals itself in a tuple
        return self._add(Value(Form.LITERAL, dtype, number=number))

    def _new_value(self, number: int, at: Index, choice: object) -> int:
        is_made_here = self._staging.group_of.get(number, self._number) == self._number
        if is_made_here and number not in self._operands:
            return super()._new_value(number, at, choice)
        in_planes = self.in_planes and self._staging.width(number) > _WIDEST_READ_IN_PLACE
        access = self._reaching(self.memory.holding(number, at, self.tile, in_planes=in_planes), at)
        return self._add(Value(Form.LOAD, self._plan.nodes[number].info.dtype, access=access))

    def _terms(
        self, number: int, arguments: Sequence[Info], at: Index
    ) -> tuple[tuple[Counter, ...], list[list[Read]]]:
        if number not in self._group.members or not self._staging.is_reduction(number):
            return super()._terms(number, arguments, at)
        node, lengths = self._plan.nodes[number], self._staging.reduced(number)
        count = 0 if self._staging.goes_row_by_row(number) else sum(x > 1 for x in lengths)
        counters = self._loops[len(self._loops) - count :]
        return tuple(counters), [
            indexes.reads_of_term(role_of(node), arguments, node.info, at, along)
            for along in self._indexes(lengths, counters)
        ]

    def _accumulating(self, number: int, at: Index, share: int) -> Store:
        """Combines a value with the chunk's partial total, which is float64 for sums of floats."""
        node = self._plan.nodes[number]
        function, dtype = reduction_function(node.op, self._plan.infos_for(node)), node.info.dtype
        if (function, dtype) == ("add", "float32"):
            share, dtype = self._add(Value(Form.CAST, "float64", (share,))), "float64"
        elif self._staging.summed_log(number) is not None and len(self.tile) == 1:
            reduction = self._values[share]
            factor = self._values[reduction.inputs[0]].inputs
            self._values[share] = reduction._replace(inputs=factor, summing=Summing.LOGS)
        strides = packed_strides(node.info._replace(dtype=dtype))
        place = self.memory.new_total(number, function, dtype, strides)
        before = self._add(Value(Form.LOAD, dtype, access=self._reaching(place, at)))
        joined = self._add(Value(Form.APPLY, dtype, (before, share), function))
        return Store(self._reaching(place, at), (joined,))
