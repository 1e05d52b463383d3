"""`sum(A %*% t(B))` without the product, and without rounding before the end.

It is the inner product of the factors' column sums. Those cancel to nothing for centred data, so
they are taken exactly.
"""

from __future__ import annotations

import math
from fractions import Fraction

from foretell.ir.info import DOUBLE, ELEMENT_BYTES, Info
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.storage import dense, densified_bytes
from foretell.ops.threads import slices
from foretell.ops.values import Dense, Matrix
from foretell.ops.work import Work
from foretell.support.lazy import np

_ROW_BITS = 11
_TILE_ROWS, _TILE_COLUMNS = 2**_ROW_BITS, 64
_LARGEST_SAFE = 2.0**400
"""No sum of products of numbers below this can overflow."""
_STEPS_FOR_AN_ELEMENT = 20


def _product_sum(left: Matrix, right: Matrix) -> float:
    left, right = dense(left), dense(right)
    if not all(_magnitude(x) < _LARGEST_SAFE for x in (left, right)):
        return _as_written(left, right)
    total = Fraction()
    for columns in slices(left.shape[1], _TILE_COLUMNS):
        sums = _column_sums(left[:, columns]), _column_sums(right[:, columns])
        total += sum(a * b for a, b in zip(*sums, strict=True))
    return float(total) + 0.0


def _magnitude(elements: Dense) -> float:
    return float(np.maximum(elements.max(initial=0.0), -elements.min(initial=0.0)))


def _column_sums(matrix: Dense) -> list[Fraction]:
    """The exact column sums. Adding a large power of two rounds the elements to a grid, on which
    they add up exactly. The remainders are left for the next round."""
    sums = [Fraction()] * matrix.shape[1]
    for rows in slices(len(matrix), _TILE_ROWS):
        rest = matrix[rows].copy()
        while largest := _magnitude(rest):
            pivot = math.ldexp(1.0, math.frexp(largest)[1] + _ROW_BITS + 1)
            rounded = rest + pivot
            rounded -= pivot
            rest -= rounded
            sums = [x + Fraction(y) for x, y in zip(sums, rounded.sum(0).tolist(), strict=True)]
    return sums


def _as_written(left: Dense, right: Dense) -> float:
    """Multiplies tile by tile, for when only the products tell if the sum is NaN or infinite."""
    tall, wide = slices(len(left), _TILE_COLUMNS), slices(len(right), _TILE_ROWS)
    return sum(float((left[a] @ right[b].T).sum()) for a in tall for b in wide) + 0.0


def _cost(_: Info, left: Info, right: Info) -> Work:
    scratch = densified_bytes(left, right) + 3 * _TILE_ROWS * _TILE_COLUMNS * ELEMENT_BYTES
    traffic = 3 * (left.bytes + right.bytes)
    return Work(_STEPS_FOR_AN_ELEMENT * (left.elements + right.elements), traffic, scratch)


PRODUCT_SUM = Operator(
    name="<product-sum>",
    internal=True,
    parameters=(Parameter("x", MATRIX), Parameter("y", MATRIX)),
    rule=lambda *_: DOUBLE,
    kernel=_product_sum,
    cost=_cost,
    shown_as=("ba(sum+*t)", "sumba+*t"),
    template="sum({0} %*% t({1}))",
)
