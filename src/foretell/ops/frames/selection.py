"""`order` and `removeEmpty` on frames."""

from __future__ import annotations

from typing import Any

from foretell.ir.info import UNKNOWN, Info, matrix_info
from foretell.ops.frame_columns import Column, Frame, is_exact, make_frame, numbers_in, unless
from foretell.ops.frame_family import form_of, part_of, per_element, same_elements
from foretell.ops.frame_schema import type_name
from foretell.ops.matrices import selection
from foretell.ops.values import Matrix, Value
from foretell.support.lazy import np, pa, pc


def _like_matrix(frame: Info) -> Info:
    return matrix_info(frame.rows, frame.cols)


def _rows_at(frame: Frame, positions: Any) -> Frame:
    columns = [column.take(positions) for column in frame.columns]
    return make_frame(columns, len(positions), frame.column_names)


def _order_rule(target: Info, by: Info, decreasing: Info, index_return: Info) -> Info:
    result = selection.ORDER.rule(_like_matrix(target), by, decreasing, index_return)
    if index_return.value is None:
        return UNKNOWN
    return result if index_return.value else same_elements(target)


def _sort_keys(column: Column) -> list[Column]:
    """Text that is mostly numbers is sorted by their values. Its words come after them."""
    if type_name(column.type) == "STRING":
        numbers = numbers_in(column)
        if 2 * pc.count(numbers).as_py() > pc.count(column).as_py():
            return [numbers, unless(is_exact(numbers), column)]
    return [column]


def _order(target: Frame, by: Value, decreasing: bool, index_return: bool) -> Value:
    """Missing elements come last in either direction."""
    columns = map(target.column, selection.key_columns(by, target.num_columns))
    keys = make_frame([key for x in columns for key in _sort_keys(x)], target.num_rows)
    direction = "descending" if decreasing else "ascending"
    positions = pc.sort_indices(keys, sort_keys=[(name, direction) for name in keys.column_names])
    if index_return:
        return np.asarray(positions).reshape(-1, 1) + 1.0
    return _rows_at(target, positions)


ORDER = form_of(selection.ORDER, rule=_order_rule, kernel=_order, cost=per_element(10))


def _is_occupied(column: Column) -> Any:
    """Missing elements, zero, FALSE and the string "0" are empty."""
    zero = pc.cast(pa.scalar(0), column.type)
    return np.asarray(pc.fill_null(pc.not_equal(column, zero), False), bool)


def occupied_in_frame(frame: Frame, margin: str) -> Any:
    if margin == "cols":
        return np.flatnonzero([_is_occupied(column).any() for column in frame.columns])
    rows = np.zeros(frame.num_rows, bool)
    for column in frame.columns:
        rows |= _is_occupied(column)
    return np.flatnonzero(rows)


def _empty_element(column: Column) -> Column:
    if pa.types.is_string(column.type):
        return pa.nulls(1, column.type)
    return pc.cast(pa.array([0]), column.type)


def _remove_empty(target: Frame, margin: str, select: Matrix | None, empty_return: bool) -> Frame:
    if select is None:
        kept = occupied_in_frame(target, margin)
    else:
        kept = selection.selected_positions(select, target.shape[margin == "cols"], margin)
    if len(kept) or not empty_return:
        return _rows_at(target, kept) if margin == "rows" else target.select(kept.tolist())
    if margin == "rows":
        return make_frame([_empty_element(x) for x in target.columns], 1, target.column_names)
    return make_frame([pa.nulls(target.num_rows, pa.string())], target.num_rows)


def _remove_empty_rule(target: Info, *others: Info) -> Info:
    left = selection.REMOVE_EMPTY.rule(_like_matrix(target), *others)
    return part_of(target, left.rows, left.cols)


REMOVE_EMPTY = form_of(
    selection.REMOVE_EMPTY, rule=_remove_empty_rule, kernel=_remove_empty, cost=per_element(2)
)
