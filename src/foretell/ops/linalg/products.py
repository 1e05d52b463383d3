"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ops.claims import claim
from foretell.ops.fusion_roles import Product
from foretell.ops.operator import Context, Operator
from foretell.ops.parameters import MATRIX, OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.sparse.product_entries import claim_product
from foretell.ops.sparse.products import (
    COPIES_TO_CUT,
    bands_bytes,
    by_dense_bands,
    dense_band_height,
    is_better_dense,
    sparse_by_dense,
)
from foretell.ops.storage import dense, narrowed, sparse_bytes, stays_sparse, valid_matrix
from foretell.ops.structured.finding import FEWEST_COLUMNS, SMALLEST_FACTOR
from foretell.ops.structured.products import product
from foretell.ops.values import Matrix, is_dense, is_finite, is_sparse
from foretell.ops.work import Pace, Serial, Work

_STEPS_TO_FIND_AN_ENTRY = 0.6
_FLOPS_TO_PACK_AN_ELEMENT = 48
"""BLAS copies matrices into panels, which is most of the time of a skinny product."""


def _transposed(matrix: Info) -> Info:
    return matrix._replace(rows=matrix.cols, cols=matrix.rows)


def _rule(left: Info, right: Info) -> Info:
    if left.cols.differs(right.rows):
        raise OperandError(
            "cannot multiply {0} by {1}: the first needs as many columns as the second has rows"
        )
    if not (left.sparse and right.sparse):
        return matrix_info(left.rows, right.cols)
    # Assumes that the non-zeros are spread evenly.
    density = -math.expm1(-left.density * right.density * left.max_cols)
    return matrix_info(left.rows, right.cols, density=density, sparse=stays_sparse(density))


def _cost(
    result: Info, left: Info, right: Info, left_transposed: bool, right_transposed: bool
) -> Work:
    products = float(left.elements * right.max_cols)
    traffic = result.bytes + left.bytes + right.bytes
    if not (left.sparse or right.sparse):
        packs = min(left.max_rows, right.max_cols) > 1
        packing = (
            packs * _FLOPS_TO_PACK_AN_ELEMENT * (left.elements + right.elements + result.elements)
        )
        is_large = min(left.max_rows, right.max_cols) >= FEWEST_COLUMNS
        if is_large and any(x.triangular and x.rows == x.cols for x in (left, right)):
            products /= 1 + (left.max_cols >= SMALLEST_FACTOR)
        return Work(2 * products + packing, traffic, pace=Pace.BLAS)
    products *= math.prod(x.density for x in (left, right) if x.sparse)
    if left.sparse and right.sparse:
        # The result is built as a sparse matrix even if it is full, and may then be reordered.
        entries = min(result.stored_elements, left.stored_elements * right.stored_elements)
        made = sparse_bytes(entries, result.max_rows + result.max_cols)
        rare = made * left_transposed + 2 * (left.bytes + right.bytes)
        scratch = right.bytes + made * (not result.sparse)
        work = Work(36 * max(products, entries * result.sparse), traffic, scratch, Pace.IRREGULAR)
        rows, cols = result.max_rows, result.max_cols
        if left_transposed and is_better_dense(rows, left.max_cols, cols, products):
            bands: float = 2 * dense_band_height(rows, cols) * (rows + cols) * ELEMENT_BYTES
            filling = Serial(2 * (left.stored_elements + right.stored_elements), Pace.IRREGULAR)
            work = Work(2 * left.elements * cols, traffic, result.bytes + bands, Pace.BLAS)
            work, rare = work._replace(serial=filling), rare + scratch
        return work._replace(rare_scratch=rare, claims=True)
    # SciPy needs the dense factor on the right and row-major, and transposes it if it is not.
    is_copied = right_transposed if left.sparse else not left_transposed
    factor = right if left.sparse else left
    copies = result.bytes * right.sparse
    if is_copied and min(factor.max_rows, factor.max_cols) > 1:
        copies = max(copies, factor.bytes)
    stored = left if left.sparse else right
    steps = products + _STEPS_TO_FIND_AN_ENTRY * stored.stored_elements + stored.max_rows
    work = Work(steps, traffic, copies, Pace.IRREGULAR)
    if right.sparse or left_transposed:
        return work
    bands = bands_bytes(left.max_rows, left.stored_elements, right.max_cols)
    indices = left.max_rows * ELEMENT_BYTES  # if it only picks rows
    # The left factor may be cut down to the columns in use.
    cut = COPIES_TO_CUT * left.bytes * (left.stored_elements > right.elements)
    return work._replace(rare_scratch=max(bands, indices), claimed_scratch=cut, shared=bands > 0)


def _product(
    name: str, *, left_transposed: bool = False, right_transposed: bool = False, **details: Any
) -> Operator:
    def as_multiplied(left: Info, right: Info) -> tuple[Info, Info]:
        return (
            _transposed(left) if left_transposed else left,
            _transposed(right) if right_transposed else right,
        )

    # A transpose is a view here, which NumPy hands to BLAS as a flag.
    def multiply(left: Any, right: Any) -> Any:
        return (left.T if left_transposed else left) @ (right.T if right_transposed else right)

    def kernel(context: Context, left: Matrix, right: Matrix) -> Matrix:
        if is_dense(left) and is_dense(right):
            return product(
                left.T if left_transposed else left, right.T if right_transposed else right
            )
        if context.settings.strict_math and not (is_finite(left) and is_finite(right)):
            left, right = dense(left), dense(right)
            claim(ELEMENT_BYTES * left.shape[left_transposed] * right.shape[not right_transposed])
            return multiply(left, right)
        if is_sparse(left) and is_sparse(right):
            if left_transposed and (found := by_dense_bands(left, right)) is not None:
                return found
            left, right = narrowed(left), narrowed(right)
            claim_product(left, right, left_transposed, right_transposed)
            made = multiply(left, right)
            if not stays_sparse(made.nnz / max(math.prod(map(int, made.shape)), 1)):
                return made.toarray("C")  # avoids sorting its entries
            return valid_matrix(made)
        if is_sparse(left) and is_dense(right) and not left_transposed:
            return sparse_by_dense(left, right.T if right_transposed else right)
        return valid_matrix(multiply(left, right))

    def partition(left: Info, right: Info) -> Partition:
        return Partition((True, True), ("+",)) if left_transposed else Partition((True, False))

    return Operator(
        name=name,
        internal=True,
        parameters=(Parameter("x", MATRIX), Parameter("y", MATRIX)),
        rule=lambda left, right: _rule(*as_multiplied(left, right)),
        kernel=kernel,
        cost=lambda result, left, right: _cost(
            result, *as_multiplied(left, right), left_transposed, right_transposed
        ),
        partition=partition,
        fusion=Product(left_transposed, right_transposed),
        calls_blas=True,
        self_checking=True,
        needs_context=True,
        **details,
    )


PRODUCT = _product("%*%", shown_as=("ba(+*)", "ba+*"))
LEFT_TRANSPOSED = _product(
    "t%*%",
    left_transposed=True,
    shown_as=("ba(t+*)", "tba+*"),
    template="t({0}) %*% {1}",
)
RIGHT_TRANSPOSED = _product(
    "%*%t",
    right_transposed=True,
    shown_as=("ba(+*t)", "ba+*t"),
    template="{0} %*% t({1})",
)
