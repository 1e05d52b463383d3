"""Matrix forms of core operators, for matrices that must not become arrays.

An array is dense and in this process. These forms leave a sparse matrix sparse and a federated one
at its sites, and keep a linear system open to the rewrites and the GPU. Each takes the first
operands of its core operator, with a vector as a column, and returns a matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.ir.info import ELEMENT_BYTES, INTEGER, Info, Scalar, array_info, constant, matrix_info
from foretell.ops.claims import claim
from foretell.ops.core import factorizations as lapack
from foretell.ops.core import ordering, reductions, searching
from foretell.ops.core.family import ARRAY, dims_of
from foretell.ops.linalg import factorizations, solvers
from foretell.ops.matrices.aggregate_family import reduction_cost
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, OperandError, Parameter
from foretell.ops.partition import Partition, by_first_operand
from foretell.ops.storage import dense, densified_bytes
from foretell.ops.values import ArrayValue, Matrix, Value, describe, is_finite, is_matrix, is_sparse
from foretell.ops.work import CostRule, Work
from foretell.support.lazy import np


def _form(core: Operator, *fixed: Scalar, **details: Any) -> Operator:
    """The matrix form of `core`, whose last operands are set to `fixed`."""
    name = core.name.rpartition(".")[2]
    parameters = core.parameters[: len(core.parameters) - len(fixed)]
    are_vectors = [x is searching.TABLE for x in parameters]

    def arrays(operands: Sequence[Info]) -> list[Info]:
        def array(x: Info, is_vector: bool) -> Info:
            dims = [x.rows.times(x.cols)] if is_vector else [x.rows, x.cols]
            return array_info(dims, "float64", packed=True) if x.is_matrix else x

        return [*map(array, operands, are_vectors), *map(constant, fixed)]

    def kernel(*operands: Value) -> Value:
        def array(x: Value, is_vector: bool) -> Value:
            return ArrayValue(dense(x).ravel() if is_vector else dense(x)) if is_matrix(x) else x

        try:
            return dense(core.kernel(*map(array, operands, are_vectors), *fixed).array)
        except np.linalg.LinAlgError as error:
            reason = getattr(error, "message", "")
            raise type(error)(f"{name} failed on {{0}}: {reason.lower()}") from None

    def cost(_: Info, *operands: Info) -> Work:
        given = [constant(0) if x == INTEGER else x for x in arrays(operands)]  # any axis will do
        work = core.cost(made := core.rule(*given), *given)
        copies = sum(map(densified_bytes, operands)) + made.bytes * (made.dtype != "float64")
        return work._replace(bytes=work.bytes + copies, scratch=work.scratch + copies)

    return Operator(
        name=f"<{name}>",
        internal=True,
        parameters=tuple(
            Parameter(x.name, MATRIX) if x.accepts is ARRAY else x for x in parameters
        ),
        rule=lambda *operands: matrix_info(*dims_of(core.rule(*arrays(operands)))),
        kernel=kernel,
        cost=cost,
        calls_blas=core.calls_blas,
        shown_as=(f"r({name})", name),
    ).replace(**details)


def _if_along_rows(_: Info, axis: Info) -> Partition | None:
    return Partition((True, False)) if axis.value == 1 else None


def _locating(core: Operator) -> Operator:
    form = _form(core, True, partition=_if_along_rows)

    def rule(matrix: Info, axis: Info) -> Info:
        return matrix_info(None, None) if axis.value is None else form.rule(matrix, axis)

    def kernel(matrix: Matrix, axis: int) -> Value:
        if not is_sparse(matrix):
            return form.kernel(matrix, axis)
        if 0 in matrix.shape or not is_finite(matrix):  # SciPy lets a zero win over NaN
            claim(2 * densified_bytes(describe(matrix)))
            return form.kernel(matrix, axis)
        found = getattr(matrix, core.function)(axis=axis)
        return dense(found.reshape((-1, 1) if axis else (1, -1)))

    def cost(result: Info, matrix: Info, axis: Info) -> Work:
        if not matrix.sparse:
            return form.cost(result, matrix, axis)
        work = reduction_cost(4, copies=1, vectors=2)(result, matrix)
        return work._replace(claimed_scratch=2 * densified_bytes(matrix))

    return form.replace(rule=rule, kernel=kernel, cost=cost)


def _coordinates(matrix: Matrix) -> Value:
    in_order = matrix.sorted_indices() if is_sparse(matrix) else matrix
    return np.array(in_order.nonzero(), np.float64)


_COORDINATES = _form(
    searching.NONZERO,
    name="<coordinates>",
    rule=lambda matrix: matrix_info(2, matrix.nnz.or_fewer()),
    kernel=_coordinates,
    cost=reduction_cost(2, copies=2, vectors=1),
    sized_by_data=True,
)

_INVERSE = _form(lapack.INVERSE, fills_dense=True, shown_as=factorizations.INVERSE.shown_as)


def _solving() -> Operator:
    form = _form(lapack.SOLVE, shown_as=factorizations.SOLVE.shown_as)

    def kernel(matrix: Matrix, right: Matrix) -> Value:
        if is_sparse(matrix) and matrix.shape[0] > solvers.LARGEST_SIDE_MADE_DENSE:
            return solvers.solve_like_numpy(matrix, dense(right))
        return form.kernel(matrix, right)

    def cost(result: Info, matrix: Info, right: Info) -> Work:
        stays_sparse = matrix.sparse and matrix.max_rows > solvers.LARGEST_SIDE_MADE_DENSE
        rule: CostRule = factorizations.SOLVE.cost if stays_sparse else form.cost
        return rule(result, matrix, right)

    return form.replace(kernel=kernel, cost=cost)


def _solve_transposed(transposed: Matrix, right: Matrix) -> Value:
    """Falls back on the inverse, as a pivot may be exactly zero in only the transpose."""
    try:
        if is_finite(transposed):
            return solvers.solve(transposed, right)
    except OperandError:
        pass
    claim(4 * ELEMENT_BYTES * transposed.shape[0] ** 2)
    return dense(_INVERSE.kernel(dense(transposed).T).T @ dense(right))


def _transposed_cost(result: Info, matrix: Info, right: Info) -> Work:
    work = factorizations.SOLVE.cost(result, matrix, right)
    return work._replace(claimed_scratch=4 * matrix.elements * ELEMENT_BYTES)


SOLVE_TRANSPOSED = _solving().replace(
    name="<solve transposed>",
    kernel=_solve_transposed,
    cost=_transposed_cost,
    template="solve({0}, {1})",
)
"""A solve that fails only where inverting its first operand's transpose would."""

MATRIX_FORMS = {
    lapack.SOLVE.name: _solving(),
    lapack.INVERSE.name: _INVERSE,
    reductions.ARGMAX.name: _locating(reductions.ARGMAX),
    reductions.ARGMIN.name: _locating(reductions.ARGMIN),
    searching.NONZERO.name: _COORDINATES,
    ordering.SORT.name: _form(ordering.SORT, False, partition=_if_along_rows),
    ordering.ARGSORT.name: _form(ordering.ARGSORT, True, partition=_if_along_rows),
    searching.SEARCHSORTED.name: _form(searching.SEARCHSORTED, partition=by_first_operand()),
    searching.ISIN.name: _form(searching.ISIN, partition=searching.ISIN.partition),
}
"""The matrix forms, by the name of the core operator."""
