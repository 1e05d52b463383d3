"""Products through cuBLAS and cuSPARSE, and solves through cuSOLVER.

What is singular, or nearly, is left to the CPU, so that only one rule decides on an error.
"""

from __future__ import annotations

from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.forms import Run, form_of, offers
from foretell.backends.cuda.fused import applied, by_role
from foretell.backends.cuda.library import DeclinedError, DeviceValue, cp, cpx
from foretell.backends.cuda.matrix import is_dense
from foretell.ops.fusion_roles import Product
from foretell.support.lazy import np

_DOUBTFUL_CANCELLATION = 1e12
_DOUBTFUL_ASYMMETRY = 1e-11


@offers("%*%", "t%*%", "%*%t", sparse=True)
def _product(operation: Operation) -> Run | None:
    if all(x.sparse for x in operation.operands):
        return None  # past a size that depends on the card, cuSPARSE gives zeros and no error
    role = catalog.operator(operation.opcode).fusion
    assert isinstance(role, Product)
    return by_role(operation) or partial(_by_library, role)


def _by_library(role: Product, left: DeviceValue, right: DeviceValue) -> DeviceValue:
    left, right = (cp.ascontiguousarray(x) if is_dense(x) else x for x in (left, right))
    left = left.T if role.left_transposed else left
    right = right.T if role.right_transposed else right
    if is_dense(left) and is_dense(right):
        return left @ right
    if is_dense(left):
        return _sparse_by_dense(right.T, left.T).T
    return _sparse_by_dense(left, right)


def _sparse_by_dense(left: DeviceValue, right: DeviceValue) -> DeviceValue:
    if left.nnz == 0:
        return cp.zeros((left.shape[0], right.shape[1]))
    return (left @ right.ravel()).reshape(-1, 1) if right.shape[1] == 1 else left @ right


@form_of("<gram>")
def _gram(matrix: DeviceValue) -> DeviceValue:
    return applied("t%*%", matrix, matrix)


@form_of("<product-diagonal>")
def _product_diagonal(left: DeviceValue, right: DeviceValue) -> DeviceValue:
    return applied("rowSums", applied("*", left, cp.ascontiguousarray(right.T)))


@offers("solve", "<solve>", "<solve transposed>")
def _square_solve(operation: Operation) -> Run | None:
    matrix = operation.operands[0]
    return _solve if matrix.rows == matrix.cols else None


def _solve(matrix: DeviceValue, right: DeviceValue) -> DeviceValue:
    # An irregular extra column exposes a singular matrix even if `right` lies in its range.
    probe = cp.asarray(np.cos(np.arange(1.0, len(right) + 1) ** 2).reshape(-1, 1))
    sides = cp.concatenate([right, probe], axis=1)
    solution = cp.linalg.solve(matrix, sides)
    terms = (abs(matrix) @ abs(solution)).max(axis=0)
    _require(terms <= _DOUBTFUL_CANCELLATION * abs(sides).max(axis=0))
    return solution[:, :-1]


@form_of("inv", "<inv>")
def _inverse(matrix: DeviceValue) -> DeviceValue:
    result = cp.linalg.inv(matrix)
    _require(abs(matrix * result.T).sum(axis=1) <= _DOUBTFUL_CANCELLATION)
    return result


@form_of("cholesky")
def _cholesky(matrix: DeviceValue) -> DeviceValue:
    _require(abs(matrix - matrix.T).max() <= _DOUBTFUL_ASYMMETRY * abs(matrix).max())
    try:
        with cpx.errstate(linalg="raise"):
            factor = cp.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise DeclinedError from None
    _require(factor.diagonal() ** 2 * _DOUBTFUL_CANCELLATION > matrix.diagonal())
    return factor


def _require(conditions: DeviceValue) -> None:
    """NaN fails each of them."""
    if not conditions.get().all():
        raise DeclinedError
