"""Scans: running sums, products and extremes. Their results are always dense."""

from __future__ import annotations

from typing import Any

from foretell.ir.info import Info, matrix_info
from foretell.ops.matrices import reductions
from foretell.ops.matrices.reductions import BLOCK_ELEMENTS, Reducer
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, OperandError, Parameter
from foretell.ops.partition import by_first_operand
from foretell.ops.scanning import accumulate
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix, Value, is_sparse
from foretell.ops.work import Work
from foretell.support.lazy import np

_STEPS_FOR_A_DEPENDENT_ELEMENT = 11
_STEPS_FOR_A_PYTHON_ITERATION = 250


def _cost(result: Info, matrix: Info) -> Work:
    traffic = matrix.bytes + result.bytes * (3 if matrix.sparse else 1)
    return Work(result.elements * _STEPS_FOR_A_DEPENDENT_ELEMENT, traffic)


def _running(name: str, reducer: Reducer, opcode: str, *, by_row: bool = False) -> Operator:
    def in_place(elements: Dense) -> Value:
        return accumulate(getattr(np, reducer.ufunc), elements, int(by_row), elements)

    def kernel(matrix: Matrix) -> Value:
        if is_sparse(matrix):
            return in_place(dense(matrix))
        return accumulate(getattr(np, reducer.ufunc), matrix, int(by_row), np.empty(matrix.shape))

    details: dict[str, Any] = (
        {"partition": by_first_operand()} if by_row else {"accumulates": reducer.ufunc}
    )
    return Operator(
        name=name,
        parameters=(Parameter("x", MATRIX),),
        rule=lambda matrix: matrix_info(matrix.rows, matrix.cols),
        kernel=kernel,
        in_place=in_place,
        cost=_cost,
        fills_dense=True,
        shown_as=(f"u({opcode})", opcode),
        **details,
    )


CUMSUM = _running("cumsum", reductions.SUM, "ucumk+")
CUMPROD = _running("cumprod", reductions.PRODUCT, "ucum*")
CUMMIN = _running("cummin", reductions.LEAST, "ucummin")
CUMMAX = _running("cummax", reductions.GREATEST, "ucummax")
ROW_CUMSUM = _running("rowcumsum", reductions.SUM, "urowcumk+", by_row=True)


def _recurrence_rule(pairs: Info) -> Info:
    if pairs.cols.differs(2):
        raise OperandError("cumsumprod needs two columns, of terms and of weights, but got {0}")
    return matrix_info(pairs.rows, 1)


def _recurrence(pairs: Matrix) -> Dense:
    """y[i] = term[i] + weight[i] * y[i - 1]. The closed form would divide by the weights."""
    result = np.empty((pairs.shape[0], 1))
    latest = 0.0
    for start in range(0, len(result), BLOCK_ELEMENTS):
        block = slice(start, start + BLOCK_ELEMENTS)
        terms, weights = dense(pairs[block]).T.tolist()
        result[block, 0] = [latest := a + w * latest for a, w in zip(terms, weights, strict=True)]
    return result


def _recurrence_cost(result: Info, pairs: Info) -> Work:
    python_floats = 128 * min(result.elements, BLOCK_ELEMENTS)
    return Work(
        result.elements * _STEPS_FOR_A_PYTHON_ITERATION, pairs.bytes + result.bytes, python_floats
    )


CUMSUMPROD = Operator(
    name="cumsumprod",
    parameters=(Parameter("x", MATRIX),),
    rule=_recurrence_rule,
    kernel=_recurrence,
    cost=_recurrence_cost,
    shown_as=("u(ucumk+*)", "ucumk+*"),
)
