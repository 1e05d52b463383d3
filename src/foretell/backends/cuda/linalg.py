"""Sparse products through cuSPARSE, and solves and factorizations through cuSOLVER.

What is singular, or nearly, is left to the CPU, so that only one rule decides on an error.
"""

from __future__ import annotations

from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.forms import Run, form_of, offers
from foretell.backends.cuda.fused import applied, as_a_plan, cast
from foretell.backends.cuda.library import DeclinedError, DeviceValue, cp, cpx
from foretell.backends.cuda.on_device import is_dense, packed, sent
from foretell.ops.core import factorizations as core
from foretell.ops.fusion_roles import Product
from foretell.ops.roles import Role
from foretell.support.lazy import np

_DOUBTFUL_CANCELLATION = 1e12
_DOUBTFUL_ASYMMETRY = 1e-11


@offers("%*%", "t%*%", "%*%t", sparse=True)
def _product(operation: Operation) -> Run | None:
    if all(x.sparse for x in operation.operands):
        return None  # past a size that depends on the card, cuSPARSE gives zeros and no error
    role = catalog.operator(operation.opcode).fusion
    assert isinstance(role, Product)
    is_sparse = any(x.sparse for x in operation.operands)
    return partial(_with_a_sparse_side, role) if is_sparse else as_a_plan(operation)


def _with_a_sparse_side(role: Product, left: DeviceValue, right: DeviceValue) -> DeviceValue:
    left, right = (packed(x) if is_dense(x) else x for x in (left, right))
    left = left.T if role.left_transposed else left
    right = right.T if role.right_transposed else right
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
    return applied("rowSums", applied("*", left, packed(right.T)))


@offers("solve", "<solve>", "<solve transposed>")
def _square_solve(operation: Operation) -> Run | None:
    matrix = operation.operands[0]
    return _solve if matrix.rows == matrix.cols else None


def _solve(matrices: DeviceValue, right: DeviceValue) -> DeviceValue:
    stack = np.broadcast_shapes(matrices.shape[:-2], right.shape[:-2])
    # An irregular extra column exposes a singular matrix even if `right` lies in its range.
    probe = sent(np.cos(np.arange(1.0, right.shape[-2] + 1) ** 2).reshape(-1, 1))
    matrices, *parts = (cp.broadcast_to(x, stack + x.shape[-2:]) for x in (matrices, right, probe))
    sides = cp.concatenate(parts, axis=-1)
    solution = cp.linalg.solve(matrices, sides)
    terms = (abs(matrices) @ abs(solution)).max(axis=-2)
    _require(terms <= _DOUBTFUL_CANCELLATION * abs(sides).max(axis=-2))
    return solution[..., :-1]


@form_of("inv", "<inv>")
def _inverse(matrices: DeviceValue) -> DeviceValue:
    result = cp.linalg.inv(matrices)
    _require(abs(matrices * result.swapaxes(-1, -2)).sum(axis=-1) <= _DOUBTFUL_CANCELLATION)
    return result


@form_of("cholesky")
def _symmetric_cholesky(matrix: DeviceValue) -> DeviceValue:
    _require(abs(matrix - matrix.T).max() <= _DOUBTFUL_ASYMMETRY * abs(matrix).max())
    return _checked(_cholesky, matrix)


def _cholesky(matrices: DeviceValue) -> DeviceValue:
    factor = cp.linalg.cholesky(matrices)
    pivots, given = (abs(x.diagonal(0, -2, -1)) for x in (factor, matrices))
    _require(pivots**2 * _DOUBTFUL_CANCELLATION > given)
    return factor


_FACTORIZATIONS: dict[str, Run] = {
    core.SOLVE.name: _solve,
    core.INVERSE.name: _inverse,
    core.CHOLESKY.name: _cholesky,
    core.DET.name: lambda x: cp.linalg.det(x),
    core.SLOGDET.name: lambda x: cp.linalg.slogdet(x),
    core.EIGVALSH.name: lambda x: cp.linalg.eigvalsh(x),
    core.SVDVALS.name: lambda x: cp.linalg.svd(x, compute_uv=False),
}
"""The other factorizations leave signs or an order open, so cuSOLVER may differ from LAPACK."""


@offers(Role.BY_MATRIX)
def _factorization(operation: Operation) -> Run | None:
    """A factorization in double precision, as on the CPU."""
    if (function := _FACTORIZATIONS.get(operation.opcode)) is None:
        return None

    def run(*operands: DeviceValue) -> DeviceValue:
        wide = [cast(x, np.result_type(x.dtype, np.float64).name) for x in operands]
        for x in wide:
            _require(cp.isfinite(x).all())
        found = _checked(function, *wide)
        pairs = zip(found if isinstance(found, tuple) else [found], operation.results, strict=True)
        made = [packed(cast(x, wanted.dtype)) for x, wanted in pairs]
        return tuple(made) if len(made) > 1 else made[0]

    return run


def _checked(function: Run, *operands: DeviceValue) -> DeviceValue:
    """CuPy ignores cuSOLVER's failures unless it is told not to."""
    try:
        with cpx.errstate(linalg="raise"):
            return function(*operands)
    except np.linalg.LinAlgError:
        raise DeclinedError from None


def _require(conditions: DeviceValue) -> None:
    """Leaves the call to the CPU unless all conditions hold. A comparison with NaN does not."""
    if not conditions.get().all():
        raise DeclinedError
