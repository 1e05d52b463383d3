"""`S - c` for a sparse `S` and a vector that is mostly zeros. Only the shifted lines fill in."""

from __future__ import annotations

from foretell.ir.info import Info, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.partition import by_aligned_rows
from foretell.ops.storage import dense, valid_matrix
from foretell.ops.values import Matrix, is_sparse
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np, sp

SPARE_LINES = 8
"""The shift may fill no more elements than the matrix has entries, plus this many whole lines."""


def _shifted(matrix: Matrix, shift: Matrix) -> Matrix:
    shift = dense(shift)
    if not shift.any():
        return matrix
    if not is_sparse(matrix):
        return matrix - shift
    rows, cols = matrix.shape
    if shift.shape == (1, cols):
        return valid_matrix(matrix - sp.csr_array(np.ones((rows, 1))) @ sp.csr_array(shift))
    return valid_matrix(matrix - sp.csr_array(shift) @ sp.csr_array(np.ones((1, cols))))


def _rule(matrix: Info, shift: Info) -> Info:
    longest = max(matrix.max_rows, matrix.max_cols)
    is_bounded = matrix.is_bounded and matrix.nnz.high is not None
    nnz = Size(0, 2 * (matrix.nnz.high or 0) + SPARE_LINES * longest) if is_bounded else None
    return matrix_info(
        matrix.rows, matrix.cols, nnz=nnz, density=matrix.density, sparse=matrix.sparse
    )


def _cost(result: Info, matrix: Info, shift: Info) -> Work:
    """Usually the shift is all zeros."""
    return Work(shift.elements, shift.bytes, pace=Pace.IRREGULAR, rare_scratch=4 * matrix.bytes)


SHIFTED_LINES = Operator(
    name="<shifted-lines>",
    internal=True,
    parameters=(Parameter("x", MATRIX), Parameter("shift", MATRIX)),
    rule=_rule,
    kernel=_shifted,
    cost=_cost,
    partition=by_aligned_rows,
    shown_as=("b(-lines)", "-lines"),
    template="{0} - {1}",
)
