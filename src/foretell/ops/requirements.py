"""Checks on operands, shared by the size rules of several families."""

from __future__ import annotations

import sys
from collections.abc import Collection

from foretell.ir.info import Info
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.ops.parameters import OperandError

MOST_ELEMENTS = 2**59
"""Beyond this, the bytes of a matrix cannot be counted in 64 bits."""


def require_addressable(owner: str, rows: Size, cols: Size) -> None:
    if max(rows.low, cols.low, rows.low * cols.low) > MOST_ELEMENTS:
        height, width = (min(x.low, sys.float_info.max) for x in (rows, cols))
        raise OperandError(
            f"{owner} cannot make a matrix of {height:.3g} x {width:.3g}: "
            "that is more elements than can be addressed"
        )


def requested_size(owner: str, name: str, count: Info) -> Size:
    """The size that a whole-number operand asks for."""
    if count.value is None:
        return UNKNOWN_SIZE
    if count.value < 0:
        raise OperandError(f"{owner} needs {name} to be 0 or more, but got {count.value}")
    return Size.of(count.value)


def requested_shape(owner: str, rows: Info, cols: Info) -> tuple[Size, Size]:
    shape = requested_size(owner, "rows", rows), requested_size(owner, "cols", cols)
    require_addressable(owner, *shape)
    return shape


def require_choice(
    owner: str, name: str, text: Info, position: int, choices: Collection[str]
) -> None:
    if text.value is not None and text.value not in choices:
        *others, last = [f'"{choice}"' for choice in choices]
        raise OperandError(
            f"{owner} needs {name} to be {', '.join(others)} or {last}, but got {{{position}}}"
        )


def square_side(owner: str, matrix: Info) -> Size:
    """The side of a first operand that must be square."""
    if matrix.rows.differs(matrix.cols):
        raise OperandError(f"{owner} needs a square matrix, but got {{0}}")
    return matrix.rows.meet(matrix.cols)
