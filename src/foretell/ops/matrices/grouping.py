"""Contingency tables, and aggregates by group. Labels count from 1 and are truncated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from foretell.errors import suggestion
from foretell.ir.info import ELEMENT_BYTES, EXACT_INTEGERS, NOTHING, Info, constant, matrix_info
from foretell.ir.sizes import ONE, UNKNOWN_SIZE, Size
from foretell.ops.matrices.group_summaries import (
    SUMMARIES,
    is_summed_by_product,
    part_count,
    summarize,
)
from foretell.ops.matrices.observations import refuse_elements, require_paired
from foretell.ops.matrices.tallies import from_zero, small_counts, tallied
from foretell.ops.operator import Kernel, Operator
from foretell.ops.parameters import (
    FLAG,
    MATRIX,
    NUMERIC,
    SCALAR,
    TEXT,
    WHOLE,
    OperandError,
    Parameter,
)
from foretell.ops.partition import Partition
from foretell.ops.requirements import require_addressable
from foretell.ops.storage import created_info, dense
from foretell.ops.values import Dense, Matrix, Value, is_scalar
from foretell.ops.work import Library, Pace, Work
from foretell.support.lazy import np


def _is_given(size: int | None) -> bool:
    """A negative size, like None, means that the labels determine the size."""
    return size is not None and size >= 0


def _extent(size: Info) -> Size:
    return Size.of(size.value) if _is_given(size.value) else UNKNOWN_SIZE


def check_labels(
    owner: str,
    labels: Dense,
    position: int,
    size: int | None,
    first_row: int,
    transposed: bool = False,
) -> tuple[int, Any]:
    """Checks labels. Returns the table's length, and a mask of those that fit, or True if all
    do."""
    least, greatest = labels.min(initial=math.inf), labels.max(initial=0.0)
    place = position, first_row, transposed
    if not least >= 1:
        refuse_elements(f"{owner} needs labels of 1 or more", labels, labels < 1, *place)
    if size is None or not _is_given(size):
        if not greatest < EXACT_INTEGERS:
            too_large = labels >= EXACT_INTEGERS
            refuse_elements(f"{owner} needs labels below 2^53", labels, too_large, *place)
        size = int(np.nanmax(labels, initial=0.0) if math.isnan(greatest) else greatest)
    return size, True if greatest < size + 1 else labels.ravel() < size + 1


def _summing_blocks(kernel: Kernel, operands: Sequence[Info]) -> Partition | None:
    """Sums the blocks' whole results. The kernel gets its block's first row, for error messages."""
    if len({x.rows for x in operands if x.is_matrix}) > 1:
        return None
    split = tuple(x.is_matrix for x in operands)
    return Partition(split, ("+",), lambda rows, _, *block: kernel(*block, rows.start))


def _table_rule(a: Info, b: Info, weights: Info, odim1: Info, odim2: Info, _: Info) -> Info:
    require_paired("table", a, b, 1)
    require_paired("table", a, weights, 2)
    if b.value is not None and not 1 <= b.value < EXACT_INTEGERS:
        raise OperandError("table needs labels of 1 or more and below 2^53, but got {1}")
    cols = _extent(odim2)
    if b.value is not None and odim2.is_absent:
        cols = Size.of(int(b.value))
    require_addressable("table", _extent(odim1), cols)
    return created_info(_extent(odim1), cols, nnz=a.rows.times(a.cols).or_fewer())


def _table(
    a: Matrix,
    b: Value,
    weights: Value,
    odim1: int | None,
    odim2: int | None,
    _empty_blocks: bool,
    first_row: int = 0,
) -> Matrix:
    """An observation with NaN for a label or for its weight is missing, and is left out."""
    given = a, b, weights
    a, b = dense(a), np.array([[b + 0.0]]) if is_scalar(b) else dense(b)
    rows, row_fits = check_labels("table", a, 0, odim1, first_row)
    cols, col_fits = check_labels("table", b, 1, odim2, first_row)
    if not (_is_given(odim1) and _is_given(odim2)):  # otherwise the guard has seen the size
        TABLE.claim_room(*given, rows, cols, True)
    weights = np.array([weights + 0.0]) if is_scalar(weights) else dense(weights).ravel()
    missing = np.isnan(weights)
    kept = row_fits & col_fits & (~missing if missing.any() else True)
    a, b = a.ravel(), b.ravel()
    if kept is not True:
        kept, a, b, weights = np.broadcast_arrays(kept, a, b, weights)
        a, b, weights = a[kept], b[kept], weights[kept]
    return tallied(a, b, weights, (rows, cols))


def _table_cost(result: Info, a: Info, b: Info, weights: Info, *_: Info) -> Work:
    # Two indices for each observation, and a copy of the three operands if any is left out.
    vector = a.elements * ELEMENT_BYTES
    scratch = vector * (1 + weights.is_scalar if result.sparse else 1 + (result.max_cols > 1))
    scratch += vector * sum(x.sparse for x in (a, b, weights))
    traffic = (
        result.bytes + 3 * (a.bytes + b.bytes) + weights.bytes + 4 * a.elements * ELEMENT_BYTES
    )
    steps = a.elements * (12 if result.sparse else 4.5)
    return Work(steps, traffic, scratch, Pace.IRREGULAR, rare_scratch=4.3 * vector)


def _table_partition(*operands: Info) -> Partition | None:
    odim1, odim2 = operands[3:5]
    sized = _is_given(odim1.value) and _is_given(odim2.value)
    return _summing_blocks(_table, operands) if sized else None


TABLE = Operator(
    name="table",
    aliases=("ctable",),
    parameters=(
        Parameter("A", MATRIX),
        Parameter("B", NUMERIC),
        Parameter("weights", NUMERIC, 1.0),
        Parameter("odim1", WHOLE, None),
        Parameter("odim2", WHOLE, None),
        Parameter("outputEmptyBlocks", FLAG, True),  # concerns only SystemDS's tiles
    ),
    forms={4: ("A", "B", "odim1", "odim2")},
    rule=_table_rule,
    kernel=_table,
    shortcut=small_counts,
    cost=_table_cost,
    partition=_table_partition,
    sized_by_data=True,
    shown_as=("t(ctable)", "ctable"),
)

ORDERS = {spelling: order for order in (2, 3, 4) for spelling in (order, str(order))}


def _check_summary(fn: Info, order: Info) -> None:
    if fn.value is None:
        return
    if fn.value.lower() not in SUMMARIES:
        hint = suggestion(fn.value, SUMMARIES)
        raise OperandError(f"aggregate needs one of {', '.join(SUMMARIES)} for fn, not {{2}}{hint}")
    if fn.value.lower() == "centralmoment":
        if order.is_absent:
            raise OperandError("aggregate needs an order of 2, 3 or 4 for a central moment")
        if order.value is not None and order.value not in ORDERS:
            raise OperandError("aggregate needs an order of 2, 3 or 4, but got {5}")


def _aggregate_rule(
    target: Info, groups: Info, fn: Info, weights: Info, ngroups: Info, order: Info
) -> Info:
    _check_summary(fn, order)
    as_matrix = not target.rows.differs(groups.rows)
    as_row_vector = target.rows.allows(1) and not target.cols.differs(groups.rows)
    if groups.cols.differs(1) or not (as_matrix or as_row_vector):
        raise OperandError("aggregate needs a column with a group for each row of {0}, but got {1}")
    cols = target.cols.join(ONE) if as_matrix and as_row_vector else ONE
    if not as_row_vector:
        cols = target.cols
    if weights.is_matrix:
        if cols.differs(1):
            raise OperandError("aggregate takes weights only for a vector, but got {0}")
        require_paired("aggregate", target, weights, 3)
    require_addressable("aggregate", _extent(ngroups), cols)
    if target.sparse and fn.value is not None and fn.value.lower() != "count" and weights.is_absent:
        return created_info(_extent(ngroups), cols, nnz=target.nnz.or_fewer())
    return matrix_info(_extent(ngroups), cols)


def check_groups(labels: Dense, size: int | None, first_row: int) -> tuple[int, Any]:
    refuse_elements("aggregate needs labels of 1 or more", labels, np.isnan(labels), 1, first_row)
    return check_labels("aggregate", labels, 1, size, first_row)


def _aggregate(
    target: Matrix,
    groups: Matrix,
    fn: str,
    weights: Matrix | None,
    ngroups: int | None,
    order: Value,
    first_row: int = 0,
) -> Matrix:
    labels = dense(groups)
    count, kept = check_groups(labels, ngroups, first_row)
    if not _is_given(ngroups):  # otherwise the guard has seen the size
        AGGREGATE.claim_room(target, groups, fn, weights, count, order)
    if weights is not None or target.shape[0] != len(labels):
        target = dense(target).reshape(len(labels), 1)
    labels, weights = labels.ravel(), None if weights is None else dense(weights).ravel()
    if kept is not True:
        target, labels = target[kept], labels[kept]
        weights = None if weights is None else weights[kept]
    group_of_row = from_zero(labels, np.intp)
    return summarize(fn.lower(), target, group_of_row, count, weights, ORDERS.get(order, 2))


_STEPS_FOR_A_MEMBER = 8


def _aggregate_cost(result: Info, target: Info, groups: Info, fn: Info, *_: Info) -> Work:
    if not target.sparse and is_summed_by_product(fn.value, target.max_rows, target.max_cols):
        vectors = 4 * groups.bytes
        passes = 1 if fn.value in ("sum", "mean") else 8
        steps = _STEPS_FOR_A_MEMBER * groups.elements + passes * target.elements / 2
        traffic = passes * target.bytes + result.bytes + 2 * vectors
        parts = part_count(target.max_rows, target.max_cols, result.max_rows)
        scratch = vectors + (parts - 1) * result.bytes
        scratch += 5 * result.bytes * (fn.value != "sum") + 2 * target.bytes * (passes > 1)
        loads, shared = (Library.SPARSE, Library.RANDOM), parts > 1 and passes == 1
        return Work(steps, traffic, scratch, Pace.IRREGULAR, loads=loads, shared=shared)
    passes = 2 if fn.value in ("count", "sum", "mean", "min", "max") else 6
    entries = target.stored_elements + groups.elements
    sorts = math.log2(entries + 2) if result.sparse else 0
    copies = 1.5 + passes / 2 + 1.5 * target.sparse + 2 * result.sparse
    scratch = ELEMENT_BYTES * (entries * copies + 7 * result.stored_elements)
    traffic = passes * 2 * entries * ELEMENT_BYTES + result.bytes
    steps, usual = entries * (passes + sorts), scratch * (1 if target.sparse else 0.55)
    return Work(steps, traffic, usual, Pace.IRREGULAR, rare_scratch=scratch - usual)


def _aggregate_partition(*operands: Info) -> Partition | None:
    _, _, fn, _, ngroups, _ = operands
    adds_up = fn.value in ("count", "sum") and _is_given(ngroups.value)
    return _summing_blocks(_aggregate, operands) if adds_up else None


AGGREGATE = Operator(
    name="aggregate",
    aliases=("groupedAggregate",),
    parameters=(
        Parameter("target", MATRIX),
        Parameter("groups", MATRIX),
        Parameter("fn", TEXT),
        Parameter("weights", MATRIX, None),
        Parameter("ngroups", WHOLE, None),
        Parameter("order", SCALAR, None),
    ),
    rule=_aggregate_rule,
    kernel=_aggregate,
    cost=_aggregate_cost,
    partition=_aggregate_partition,
    sized_by_data=True,
    shown_as=("GROUPEDAGG", "groupedagg"),
)


def _by_group(summary: str) -> Operator:
    """`aggregate` with a fixed function, for federated sites, which accept no strings."""
    fn, parameters = constant(summary), AGGREGATE.parameters

    def partition(target: Info, groups: Info, count: Info) -> Partition | None:
        is_sized = count.value is None or _is_given(count.value)  # a plan may not know it
        return (
            Partition((True, True, False), ("+",))
            if is_sized and target.rows == groups.rows
            else None
        )

    return Operator(
        name=f"<group {summary}>",
        internal=True,
        parameters=(*parameters[:2], Parameter("ngroups", WHOLE)),
        rule=lambda x, groups, count: _aggregate_rule(x, groups, fn, NOTHING, count, NOTHING),
        kernel=lambda x, groups, count: _aggregate(x, groups, summary, None, count, None),
        cost=lambda result, x, groups, _: _aggregate_cost(result, x, groups, fn),
        partition=partition,
        shown_as=AGGREGATE.shown_as,
    )


GROUP_SUM = _by_group("sum")
GROUP_COUNT = _by_group("count")
