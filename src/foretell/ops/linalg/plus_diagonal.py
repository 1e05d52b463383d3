"""`A + diag(d)` for a dense `A`, without the diagonal matrix."""

from __future__ import annotations

from foretell.ir.info import Info, matrix_info
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.partition import Partition
from foretell.ops.storage import dense, densified_bytes
from foretell.ops.values import Dense, Matrix
from foretell.ops.work import Work
from foretell.support.lazy import np


def _plus_diagonal(matrix: Matrix, column: Matrix, first_row: int = 0) -> Dense:
    result = dense(matrix).copy()
    rows = np.arange(len(result))
    result[rows, rows + first_row] += dense(column).ravel()
    return result


def _cost(result: Info, matrix: Info, column: Info) -> Work:
    return Work(column.elements, result.bytes + matrix.bytes, densified_bytes(matrix, column))


PLUS_DIAGONAL = Operator(
    name="<plus-diagonal>",
    internal=True,
    parameters=(Parameter("x", MATRIX), Parameter("d", MATRIX)),
    rule=lambda matrix, column: matrix_info(matrix.rows, matrix.cols),
    kernel=_plus_diagonal,
    cost=_cost,
    partition=lambda *_: Partition(
        (True, True),
        block_kernel=lambda rows, _, *block: _plus_diagonal(block[0], block[1], rows.start),
    ),
    fills_dense=True,
    shown_as=("b(+diag)", "+diag"),
    template="{0} + diag({1})",
)
