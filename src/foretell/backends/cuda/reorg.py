"""Operators that move elements, through CuPy's own copies."""

from __future__ import annotations

from functools import partial

from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.forms import Run, form_of, offers
from foretell.backends.cuda.library import DeviceValue, cp
from foretell.backends.cuda.on_device import is_dense
from foretell.ops.index_ranges import axis_slice


def _block(matrix: DeviceValue, *ranges: DeviceValue) -> tuple[slice, slice]:
    row, last_row, col, last_col = ranges
    return axis_slice(row, last_row, matrix.shape[0]), axis_slice(col, last_col, matrix.shape[1])


def _by_numbers(run: Run, first_index: int, operation: Operation) -> Run | None:
    """`run`, unless an index is a 1 x 1 matrix, which only the CPU checks."""
    return None if any(x.is_matrix for x in operation.operands[first_index:]) else run


def _view(matrix: DeviceValue, *ranges: DeviceValue) -> DeviceValue:
    return matrix[_block(matrix, *ranges)]


def _select(matrix: DeviceValue, *ranges: DeviceValue) -> DeviceValue:
    """A view keeps the whole matrix alive, so a small share is copied."""
    block = _view(matrix, *ranges)
    return block if 2 * block.size >= matrix.size else block.copy()


def _element(matrix: DeviceValue, row: DeviceValue, col: DeviceValue) -> float:
    return _only_element(_view(matrix, row, None, col, None))


def _assign(target: DeviceValue, new: DeviceValue, *ranges: DeviceValue) -> DeviceValue:
    result = target.copy()
    result[_block(target, *ranges)] = new if is_dense(new) else float(new)
    return result


offers("<view>")(partial(_by_numbers, _view, 1))
offers("<index>")(partial(_by_numbers, _select, 1))
offers("<cell>")(partial(_by_numbers, _element, 1))
offers("<assign>", "<surround>")(partial(_by_numbers, _assign, 2))
form_of("t")(lambda matrix: matrix.T)
form_of("rev")(lambda matrix: matrix[::-1])
form_of("rbind")(lambda *parts: cp.concatenate(parts, axis=0))
form_of("cbind")(lambda *parts: cp.concatenate(parts, axis=1))
form_of("cumsum")(lambda matrix: matrix.cumsum(axis=0))
form_of("<dense>", sparse=True)(lambda matrix: matrix if is_dense(matrix) else matrix.toarray())


@form_of("as.scalar")
def _only_element(matrix: DeviceValue) -> float:
    return float(matrix.item()) + 0.0


@form_of("diag")
def _diag(matrix: DeviceValue) -> DeviceValue:
    if matrix.shape[1] == 1:
        return cp.diag(matrix.ravel())
    return matrix.diagonal().reshape(-1, 1)


@form_of("<plus-diagonal>")
def _plus_diagonal(matrix: DeviceValue, column: DeviceValue) -> DeviceValue:
    result = matrix.copy()
    result.reshape(-1)[:: len(matrix) + 1] += column.ravel()
    return result
