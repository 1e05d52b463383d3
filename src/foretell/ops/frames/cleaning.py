"""Dropping and moving elements that do not suit their column."""

from __future__ import annotations

from foretell.ir.info import Info
from foretell.ops.frame_columns import (
    Column,
    Frame,
    as_texts,
    map_distinct,
    python_elements,
    text_column,
    unless,
    with_columns,
)
from foretell.ops.frame_family import X, per_element, require_entry_per_column, same_shape
from foretell.ops.frames.schemas import type_of_text, with_schema
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.partition import by_first_operand
from foretell.ops.storage import dense
from foretell.ops.values import Matrix
from foretell.support.lazy import np, pa, pc

_ANY_LENGTH = -1
_FAMILIES_HELD = {
    "BOOLEAN": {"BOOLEAN"},
    "INT": {"BOOLEAN", "INT"},
    "FP": {"BOOLEAN", "INT", "FP"},
    "STRING": {"STRING", "CHARACTER"},
}


def _family(type_name: str) -> str:
    return type_name.rstrip("0123456789")


def _family_of(text: str) -> str:
    return _family(type_of_text(text.replace('"', "")))


def _of_valid_type(column: Column, column_type: str) -> Column:
    """As in SystemDS, the text of a whole number other than 0 and 1 is no valid FP value."""
    family = _family(column_type)
    if family == "STRING" or (family == "FP" and pa.types.is_floating(column.type)):
        return column
    valid = (family, "BOOLEAN")
    invalid = map_distinct(as_texts(column), lambda text: _family_of(text) not in valid, "BOOLEAN")
    return unless(invalid, column)


def _drop_invalid_type(frame: Frame, types: list[str]) -> Frame:
    return with_columns(frame, list(map(_of_valid_type, frame.columns, types)))


DROP_INVALID_TYPE = with_schema("dropInvalidType", _drop_invalid_type, by_first_operand())


def _drop_invalid_length_rule(frame: Info, lengths: Info) -> Info:
    require_entry_per_column("dropInvalidLength", frame, lengths)
    return same_shape(frame)


def _of_valid_length(column: Column, longest: float) -> Column:
    if longest == _ANY_LENGTH:
        return column
    return unless(pc.greater(pc.utf8_length(as_texts(column)), longest), column)


def _drop_invalid_length(frame: Frame, lengths: Matrix) -> Frame:
    limits = dense(lengths)[0].tolist()
    return with_columns(frame, list(map(_of_valid_length, frame.columns, limits)))


DROP_INVALID_LENGTH = Operator(
    name="dropInvalidLength",
    parameters=(X, Parameter("lengths", MATRIX)),
    rule=_drop_invalid_length_rule,
    kernel=_drop_invalid_length,
    partition=by_first_operand(),
    cost=per_element(2),
)


def _swap_values(frame: Frame, types: list[str]) -> Frame:
    """Swaps two elements of a row if each is out of place and suits the other's column.

    Among several partners it takes the column whose usual length is nearest.
    """
    texts = [as_texts(column) for column in frame.columns]
    held = [_FAMILIES_HELD[_family(name)] for name in types]
    elements = [python_elements(column) for column in texts]
    families = [python_elements(map_distinct(column, _family_of, "STRING")) for column in texts]
    misplaced = np.zeros(frame.shape, bool)
    for col, column in enumerate(families):
        misplaced[:, col] = [family is not None and family not in held[col] for family in column]
    usual_lengths = [
        np.mean([len(x) for x, odd in zip(column, odds, strict=True) if x and not odd] or [0])
        for column, odds in zip(elements, misplaced.T, strict=True)
    ]
    changed: set[int] = set()
    for row in np.flatnonzero(misplaced.sum(axis=1) > 1).tolist():
        waiting = np.flatnonzero(misplaced[row]).tolist()
        while waiting:
            col = waiting.pop(0)
            distances = {
                other: abs(usual_lengths[other] - len(elements[col][row]))
                for other in waiting
                if families[col][row] in held[other] and families[other][row] in held[col]
            }
            if distances:
                other = min(distances, key=distances.__getitem__)
                elements[col][row], elements[other][row] = elements[other][row], elements[col][row]
                waiting.remove(other)
                changed |= {col, other}
    columns = [
        text_column(elements[at]) if at in changed else x for at, x in enumerate(frame.columns)
    ]
    return with_columns(frame, columns)


VALUE_SWAP = with_schema("valueSwap", _swap_values)
