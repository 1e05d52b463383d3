"""Indexing as NumPy does it: from 0, from the end if negative, by steps and by arrays."""

from __future__ import annotations

from typing import Any

from foretell.errors import IndexingError
from foretell.ir.info import CELL_BYTES, INTEGER, Info, matrix_info
from foretell.ir.sizes import ONE, Size
from foretell.ops.matrices.selection import take
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, NUMERIC, WHOLE, Parameter
from foretell.ops.partition import Partition
from foretell.ops.storage import dense, settle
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


def _counted(block: range, *_: int) -> Dense:
    return np.arange(block.start, block.stop, dtype=np.float64).reshape(-1, 1)


POSITIONS = _operator(
    "positions",
    Parameter("size", WHOLE),
    rule=lambda size: matrix_info(size.value, 1),
    kernel=lambda size: _counted(range(size)),
    cost=lambda result, _: Work(result.cells, result.bytes),
    partition=lambda _: Partition((False,), block_kernel=_counted),
)


def _along(matrix: Info, axis: Info, length: Size) -> Info:
    rows, cols = (matrix.rows, length) if axis.value else (length, matrix.cols)
    return matrix_info(rows, cols, density=matrix.density, sparse=matrix.sparse)


def _gathering(result: Info, matrix: Info, *_: Info) -> Work:
    is_by_rows = not matrix.sparse and result.max_cols == matrix.max_cols > 1
    steps = result.stored_cells + 4 * result.max_rows
    scratch = 2 * CELL_BYTES * max(result.max_rows, result.max_cols) + result.bytes * matrix.sparse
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
    return settle(picked) if is_sparse(picked) else picked.copy()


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
    pair = [
        np.atleast_2d(_checked(x, matrix.shape[axis], axis)) for axis, x in enumerate((rows, cols))
    ]
    try:
        return np.broadcast_arrays(*pair)
    except ValueError:
        raise IndexingError("the index arrays have lengths that do not match") from None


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
    steps = result.cells * (12 if matrix.sparse else 3)
    scratch = rows.bytes + cols.bytes + 3 * result.bytes * matrix.sparse
    return Work(steps, 3 * result.bytes, scratch, Pace.IRREGULAR)


PICK = _operator("pick", _X, *_COORDINATES, rule=_pick_rule, kernel=_pick, cost=_pick_cost)


def _put_in_place(matrix: Dense, rows: Value, cols: Value, new: Value) -> Dense:
    rows, cols = _coordinates(matrix, rows, cols)
    cells = new if is_scalar(new) else dense(new)
    matrix[rows, cols] = cells.reshape(rows.shape) if np.size(cells) == rows.size > 1 else cells
    return matrix


def _put(matrix: Matrix, *operands: Value) -> Dense:
    return _put_in_place(dense(matrix) if is_sparse(matrix) else matrix.copy(), *operands)


def _put_cost(result: Info, matrix: Info, rows: Info, cols: Info, _: Info) -> Work:
    indices = rows.bytes + cols.bytes
    steps = 4 * _pick_rule(matrix, rows, cols).cells
    return Work(steps, matrix.bytes + result.bytes, indices, Pace.IRREGULAR)


PUT = _operator(
    "put",
    _X,
    *_COORDINATES,
    Parameter("new", NUMERIC),
    rule=lambda matrix, *_: matrix_info(matrix.rows, matrix.cols),
    kernel=_put,
    in_place=_put_in_place,
    cost=_put_cost,
)
