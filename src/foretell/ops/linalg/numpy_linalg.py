"""Factorizations with NumPy's signs, order and shapes, where DML's have others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from foretell.ir.info import CELL_BYTES, DOUBLE, Info, matrix_info, results_info
from foretell.ir.sizes import Size
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, MATRIX, NUMBER, Parameter
from foretell.ops.requirements import square_side
from foretell.ops.storage import dense
from foretell.ops.values import Value, is_finite, is_matrix
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

_FULL = Parameter("full", FLAG)
_CUTOFF = Parameter("cutoff", NUMBER)


def _as_value(result: Any) -> Value:
    if isinstance(result, tuple):
        return tuple(map(_as_value, result))
    if not np.ndim(result):
        return float(result)
    return dense(result[:, None] if result.ndim == 1 else result)


def _lapack(
    name: str,
    rule: Callable[..., Info],
    function: Callable[..., Any],
    flops: float,
    *others: Parameter,
    results: int = 1,
    needs_finite: bool = False,
) -> Operator:
    """`flops` is times the longer side and the square of the shorter. With `needs_finite`, LAPACK
    is spared infinities, on which its SVD may never return."""

    def kernel(*operands: Value) -> Value:
        from foretell.ops.linalg_error import LinearAlgebraError

        if needs_finite and not is_finite(operands[0]):
            raise LinearAlgebraError(f"{name} needs finite cells, but {{0}} holds NaN or infinity")
        try:
            return _as_value(function(*[dense(x) if is_matrix(x) else x for x in operands]))
        except np.linalg.LinAlgError as error:
            raise LinearAlgebraError(f"{name} failed on {{0}}: {str(error).lower()}") from None

    def cost(result: Info, matrix: Info, *others: Info) -> Work:
        steps = flops * matrix.cells * min(matrix.max_rows, matrix.max_cols)
        scratch = (3 + matrix.sparse) * matrix.cells * CELL_BYTES + result.bytes
        scratch += sum(x.cells * CELL_BYTES * (1 + x.sparse) for x in others if x.is_matrix)
        # An SVD of a square matrix has a workspace of several times its size.
        workspace = needs_finite * 3 * min(matrix.max_rows, matrix.max_cols) ** 2 * CELL_BYTES
        traffic = matrix.bytes + result.bytes + scratch
        return Work(steps, traffic, scratch, Pace.LAPACK, rare_scratch=workspace)

    return Operator(
        name=f"<{name}>",
        internal=True,
        parameters=(Parameter("A", MATRIX), *others),
        results=results,
        rule=rule,
        kernel=kernel,
        cost=cost,
        shown_as=(f"u({name})", name),
    )


def _shorter(matrix: Info) -> Size:
    return Size(min(matrix.rows.low, matrix.cols.low), matrix.rows.meet(matrix.cols).high)


def _basis(matrix: Info, side: Size, full: Info) -> Size:
    if full.value is None:
        return side.join(_shorter(matrix))
    return side if full.value else _shorter(matrix)


def _square(owner: str, matrix: Info) -> Info:
    return matrix_info(side := square_side(owner, matrix), side)


def _eigenvalues_rule(matrix: Info) -> Info:
    return matrix_info(square_side("eigh", matrix), 1)


def _svd_rule(matrix: Info, full: Info) -> Info:
    return results_info(
        matrix_info(matrix.rows, _basis(matrix, matrix.rows, full)),
        matrix_info(_shorter(matrix), 1),
        matrix_info(_basis(matrix, matrix.cols, full), matrix.cols),
    )


def _qr_rule(matrix: Info, full: Info) -> Info:
    inner = _basis(matrix, matrix.rows, full)
    return results_info(matrix_info(matrix.rows, inner), matrix_info(inner, matrix.cols))


def _slogdet_rule(matrix: Info) -> Info:
    square_side("slogdet", matrix)
    return results_info(DOUBLE, DOUBLE)


def _least_squares_rule(matrix: Info, right: Info, _: Info) -> Info:
    solution, residuals = matrix_info(matrix.cols, right.cols), right.cols.or_fewer()
    return results_info(
        solution, matrix_info(residuals, 1), DOUBLE, matrix_info(_shorter(matrix), 1)
    )


CHOLESKY = _lapack(
    "cholesky", lambda x: _square("cholesky", x), lambda x: np.linalg.cholesky(x), 0.65
)
EIGVALSH = _lapack("eigvalsh", _eigenvalues_rule, lambda x: np.linalg.eigvalsh(x), 3)
EIGH = _lapack(
    "eigh",
    lambda x: results_info(_eigenvalues_rule(x), _square("eigh", x)),
    lambda x: np.linalg.eigh(x),
    6.5,
    results=2,
)
SVDVALS = _lapack(
    "svdvals",
    lambda x: matrix_info(_shorter(x), 1),
    lambda x: np.linalg.svd(x, compute_uv=False),
    5,
    needs_finite=True,
)
SVD = _lapack(
    "svd", _svd_rule, lambda *x: np.linalg.svd(*x), 10, _FULL, results=3, needs_finite=True
)
QR = _lapack(
    "qr",
    _qr_rule,
    lambda x, full: np.linalg.qr(x, "complete" if full else "reduced"),
    6,
    _FULL,
    results=2,
)
SLOGDET = _lapack("slogdet", _slogdet_rule, lambda x: np.linalg.slogdet(x), 1.1, results=2)
PINV = _lapack(
    "pinv",
    lambda x, _: matrix_info(x.cols, x.rows),
    lambda *x: np.linalg.pinv(*x),
    12,
    _CUTOFF,
    needs_finite=True,
)
LSTSQ = _lapack(
    "lstsq",
    _least_squares_rule,
    lambda *x: np.linalg.lstsq(*x),
    6,
    Parameter("b", MATRIX),
    _CUTOFF,
    results=4,
    needs_finite=True,
)
