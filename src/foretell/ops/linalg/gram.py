"""`t(X) %*% X`, as a symmetric update."""

from __future__ import annotations

from foretell.ir.info import Info
from foretell.ops.linalg import products
from foretell.ops.operator import Context, Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.partition import by_first_operand
from foretell.ops.values import Matrix
from foretell.ops.work import Work


def _gram(context: Context, matrix: Matrix) -> Matrix:
    # NumPy calls BLAS's syrk when both factors are one array.
    return products.LEFT_TRANSPOSED.kernel(context, matrix, matrix)


def _cost(result: Info, matrix: Info) -> Work:
    matrix = matrix._replace(triangular=False)  # it saves no more than symmetry does
    full = products.LEFT_TRANSPOSED.cost(result, matrix, matrix)
    return (
        full
        if matrix.sparse
        else full._replace(flops=full.flops / 2, bytes=full.bytes - matrix.bytes)
    )


GRAM = Operator(
    name="<gram>",
    fills_dense=True,
    internal=True,
    parameters=(Parameter("x", MATRIX),),
    rule=lambda matrix: products.LEFT_TRANSPOSED.rule(matrix, matrix),
    kernel=_gram,
    cost=_cost,
    partition=by_first_operand("+"),
    calls_blas=True,
    self_checking=True,
    needs_context=True,
    shown_as=("ba(tsmm)", "tsmm"),
    template="t({0}) %*% {0}",
)
