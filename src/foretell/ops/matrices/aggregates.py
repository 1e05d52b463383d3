"""Sums, extremes and other summaries of a whole matrix, of each row and of each column."""

from __future__ import annotations

from functools import partial
from typing import Any

from foretell.ir.hops import LITERAL, Hop
from foretell.ir.info import BOOLEAN, DOUBLE, ELEMENT_BYTES, INTEGER, UNKNOWN, Info
from foretell.ops.fusion_roles import Axis
from foretell.ops.matrices import reductions, searches
from foretell.ops.matrices.aggregate_family import (
    aggregate,
    reduction_cost,
    result_along,
    shaped,
    simple_reduction,
    sorting_cost,
)
from foretell.ops.operator import Builder, Macro, Operator
from foretell.ops.parameters import MATRIX, NUMERIC, TEXT, OperandError, Parameter
from foretell.ops.partition import Partition, by_first_operand
from foretell.ops.requirements import square_side
from foretell.ops.values import Matrix, Value
from foretell.ops.work import Pace, Work

SUM = simple_reduction("sum", Axis.ALL, reductions.SUM)
ROW_SUMS = simple_reduction("rowSums", Axis.ROWS, reductions.SUM)
COL_SUMS = simple_reduction("colSums", Axis.COLUMNS, reductions.SUM)
MEAN = simple_reduction("mean", Axis.ALL, reductions.SUM, averages=True)
ROW_MEANS = simple_reduction("rowMeans", Axis.ROWS, reductions.SUM, averages=True)
COL_MEANS = simple_reduction("colMeans", Axis.COLUMNS, reductions.SUM, averages=True)
MIN = simple_reduction("min", Axis.ALL, reductions.LEAST)
ROW_MINS = simple_reduction("rowMins", Axis.ROWS, reductions.LEAST)
COL_MINS = simple_reduction("colMins", Axis.COLUMNS, reductions.LEAST)
MAX = simple_reduction("max", Axis.ALL, reductions.GREATEST)
ROW_MAXS = simple_reduction("rowMaxs", Axis.ROWS, reductions.GREATEST)
COL_MAXS = simple_reduction("colMaxs", Axis.COLUMNS, reductions.GREATEST)


def _plain_or_weighted_mean(build: Builder, x: Hop, weights: Hop) -> Hop:
    if weights.op == LITERAL and weights.payload is None:
        return build("mean", x)
    return build("<weighted mean>", x, weights)


ANY_MEAN = Macro(
    name="mean",
    aliases=("avg",),
    parameters=(Parameter("x", MATRIX), Parameter("weights", MATRIX, None)),
    expand=_plain_or_weighted_mean,
)


def _product(name: str, axis: Axis) -> Operator:
    def kernel(matrix: Matrix) -> Value:
        return shaped(reductions.products(matrix, axis), axis)

    # The copy is made only for a result of NaN.
    return aggregate(name, axis, kernel, reduction_cost(3, copies=1), symbol="*", combine="*")


PROD = _product("prod", Axis.ALL)
ROW_PRODS = _product("rowProds", Axis.ROWS)
COL_PRODS = _product("colProds", Axis.COLUMNS)


def _variance_cost(result: Info, matrix: Info) -> Work:
    return reduction_cost(7, copies=2 if matrix.sparse else 1, vectors=5)(result, matrix)


def _variance(name: str, axis: Axis, *, root: bool = False) -> Operator:
    lines = reductions.standard_deviations if root else reductions.variances
    return aggregate(
        name,
        axis,
        lambda matrix: shaped(lines(matrix, axis), axis),
        _variance_cost,
        symbol="sd" if root else "var",
    )


VAR = _variance("var", Axis.ALL)
ROW_VARS = _variance("rowVars", Axis.ROWS)
COL_VARS = _variance("colVars", Axis.COLUMNS)
SD = _variance("sd", Axis.ALL, root=True)
ROW_SDS = _variance("rowSds", Axis.ROWS, root=True)
COL_SDS = _variance("colSds", Axis.COLUMNS, root=True)


def _index_cost(result: Info, matrix: Info) -> Work:
    if matrix.sparse:
        return reduction_cost(8, copies=4, vectors=4)(result, matrix)
    rows_in_passing = 2.2 * matrix.max_cols * ELEMENT_BYTES
    return reduction_cost(11)(result, matrix)._replace(rare_scratch=rows_in_passing)


def _row_index(name: str, extreme: str) -> Operator:
    return aggregate(
        name,
        Axis.ROWS,
        lambda matrix: searches.extreme_columns(matrix, largest=extreme == "max")[:, None],
        _index_cost,
        symbol=f"{extreme}index",
        opcode=f"i{extreme}",
        shortcut=partial(searches.extreme_columns_if_small, extreme == "max"),
        keeps_zeros=False,
        has_mirror=False,
    )


ROW_INDEX_MAX = _row_index("rowIndexMax", "max")
ROW_INDEX_MIN = _row_index("rowIndexMin", "min")


def _trace_rule(matrix: Info) -> Info:
    square_side("trace", matrix)
    return DOUBLE


