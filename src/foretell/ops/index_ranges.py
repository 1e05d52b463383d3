"""One axis of an index: `first:last` from 1, a single `first`, or neither for the whole axis."""

from __future__ import annotations

import math

from foretell.ir.info import ElementType, Info, Kind
from foretell.ir.sizes import ONE, Size
from foretell.ops.parameters import OperandError
from foretell.ops.values import Value, is_matrix


def axis_slice(first: Value, last: Value, size: int) -> slice:
    """Raises IndexError or TypeError for a bad index. `axis_size` gives the user's message."""
    if first is None:
        return slice(0, size)
    start = first if type(first) is int else _position(first)
    stop = start if last is None else last if type(last) is int else _position(last)
    if not 1 <= start <= stop <= size:
        raise IndexError(start, stop, size)
    return slice(start - 1, stop)


def _position(index: Value) -> int:
    if type(index) is float:
        return int(index)
    if is_matrix(index) and index.shape == (1, 1):
        return int(index[0, 0])
    raise TypeError(type(index))


def axis_size(first: Info, last: Info, size: Size, noun: str, position: int) -> Size:
    """The number of rows, columns or entries selected. `first` is operand number `position`."""
    if first.is_absent:
        return size
    start = _known_position(first, size, noun, position)
    if last.is_absent:
        return ONE
    stop = _known_position(last, size, noun, position + 1)
    if start is not None and stop is not None:
        if start > stop:
            ends = f"from {{{position}}} to {{{position + 1}}}"
            raise OperandError(f"the {noun} range of {{0}} runs backward, {ends}")
        return Size.of(stop - start + 1)
    end = size.high if stop is None else stop
    return Size(1, None if end is None else max(1, end - (start or 1) + 1))


def _hint(index: Info, noun: str) -> str:
    """For the indexes that R and NumPy have, and DML lacks."""
    margin, binding = ("rows", "rbind") if noun == "row" else ("cols", "cbind")
    if index.has_elements:
        return f'; to filter, use removeEmpty(target=X, margin="{margin}", select=MASK)'
    return f"; take each {noun} by itself, and join them with {binding}" * (index.kind is Kind.LIST)


def _known_position(index: Info, size: Size, noun: str, position: int) -> int | None:
    one_element = index.is_matrix and index.rows.allows(1) and index.cols.allows(1)
    number = index.is_scalar and index.element_type not in (ElementType.STRING, ElementType.BOOLEAN)
    if not (one_element or number or index.kind is Kind.UNKNOWN):
        raise OperandError(
            f"a {noun} index must be a number, but got {{{position}}}{_hint(index, noun)}"
        )
    if index.value is None:
        return None
    if not math.isfinite(index.value) or index.value < 1:
        raise OperandError(f"{{0}} has no {noun} {{{position}}}: indices start at 1")
    if size.high is not None and int(index.value) > size.high:
        raise OperandError(f"{{0}} has no {noun} {{{position}}}: the last is {size}")
    return int(index.value)
