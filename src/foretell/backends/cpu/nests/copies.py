"""Copies between arrays with known strides. A transposing copy shuffles squares in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.memory import Iteration, advanced
from foretell.backends.cpu.nests.vectors import Vector, concatenated

_MOVED_AS = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64"}
_SIDE_OF_A_SQUARE = {8: 2}
"""By element size in bytes, or else 4. No shuffle then crosses a 128-bit lane, which is slow."""
_SQUARES_AT_ONCE = 4


class Strided(NamedTuple):
    pointer: str
    strides: Sequence[int]

    def moved(self, code: Assembly, *positions: Index) -> Strided:
        pointer = self.pointer
        for position, stride in zip(positions, self.strides, strict=False):
            pointer = advanced(code, pointer, code.multiply(position, stride))
        return self._replace(pointer=pointer)


def write_copy(
    code: Assembly, size: int, source: Strided, target: Strided, extents: Sequence[Index]
) -> None:
    """`size` is the bytes of an element."""
    steps = {(source.strides[0], target.strides[-1]), (target.strides[0], source.strides[-1])}
    start: Index = 0
    if len(extents) == 2 and isinstance(columns := extents[1], int) and (size, size) in steps:
        side = min(_SIDE_OF_A_SQUARE.get(size, 4), 1 << columns.bit_length() - 1)
        with (
            code.loop("transpose", 0, extents[0], side * _SQUARES_AT_ONCE) as start,
            code.loop("columns", 0, columns + side - 1, side) as column,
        ):
            # The last squares overlap those before them.
            first = code.minimum(column, columns - side) if columns % side else column
            here = [x.moved(code, start, first) for x in (source, target)]
            _squares(code, size, side, *here)
    _one_by_one(code, _MOVED_AS[size], source, target, start, extents)


def _one_by_one(
    code: Assembly,
    dtype: str,
    source: Strided,
    target: Strided,
    start: Index,
    extents: Sequence[Index],
) -> None:
    if not extents:
        memory.store(
            Iteration(code), [memory.load(Iteration(code), dtype, source.pointer)], target.pointer
        )
        return
    with code.loop("copy", start, extents[0], 1) as index:
        inner = [Strided(x.moved(code, index).pointer, x.strides[1:]) for x in (source, target)]
        _one_by_one(code, dtype, inner[0], inner[1], 0, extents[1:])


def _squares(code: Assembly, size: int, side: int, source: Strided, target: Strided) -> None:
    """Transposes several squares, one below another. A vector holds a row, or a column, of each."""
    height = side * _SQUARES_AT_ONCE

    def loaded(count: int, row: int, column: int) -> Vector:
        pointer = source.moved(code, row, column).pointer
        return memory.load(Iteration(code, count), _MOVED_AS[size], pointer).parts[0]

    def store(vector: Vector, row: int, column: int) -> None:
        memory.store(
            Iteration(code, vector.count), [vector], target.moved(code, row, column).pointer
        )

    if source.strides[1] == size == target.strides[0]:
        rows = [loaded(side, row, 0) for row in range(height)]
        lines = [concatenated(rows[first::side]) for first in range(side)]
        for column, vector in enumerate(_transposed(lines)):
            store(vector, 0, column)
        return
    lines = _transposed([loaded(height, 0, column) for column in range(side)])
    for row in range(height):
        first = row - row % side
        store(lines[row % side].shuffled(range(first, first + side)), row, 0)


def _transposed(lines: list[Vector]) -> list[Vector]:
    side, count = len(lines), lines[0].count
    low = [at - at % side + at % side // 2 + count * (at % 2) for at in range(count)]
    halves = low, [at + side // 2 for at in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(lines[: side // 2], lines[side // 2 :], strict=True)
        lines = [a.shuffled(picks, b) for a, b in pairs for picks in halves]
    return lines
