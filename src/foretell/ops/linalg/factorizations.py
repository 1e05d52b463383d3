"""Linear systems and factorizations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from foretell.ir.info import DOUBLE, ELEMENT_BYTES, Info, matrix_info, results_info
from foretell.ir.sizes import Size
from foretell.ops import lapack_work
from foretell.ops.lapack_work import RoutineCost
from foretell.ops.linalg import solvers
from foretell.ops.matrices.reorg import diagonal_matrix, diagonal_matrix_info
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, OperandError, Parameter
from foretell.ops.requirements import square_side
from foretell.ops.storage import dense
from foretell.ops.structured.finding import SMALLEST_SYSTEM
from foretell.ops.values import Dense, Matrix, Value, is_finite
from foretell.ops.work import CostRule, Pace, Work
from foretell.support.lazy import np

_A = Parameter("A", MATRIX)
# Tolerances relative to the largest value. A smaller error is attributed to rounding.
_ASYMMETRY = 1e-10
_EIGENVALUE_NOISE = 1e-8
_MOST_DIAGONALS_ASSUMED = 3
"""A sparse system with no more entries than this many diagonals is assumed to be banded."""
_PASSES_OVER_A_TRIANGLE = 10
"""The passes to detect a triangle, solve, and check the solution. Most are on one thread."""


def _cost(routine: RoutineCost, copies: float, passes: float = 1) -> CostRule:
    """A cost rule with scratch for dense `copies`, and `passes` steps per element for checks."""

    def cost(result: Info, matrix: Info) -> Work:
        sides = matrix.max_rows, matrix.max_cols
        scratch = (copies + matrix.sparse) * matrix.elements * ELEMENT_BYTES
        traffic = matrix.bytes + result.bytes + scratch
        work = Work(routine.flops(*sides), traffic, scratch, Pace.LAPACK, rare_scratch=scratch)
        return work._replace(serial=routine.panels(*sides, passes=passes))

    return cost


def _square(owner: str, matrix: Info) -> Info:
    side = square_side(owner, matrix)
    return matrix_info(side, side)


def _solve_rule(matrix: Info, right: Info) -> Info:
    if matrix.rows.differs(right.rows):
        raise OperandError("solve needs the same number of rows in {0} and {1}")
    if matrix.rows.high is not None and matrix.rows.high < matrix.cols.low:
        raise OperandError("solve needs at least as many rows as columns, but got {0}")
    return matrix_info(matrix.cols, right.cols)


def _solve_cost(result: Info, matrix: Info, right: Info) -> Work:
    general = _general_solve_cost(result, matrix, right)
    is_thin = matrix.sparse and matrix.stored_elements <= _MOST_DIAGONALS_ASSUMED * matrix.max_rows
    if not (_is_large_square(matrix) and (is_thin or matrix.triangular)):
        return general
    sides = ELEMENT_BYTES * (right.elements + matrix.max_rows)
    traffic, scratch = _PASSES_OVER_A_TRIANGLE * matrix.bytes + 8 * sides, 4 * sides
    flops = 3 * matrix.stored_elements * right.max_cols
    rare = max(0, general.scratch + general.rare_scratch - scratch)
    pace = Pace.IRREGULAR if matrix.sparse else Pace.BLAS
    return Work(flops, traffic, scratch, pace, rare_scratch=rare)


def _is_large_square(matrix: Info) -> bool:
    return matrix.max_rows == matrix.max_cols >= SMALLEST_SYSTEM


def _general_solve_cost(result: Info, matrix: Info, right: Info) -> Work:
    is_square = matrix.max_rows == matrix.max_cols
    if matrix.sparse and is_square and matrix.max_rows > solvers.LARGEST_SIDE_MADE_DENSE:
        # The fill-in depends on the pattern. These are the figures for a two-dimensional mesh.
        return Work(
            matrix.stored_elements**1.5, 30 * matrix.bytes, 30 * matrix.bytes, Pace.IRREGULAR
        )
    work = (_cost(lapack_work.LU, 1) if is_square else _cost(lapack_work.QR, 3))(result, matrix)
    return work._replace(
        flops=work.flops + 4 * matrix.elements * right.max_cols,
        scratch=work.scratch + 4 * right.elements * ELEMENT_BYTES,
    )


def _inverse_cost(result: Info, matrix: Info) -> Work:
    is_triangle = matrix.triangular and _is_large_square(matrix)
    routine = lapack_work.TRIANGULAR_INVERSE if is_triangle else lapack_work.INVERSE
    return _cost(routine, 2, 3)(result, matrix)


SOLVE = Operator(
    name="solve",
    parameters=(_A, Parameter("b", MATRIX)),
    rule=_solve_rule,
    kernel=solvers.solve,
    cost=_solve_cost,
    calls_blas=True,
    shown_as=("b(solve)", "solve"),
)
INVERSE = Operator(
    name="inv",
    fills_dense=True,
    aliases=("inverse",),
    parameters=(_A,),
    rule=lambda matrix: _square("inv", matrix)._replace(triangular=matrix.triangular),
    kernel=solvers.inverse,
    cost=_inverse_cost,
    calls_blas=True,
    shown_as=("u(inverse)", "inverse"),
)


def _det_rule(matrix: Info) -> Info:
    square_side("det", matrix)
    return DOUBLE


DET = Operator(
    name="det",
    parameters=(_A,),
    rule=_det_rule,
    kernel=solvers.determinant,
    cost=_cost(lapack_work.LU, 3, 5),
    shown_as=("u(det)", "det"),
    calls_blas=True,
)


# Factorizations


def _factorization(
    name: str,
    rule: Callable[[Info], Info],
    factor: Callable[[Dense], Value],
    cost: CostRule,
    results: int = 1,
) -> Operator:
    def kernel(matrix: Matrix) -> Value:
        if not is_finite(matrix):
            raise OperandError(f"{name} needs finite values, but {{0}} holds NaN or infinity")
        try:
            return factor(dense(matrix))
        except np.linalg.LinAlgError:
            raise OperandError(f"{name} did not converge on {{0}}") from None

    return Operator(
        name=name,
        parameters=(_A,),
        results=results,
        rule=rule,
        kernel=kernel,
        cost=cost,
        calls_blas=True,
        shown_as=(f"fcall _internal {name.upper()}" if results > 1 else f"u({name})", name),
    )


def _largest(values: Any) -> float:
    return float(abs(values).max(initial=0))


def _is_symmetric(matrix: Dense) -> bool:
    return _largest(matrix - matrix.T) <= _ASYMMETRY * _largest(matrix)


def _require_symmetric(owner: str, matrix: Dense) -> None:
    if not _is_symmetric(matrix):
        raise OperandError(f"{owner} needs a symmetric matrix, but {{0}} is not")


def _signs(vectors: Dense) -> Any:
    """The signs that make each column's largest entry positive, whichever signs LAPACK chose."""
    if vectors.size == 0:
        return 1.0
    sizes = abs(vectors)
    # The first of the entries that are equal up to rounding.
    leading = (sizes >= sizes.max(axis=0) * (1 - _EIGENVALUE_NOISE)).argmax(axis=0)
    return np.sign(vectors[leading, np.arange(vectors.shape[1])])


