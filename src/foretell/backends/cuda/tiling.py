"""How a kernel's threads share the rows of a CPlan.

A group of `lanes` threads takes a row, and lane l keeps columns l, l + lanes, ... in registers,
its *slots*. A value of width 1 is the same in every lane. Rows that are too long for that are cut
into tiles of columns, if nothing in the plan reads across a row.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from foretell.kernels.cplan import INPUT, CNode, CPlan, Layout
from foretell.kernels.shapes import multiplies_matrices, role_of
from foretell.ops.fusion_roles import Axis, Product, Reduce

THREADS = 256
"""In a block."""
WARP = 32

_LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_MOST_SLOTS = 8
_MOST_SLOTS_OF_A_LONE_LANE = 2
"""With more, neighbouring threads would read too far apart."""
_SLOTS_IN_A_TILE = 2
_EASY_REGISTERS = 72
_MOST_REGISTERS = 110
"""These two count doubles. A thread has room for 127."""
_LOADS_IN_FLIGHT = 12
_MOST_ROWS_AT_ONCE = 4
_MOST_STEPS_UNROLLED = 400
_LARGEST_FACTOR = 2048
"""Cells. With more, cuBLAS is quicker."""
_MOST_SHARED_CELLS = 5500
_MOST_PLANS_CACHED = 1024


class Tiling(NamedTuple):
    lanes: int
    tiles: int = 1
    rows_at_once: int = 1
    """A group loads so many before it computes, to keep the memory busy."""

    @property
    def tile_width(self) -> int:
        return self.lanes * _SLOTS_IN_A_TILE

    @property
    def rows_in_a_block(self) -> int:
        return THREADS // self.lanes * self.rows_at_once

    @property
    def parts_in_a_block(self) -> int:
        """How many partial totals a block gives."""
        return THREADS // max(self.lanes, WARP)

    def slots(self, width: int) -> int:
        return -(-(min(width, self.tile_width) if self.tiles > 1 else width) // self.lanes)


def is_matrix_product(cplan: CPlan, node: CNode) -> bool:
    """Here a column times a row is none, as each lane needs only its own cell of the row."""
    return multiplies_matrices(cplan, node) and cplan.nodes[node.inputs[0]].width > 1


def reads_across(cplan: CPlan, node: CNode) -> bool:
    """Whether a cell of it depends on other columns than its own."""
    role = role_of(node)
    if node.layout is Layout.TOTAL or not isinstance(role, Product | Reduce):
        return is_matrix_product(cplan, node)
    return cplan.nodes[node.inputs[0]].width > 1


@lru_cache(_MOST_PLANS_CACHED)
def tiling_for(cplan: CPlan) -> Tiling | None:
    """None if no one kernel can hold it."""
    widest = max(node.width for node in cplan.nodes if node.layout is Layout.ROWS)
    products = [node for node in cplan.nodes if is_matrix_product(cplan, node)]
    if any(_small_side(cplan, node) > _LARGEST_FACTOR for node in products):
        return None
    offered = [
        Tiling(lanes)
        for lanes in _LANE_COUNTS
        if widest <= lanes * (_MOST_SLOTS if lanes > 1 else _MOST_SLOTS_OF_A_LONE_LANE)
        if lanes < 2 * widest and (lanes <= WARP or not products)
    ]
    if not any(reads_across(cplan, node) for node in cplan.nodes):
        tiled = Tiling(THREADS)
        offered += [tiled._replace(tiles=-(-widest // tiled.tile_width))] * (widest > THREADS)
    offered = [x for x in offered if _shared_cells(cplan, products, x) <= _MOST_SHARED_CELLS]
    if not offered:
        return None
    best = min(offered, key=lambda x: max(_registers(cplan, x), _EASY_REGISTERS))
    if (spare := _MOST_REGISTERS - _registers(cplan, best)) < 0:
        return None
    loads = sum(best.slots(x.width) for x in cplan.operands if x.layout is Layout.ROWS)
    steps = sum(best.slots(x.width) for x in cplan.nodes if x.inputs)
    most = min(_LOADS_IN_FLIGHT, spare // 2) // loads, _MOST_STEPS_UNROLLED // steps
    return best._replace(rows_at_once=max(1, min(*most, _MOST_ROWS_AT_ONCE)))


def _small_side(cplan: CPlan, product: CNode) -> int:
    return product.width if product.layout is Layout.TOTAL else cplan.nodes[product.inputs[1]].width


def _shared_cells(cplan: CPlan, products: list[CNode], tiling: Tiling) -> int:
    sides = [(cplan.nodes[x.inputs[0]].width, x.width) for x in products if x.layout is Layout.ROWS]
    return sum(tiling.slots(max(pair)) * tiling.lanes * min(pair) for pair in sides)


def _registers(cplan: CPlan, tiling: Tiling) -> int:
    """Operands and totals all the time, and other values from their making to their last use."""
    nodes, lasting, live, peak = cplan.nodes, 0, 0, 0
    last_use = {source: at for at, node in enumerate(nodes) for source in node.inputs}
    factors = {
        x.inputs[1] for x in nodes if x.layout is Layout.ROWS and is_matrix_product(cplan, x)
    }
    for at, node in enumerate(nodes):
        widths, role = sorted(nodes[source].width for source in node.inputs), role_of(node)
        if node.op == INPUT and node.layout is not Layout.SCALAR and at not in factors:
            lasting += tiling.slots(node.width)
        elif node.layout is Layout.TOTAL:
            is_whole = isinstance(role, Reduce) and role.axis is Axis.ALL
            lasting += 1 if is_whole else tiling.slots(widths[-1]) * (node.width // widths[-1])
        elif node.inputs:
            live += tiling.slots(node.width)
            peak = max(peak, live + min(tiling.lanes, node.width) * is_matrix_product(cplan, node))
        spent = [nodes[x] for x in set(node.inputs) if last_use[x] == at]
        live -= sum(tiling.slots(x.width) for x in spent if x.inputs)
    return lasting + peak
