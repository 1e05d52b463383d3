"""`rowSums(A * t(B))`, the diagonal of a product, with no transposed copy."""

from __future__ import annotations

from itertools import product

from foretell.ir.info import Info, matrix_info
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.storage import dense, densified_bytes
from foretell.ops.values import Dense, Matrix
from foretell.ops.work import Work
from foretell.support.lazy import np

_TILE_SIDE = 256
"""At this size, the right factor's cache lines and pages stay cached from column to column."""
_COST_OF_A_STRIDED_READ = 3


def _product_diagonal(left: Matrix, right: Matrix) -> Dense:
    left, right = dense(left), dense(right)
    sums = np.zeros(len(left))
    height = _TILE_SIDE**2 // max(1, min(len(right), _TILE_SIDE))
    for top, start in product(range(0, len(left), height), range(0, len(right), _TILE_SIDE)):
        rows, inner = slice(top, top + height), slice(start, start + _TILE_SIDE)
        sums[rows] += np.einsum("ij,ji->i", left[rows, inner], right[inner, rows])
    return sums.reshape(-1, 1)


def _cost(result: Info, left: Info, right: Info) -> Work:
    traffic = result.bytes + left.bytes + _COST_OF_A_STRIDED_READ * right.bytes
    return Work(2 * left.elements, traffic, densified_bytes(left, right))


PRODUCT_DIAGONAL = Operator(
    name="<product-diagonal>",
    internal=True,
    parameters=(Parameter("x", MATRIX), Parameter("y", MATRIX)),
    rule=lambda left, right: matrix_info(left.rows, 1),
    kernel=_product_diagonal,
    cost=_cost,
    fills_dense=True,
    shown_as=("ba(diag+*)", "diagba+*"),
    template="rowSums({0} * t({1}))",
)
