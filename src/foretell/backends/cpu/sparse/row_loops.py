"""The loops that follow the rows or columns of a block's entries."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from foretell.backends.cpu.assembly import Index, Variable
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.sparse.block import (
    Block,
    Row,
    difference,
    either,
    lanes_below,
)
from foretell.backends.cpu.sparse.steps import Action, Schedule
from foretell.ir.info import ELEMENTS_IN_A_CACHE_LINE
from foretell.kernels.sparse_shapes import DRIVER

ELEMENTS_IN_AN_ITERATION = 16
"""The entries of a row taken at once. Most rows then need one iteration, which the CPU predicts."""
VECTORS_IN_A_TILE = 8
"""As much of a dense row as stays in registers."""

_LINES_PREFETCHED_AHEAD = 64
_MOST_ENTRIES_AHEAD = 32
_WIDEST_PREFETCHED = 64

_Piece = tuple[int, int]
"""The offset and length of one vector in a tile."""


class RowLoops:
    def __init__(self, schedule: Schedule, block: Block, vector_width: int) -> None:
        self._code = block.pattern.code
        self._steps = schedule.steps
        self._block = block
        self._lanes = vector_width
        self._prefetched: set[int] = set()

    def write(self, at: int) -> None:
        writers: dict[Action, Callable[..., None]] = {
            Action.SPREAD: self._spread,
            Action.ROW_SUMS: self._row_sums,
            Action.COLUMN_SUMS: self._column_sums,
            Action.SAMPLE: self._sample,
            Action.GATHER: self._gather,
            Action.SCATTER: self._scatter,
        }
        action, node = self._steps[at]
        writers[action](at, *node.inputs)

    def _spread(self, result: int, vector: int) -> None:
        """Repeats each row's value for its entries. The next row overwrites any overrun."""
        with self._block.each_row() as row:
            value = Lanes.broadcast(
                self._code, ELEMENTS_IN_AN_ITERATION, self._at(vector, row.number)
            )
            with self._iterations(row) as entry:
                value.store(self._at(result, entry))

    def _row_sums(self, result: int, entries: int) -> None:
        code = self._code
        with self._block.each_row() as row:
            total = _Sum(Lanes.constant(code, self._lanes, 0.0))
            with self._iterations(row, total) as entry:
                wanted = lanes_below(
                    code, ELEMENTS_IN_AN_ITERATION, difference(code, row.stop, entry)
                )
                elements = Lanes.load(code, ELEMENTS_IN_AN_ITERATION, self._at(entries, entry))
                total.value += _summed_down_to(wanted.select(elements, 0.0), self._lanes)
            _summed_down_to(total.value, 1).store(self._at(result, row.number))

    def _column_sums(self, result: int, entries: int) -> None:
        code = self._code
        with code.loop("entries", 0, self._block.entries, 1) as entry:
            element = self._at(result, self._block.pattern.column_of(entry))
            (Lanes.load(code, 1, element) + Lanes.load(code, 1, self._at(entries, entry))).store(
                element
            )

    def _sample(self, result: int, left: int, right: int) -> None:
        code, width = self._code, self._steps[left].node.width
        picked = self._by_column(right)
        step = 4 * self._lanes
        looped = width - width % step if width > VECTORS_IN_A_TILE * self._lanes else 0
        pieces = [(looped + offset, count) for offset, count in self._pieces(width - looped)]
        with self._block.each_row() as row:
            own = self._at(left, row.number)
            held = self._loaded(own, pieces)
            with code.loop("entries", row.start, row.stop, 1) as entry:
                other = picked(entry)
                total = None
                if looped:
                    running = _Sum(Lanes.constant(code, step, 0.0))
                    with code.loop("factors", 0, looped, step, [running]) as first:
                        u, v = (
                            Lanes.load(code, step, code.advance(x, first)) for x in (own, other)
                        )
                        running.value = u.multiply_add(v, running.value)
                    total = running.value
                # Pieces get shorter, so the sum is narrowed along the way.
                for u, v in zip(held, self._loaded(other, pieces), strict=True):
                    total = (
                        u * v
                        if total is None
                        else u.multiply_add(v, _summed_down_to(total, u.count))
                    )
                assert total is not None
                _summed_down_to(total, 1).store(self._at(result, entry))

    def _gather(self, result: int, entries: int, factor: int) -> None:
        code, picked = self._code, self._by_column(factor)

        def tile(row: Row, first: Index, pieces: Sequence[_Piece]) -> None:
            sums = [_Sum(Lanes.constant(code, count, 0.0)) for _, count in pieces]
            with code.loop("entries", row.start, row.stop, 1, sums) as entry:
                weight = Lanes.broadcast(code, self._lanes, self._at(entries, entry))
                source = code.advance(picked(entry), first)
                if _may_be_zero(entries):
                    zeros = self._block.zeros
                    source = code.value(f"select i1 {_is_zero(weight)}, ptr {zeros}, ptr {source}")
                for total, elements in zip(sums, self._loaded(source, pieces), strict=True):
                    total.value = elements.multiply_add(weight.first(elements.count), total.value)
            target = code.advance(self._at(result, row.number), first)
            for total, (offset, _) in zip(sums, pieces, strict=True):
                total.value.store(code.advance(target, offset))

        self._in_tiles(self._steps[factor].node.width, tile)

    def _scatter(self, result: int, entries: int, factor: int) -> None:
        code, picked = self._code, self._by_column(result)

        def tile(row: Row, first: Index, pieces: Sequence[_Piece]) -> None:
            held = self._loaded(code.advance(self._at(factor, row.number), first), pieces)
            with code.loop("entries", row.start, row.stop, 1) as entry:
                weight = Lanes.broadcast(code, self._lanes, self._at(entries, entry))
                target = code.advance(picked(entry), first)

                def add() -> None:
                    for elements, (offset, count) in zip(held, pieces, strict=True):
                        pointer = code.advance(target, offset)
                        before = Lanes.load(code, count, pointer)
                        elements.multiply_add(weight.first(count), before).store(pointer)

                if _may_be_zero(entries):
                    either(code, _is_zero(weight), lambda: None, add)
                else:
                    add()

        self._in_tiles(self._steps[factor].node.width, tile)

    def _in_tiles(self, width: int, tile: Callable[[Row, Index, Sequence[_Piece]], None]) -> None:
        step = VECTORS_IN_A_TILE * self._lanes
        rest = width % step
        with self._block.each_row() as row:
            if width >= step:
                with self._code.loop("tiles", 0, width, step) as first:
                    tile(row, first, self._pieces(step))
            if rest:
                tile(row, width - rest, self._pieces(rest))

    def _pieces(self, width: int) -> list[_Piece]:
        pieces, offset = [], 0
        while offset < width:
            count = min(self._lanes, 1 << (width - offset).bit_length() - 1)
            pieces.append((offset, count))
            offset += count
        return pieces

    def _loaded(self, pointer: str, pieces: Sequence[_Piece]) -> list[Lanes]:
        code = self._code
        return [Lanes.load(code, count, code.advance(pointer, offset)) for offset, count in pieces]

    @contextmanager
    def _iterations(self, row: Row, *carried: Variable) -> Iterator[str]:
        stop = self._code.add(row.stop, ELEMENTS_IN_AN_ITERATION - 1)
        with self._code.loop(
            "entries", row.start, stop, ELEMENTS_IN_AN_ITERATION, carried
        ) as entry:
            yield entry

    def _at(self, step: int, position: Index) -> str:
        elements = self._code.multiply(position, self._steps[step].node.width)
        return self._code.advance(self._block.pointers[step], elements)

    def _by_column(self, step: int) -> Callable[[Index], str]:
        """A function from an entry to the address of the row of a COLUMNS matrix that it picks. The
        first loop to ask also prefetches the rows that later entries pick."""
        code, block, width = self._code, self._block, self._steps[step].node.width
        if step in self._prefetched or width > _WIDEST_PREFETCHED:
            return lambda entry: self._at(step, block.pattern.column_of(entry))
        self._prefetched.add(step)
        offsets = [*range(0, width - 1, ELEMENTS_IN_A_CACHE_LINE), width - 1]
        following = code.add(difference(code, block.last_entry, block.entries), 1)
        distance = min(_MOST_ENTRIES_AHEAD, _LINES_PREFETCHED_AHEAD // len(offsets))
        later = block.pattern.moved(0, code.minimum(following, distance))

        def address(entry: Index) -> str:
            ahead = self._at(step, later.column_of(entry))
            for offset in offsets:
                code.prefetch(code.advance(ahead, offset))
            return self._at(step, block.pattern.column_of(entry))

        return address


class _Sum(Variable):
    """A vector sum that a loop carries."""

    def __init__(self, start: Lanes) -> None:
        super().__init__(start.type, start.register)
        self._start = start

    @property
    def value(self) -> Lanes:
        return Lanes(self._start.code, self._start.count, self.register)

    @value.setter
    def value(self, lanes: Lanes) -> None:
        self.register = lanes.register


def _summed_down_to(lanes: Lanes, count: int) -> Lanes:
    """Adds the upper half to the lower, until `count` lanes are left."""
    while lanes.count > count:
        half = lanes.count // 2
        lanes = lanes.first(half) + lanes.shuffled(range(half, 2 * half))
    return lanes


def _may_be_zero(entries: int) -> bool:
    """A computed zero would not have been stored, so in a product it must hide NaN and Inf too."""
    return entries != DRIVER


def _is_zero(weight: Lanes) -> str:
    condition: str = (weight.first(1) == 0).all()
    return condition
