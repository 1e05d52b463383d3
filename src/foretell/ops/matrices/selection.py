"""Operators that pick or reorder rows and elements by their values."""

from __future__ import annotations

import math
from typing import Any

from foretell.errors import ScriptError
from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.claims import claim
from foretell.ops.matrices.sorting import stable_order
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, MATRIX, NUMERIC, TEXT, OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.requirements import require_choice
from foretell.ops.storage import (
    dense,
    row_of_each_entry,
    valid_matrix,
)
from foretell.ops.taking import take
from foretell.ops.threads import is_banded
from foretell.ops.values import Dense, Matrix, Value, describe, is_scalar, is_sparse
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np, sp


def _comparisons(count: float) -> float:
    return count * math.log2(count + 2)


# order


def _order_rule(target: Info, by: Info, _decreasing: Info, index_return: Info) -> Info:
    last = math.inf if target.cols.high is None else target.cols.high
    if by.value is not None and not 1 <= by.value < last + 1:
        raise OperandError("order needs by to be a column of {0}, but got {1}")
    if by.is_matrix and by.rows.differs(1) and by.cols.differs(1):
        raise OperandError("order needs by to be a number or a vector, but got {1}")
    if index_return.value is None:
        return matrix_info(target.rows, target.cols.join(Size.of(1)))
    return matrix_info(target.rows, 1, nnz=target.rows) if index_return.value else target


def key_columns(by: Value, cols: int) -> list[int]:
    numbers = [by] if is_scalar(by) else dense(by).ravel().tolist()
    if not numbers:
        raise ScriptError("order needs at least one column in by")
    for number in numbers:
        if not 1 <= number < cols + 1:
            raise ScriptError(f"order needs by to hold columns 1 to {cols}, but got {number:g}")
    return [int(number) - 1 for number in numbers]


def _order(target: Matrix, by: Value, decreasing: bool, index_return: bool) -> Matrix:
    """NaN sorts above infinity."""
    rows, cols = target.shape
    columns = key_columns(by, cols)
    if cols == 1 and not index_return:
        ascending = np.sort(dense(target), axis=0)
        return dense(ascending[::-1]) if decreasing else ascending
    keys = [dense(target[:, at : at + 1]).ravel() for at in columns]
    # Reversing before and after the sort keeps equal rows in their order.
    permutation = stable_order([key[::-1] for key in keys] if decreasing else keys)
    del keys
    if decreasing:
        permutation = rows - 1 - permutation[::-1]
    return dense(permutation[:, None] + 1.0) if index_return else take(target, permutation, 0)


def _order_cost(result: Info, target: Info, by: Info, _: Info, index_return: Info) -> Work:
    rows, traffic = target.max_rows, target.bytes + result.bytes
    if target.max_cols == 1 and index_return.value is False:
        return Work(1.5 * _comparisons(rows), traffic, rare_scratch=result.bytes)
    key = rows * ELEMENT_BYTES
    steps, scratch = 1.2 * by.elements * _comparisons(rows), (by.elements + 2.2) * key
    return Work(steps, traffic + scratch, scratch, Pace.IRREGULAR, rare_scratch=3 * key)


ORDER = Operator(
    name="order",
    fills_dense=True,
    parameters=(
        Parameter("target", MATRIX),
        Parameter("by", NUMERIC, 1),
        Parameter("decreasing", FLAG, False),
        Parameter("index.return", FLAG, False),
    ),
    rule=_order_rule,
    kernel=_order,
    cost=_order_cost,
    shown_as=("r(sort)", "rsort"),
    frame_form="selection.ORDER",
)


# removeEmpty

_MARGINS = ("rows", "cols")


def _remove_empty_rule(target: Info, margin: Info, select: Info, empty_return: Info) -> Info:
    require_choice("removeEmpty", "margin", margin, 1, _MARGINS)
    sides = [target.rows, target.cols]
    for axis, name in enumerate(_MARGINS):
        if margin.value not in (name, None):
            continue
        most = sides[axis].meet((target if select.is_absent else select).nnz.or_fewer())
        if margin.value and select.is_matrix:
            is_vector = select.rows.allows(1) or select.cols.allows(1)
            # As in SystemDS, it may be longer, so long as it selects nothing past the end.
            if not is_vector or select.rows.times(select.cols).or_fewer().differs(sides[axis]):
                raise OperandError(
                    f"removeEmpty needs select to be a vector with an entry for each of the {name} "
                    "of {0}, but got {2}"
                )
        high = most.high if most.high is None or empty_return.value is False else max(most.high, 1)
        kept = Size(1 if empty_return.value else 0, high)
        sides[axis] = kept if margin.value else kept.join(sides[axis])
    result = matrix_info(*sides, nnz=target.nnz.or_fewer())
    # Without a selection, all the non-zeros crowd into what is left.
    crowding = target.elements / max(result.elements, 1) if select.is_absent else 1
    return result._replace(density=min(1.0, target.density * crowding), sparse=target.sparse)


def occupied(matrix: Matrix, axis: int) -> Any:
    if not is_sparse(matrix):
        return np.flatnonzero((matrix != 0).any(axis=1 - axis))
    if axis == 0:
        return np.flatnonzero(np.diff(matrix.indptr))
    return np.flatnonzero(np.bincount(matrix.indices))


def selected_positions(select: Matrix, length: int, margin: str) -> Any:
    kept = np.flatnonzero(dense(select) != 0)
    if len(kept) and kept[-1] >= length:
        raise OperandError(f"removeEmpty has too few {margin} in {{0}} for what {{2}} selects")
    return kept


