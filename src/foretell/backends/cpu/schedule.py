"""Says how a kernel takes a cache-sized block of rows through its stages, and where values live.

Short rows would waste lanes and pay for a fold across lanes in every row. A plan of those is
*planar*: it transposes each block into a plane for each column, and its vectors run down the rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foretell.backends.cpu.stages import Stage, stages_of
from foretell.kernels.cplan import INPUT, CPlan, Layout
from foretell.kernels.shapes import role_of
from foretell.kernels.work import is_planar
from foretell.ops.fusion_roles import Cell

CELLS_IN_A_LINE = 8
WIDEST_PREFETCHED = 1024
"""The CPU follows longer rows by itself, and their next block would not stay in the cache."""
ROWS_IN_A_TILE = 4
VECTORS_IN_A_PANEL = 3

_BLOCK_CELLS = 1024
"""A block, and the next one as it is prefetched, fit in the first-level cache."""
_PLANAR_BLOCK_CELLS = 1536
_PLANE_CELLS = range(32, 129)
_FEWEST_ROWS_IN_A_PRODUCT = 16
"""They share one pass over the small matrix."""
_CELLS_IN_A_NARROW_BLOCK = 4096
"""With one stage nothing is read twice, and blocks only keep the chains of additions short."""
_WIDTHS_IN_HALF_TILES = range(16, WIDEST_PREFETCHED + 1)
"""Memory delivers these a tenth faster two rows at a time. Shorter rows need a whole tile to share
the cost of folding across lanes, and longer ones to share the traffic of their totals."""
_MOST_FLOPS_IN_A_TILE = 14
_FEWEST_FLOPS_WAITING = 24
"""So long a chain of operations waits for its latencies, unless four run side by side."""
_MOST_FLOPS_INTERLEAVED = 150
_FLOPS_OF_A_LOAD = 4


class Schedule(NamedTuple):
    cplan: CPlan
    stages: tuple[Stage, ...]
    vector_width: int
    block_rows: int
    operands: tuple[int, ...]
    results: tuple[int, ...]
    """The computed outputs that have rows. Each gets a matrix."""
    scratch: dict[int, int]
    """For each other node whose rows pass between stages, their offset in a thread's scratch."""
    planes: dict[int, int]
    """In a planar plan, the offset of each node's planes."""
    row_marks: int
    """The offset of a plane that tells a short block's rows from its padding."""
    panels: dict[int, int]
    """For each product along the rows, the offset of its right side in the order of reading."""
    scratch_cells: int
    totals: dict[int, int]
    """For each TOTAL output, its offset in a chunk's partial results."""
    total_cells: int
    flops_per_row: float
    """With loads and stores counted in."""


def schedule_of(cplan: CPlan, vector_width: int) -> Schedule:
    nodes, planar = cplan.nodes, is_planar(cplan)
    stages = stages_of(cplan)
    stages = [
        _shaped(cplan, x, vector_width, planar=planar, alone=len(stages) == 1) for x in stages
    ]
    operands = tuple(at for at, node in enumerate(nodes) if node.op == INPUT)
    outputs = sorted({at for at in cplan.outputs if nodes[at].inputs})
    results = tuple(at for at in outputs if nodes[at].layout is Layout.ROWS)
    stored = {at for stage in stages for at in stage.stores}
    streamed = [at for at in (*operands, *results) if nodes[at].layout is Layout.ROWS]

    in_planes: set[int] = set()
    in_rows, packed = stored, [x.steps[0] for x in stages if x.is_product and x.stores]
    if planar:
        # Totals of products read rows, so they wait until the planes are transposed back.
        last = [stage for stage in stages if stage.is_product and not stage.stores]
        stages = [stage for stage in stages if stage not in last]
        in_planes = stored | {at for stage in stages for at in stage.reads if at in streamed}
        in_rows = stored & {factors_of_total(cplan, stage.steps[0])[1] for stage in last}
        stages, packed = stages + last, []
    kept = sorted(in_rows.difference(results))

    def cells(members: Iterable[int]) -> int:
        return sum(nodes[at].width for at in members)

    if planar:
        block_rows = _plane_cells(cells(kept) + cells(in_planes), vector_width)
    else:
        block_rows = _block_rows(stages, cells(streamed) + cells(kept), vector_width)
    scratch, partials = _Space(), _Space()
    return Schedule(
        cplan=cplan,
        stages=tuple(stages),
        vector_width=vector_width,
        block_rows=block_rows,
        operands=operands,
        results=results,
        scratch={at: scratch.take(block_rows * nodes[at].width) for at in kept},
        planes={at: scratch.take(block_rows * nodes[at].width) for at in sorted(in_planes)},
        row_marks=scratch.take(block_rows * planar),
        panels={at: scratch.take(_panel_cells(cplan, at, vector_width)) for at in packed},
        scratch_cells=scratch.end,
        totals={at: partials.take(nodes[at].width) for at in outputs if at not in results},
        total_cells=partials.end,
        flops_per_row=sum(x.flops for x in stages) + _FLOPS_OF_A_LOAD * cells(streamed),
    )


