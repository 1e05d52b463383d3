"""Products of small matrices, in tiles that stay in registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Variable
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.memory import Iteration, advanced
from foretell.backends.cpu.nests.vectors import Vector
from foretell.backends.cpu.nests.writer import Target
from foretell.ir.info import DTYPE_BYTES, ELEMENT_BYTES


class Factor(NamedTuple):
    """A matrix in memory. Its strides are in bytes."""

    pointer: str
    row_stride: Index
    column_stride: Index

    def from_element(self, code: Assembly, row: Index, column: Index) -> Factor:
        down, along = code.multiply(row, self.row_stride), code.multiply(column, self.column_stride)
        return self._replace(pointer=advanced(code, self.pointer, code.add(down, along)))


class Multiplication(NamedTuple):
    """A product to write. Elements of `left` are broadcast; other rows must be contiguous.

    For `right` that need only hold within a tile, so it may be stored in panels of the tile's
    width.
    """

    dtype: str
    """A real dtype."""
    left: Factor
    right: Factor
    result: Factor
    rows: Index
    depth: Index
    columns: Index
    accumulates: bool = False
    """Whether the product is added to `result`."""
    each_term: Callable[[Index, Index, Index], None] | None = None
    """Writes more code into the innermost loop, given a tile's row and column and the depth."""


def lanes_in_a_register(target: Target, dtype: str) -> int:
    return target.vector_width * ELEMENT_BYTES // DTYPE_BYTES[dtype]


def write_product(target: Target, job: Multiplication, tile: tuple[int, int]) -> None:
    """`tile` is the number of rows and of vectors in a tile."""
    for column, iterations in _strips(target, job, tile[1]):
        for row, height in _pieces(target.code, job.rows, tile[0]):
            _tile(target.code, job, row, height, column, iterations)


def _pieces(code: Assembly, total: Index, size: int) -> Iterator[tuple[Index, int]]:
    """Yields the start and the size of each kind of piece, while its loop is being written."""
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
) -> Iterator[tuple[Index, list[Iteration]]]:
    code, lanes = target.code, lanes_in_a_register(target, job.dtype)
    if isinstance(job.columns, int):
        for start, count in _pieces(code, job.columns, vectors * lanes):
            yield start, [Iteration(code, min(lanes, count - at)) for at in range(0, count, lanes)]
        return
    with code.loop("strips", 0, job.columns, vectors * lanes) as first:
        yield first, [Iteration(code, lanes)] * vectors
    with code.loop("rest", first, code.add(job.columns, lanes - 1), lanes) as first:
        active = code.minimum(code.value(f"sub i64 {job.columns}, {first}"), lanes)
        yield first, [target.remainder(lanes, active)]


def _tile(
    code: Assembly,
    job: Multiplication,
    top: Index,
    height: int,
    column: Index,
    iterations: list[Iteration],
) -> None:
    left, right = job.left.from_element(code, top, 0), job.right.from_element(code, 0, column)
    zeros = [Vector.constant(code, job.dtype, x.lanes, 0) for x in iterations]
    sums = [[Variable(x.type, x.register) for x in zeros] for _ in range(height)]
    starts = [at * iterations[0].lanes for at in range(len(iterations))]

    def loaded(iteration: Iteration, factor: Factor, row: Index, column: Index) -> Vector:
        return memory.load(
            iteration, job.dtype, factor.from_element(code, row, column).pointer
        ).parts[0]

    with code.loop("depth", 0, job.depth, 1, [x for row in sums for x in row]) as step:
        if job.each_term:
            job.each_term(top, column, step)
        weights, line = left.from_element(code, 0, step), right.from_element(code, step, 0)
        line = line._replace(column_stride=DTYPE_BYTES[job.dtype])
        vectors = [
            loaded(iteration, line, 0, at) for iteration, at in zip(iterations, starts, strict=True)
        ]
        for row, totals in enumerate(sums):
            weight = loaded(Iteration(code), weights, row, 0).spread(iterations[0].lanes)
            for vector, total in zip(vectors, totals, strict=True):
                each = weight.shuffled(range(vector.count))
                total.register = each.multiply_add(vector, vector.named(total.register)).register
    result = job.result.from_element(code, top, column)
    for row, totals in enumerate(sums):
        for iteration, at, zero, total in zip(iterations, starts, zeros, totals, strict=True):
            value = zero.named(total.register)
            if job.accumulates:
                value += loaded(iteration, result, row, at)
            memory.store(iteration, [value], result.from_element(code, row, at).pointer)