def _cholesky(matrix: Dense) -> Dense:
    _require_symmetric("cholesky", matrix)
    try:
        return dense(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        raise OperandError("cholesky needs a positive definite matrix, but {0} is not") from None


def _square_root(matrix: Dense) -> Dense:
    _require_symmetric("sqrtMatrixJava", matrix)
    values, vectors = np.linalg.eigh(matrix)
    if (values < -_ASYMMETRY * _largest(values)).any():
        raise OperandError("sqrtMatrixJava has no real result: {0} has a negative eigenvalue")
    vectors *= np.maximum(values, 0) ** 0.25
    return dense(vectors @ vectors.T)


def _eigen_rule(matrix: Info) -> Info:
    vectors = _square("eigen", matrix)
    return results_info(matrix_info(vectors.rows, 1), vectors)


def _real_eigenpairs(matrix: Dense) -> tuple[Dense, Dense]:
    values, vectors = np.linalg.eig(matrix)
    if _largest(values.imag) > _EIGENVALUE_NOISE * _largest(values):
        raise OperandError("eigen has no real result: {0} is not symmetric and has complex values")
    # Rounding can split a repeated value into a conjugate pair, whose parts span the same plane.
    vectors = np.where(values.imag < 0, vectors.imag, vectors.real)
    order = np.argsort(values.real, kind="stable")
    return values.real[order], (vectors / np.linalg.norm(vectors, axis=0))[:, order]


def _eigen(matrix: Dense) -> tuple[Dense, Dense]:
    values, vectors = np.linalg.eigh(matrix) if _is_symmetric(matrix) else _real_eigenpairs(matrix)
    return dense(values[:, None]), dense(vectors * _signs(vectors))


def _svd_rule(matrix: Info) -> Info:
    rows, cols = matrix.rows, matrix.cols
    rank = Size(min(rows.low, cols.low), rows.meet(cols).high)
    values = diagonal_matrix_info(matrix_info(rank, 1))
    return results_info(matrix_info(rows, rank), values, matrix_info(cols, rank))


def _svd(matrix: Dense) -> tuple[Dense, Matrix, Dense]:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    signs = _signs(right.T)
    left *= signs
    return dense(left), diagonal_matrix(values), dense(right.T * signs)


def _qr(matrix: Dense) -> tuple[Dense, Dense]:
    """The Householder vectors, scaled as in SystemDS, and R."""
    packed, scales = np.linalg.qr(matrix, mode="raw")
    reflectors, triangular = np.tril(packed.T, -1), np.triu(packed.T)
    # LAPACK skips a column that is already reduced. No vector can express that, so reflect it too.
    skipped = np.flatnonzero(scales == 0)
    scales[skipped] = 2
    triangular[skipped] *= -1
    reflectors[:, : len(scales)] *= scales
    steps = np.arange(len(scales))
    reflectors[steps, steps] = scales
    return dense(reflectors), dense(triangular)


def _lu(matrix: Dense) -> tuple[Dense, Dense, Dense]:
    factors, swaps = solvers.eliminate(matrix)
    order = list(range(len(matrix)))
    for step, other in enumerate(swaps):
        order[step], order[other] = order[other], order[step]
    identity = np.eye(len(matrix))
    return identity[order], dense(np.tril(factors, -1) + identity), dense(np.triu(factors))


CHOLESKY = _factorization(
    "cholesky",
    lambda x: _square("cholesky", x)._replace(triangular=True),
    _cholesky,
    _cost(lapack_work.CHOLESKY, 1.2, 3),
)
SQUARE_ROOT = _factorization(
    "sqrtMatrixJava",
    lambda x: _square("sqrtMatrixJava", x),
    _square_root,
    _cost(lapack_work.SYMMETRIC_VECTORS, 3, 10),
)
EIGEN = _factorization(
    "eigen", _eigen_rule, _eigen, _cost(lapack_work.SYMMETRIC_VECTORS, 3.3, 5), results=2
)
SVD = _factorization(
    "svd", _svd_rule, _svd, _cost(lapack_work.SINGULAR_VECTORS, 3.5, 10), results=3
)
QR = _factorization(
    "qr",
    lambda x: results_info(*[matrix_info(x.rows, x.cols)] * 2),
    _qr,
    _cost(lapack_work.REFLECTIONS, 1.5, 3),
    results=2,
)
LU = _factorization(
    "lu",
    lambda x: results_info(*[_square("lu", x)] * 3),
    _lu,
    _cost(lapack_work.LU, 3, 6),
    results=3,
)
