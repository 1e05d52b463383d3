"""What all aggregates share: the result's shape, cost, partition rule and names in EXPLAIN."""

from __future__ import annotations

import math
from typing import Any

from foretell.ir.info import DOUBLE, ELEMENT_BYTES, Info, matrix_info
from foretell.ops.fusion_roles import Axis, Reduce
from foretell.ops.matrices import reductions
from foretell.ops.matrices.reductions import Reducer, line_length, reduce_lines
from foretell.ops.operator import Kernel, Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.partition import Partition, by_first_operand, unsplittable
from foretell.ops.values import Matrix, Value, is_sparse
from foretell.ops.work import CostRule, Pace, Work
from foretell.support.lazy import np

_HOP_SUFFIX = {Axis.ALL: "RC", Axis.ROWS: "R", Axis.COLUMNS: "C"}
_OPCODE_INFIX = {Axis.ALL: "", Axis.ROWS: "r", Axis.COLUMNS: "c"}


def shaped(lines: Any, axis: Axis) -> Value:
    if axis is Axis.ALL:
        return float(lines[0]) + 0.0
    return lines[:, None] if axis is Axis.ROWS else lines[None, :]


def result_along(axis: Axis, matrix: Info, *, keeps_zeros: bool = False) -> Info:
    """With `keeps_zeros`, a line of zeros gives zero."""
    if axis is Axis.ALL:
        return DOUBLE
    length = matrix.cols if axis is Axis.ROWS else matrix.rows
    nnz = matrix.nnz.or_fewer() if keeps_zeros and length.low > 0 else None
    if axis is Axis.ROWS:
        return matrix_info(matrix.rows, 1, nnz=nnz)
    return matrix_info(1, matrix.cols, nnz=nnz)


_STEPS_FOR_A_LINE = 20


def reduction_cost(flops: float, copies: float = 0, vectors: float = 0) -> CostRule:
    """A cost rule of `flops` per stored element, with scratch for `copies` of the matrix and for
    `vectors` of the result's size."""

    def cost(result: Info, matrix: Info, *_: Info) -> Work:
        scratch = copies * matrix.stored_elements * ELEMENT_BYTES + vectors * result.bytes
        if matrix.sparse:
            # To count the entries of each column, NumPy widens their indices.
            by_column = result.max_cols > 1
            scratch += 3 * result.bytes + matrix.stored_elements * ELEMENT_BYTES * by_column
        steps = flops * matrix.stored_elements + result.elements * (
            1 if matrix.sparse else _STEPS_FOR_A_LINE
        )
        traffic = matrix.bytes + result.bytes + 2 * scratch
        scattered = matrix.sparse and result.is_matrix
        return Work(steps, traffic, scratch, Pace.IRREGULAR if scattered else Pace.VECTOR)

    return cost


def sorting_cost(copies: float) -> CostRule:
    """The cost rule of sorting the first operand's stored elements, with scratch for `copies`."""

    def cost(result: Info, matrix: Info, *others: Info) -> Work:
        elements = matrix.stored_elements
        scratch = copies * elements * ELEMENT_BYTES
        traffic = sum(x.bytes for x in (result, matrix, *others)) + 2 * scratch
        # NumPy's sort compares four or more elements at a time.
        return Work(elements * math.log2(elements + 2) / 4, traffic, scratch, Pace.IRREGULAR)

    return cost


def _mirror(name: str, axis: Axis) -> str:
    if axis is Axis.ROWS:
        return "col" + name.removeprefix("row")
    return name if axis is Axis.ALL else "row" + name.removeprefix("col")


def aggregate(
    name: str,
    axis: Axis,
    kernel: Kernel,
    cost: CostRule,
    *,
    symbol: str,
    opcode: str | None = None,
    combine: str | None = None,
    keeps_zeros: bool = True,
    has_mirror: bool = True,
    **details: Any,
) -> Operator:
    """An aggregate of one matrix. `combine` joins its results for two blocks of rows.

    The mirror of `rowSums` is `colSums`, and so on.
    """
    if axis is Axis.ROWS:
        partition = by_first_operand()
    else:
        partition = by_first_operand(combine) if combine else unsplittable
    defaults: dict[str, Any] = {
        "parameters": (Parameter("x", MATRIX),),
        "rule": lambda matrix, *_: result_along(axis, matrix, keeps_zeros=keeps_zeros),
        "partition": partition,
        "mirror": _mirror(name, axis) if has_mirror else None,
        "shown_as": (
            f"ua({symbol}{_HOP_SUFFIX[axis]})",
            f"ua{_OPCODE_INFIX[axis]}{opcode or symbol}",
        ),
    }
    return Operator(name=name, kernel=kernel, cost=cost, **(defaults | details))


def simple_reduction(
    name: str, axis: Axis, reducer: Reducer, *, averages: bool = False
) -> Operator:
    """A sum, mean, minimum or maximum. These are common in hot loops, and can be fused."""
    numpy_axis, identity, ufunc = reductions.NUMPY_AXIS[axis], reducer.identity, reducer.ufunc
    # Precomputed, so that a small dense matrix costs a single NumPy call.
    few_rows = math.inf if axis is Axis.ALL else reductions.FEWEST_REARRANGED_ROWS
    keepdims = axis is not Axis.ALL

    def total(matrix: Matrix) -> Value:
        if type(matrix) is np.ndarray:
            if len(matrix) < few_rows:
                result = getattr(np, ufunc).reduce(
                    matrix, numpy_axis, None, None, keepdims, identity
                )
                return result if keepdims else float(result) + 0.0
        elif not is_sparse(matrix):
            raise TypeError(name)
        return shaped(reduce_lines(reducer, matrix, axis), axis)

    def mean(matrix: Matrix) -> Value:
        result = total(matrix)
        result /= line_length(matrix, axis) or math.nan
        return result if keepdims else result + 0.0

    def share_of_mean(rows: range, total_rows: int, block: Matrix) -> Value:
        length = total_rows * (int(block.shape[1]) if axis is Axis.ALL else 1)
        return total(block) / (length or math.nan)

    details: dict[str, Any] = {}
    if averages and axis is not Axis.ROWS:
        details["partition"] = lambda _: Partition((True,), ("+",), share_of_mean)
    symbol = "mean" if averages else reducer.elementwise.removeprefix("p")
    return aggregate(
        name,
        axis,
        mean if averages else total,
        reduction_cost(1),
        symbol=symbol,
        opcode="k+" if symbol == "+" else symbol,
        combine=reducer.elementwise,
        fusion=Reduce(reducer.elementwise, identity, axis, averages),
        self_checking=True,
        **details,
    )