def _trace(matrix: Matrix, first_column: int = 0) -> float:
    return float(matrix.diagonal(first_column).sum()) + 0.0


def _trace_cost(result: Info, matrix: Info) -> Work:
    diagonal = matrix.max_rows * ELEMENT_BYTES
    if matrix.sparse:
        return Work(
            matrix.stored_elements + matrix.max_rows, matrix.bytes, diagonal, Pace.IRREGULAR
        )
    return Work(matrix.max_rows, diagonal, pace=Pace.IRREGULAR)


TRACE = Operator(
    name="trace",
    aliases=("tr",),
    parameters=(Parameter("x", MATRIX),),
    rule=_trace_rule,
    kernel=_trace,
    cost=_trace_cost,
    partition=lambda _: Partition((True,), ("+",), lambda rows, _, x: _trace(x, rows.start)),
    shown_as=("ua(traceRC)", "uaktrace"),
)


def _contains_rule(target: Info, pattern: Info) -> Info:
    if pattern.is_matrix and (pattern.rows.differs(1) or pattern.cols.differs(target.cols)):
        raise OperandError(
            "contains needs a number or a row as wide as {0} for pattern, but got {1}"
        )
    return BOOLEAN


def _contains_cost(result: Info, target: Info, pattern: Info) -> Work:
    if pattern.is_matrix:
        return reduction_cost(5, copies=2 if target.sparse else 3 / 8)(result, target)
    return reduction_cost(1, copies=1 / 8)(result, target)


CONTAINS = Operator(
    name="contains",
    parameters=(Parameter("target", MATRIX), Parameter("pattern", NUMERIC)),
    rule=_contains_rule,
    kernel=searches.contains,
    cost=_contains_cost,
    partition=by_first_operand("|"),
    shown_as=("CONTAINS", "contains"),
)


# Distinct values. The approximate forms count exactly, whatever sketch they are asked for.

_DIRECTIONS = {"rc": Axis.ALL, "r": Axis.ROWS, "c": Axis.COLUMNS}
_DATA = Parameter("data", MATRIX)
_SKETCH = Parameter("type", TEXT, "KMV")


def _count_distinct(matrix: Matrix, axis: Axis) -> Value:
    counts = searches.distinct_counts(matrix, axis)
    return int(counts[0]) if axis is Axis.ALL else shaped(counts, axis)


def _distinct_cost(result: Info, matrix: Info, *_: Info) -> Work:
    two_keys = matrix.sparse and result.is_matrix  # a sort by line and value is not vectorized
    work = sorting_cost(3.5 if two_keys else 1.5)(result, matrix)
    flops = work.flops * (12 if two_keys else 1)
    return work._replace(flops=flops, scratch=work.scratch + 3 * result.bytes)


def _distinct_by_line(name: str, axis: Axis, *options: Parameter) -> Operator:
    return aggregate(
        name,
        axis,
        lambda matrix, *_: _count_distinct(matrix, axis),
        _distinct_cost,
        symbol="countDistinct",
        keeps_zeros=False,
        has_mirror=False,
        parameters=(_DATA, *options),
        shown_as=(
            f"ua(countDistinct{axis.name[0]})",
            f"uacd{'ap' if options else ''}{axis.value[0]}",
        ),
    )


def _distinct(name: str, *options: Parameter) -> Operator:
    def rule(matrix: Info, *settings: Info) -> Info:
        direction = settings[-1].value
        if direction is None:
            return UNKNOWN
        axis = _DIRECTIONS.get(direction.lower())
        if axis is None:
            position = len(settings)
            raise OperandError(f'{name} needs "rc", "r" or "c" for dir, but got {{{position}}}')
        return INTEGER if axis is Axis.ALL else result_along(axis, matrix)

    def kernel(matrix: Matrix, *settings: Any) -> Value:
        return _count_distinct(matrix, _DIRECTIONS[settings[-1].lower()])

    def partition(matrix: Info, *settings: Info) -> Partition | None:
        return by_first_operand()(matrix, *settings) if settings[-1].value == "r" else None

    return Operator(
        name=name,
        parameters=(_DATA, *options, Parameter("dir", TEXT, "rc")),
        rule=rule,
        kernel=kernel,
        cost=_distinct_cost,
        partition=partition,
        shown_as=("ua(countDistinctRC)", "uacdap" if options else "uacd"),
    )


COUNT_DISTINCT = _distinct("countDistinct")
ROW_COUNT_DISTINCT = _distinct_by_line("rowCountDistinct", Axis.ROWS)
COL_COUNT_DISTINCT = _distinct_by_line("colCountDistinct", Axis.COLUMNS)
COUNT_DISTINCT_APPROX = _distinct("countDistinctApprox", _SKETCH)
ROW_COUNT_DISTINCT_APPROX = _distinct_by_line("rowCountDistinctApprox", Axis.ROWS, _SKETCH)
COL_COUNT_DISTINCT_APPROX = _distinct_by_line("colCountDistinctApprox", Axis.COLUMNS, _SKETCH)
