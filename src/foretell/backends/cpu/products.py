"""Products of a block of rows with a small matrix, or into one, in tiles of registers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Variable
from foretell.backends.cpu.blocks import Block, Prefetch
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.schedule import (
    ROWS_IN_A_TILE,
    VECTORS_IN_A_PANEL,
    Schedule,
    factors_of_total,
)
from foretell.kernels.cplan import CPlan, Layout
from foretell.kernels.shapes import role_of
from foretell.ops.fusion_roles import Product

_MOST_ACCUMULATORS = 12
"""With the factors, they fill 16 registers."""
_ACCUMULATORS_AT_PEAK = 8
"""Two units, each with four multiply-adds in flight."""


class _Matrix(NamedTuple):
    pointer: str
    row_step: int
    column_step: int = 1

    def at(self, code: Assembly, row: Index, column: Index) -> str:
        down, along = code.multiply(row, self.row_step), code.multiply(column, self.column_step)
        return code.advance(code.advance(self.pointer, down), along)

    @property
    def transposed(self) -> _Matrix:
        return _Matrix(self.pointer, self.column_step, self.row_step)


class _Extent(NamedTuple):
    actual: Index
    most: int


class _Multiplication(NamedTuple):
    """Cells of `left` are broadcast, and vectors run along the rows of `right` and `result`."""

    left: _Matrix
    right: _Matrix
    result: _Matrix
    rows: _Extent
    depth: _Extent
    columns: int
    accumulates: bool = False


def write_product(
    code: Assembly, schedule: Schedule, at: int, block: Block, prefetch: Prefetch
) -> None:
    cplan, lanes, height = schedule.cplan, schedule.vector_width, schedule.block_rows
    nodes, node = cplan.nodes, cplan.nodes[at]
    block_rows = _Extent(block.rows, height)

    def in_rows(x: int) -> _Matrix:
        return _Matrix(block.pointers[x], nodes[x].pitch)

    def in_planes(x: int) -> _Matrix:
        return _Matrix(block.planes[x], height)

    def width_of(x: int) -> _Extent:
        return _Extent(nodes[x].width, nodes[x].width)

    left, right = node.inputs
    if node.layout is Layout.TOTAL:
        narrow, wide = factors_of_total(cplan, at)
        columns = nodes[wide].width
        factor = in_planes(narrow) if narrow in block.planes else in_rows(narrow).transposed
        total = _Matrix(block.pointers[at], columns)
        job = _Multiplication(
            factor, in_rows(wide), total, width_of(narrow), block_rows, columns, accumulates=True
        )
        tile = _best_tile(job.rows.most, columns, lanes)
    elif block.planes:
        small = _right_side(cplan, at, block.pointers[right]).transposed
        job = _Multiplication(
            small, in_planes(left), in_planes(at), width_of(at), width_of(left), height
        )
        tile = _best_tile(node.width, height, lanes)
    else:
        pointer = code.advance("%scratch", schedule.panels[at])
        panels = _Matrix(pointer, VECTORS_IN_A_PANEL * lanes, nodes[left].width)
        job = _Multiplication(
            in_rows(left), panels, in_rows(at), block_rows, width_of(left), node.width
        )
        tile = ROWS_IN_A_TILE, VECTORS_IN_A_PANEL
    _multiply(code, job, tile, lanes, prefetch)


def write_panels(code: Assembly, schedule: Schedule, at: int, right_side: str) -> None:
    """Copy the right side of a product into panels, each of which one tile reads in order."""
    node, panel = schedule.cplan.nodes[at], VECTORS_IN_A_PANEL * schedule.vector_width
    depth = schedule.cplan.nodes[node.inputs[0]].width
    source = _right_side(schedule.cplan, at, right_side)
    target = _Matrix(code.advance("%scratch", schedule.panels[at]), panel, depth)
    with code.loop("panels", 0, node.width + panel - 1, panel) as first:
        count = code.minimum(code.value(f"sub nsw i64 {node.width}, {first}"), panel)
        with code.loop("depth", 0, depth, 1) as row, code.loop("cells", 0, count, 1) as lane:
            cell = Lanes.load(code, 1, source.at(code, row, code.add(first, lane)))
            cell.store(code.advance(target.at(code, row, first), lane))


def _right_side(cplan: CPlan, at: int, pointer: str) -> _Matrix:
    node = cplan.nodes[at]
    if role_of(node) == Product(left_transposed=False, right_transposed=True):
        return _Matrix(pointer, 1, cplan.nodes[node.inputs[0]].width)
    return _Matrix(pointer, node.width)


def _best_tile(rows: int, columns: int, lanes: int) -> tuple[int, int]:
    """Rows and vectors. A tile of too few accumulators waits for their latency."""

    def parts(total: int, size: int) -> list[tuple[int, int]]:
        return [(total // size, size), (total % size > 0, total % size)]

    def cost(tile: tuple[int, int]) -> float:
        return sum(
            times * more * (max(height * vectors, _ACCUMULATORS_AT_PEAK) + (height + vectors) / 8)
            for times, height in parts(rows, tile[0])
            for more, vectors in parts(-(-columns // lanes), tile[1])
        )

    tiles = [(height, vectors) for height in range(1, 7) for vectors in range(1, 5)]
    return min((x for x in tiles if x[0] * x[1] <= _MOST_ACCUMULATORS), key=cost)


def _multiply(
    code: Assembly, job: _Multiplication, tile: tuple[int, int], lanes: int, prefetch: Prefetch
) -> None:
    tile_rows, tile_columns = tile[0], tile[1] * lanes
    row_tiles = -(-job.rows.most // tile_rows)
    trips = row_tiles * -(-job.columns // tile_columns) * job.depth.most
    for column, count in _tiles(code, job.columns, tile_columns):
        for row, height in _tiles(code, job.rows.actual, tile_rows):
            across = code.multiply(code.value(f"udiv i64 {column}, {tile_columns}"), row_tiles)
            number = code.add(across, code.value(f"udiv i64 {row}, {tile_rows}"))
            part = job._replace(
                left=job.left._replace(pointer=job.left.at(code, row, 0)),
                right=_Matrix(job.right.at(code, 0, column), job.right.row_step),
                result=job.result._replace(pointer=job.result.at(code, row, column)),
                rows=_Extent(height, height),
                columns=count,
            )
            _tile(code, part, lanes, prefetch, code.multiply(number, job.depth.most), trips)


def _tiles(code: Assembly, total: Index, size: int) -> Iterator[tuple[Index, int]]:
    """The start and size of each kind of tile, given while its loop is open."""
    if isinstance(total, str):
        start: Index = 0
        for step in (size, 1):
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


def _tile(
    code: Assembly, job: _Multiplication, lanes: int, prefetch: Prefetch, trip: Index, trips: int
) -> None:
    pieces = {at: min(lanes, job.columns - at) for at in range(0, job.columns, lanes)}
    sums: dict[tuple[int, int], Variable] = {}
    for row in range(job.rows.most):
        for column, count in pieces.items():
            zero = Lanes.constant(code, count, 0.0)
            sums[row, column] = Variable(zero.type, zero.register)
    with code.loop("depth", 0, job.depth.actual, 1, sums.values()) as step:
        prefetch.trip(code, code.add(trip, step), trips)
        left, right = job.left.at(code, 0, step), job.right.at(code, step, 0)
        vectors = {at: Lanes.load(code, n, code.advance(right, at)) for at, n in pieces.items()}
        for row in range(job.rows.most):
            factor = Lanes.broadcast(code, lanes, code.advance(left, row * job.left.row_step))
            for column, vector in vectors.items():
                total = sums[row, column]
                before = Lanes(code, vector.count, total.register)
                total.register = factor.first(vector.count).multiply_add(vector, before).register
    for (row, column), total in sums.items():
        pointer = code.advance(job.result.pointer, row * job.result.row_step + column)
        value = Lanes(code, pieces[column], total.register)
        if job.accumulates:
            value += Lanes.load(code, value.count, pointer)
        value.store(pointer)
