"""`F[a:b, c:d]`, as a value and as the target of an assignment. A column may be given by name."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.errors import ScriptError, suggestion
from foretell.ir.info import ELEMENT_BYTES, INTEGER, ElementType, Info, Kind
from foretell.ir.sizes import Size
from foretell.ops.frame_columns import (
    Column,
    Frame,
    concatenated,
    converted,
    quoted,
    repeated,
    scalar_column,
    text_column,
)
from foretell.ops.frame_family import form_of, part_of, same_shape
from foretell.ops.frame_schema import default_names, type_name
from foretell.ops.frames.construction import frame_of_matrix
from foretell.ops.index_ranges import axis_slice
from foretell.ops.matrices import indexing
from foretell.ops.number_text import format_scalar
from foretell.ops.parameters import OperandError
from foretell.ops.values import Value, is_frame, is_scalar
from foretell.ops.work import Work, no_work


def _block_size(target: Info, ranges: Sequence[Info], position: int) -> tuple[Size, Size]:
    cols = [INTEGER if index.element_type is ElementType.STRING else index for index in ranges[2:]]
    return indexing.block_size(target, (*ranges[:2], *cols), position)


def _column_number(frame: Frame, index: Value) -> Value:
    if not isinstance(index, str):
        return index
    names = frame.column_names
    if index not in names:
        raise ScriptError(f"the frame has no column {quoted(index)}{suggestion(index, names)}")
    return names.index(index) + 1


def block_of(frame: Frame, height: int, ranges: Sequence[Value]) -> tuple[range, range]:
    """The rows and columns that `ranges` select. Only the column names of `frame` are used."""
    first, last = (_column_number(frame, index) for index in ranges[2:])
    try:
        rows = axis_slice(ranges[0], ranges[1], height)
        cols = axis_slice(first, last, frame.num_columns)
    except (IndexError, ValueError, OverflowError):
        # The rule sees neither the order of names nor the value of a 1 x 1 matrix.
        raise OperandError("this range runs backward or lies outside {0}") from None
    return range(rows.start, rows.stop), range(cols.start, cols.stop)


def _select(frame: Frame, *ranges: Value) -> Frame:
    rows, cols = block_of(frame, frame.num_rows, ranges)
    block = frame.select(cols).slice(rows.start, len(rows))
    # Default names are positions, so they start again from C1.
    renumber = (
        cols.start > 0
        and block.field(0).name == f"C{cols.start + 1}"
        and frame.schema.names == default_names(frame.num_columns)
    )
    return block.rename_columns(default_names(len(cols))) if renumber else block


SELECT = form_of(
    indexing.SELECT,
    rule=lambda frame, *ranges: part_of(frame, *_block_size(frame, ranges, 1)),
    kernel=_select,
    cost=no_work,
)


def _assign_rule(target: Info, new: Info, *ranges: Info) -> Info:
    rows, cols = _block_size(target, ranges, 2)
    if new.kind is Kind.LIST:
        raise OperandError("cannot assign {1} to elements of {0}")
    if new.has_elements and (new.rows.differs(rows) or new.cols.differs(cols)):
        raise OperandError(f"cannot assign {{1}} to a {rows} x {cols} block of {{0}}")
    return same_shape(target)


def _new_elements(new: Value, at: int, rows: int, column_type: str, name: str) -> Column:
    if not is_scalar(new):
        return converted(new.column(at), column_type, name)
    element = text_column([format_scalar(new)]) if column_type == "STRING" else scalar_column(new)
    return repeated(converted(element, column_type, name), rows)


def _assign(frame: Frame, new: Value, *ranges: Value) -> Frame:
    """Each column keeps its type."""
    rows, cols = block_of(frame, frame.num_rows, ranges)
    if not is_scalar(new):
        if new.shape != (len(rows), len(cols)):
            raise OperandError(f"cannot assign {{1}} to a {len(rows)} x {len(cols)} block of {{0}}")
        new = new if is_frame(new) else frame_of_matrix(new)
    for at, col in enumerate(cols):
        field, old = frame.field(col), frame.column(col)
        elements = _new_elements(new, at, len(rows), type_name(field.type), field.name)
        column = concatenated([old.slice(0, rows.start), elements, old.slice(rows.stop)])
        frame = frame.set_column(col, field, column)
    return frame


def _assign_cost(result: Info, target: Info, new: Info, *_: Info) -> Work:
    copied = target.max_rows * new.max_cols
    return Work(copied, 2 * copied * ELEMENT_BYTES)


ASSIGN = form_of(indexing.ASSIGN, rule=_assign_rule, kernel=_assign, cost=_assign_cost)
