"""The loop that takes a block's entries, or the elements of its rows, through MAPPED steps.

The last vector is masked rather than left to a scalar loop, which would double the code.
"""

from __future__ import annotations

from collections.abc import Sequence

from foretell.backends.cpu.assembly import DOUBLE, Index
from foretell.backends.cpu.element_math import VectorMath
from foretell.backends.cpu.lanes import Lanes, Mask
from foretell.backends.cpu.sparse.block import (
    Block,
    difference,
    either,
    lanes_below,
)
from foretell.backends.cpu.sparse.steps import Action, Schedule, mapped_over
from foretell.backends.cpu.sparse.totals import Total
from foretell.ir.info import ELEMENTS_IN_A_CACHE_LINE
from foretell.kernels.cplan import CONSTANT
from foretell.kernels.shapes import role_of
from foretell.kernels.sparse_shapes import COLUMNS, ENTRIES, NUMBERS
from foretell.ops.fusion_roles import Elementwise

_ALIGNMENT = ("i32", 8)
_ENTRIES_PREFETCHED_AHEAD = 512


class MapLoop:
    def __init__(self, schedule: Schedule, loop: Sequence[int], block: Block, lanes: int) -> None:
        self._code = code = block.pattern.code
        self._schedule = schedule
        self._steps = steps = schedule.steps
        self._loop = loop
        self._block = block
        self._lanes = lanes
        over = mapped_over(steps, loop[0])
        self._elements = (
            block.entries if over.layout is ENTRIES else code.multiply(block.rows, over.width)
        )
        self._totals = {
            at: Total(code, steps[at].node, lanes)
            for at in loop
            if steps[at].action is Action.TOTAL
        }

    def write(self) -> None:
        code, lanes, pointers = self._code, self._lanes, self._block.pointers
        values: dict[int, Lanes] = {}
        streamed = []
        read = {source for at in self._loop for source in self._steps[at].node.inputs}
        for at in sorted(read.difference(self._loop)):
            node = self._steps[at].node
            if node.op == CONSTANT:
                values[at] = Lanes.constant(code, lanes, node.value)
            elif node.layout in NUMBERS:
                values[at] = Lanes.broadcast(code, lanes, pointers[at])
            elif node.layout is not COLUMNS:
                streamed.append(at)

        stop = code.add(self._elements, lanes - 1)
        with code.loop("elements", 0, stop, lanes, self._totals.values()) as first:
            vector = _Vector(self._block, lanes, first, difference(code, self._elements, first))
            for at in streamed:
                values[at] = vector.load(pointers[at])
                if at in self._schedule.operands:
                    vector.prefetch(pointers[at])
            for at in self._loop:
                if at in self._totals:
                    term = values[self._steps[at].node.inputs[0]]
                    self._totals[at].include(term, vector.wanted)
                    continue
                values[at] = self._computed(at, values, vector)
                if at in pointers:
                    vector.store(values[at], pointers[at], padded=at in self._schedule.scratch)
        for at, total in self._totals.items():
            total.add_to(pointers[at])

    def _computed(self, at: int, values: dict[int, Lanes], vector: _Vector) -> Lanes:
        action, node = self._steps[at]
        if action is Action.PICK:
            return vector.pick(self._block.pointers[node.inputs[0]])
        inputs = [values[source] for source in node.inputs]
        if action is Action.COPY:
            return inputs[0]
        if action is Action.MASK:
            kept: Mask = inputs[0] != 0
            return kept.select(inputs[1], 0.0)
        role, math = role_of(node), VectorMath(self._code, self._lanes)
        assert isinstance(role, Elementwise)
        return math.lanes(role.expression(math, *inputs))


class _Vector:
    """The elements of one iteration. Scratch is padded, but other memory may end within the last
    iteration."""

    def __init__(self, block: Block, lanes: int, first: str, remaining: str) -> None:
        self._code = code = block.pattern.code
        self._block = block
        self._lanes = lanes
        self._first = first
        self._whole = code.value(f"icmp sge i64 {remaining}, {lanes}")
        self._zero = Lanes.constant(code, lanes, 0.0)
        self.wanted = lanes_below(code, lanes, remaining)

    def load(self, array: str) -> Lanes:
        """Spare lanes get zeros, as stale scratch could change which branch a function takes."""
        code, zero = self._code, self._zero
        pointer = code.advance(array, self._first)

        def masked() -> Lanes:
            function = f"llvm.masked.load.v{self._lanes}f64.p0"
            mask, rest = (self.wanted.type, self.wanted.register), (zero.type, zero.register)
            loaded = code.call(zero.type, function, ("ptr", pointer), _ALIGNMENT, mask, rest)
            return Lanes(code, self._lanes, loaded)

        return either(code, self._whole, lambda: Lanes.load(code, self._lanes, pointer), masked)

    def prefetch(self, array: str) -> None:
        """The CPU's own prefetcher falls behind among random reads and between a block's loops."""
        for lane in range(0, self._lanes, ELEMENTS_IN_A_CACHE_LINE):
            self._code.prefetch(self._code.advance(array, self._ahead(lane)))

    def _ahead(self, lane: int) -> Index:
        return self._code.add(self._first, _ENTRIES_PREFETCHED_AHEAD + lane)

    def store(self, value: Lanes, array: str, *, padded: bool) -> None:
        code = self._code
        pointer = code.advance(array, self._first)

        def masked() -> None:
            function = f"llvm.masked.store.v{self._lanes}f64.p0"
            elements, mask = (value.type, value.register), (self.wanted.type, self.wanted.register)
            code.call("void", function, elements, ("ptr", pointer), _ALIGNMENT, mask)

        if padded:
            value.store(pointer)
        else:
            either(code, self._whole, lambda: value.store(pointer), masked)

    def pick(self, vector: str) -> Lanes:
        """Gathers by scalar loads, which many CPUs do faster than their gather instruction."""
        code, block = self._code, self._block
        block.pattern.prefetch_column(self._ahead(0))

        def picked(last: Index | None) -> Lanes:
            result = self._zero
            for lane in range(self._lanes):
                entry = code.add(self._first, lane)
                column = block.pattern.column_of(
                    entry if last is None else code.minimum(entry, last)
                )
                element = code.value(f"load {DOUBLE}, ptr {code.advance(vector, column)}")
                result = result.derive(
                    f"insertelement {result.typed}, {DOUBLE} {element}, i32 {lane}"
                )
            return result

        return either(code, self._whole, lambda: picked(None), lambda: picked(block.last_entry))
