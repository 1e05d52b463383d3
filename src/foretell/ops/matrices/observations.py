"""Checks for operators whose operands each have one element per observation."""

from __future__ import annotations

from typing import Any

from foretell.ir.info import Info
from foretell.ops.number_text import format_double
from foretell.ops.parameters import OperandError
from foretell.ops.values import Dense


def _may_be_vector(matrix: Info) -> bool:
    return matrix.rows.allows(1) or matrix.cols.allows(1)


def require_vector(owner: str, matrix: Info, position: int) -> None:
    if not _may_be_vector(matrix):
        raise OperandError(f"{owner} needs a vector, but got {{{position}}}")


def require_paired(owner: str, first: Info, other: Info, position: int) -> None:
    """Requires a matrix `other` to have the shape of `first`, or to be a vector of its length."""
    if not other.is_matrix:
        return
    unlike = first.rows.differs(other.rows) or first.cols.differs(other.cols)
    untransposed = first.rows.differs(other.cols) or first.cols.differs(other.rows)
    if unlike and (untransposed or not _may_be_vector(first)):
        raise OperandError(f"{owner} needs {{0}} and {{{position}}} to have the same shape")


def refuse_elements(
    need: str,
    elements: Dense,
    faulty: Any,
    position: int,
    first_row: int = 0,
    transposed: bool = False,
) -> None:
    """Raises for the first element that `faulty` marks. If `transposed`, the operand is a row."""
    if faulty.any():
        row, col = divmod(int(faulty.argmax()), elements.shape[1])
        value = format_double(float(elements[row, col]) + 0.0)
        place = str([first_row + row + 1, col + 1][:: -1 if transposed else 1])
        raise OperandError(f"{need}, but {{{position}}} has {value} at {place}")
