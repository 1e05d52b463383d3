"""Products of small matrices, in tiles that stay in registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Variable
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.memory import Trip, advanced
from foretell.backends.cpu.nests.vectors import Vector
from foretell.backends.cpu.nests.writer import Target
from foretell.ir.info import CELL_BYTES, DTYPE_BYTES


class Factor(NamedTuple):
    """A matrix in memory. Its strides are in bytes."""

    pointer: str
    row_stride: Index
    column_stride: Index

    def from_cell(self, code: Assembly, row: Index, column: Index) -> Factor:
        down, along = code.multiply(row, self.row_stride), code.multiply(column, self.column_stride)
        return self._replace(pointer=advanced(code, self.pointer, code.add(down, along)))


class Multiplication(NamedTuple):
    """Elements of `left` are broadcast. Those in a row of `right` or `result` lie side by side.

    For `right` that need only hold within a tile, so it may lie in panels of the tile's width.
    """

    dtype: str
    """Of real numbers."""
    left: Factor
    right: Factor
    result: Factor
    rows: Index
    depth: Index
    columns: Index
    accumulates: bool = False
    """It adds to the result."""
    each_term: Callable[[Index, Index, Index], None] | None = None
    """Writes more code into the innermost loop, given a tile's row and column and the depth."""


def lanes_in_a_register(target: Target, dtype: str) -> int:
    return target.vector_width * CELL_BYTES // DTYPE_BYTES[dtype]


def write_product(target: Target, job: Multiplication, tile: tuple[int, int]) -> None:
    """`tile` gives its rows and its vectors."""
    for column, trips in _strips(target, job, tile[1]):
        for row, height in _pieces(target.code, job.rows, tile[0]):
            _tile(target.code, job, row, height, column, trips)


def _pieces(code: Assembly, total: Index, size: int) -> Iterator[tuple[Index, int]]:
    """The start and the size of each kind of piece, given while its loop is open."""
    if isinstance(total, str):
        start: Index = 0
        for step in dict.fromkeys((size, 1)):
            with code.loop("tiles", start, total, step) as start:
                yield start, step
        return
    if total >= 2 * size:
        with code.loop("tiles", 0, total, size) as start:
            yield start, size
    elif total >= size:
        yield 0, size
    if total % size:
        yield total - total % size, total % size


def _strips(
    target: Target, job: Multiplication, vectors: int
) -> Iterator[tuple[Index, list[Trip]]]:
    code, lanes = target.code, lanes_in_a_register(target, job.dtype)
    if isinstance(job.columns, int):
        for start, count in _pieces(code, job.columns, vectors * lanes):
            yield start, [Trip(code, min(lanes, count - at)) for at in range(0, count, lanes)]
        return
    with code.loop("strips", 0, job.columns, vectors * lanes) as first:
        yield first, [Trip(code, lanes)] * vectors
    with code.loop("rest", first, code.add(job.columns, lanes - 1), lanes) as first:
        active = code.minimum(code.value(f"sub i64 {job.columns}, {first}"), lanes)
        yield first, [target.remainder(lanes, active)]


def _tile(
    code: Assembly, job: Multiplication, top: Index, height: int, column: Index, trips: list[Trip]
) -> None:
    left, right = job.left.from_cell(code, top, 0), job.right.from_cell(code, 0, column)
    zeros = [Vector.constant(code, job.dtype, x.lanes, 0) for x in trips]
    sums = [[Variable(x.type, x.register) for x in zeros] for _ in range(height)]
    starts = [at * trips[0].lanes for at in range(len(trips))]

    def loaded(trip: Trip, factor: Factor, row: Index, column: Index) -> Vector:
        return memory.load(trip, job.dtype, factor.from_cell(code, row, column).pointer).parts[0]

    with code.loop("depth", 0, job.depth, 1, [x for row in sums for x in row]) as step:
        if job.each_term:
            job.each_term(top, column, step)
        weights, line = left.from_cell(code, 0, step), right.from_cell(code, step, 0)
        line = line._replace(column_stride=DTYPE_BYTES[job.dtype])
        vectors = [loaded(trip, line, 0, at) for trip, at in zip(trips, starts, strict=True)]
        for row, totals in enumerate(sums):
            weight = loaded(Trip(code), weights, row, 0).spread(trips[0].lanes)
            for vector, total in zip(vectors, totals, strict=True):
                each = weight.shuffled(range(vector.count))
                total.register = each.multiply_add(vector, vector.named(total.register)).register
    result = job.result.from_cell(code, top, column)
    for row, totals in enumerate(sums):
        for trip, at, zero, total in zip(trips, starts, zeros, totals, strict=True):
            value = zero.named(total.register)
            if job.accumulates:
                value += loaded(trip, result, row, at)
            memory.store(trip, [value], result.from_cell(code, row, at).pointer)
