"""Indexing of sparse and federated matrices as NumPy does it: by steps and by arrays."""

from __future__ import annotations

from typing import Any

from foretell.errors import IndexingError
from foretell.ir.info import ELEMENT_BYTES, INTEGER, Info, matrix_info
from foretell.ir.sizes import ONE, Size
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, NUMERIC, WHOLE, Parameter
from foretell.ops.partition import Partition
from foretell.ops.storage import dense, valid_matrix
from foretell.ops.taking import take
from foretell.ops.values import Dense, Matrix, Value, is_scalar, is_sparse
from foretell.ops.work import Pace, Work, no_work
from foretell.support.lazy import np

_X = Parameter("x", MATRIX)
_AXIS = Parameter("axis", WHOLE)
_COORDINATES = (Parameter("rows", NUMERIC), Parameter("cols", NUMERIC))


def _operator(name: str, *parameters: Parameter, **details: Any) -> Operator:
    shown_as = f"rix({name})", name
    return Operator(
        name=f"<{name}>", internal=True, parameters=parameters, shown_as=shown_as, **details
    )


def _position(index: int, size: int, axis: int) -> int:
    if not -size <= index < size:
        raise IndexingError(f"index {index} is out of bounds for axis {axis} with size {size}")
    return index % size


POSITION = _operator(
    "position",
    Parameter("index", WHOLE),
    Parameter("size", WHOLE),
    _AXIS,
    rule=lambda *_: INTEGER,
    kernel=_position,
    cost=no_work,
)


def _along(matrix: Info, axis: Info, length: Size) -> Info:
    rows, cols = (matrix.rows, length) if axis.value else (length, matrix.cols)
    return matrix_info(rows, cols, density=matrix.density, sparse=matrix.sparse)


def _gathering(result: Info, matrix: Info, *_: Info) -> Work:
    is_by_rows = not matrix.sparse and result.max_cols == matrix.max_cols > 1
    steps = result.stored_elements + 4 * result.max_rows
    scratch = (
        2 * ELEMENT_BYTES * max(result.max_rows, result.max_cols) + result.bytes * matrix.sparse
    )
    work = Work(steps, 2 * result.bytes, scratch, Pace.VECTOR if is_by_rows else Pace.IRREGULAR)
    return work._replace(claimed_scratch=result.bytes * matrix.sparse)


def _slice_rule(matrix: Info, start: Info, stop: Info, step: Info, axis: Info) -> Info:
    if step.value == 0:
        raise IndexingError("slice step cannot be zero")
    size, ends = matrix.cols if axis.value else matrix.rows, (start, stop, step)
    if size.exact is None or any(x.value is None and not x.is_absent for x in ends):
        return _along(matrix, axis, size.or_fewer())
    return _along(matrix, axis, Size.of(len(range(size.exact)[slice(*[x.value for x in ends])])))


def _slice(
    matrix: Matrix, start: int | None, stop: int | None, step: int | None, axis: int
) -> Matrix:
    part = slice(start, stop, step)
    picked = matrix[:, part] if axis else matrix[part]
    return valid_matrix(picked) if is_sparse(picked) else picked.copy()


SLICE = _operator(
    "slice",
    _X,
    *[Parameter(name, WHOLE, None) for name in ("start", "stop", "step")],
    _AXIS,
    rule=_slice_rule,
    kernel=_slice,
    cost=_gathering,
    partition=lambda *x: Partition((True, *[False] * 4)) if x[-1].value == 1 else None,
)


def _checked(indices: Value, size: int, axis: int) -> Any:
    whole = np.asarray(indices if is_scalar(indices) else dense(indices)).astype(np.intp)
    for index in (whole.min(), whole.max()) if whole.size else ():
        _position(int(index), size, axis)
    return whole


def _take(matrix: Matrix, indices: Matrix, axis: int) -> Matrix:
    return take(matrix, _checked(indices, matrix.shape[axis], axis).ravel(), axis)


TAKE = _operator(
    "take",
    _X,
    Parameter("indices", MATRIX),
    _AXIS,
    rule=lambda matrix, indices, axis: _along(matrix, axis, indices.rows.times(indices.cols)),
    kernel=_take,
    cost=_gathering,
    partition=lambda x, _, axis: Partition((True, False, False)) if axis.value == 1 else None,
)


def _coordinates(matrix: Matrix, rows: Value, cols: Value) -> Any:
    try:
        pair: Any = np.broadcast_arrays(
            *[[[x]] if is_scalar(x) else dense(x) for x in (rows, cols)]
        )
    except ValueError:
        raise IndexingError("the index arrays have lengths that do not match") from None
    if pair[0].size:  # check them before broadcasting, when they are smaller
        pair = [_checked(x, matrix.shape[axis], axis) for axis, x in enumerate((rows, cols))]
    return np.broadcast_arrays(*map(np.atleast_2d, pair))


def _pick_rule(_: Info, *indices: Info) -> Info:
    def broadcast(a: Size, b: Size) -> Size:
        return b if a == ONE else a if b == ONE else a.join(b)

    a, b = ((x.rows, x.cols) if x.is_matrix else (ONE, ONE) for x in indices)
    return matrix_info(broadcast(a[0], b[0]), broadcast(a[1], b[1]))


def _pick(matrix: Matrix, rows: Value, cols: Value) -> Dense:
    rows, cols = _coordinates(matrix, rows, cols)
    if not (is_sparse(matrix) and rows.size):
        return dense(matrix[rows, cols] if rows.size else np.zeros(rows.shape))
    return dense(dense(matrix[rows.ravel(), cols.ravel()]).reshape(rows.shape))


def _pick_cost(result: Info, matrix: Info, rows: Info, cols: Info) -> Work:
    steps = result.elements * (12 if matrix.sparse else 3)
    scratch = rows.bytes + cols.bytes + 3 * result.bytes * matrix.sparse
    return Work(steps, 3 * result.bytes, scratch, Pace.IRREGULAR)


PICK = _operator("pick", _X, *_COORDINATES, rule=_pick_rule, kernel=_pick, cost=_pick_cost)