def factors_of_total(cplan: CPlan, at: int) -> tuple[int, int]:
    """The narrower and the wider side of `t(A) %*% B`. Vectors run along the wider one, so the
    partial totals hold the transposed result if that is A."""
    left, right = cplan.nodes[at].inputs
    return (right, left) if cplan.nodes[left].width > cplan.nodes[right].width else (left, right)


def overwritable(schedule: Schedule, result: int) -> list[int]:
    """The operands of a result's shape whose cells are no longer needed when it is stored."""
    cplan, stages = schedule.cplan, schedule.stages
    if cplan.nodes[result].margins:
        return []
    if schedule.planes:
        later = [stage for stage in stages if stage.is_product and not stage.stores]
    else:
        number = next(at for at, stage in enumerate(stages) if result in stage.stores)
        later = list(stages[number + (not stages[number].is_product) :])
    needed = {*cplan.outputs, *[at for stage in later for at in stage.reads]}
    width = cplan.nodes[result].width
    return [
        at
        for at in schedule.operands
        if at not in needed and cplan.nodes[at].layout is Layout.ROWS
        if cplan.nodes[at].width == cplan.nodes[at].pitch == width
    ]


def _shaped(cplan: CPlan, stage: Stage, vector_width: int, *, planar: bool, alone: bool) -> Stage:
    """Unroll a stage as far as its code stays small, and so quick to compile."""
    width, flops = stage.width, stage.flops / stage.width
    if planar:
        return stage._replace(lanes=vector_width * (4 if flops <= _MOST_FLOPS_INTERLEAVED else 1))
    folds = any(not isinstance(role_of(cplan.nodes[at]), Cell) for at in stage.steps)
    lanes, tile_rows = vector_width, 1
    if width > 1 and flops <= _MOST_FLOPS_IN_A_TILE and (folds or width < 2 * CELLS_IN_A_LINE):
        tile_rows = ROWS_IN_A_TILE // 2 if width in _WIDTHS_IN_HALF_TILES else ROWS_IN_A_TILE
    elif flops <= _MOST_FLOPS_INTERLEAVED:
        # A narrow stage among others has only a short block to run down.
        is_long = width > WIDEST_PREFETCHED or (alone and width == 1)
        lanes *= 4 if is_long and flops >= _FEWEST_FLOPS_WAITING else 2
    if width > 1:
        lanes = min(lanes, 1 << (width - 1).bit_length())
    return stage._replace(lanes=lanes, tile_rows=tile_rows)


def _block_rows(stages: Sequence[Stage], cells_per_row: int, vector_width: int) -> int:
    widest = max((stage.width for stage in stages if not stage.is_product), default=1)
    if any(stage.is_product and not stage.stores for stage in stages):
        unit = _FEWEST_ROWS_IN_A_PRODUCT
    elif widest == 1 and not any(stage.is_product for stage in stages):
        return _CELLS_IN_A_NARROW_BLOCK
    else:
        unit = ROWS_IN_A_TILE
    fitting = _BLOCK_CELLS // max(cells_per_row, widest)
    # Narrow stages want whole vectors, unless rows are so long that they hardly count.
    unit = max(unit, 2 * vector_width if 2 * fitting >= vector_width else 1)
    return max(unit, fitting - fitting % unit)


def _plane_cells(cells_per_row: int, vector_width: int) -> int:
    unit = max(4 * vector_width, CELLS_IN_A_LINE)
    fitting = min(
        max(_PLANAR_BLOCK_CELLS // (cells_per_row or 1), _PLANE_CELLS[0]), _PLANE_CELLS[-1]
    )
    return max(unit, fitting - fitting % unit)


def _panel_cells(cplan: CPlan, at: int, vector_width: int) -> int:
    node = cplan.nodes[at]
    return cplan.nodes[node.inputs[0]].width * (node.width + VECTORS_IN_A_PANEL * vector_width)


class _Space:
    """Hands out offsets that start on cache lines."""

    def __init__(self) -> None:
        self.end = 0

    def take(self, cells: int) -> int:
        start = self.end
        self.end += -(-cells // CELLS_IN_A_LINE) * CELLS_IN_A_LINE
        return start
