"""Cells and slices, with their bounds checked."""

from __future__ import annotations

import math

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.views import Matrix, View

Bound = Number | Matrix | None


def only_cell(code: LoopCode, matrix: Matrix) -> Number:
    code.agreed(matrix.rows, ONE)
    code.agreed(matrix.cols, ONE)
    return numbers.from_lane(code, matrix.at(code, 0, 0, 1) + 0.0)


def window(code: LoopCode, matrix: View, *bounds: Bound) -> View:
    """The bounds are the first and last row and the first and last column."""
    row, rows = _range(code, matrix.rows, *bounds[:2])
    col, cols = _range(code, matrix.cols, *bounds[2:])
    if matrix.cols.pin in code.pins:
        matrix = matrix._replace(row_stride=matrix.cols.most)
    return matrix.window(code, row, col, rows, cols)


def fixed_count(code: LoopCode, count: Number | Matrix) -> Extent:
    """A number of rows or columns to create, which must be the same in every trip."""
    if not isinstance(count, Number) or count.type is Type.BOOLEAN:
        raise UnsupportedError
    first, second = count.samples
    if first != second or not 1 <= first < 2**31 or first != int(first):
        raise UnsupportedError
    if not count.is_constant:
        expected = numbers.constant(float(first)).register
        code.guard(code.value(f"fcmp oeq double {numbers.double(code, count)}, {expected}"))
    return Extent.of(int(first))


def _range(code: LoopCode, extent: Extent, first: Bound, last: Bound) -> tuple[Index, Extent]:
    if first is None:
        return 0, code.pinned(extent)
    low = _position(code, first)
    start = _minus(code, numbers.integer(code, low), 1)
    _require_below(code, start, extent.size)
    if last is None:
        return start, ONE
    high = _position(code, last)
    count = _minus(code, numbers.integer(code, high), start)
    _require_below(code, _minus(code, count, 1), _minus(code, extent.size, start))
    if isinstance(count, int):
        return start, Extent.of(count)
    guess, other = (_count(*ends) for ends in zip(low.samples, high.samples, strict=True))
    if code.may_guess and guess == other and 1 <= guess <= extent.most:
        return start, code.agreed(Extent.of(guess), Extent(count, extent.most))
    return start, Extent(count, code.pinned(extent).most)


def _count(first: float, last: float) -> int:
    return int(last) - int(first) + 1 if math.isfinite(first + last) else 0


def _position(code: LoopCode, index: Number | Matrix) -> Number:
    if not isinstance(index, Number):
        return only_cell(code, index)
    if index.type is Type.BOOLEAN:
        raise UnsupportedError
    return index


def _minus(code: LoopCode, a: Index, b: Index) -> Index:
    """It may wrap around, and then fails the check that follows."""
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return a if b == 0 else code.value(f"sub i64 {a}, {b}")


def _require_below(code: LoopCode, index: Index, limit: Index) -> None:
    if isinstance(index, int) and not 0 <= index < (limit if isinstance(limit, int) else 2**62):
        raise UnsupportedError
    if not (isinstance(index, int) and isinstance(limit, int)):
        code.guard(code.value(f"icmp ult i64 {index}, {limit}"))
