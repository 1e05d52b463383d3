"""Plans one pass over the rows of an array plan, for arrays with certain strides."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from foretell.ir.info import ELEMENT_BYTES
from foretell.kernels.cplan import INPUT, ArrayPlan
from foretell.kernels.loops.arranging import Strides
from foretell.kernels.loops.launches import packed_strides
from foretell.kernels.loops.nest import Form
from foretell.kernels.loops.plans import role_of
from foretell.kernels.loops.rows.memory import Memory
from foretell.kernels.loops.rows.nests import nest_stage
from foretell.kernels.loops.rows.prefetching import with_prefetches
from foretell.kernels.loops.rows.products import ProductWriter
from foretell.kernels.loops.rows.schedule import (
    Area,
    CopyStage,
    NestStage,
    Place,
    RowLaunch,
    Schedule,
    Stage,
)
from foretell.kernels.loops.rows.staging import Staging
from foretell.kernels.work import best_layout
from foretell.ops.roles import Role

_BLOCK_BYTES = 8192
"""A block, and the next one as it is prefetched, fit in the first-level cache."""
_BLOCK_BYTES_IN_PLANES = 12288
_ROWS_IN_PLANES = range(32, 129)
_FEWEST_ROWS = 4
_FEWEST_ROWS_IN_A_TOTAL_PRODUCT = 16
"""These rows share one pass over the small matrix."""
_ELEMENTS_IN_A_LONE_STAGE = 4096
"""Nothing is read twice, and blocks only keep the chains of additions short."""
_USUAL_VECTOR_WIDTH = 4
_MOST_PLANS_CACHED = 256


@lru_cache(_MOST_PLANS_CACHED)
def expected_row_launch(plan: ArrayPlan, vector_width: int = _USUAL_VECTOR_WIDTH) -> RowLaunch:
    """The launch for row-major operands."""
    arrays = [*[x.info for x in plan.operands], *plan.results]
    return row_launch(plan, [*map(packed_strides, arrays)], vector_width)


def row_launch(plan: ArrayPlan, strides: Strides, vector_width: int) -> RowLaunch:
    """`strides` are those of the operands and then of the results, and `vector_width` is the
    number of doubles in a register. Raises UnfitError."""
    staging, register_bytes = Staging(plan), vector_width * ELEMENT_BYTES
    streamed = {at for at in staging.order if plan.nodes[at].op == INPUT}.union(plan.outputs)
    largest = max(streamed, key=lambda at: _row_bytes(staging, at))
    lanes = register_bytes // max(4, int(plan.nodes[largest].info.element_bytes))
    flops, widest_in_planes = best_layout([*staging.steps()], lanes)
    row_bytes = sum(_row_bytes(staging, at) for at in streamed | staging.passed)
    block_rows = _block_rows(staging, row_bytes, lanes, in_planes=widest_in_planes > 1)
    memory = Memory(staging, strides, block_rows, widest_in_planes)
    for number, group in enumerate(staging.groups):
        stage: Stage
        if group.is_product:
            stage = ProductWriter(memory, group.members[0], register_bytes).stage()
        else:
            stage = nest_stage(memory, number, register_bytes)
        memory.stages.append(stage)
        for at in group.members:
            memory.deliver(at)
    operands = [x.info for x in plan.operands]
    schedule = Schedule(
        block_rows,
        tuple(memory.prologue),
        tuple(with_prefetches(memory, register_bytes)),
        tuple(memory.totals.values()),
        len(strides),
        tuple([at for at, x in enumerate(operands) if not x.dims and x.dtype == "float64"]),
        memory.used[Area.SCRATCH],
        memory.used[Area.PARTIALS],
    )
    # After a bad index, the reference kernels need the operands as they were.
    nests = [x.nest for x in memory.stages if isinstance(x, NestStage)]
    picks = any(x.form is Form.INDEX for nest in nests for x in nest.values)
    return RowLaunch(
        schedule,
        [[] if picks else _overwritable(memory, at) for at in range(len(plan.outputs))],
        not (picks or memory.read_elsewhere) and _has_rows_first(staging, streamed),
        flops,
        sum(_row_bytes(staging, at) for at in streamed),
    )


def _has_rows_first(staging: Staging, streamed: Collection[int]) -> bool:
    """Whether the rows are the first axis of these arrays, and no value tells them apart."""
    counted = [at for at in staging.order if role_of(staging.plan.nodes[at]) is Role.POSITIONS]
    inner = [*[staging.shape(at)[1:] for at in streamed], *map(staging.shape, counted)]
    return not any(staging.rows in x for x in inner)


def _row_bytes(staging: Staging, at: int) -> int:
    return staging.width(at) * int(staging.plan.nodes[at].info.element_bytes)


def _block_rows(staging: Staging, row_bytes: int, lanes: int, *, in_planes: bool) -> int:
    groups = staging.groups
    if in_planes:
        unit, fitting = 4 * lanes, _BLOCK_BYTES_IN_PLANES // (row_bytes or 1)
        fitting = min(max(fitting, _ROWS_IN_PLANES[0]), _ROWS_IN_PLANES[-1])
    elif all(len(x.loops) == 1 for x in groups):
        return _ELEMENTS_IN_A_LONE_STAGE
    else:
        widest = max(map(staging.width, staging.order))
        fitting = _BLOCK_BYTES // max(row_bytes, widest * ELEMENT_BYTES)
        has_total = any(map(staging.is_product, staging.totals))
        # Values for each row want whole vectors, unless rows are so long that they hardly count.
        unit = _FEWEST_ROWS_IN_A_TOTAL_PRODUCT if has_total else _FEWEST_ROWS
        unit = max(unit, 2 * lanes * (2 * fitting >= lanes))
    return max(unit, fitting - fitting % unit)


def _overwritable(memory: Memory, result: int) -> list[int]:
    """The operands of the result's layout that are no longer needed when it is written."""
    plan, target = memory.staging.plan, len(memory.operands) + result
    info, shape = plan.results[result], memory.staging.shape(plan.outputs[result])
    if plan.outputs[result] in memory.staging.totals:
        return []
    packed = packed_strides(info)

    def is_packed(place: Place) -> bool:
        return all(a == b or n == 1 for a, b, n in zip(place.strides, packed, shape, strict=True))

    places = [_places_of(x) for x in memory.stages]
    number, store = next((at, x) for at, own in enumerate(places) for x in own if x.array == target)
    needed = {x.array for own in places[number + 1 :] for x in own}
    in_step = isinstance(memory.stages[number], NestStage)
    needed |= {x.array for x in places[number] if not in_step or x[1:] != store[1:]}
    return [
        at
        for at, operand in enumerate(plan.operands)
        if (operand.info.dims, operand.info.dtype) == (info.dims, info.dtype)
        if at not in needed and at not in memory.read_elsewhere
        if is_packed(memory.given[at]) and is_packed(memory.given[target])
    ]


def _places_of(stage: Stage) -> tuple[Place, ...]:
    if isinstance(stage, NestStage):
        return (stage.for_a_short_block or stage).places
    if isinstance(stage, CopyStage):
        return stage.source, stage.target
    return stage.left, stage.right, stage.result