def _bytes_to_scan(scanned: Info, length: int) -> float:
    return (
        scanned.stored_elements * (ELEMENT_BYTES if scanned.sparse else 1)
        + 2 * ELEMENT_BYTES * length
    )


def _remove_empty(target: Matrix, margin: str, select: Matrix | None, empty_return: bool) -> Matrix:
    axis = _MARGINS.index(margin)
    length = target.shape[axis]
    claim(_bytes_to_scan(describe(target if select is None else select), length))
    kept = occupied(target, axis) if select is None else selected_positions(select, length, margin)
    if len(kept) == 0:
        shape = list(target.shape)
        shape[axis] = int(empty_return)
        return np.zeros(shape)
    return target if len(kept) == length else take(target, kept, axis)


def _remove_empty_cost(result: Info, target: Info, margin: Info, select: Info, _: Info) -> Work:
    scanned = target if select.is_absent else select
    length = target.max_cols if margin.value == "cols" else target.max_rows
    return Work(
        2 * (scanned.stored_elements + result.stored_elements),
        scanned.bytes + 2 * result.bytes,
        _bytes_to_scan(scanned, length),
        Pace.IRREGULAR if target.sparse else Pace.VECTOR,
        claims=True,
        shared=not target.sparse
        and select.is_matrix
        and is_banded(result.max_rows, result.max_cols),
    )


def _remove_empty_partition(
    target: Info, margin: Info, select: Info, empty_return: Info
) -> Partition | None:
    # With `empty.return`, each block that keeps nothing would add a row of zeros.
    if margin.value != "rows" or empty_return.value is not False:
        return None
    if select.is_matrix and select.shape != (target.max_rows, 1):
        return None
    return Partition((True, False, select.is_matrix, False))


REMOVE_EMPTY = Operator(
    name="removeEmpty",
    parameters=(
        Parameter("target", MATRIX),
        Parameter("margin", TEXT),
        Parameter("select", MATRIX, None),
        Parameter("empty.return", FLAG, True),
    ),
    rule=_remove_empty_rule,
    kernel=_remove_empty,
    cost=_remove_empty_cost,
    partition=_remove_empty_partition,
    sized_by_data=True,
    shown_as=("RMEMPTY", "rmempty"),
    frame_form="selection.REMOVE_EMPTY",
)


# unique


def _unique_rule(data: Info, direction: Info) -> Info:
    require_choice("unique", "dir", direction, 1, ("rc", "r", "c"))
    if direction.value is None:
        return matrix_info(None, None)
    if direction.value == "rc":
        most = data.rows.times(data.cols).or_fewer().meet(data.nnz.plus(Size.of(1)).or_fewer())
        return matrix_info(most, 1)
    rows = data.rows if direction.value == "r" else data.rows.or_fewer()
    cols = data.cols if direction.value == "c" else data.cols.or_fewer()
    return data._replace(rows=rows, cols=cols, nnz=data.nnz.or_fewer())


def _sorted_elements(matrix: Matrix) -> tuple[Any, Dense]:
    """Row numbers and values, sorted by row and then by value. A row's unstored zeros count
    once."""
    rows, cols = matrix.shape
    if not is_sparse(matrix):
        return np.repeat(np.arange(rows), cols), np.sort(matrix, axis=1).ravel()
    with_zeros = np.flatnonzero(np.diff(matrix.indptr) < cols)
    numbers = np.concatenate([row_of_each_entry(matrix), with_zeros])
    values = np.concatenate([matrix.data, np.zeros(len(with_zeros))])
    order = np.lexsort((values, numbers))
    return numbers[order], values[order]


def _unique_in_rows(matrix: Matrix) -> Matrix:
    numbers, values = _sorted_elements(matrix)
    repeats = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    is_new = np.ones(len(values), dtype=bool)
    is_new[1:] = ~repeats | (numbers[1:] != numbers[:-1])
    numbers, values = numbers[is_new], values[is_new]
    places = np.arange(len(values)) - np.searchsorted(numbers, numbers)
    shape = (matrix.shape[0], places.max(initial=-1) + 1)
    if is_sparse(matrix):
        return valid_matrix(sp.coo_array((values, (numbers, places)), shape=shape))
    result = np.zeros(shape)
    result[numbers, places] = values
    return result


def _unique(data: Matrix, direction: str) -> Matrix:
    """Ascending, with NaN last. Rows or columns with fewer values are padded with zeros."""
    if direction == "r":
        return _unique_in_rows(data)
    if direction == "c":
        return valid_matrix(_unique_in_rows(valid_matrix(data.T)).T)
    if is_sparse(data):
        has_zero = data.nnz < int(data.shape[0]) * int(data.shape[1])
        data = np.append(data.data, [0.0] * has_zero)
    return np.unique(data).reshape(-1, 1)


def _unique_cost(result: Info, data: Info, direction: Info) -> Work:
    scratch = (2 if direction.value == "rc" else 7) * data.stored_elements * ELEMENT_BYTES
    return Work(
        _comparisons(data.stored_elements), data.bytes + result.bytes + 2 * scratch, scratch
    )


UNIQUE = Operator(
    name="unique",
    parameters=(Parameter("data", MATRIX), Parameter("dir", TEXT, "rc")),
    rule=_unique_rule,
    kernel=_unique,
    cost=_unique_cost,
    sized_by_data=True,
    shown_as=("ua(uniqueRC)", "unique"),
)
