"""The factorizations of `ops.core`, on the matrices that rewrites, native loops and the GPU take.

A vector is a column here. Stored traces name these operators, so they keep their operands.
"""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from foretell.ir.info import CELL_BYTES, DOUBLE, Info, array_info, matrix_info, results_info
from foretell.ir.sizes import ONE
from foretell.ops.claims import claim
from foretell.ops.core import factorizations as core
from foretell.ops.core.family import ARRAY, dims_of
from foretell.ops.linalg import factorizations, solvers
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, OperandError, Parameter
from foretell.ops.storage import dense
from foretell.ops.values import ArrayValue, Matrix, Value, is_finite, is_matrix, is_sparse
from foretell.ops.work import CostRule, Work
from foretell.support.lazy import np


def _array_info(x: Info) -> Info:
    return array_info((x.rows, x.cols), "float64", packed=True) if x.is_matrix else x


def _matrix_info(x: Info) -> Info:
    if x.items is not None:
        return results_info(*map(_matrix_info, x.items))
    return matrix_info(*(*dims, ONE)[:2]) if (dims := dims_of(x)) else DOUBLE


def _as_value(result: Any) -> Value:
    if isinstance(result, tuple):
        return tuple(map(_as_value, result))
    array = result.array
    return dense(array[:, None] if array.ndim == 1 else array) if array.ndim else float(array)


def _on_matrices(stacked: Operator) -> Operator:
    name = stacked.name.rpartition(".")[2]

    def kernel(*operands: Value) -> Value:
        given = [ArrayValue(dense(x)) if is_matrix(x) else x for x in operands]
        try:
            return _as_value(stacked.kernel(*given))
        except np.linalg.LinAlgError as error:
            reason = getattr(error, "message", "")
            raise type(error)(f"{name} failed on {{0}}: {reason.lower()}") from None

    def cost(_: Info, *operands: Info) -> Work:
        arrays = [*map(_array_info, operands)]
        work = stacked.cost(stacked.rule(*arrays), *arrays)
        densified = sum(x.cells * CELL_BYTES for x in operands if x.sparse)
        return work._replace(bytes=work.bytes + densified, scratch=work.scratch + densified)

    return Operator(
        name=f"<{name}>",
        internal=True,
        parameters=tuple(
            Parameter(x.name, MATRIX) if x.accepts is ARRAY else x for x in stacked.parameters
        ),
        results=stacked.results,
        rule=lambda *operands: _matrix_info(stacked.rule(*map(_array_info, operands))),
        kernel=kernel,
        cost=cost,
        shown_as=(f"u({name})", name),
    )


INVERSE = _on_matrices(core.INVERSE).replace(
    fills_dense=True, shown_as=factorizations.INVERSE.shown_as
)
_solve_dense, _dense_cost = attrgetter("kernel", "cost")(_on_matrices(core.SOLVE))


def _solve(matrix: Matrix, right: Matrix) -> Value:
    if is_sparse(matrix) and matrix.shape[0] > solvers.LARGEST_SIDE_MADE_DENSE:
        return solvers.solve_sparse(matrix, dense(right))
    return _solve_dense(matrix, right)


def _solve_cost(result: Info, matrix: Info, right: Info) -> Work:
    stays_sparse = matrix.sparse and matrix.max_rows > solvers.LARGEST_SIDE_MADE_DENSE
    cost: CostRule = factorizations.SOLVE.cost if stays_sparse else _dense_cost
    return cost(result, matrix, right)


def _solve_transposed(transposed: Matrix, right: Matrix) -> Value:
    """Whether a pivot is exactly zero depends on the side that is eliminated."""
    try:
        if is_finite(transposed):
            return solvers.solve(transposed, right)
    except OperandError:
        pass
    claim(4 * CELL_BYTES * transposed.shape[0] ** 2)
    return dense(INVERSE.kernel(dense(transposed).T).T @ dense(right))


def _transposed_cost(result: Info, matrix: Info, right: Info) -> Work:
    work = factorizations.SOLVE.cost(result, matrix, right)
    return work._replace(claimed_scratch=4 * matrix.cells * CELL_BYTES)


SOLVE = _on_matrices(core.SOLVE).replace(
    kernel=_solve, cost=_solve_cost, shown_as=factorizations.SOLVE.shown_as
)
SOLVE_TRANSPOSED = SOLVE.replace(
    name="<solve transposed>",
    kernel=_solve_transposed,
    cost=_transposed_cost,
    spelled="solve({0}, {1})",
)
"""It fails just where the inverse of its first operand's transpose does."""

MATRIX_FORMS = {core.SOLVE.name: SOLVE, core.INVERSE.name: INVERSE} | {
    x.name: _on_matrices(x)
    for x in (
        *(core.DET, core.SLOGDET, core.CHOLESKY, core.EIGVALSH, core.EIGH),
        *(core.SVDVALS, core.SVD, core.QR, core.PINV, core.LSTSQ),
    )
}
