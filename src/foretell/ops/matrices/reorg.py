"""Operators that move elements without computing on them."""

from __future__ import annotations

from itertools import product
from typing import Any

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ir.sizes import ONE
from foretell.ops.matrices.binding import CBIND, RBIND
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, MATRIX, WHOLE, OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.requirements import require_addressable
from foretell.ops.storage import (
    created_info,
    dense,
    from_csr,
    index_type,
    prefers_sparse,
    row_of_each_entry,
    valid_matrix,
)
from foretell.ops.threads import MOST_THREADS, is_banded, share_out, slices
from foretell.ops.values import Dense, Matrix, Sparse, is_dense, is_sparse
from foretell.ops.work import CostRule, Pace, Work, no_work, one_pass
from foretell.support.lazy import np, sp

# The imported operators are re-exported so that `catalog` finds them here.
__all__ = ["CBIND", "RBIND", "diagonal_matrix", "diagonal_matrix_info"]

_X = (Parameter("x", MATRIX),)
_TILE = 256


def _transposed_copy(matrix: Dense) -> Dense:
    """Copies tile by tile, so that the strided reads stay in the cache."""
    rows, cols = matrix.shape
    result = np.empty((cols, rows))
    width = max(_TILE, _TILE**2 // rows)
    height = max(_TILE, _TILE**2 // cols)

    def copy(tile: tuple[slice, slice]) -> None:
        across, down = tile
        result[across, down] = matrix[down, across].T

    tiles = [*product(slices(cols, width), slices(rows, height))]
    share_out(copy, tiles, most_threads=MOST_THREADS if is_banded(rows, cols) else 1)
    return result


def _transposed_entries(matrix: Sparse) -> Matrix:
    rows, cols = matrix.shape
    if rows > 1:
        by_column = matrix.tocsc()
        return from_csr(by_column.data, by_column.indices, by_column.indptr, (cols, rows))
    starts = np.zeros(cols + 1, matrix.indptr.dtype)
    starts[1:][matrix.indices] = 1
    np.cumsum(starts, out=starts)
    return from_csr(matrix.data, np.zeros_like(matrix.indices), starts, (cols, rows))


def _transpose(matrix: Matrix) -> Matrix:
    if not is_dense(matrix):
        return _transposed_entries(matrix)
    if matrix.size <= _TILE**2 or 1 in matrix.shape:
        return np.ascontiguousarray(matrix.T)
    return _transposed_copy(matrix)


def _transpose_cost(result: Info, matrix: Info) -> Work:
    if matrix.sparse:
        index_bytes = matrix.bytes - ELEMENT_BYTES * matrix.stored_elements
        # Older versions of SciPy copy the indexes first.
        return one_pass(10)(result, matrix)._replace(rare_scratch=max(0.0, index_bytes))
    if 1 in (matrix.max_rows, matrix.max_cols):
        return no_work()
    return one_pass(5)(result, matrix)._replace(shared=is_banded(matrix.max_rows, matrix.max_cols))


TRANSPOSE = Operator(
    name="t",
    parameters=_X,
    rule=lambda x: x._replace(rows=x.cols, cols=x.rows),
    kernel=_transpose,
    cost=_transpose_cost,
    fills_dense=lambda x: min(x.rows.low, x.cols.low) > 1,  # a vector's transpose is a view
    self_checking=True,
    shown_as=("r(r')", "r'"),
    frame_form="reorg.TRANSPOSE",
)


def _reordering(flops: float) -> CostRule:
    def cost(result: Info, matrix: Info, *_: Info) -> Work:
        positions = 3 * ELEMENT_BYTES * matrix.max_rows * matrix.sparse
        return one_pass(flops)(result, matrix)._replace(scratch=positions)

    return cost


REV = Operator(
    name="rev",
    fills_dense=True,
    parameters=_X,
    rule=lambda x: x,
    kernel=lambda x: valid_matrix(x[np.arange(x.shape[0])[::-1]] if is_sparse(x) else x[::-1]),
    cost=_reordering(2),
    shown_as=("r(rev)", "rev"),
    frame_form="reorg.REV",
)


def _roll(matrix: Matrix, shift: int) -> Matrix:
    rows = matrix.shape[0]
    shift %= max(rows, 1)
    if is_sparse(matrix):
        return valid_matrix(matrix[np.roll(np.arange(rows), shift)])
    return np.roll(matrix, shift, axis=0)


ROLL = Operator(
    name="roll",
    parameters=(*_X, Parameter("shift", WHOLE)),
    rule=lambda x, _: x,
    kernel=_roll,
    cost=_reordering(1),
    shown_as=("r(roll)", "roll"),
)


# diag


def diagonal_matrix_info(column: Info) -> Info:
    density = column.density / max(column.max_rows, 1)
    return created_info(column.rows, column.rows, nnz=column.nnz, density=density)


def diagonal_matrix(values: Dense) -> Matrix:
    """A square matrix with a one-dimensional array on its diagonal."""
    side = len(values)
    if not prefers_sparse(side, side, side):
        return np.diag(values)
    starts = np.arange(side + 1, dtype=index_type(side))
    return from_csr(values.astype(np.float64), starts[:-1].copy(), starts, (side, side))


def _diag_rule(x: Info) -> Info:
    if x.cols.exact == 1:
        require_addressable("diag", x.rows, x.rows)
        return diagonal_matrix_info(x)
    if x.cols.allows(1):
        return matrix_info(x.rows, x.rows.join(ONE))
    if x.rows.differs(x.cols):
        raise OperandError("diag needs a column vector or a square matrix, but got {0}")
    return matrix_info(x.rows.meet(x.cols), 1, nnz=x.nnz.or_fewer())


def _diag(matrix: Matrix) -> Matrix:
    if matrix.shape[1] == 1:
        return diagonal_matrix(dense(matrix).ravel())
    return np.array(matrix.diagonal()).reshape(-1, 1)


def _diag_cost(result: Info, x: Info) -> Work:
    visited = x.stored_elements if x.sparse else x.max_rows
    return Work(2 * visited, 2 * result.bytes, result.bytes * result.sparse, Pace.IRREGULAR)


DIAG = Operator(
    name="diag",
    parameters=_X,
    rule=_diag_rule,
    kernel=_diag,
    cost=_diag_cost,
    shown_as=("r(rdiag)", "rdiag"),
)


# Triangles


def _triangle_rule(target: Info, _diag: Info, values: Info) -> Info:
    if not values.value:
        return matrix_info(target.rows, target.cols)
    return target._replace(nnz=target.nnz.or_fewer(), density=target.density / 2, triangular=True)


def _triangle(name: str, *, lower: bool) -> Operator:
    def inside(row: Any, col: Any, diag: bool) -> Any:
        smaller, larger = (col, row) if lower else (row, col)
        return smaller <= larger if diag else smaller < larger

    def on_block(rows: range, _: int, target: Matrix, diag: bool, values: bool) -> Matrix:
        if values and is_sparse(target):
            entry_rows = row_of_each_entry(target).astype(np.int64) + rows.start
            kept = np.where(inside(entry_rows, target.indices, diag), target.data, 0.0)
            return valid_matrix(
                sp.csr_array((kept, target.indices, target.indptr), shape=target.shape)
            )
        mask = inside(np.arange(rows.start, rows.stop)[:, None], np.arange(target.shape[1]), diag)
        return np.where(mask, target if values else 1.0, 0.0)

    return Operator(
        name=name,
        parameters=(
            Parameter("target", MATRIX),
            Parameter("diag", FLAG, False),
            Parameter("values", FLAG, False),
        ),
        rule=_triangle_rule,
        kernel=lambda target, *flags: on_block(range(target.shape[0]), 0, target, *flags),
        cost=lambda result, *operands: one_pass(4, 3 if result.sparse else 1 / 8)(
            result, *operands
        ),
        partition=lambda *_: Partition((True, False, False), block_kernel=on_block),
        shown_as=("LOWER_TRI", "lowertri") if lower else ("UPPER_TRI", "uppertri"),
    )


LOWER_TRI = _triangle("lower.tri", lower=True)
UPPER_TRI = _triangle("upper.tri", lower=False)
