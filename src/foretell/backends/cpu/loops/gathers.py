"""NumPy's indexing and `argmax`, which count from 0. An index out of bounds fails a guard."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from foretell.backends.cpu.assembly import Index, Variable
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.loops import indexing, numbers
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.sweeps import buffer, copied, in_memory
from foretell.backends.cpu.loops.views import Formula, Matrix, View
from foretell.runtime.native_loops import MOST_CELLS


def _whole(number: Any) -> int:
    if not (isinstance(number, Number) and number.is_constant and number.type is Type.INTEGER):
        raise UnsupportedError
    return int(number.samples[0])


def _fixed(code: LoopCode, matrix: Any) -> View:
    if not (isinstance(matrix, View | Formula) and matrix.rows.is_fixed and matrix.cols.is_fixed):
        raise UnsupportedError
    return in_memory(code, matrix)


def _within(code: LoopCode, index: Index, size: Index) -> str:
    from_end = code.value(f"add i64 {index}, {size}")
    position = code.select("i64", code.value(f"icmp slt i64 {index}, 0"), from_end, index)
    code.guard(code.value(f"icmp ult i64 {position}, {size}"))
    return position


def _position(code: LoopCode, index: Any, size: Any, _: object) -> Number:
    if not all(isinstance(x, Number) and x.type is Type.INTEGER for x in (index, size)):
        raise UnsupportedError
    position = _within(code, index.register, size.register)
    return Number(Type.INTEGER, (position,), numbers.varying(code))


def _position_at(code: LoopCode, indices: View, row: Index, col: Index, size: Extent) -> str:
    index = numbers.from_lane(code, indices.at(code, row, col, 1))
    return _within(code, numbers.integer(code, index), size.size)


def _filled(
    code: LoopCode, rows: Extent, cols: Extent, cell: Callable[[Index, Index], Lanes]
) -> View:
    if rows.most * cols.most > MOST_CELLS:
        raise UnsupportedError
    code.work += rows.most * cols.most
    result = buffer(code, rows, cols)

    def each_row(row: Index, _: int) -> None:
        code.in_steps(cols, 1, lambda col, _: cell(row, col).store(result.address(code, row, col)))

    code.in_steps(rows, 1, each_row)
    return result


def _as_lane(code: LoopCode, index: Index) -> Lanes:
    return numbers.spread(code, Number(Type.INTEGER, (str(index),), (0, 1)), 1)


def _positions(code: LoopCode, size: Number) -> View:
    return _filled(code, indexing.fixed_count(code, size), ONE, lambda row, _: _as_lane(code, row))


def _take(code: LoopCode, matrix: Matrix, indices: Matrix, axis: Number) -> View:
    cells, wanted = _fixed(code, matrix), _fixed(code, indices).as_one_row()
    if wanted is None:
        raise UnsupportedError

    def from_row(at: Index, col: Index) -> Lanes:
        return cells.at(code, _position_at(code, wanted, 0, at, cells.rows), col, 1)

    def from_column(row: Index, at: Index) -> Lanes:
        return cells.at(code, row, _position_at(code, wanted, 0, at, cells.cols), 1)

    if _whole(axis):
        return _filled(code, cells.rows, wanted.cols, from_column)
    return _filled(code, wanted.cols, cells.cols, from_row)


def _pick(code: LoopCode, matrix: Matrix, *coordinates: Matrix | Number) -> View:
    cells = _fixed(code, matrix)
    rows, cols = (
        _fixed(code, Formula.filled(x, ONE, ONE) if isinstance(x, Number) else x)
        for x in coordinates
    )

    def broadcast(a: Extent, b: Extent) -> Extent:
        return b if a == ONE else a if b == ONE else code.agreed(a, b)

    def cell(row: Index, col: Index) -> Lanes:
        down = _position_at(code, rows, row, col, cells.rows)
        return cells.at(code, down, _position_at(code, cols, row, col, cells.cols), 1)

    return _filled(code, broadcast(rows.rows, cols.rows), broadcast(rows.cols, cols.cols), cell)


def _slice(code: LoopCode, matrix: Matrix, *operands: Number | None) -> View:
    *ends, axis = (None if x is None else _whole(x) for x in operands)
    cells = _fixed(code, matrix).transposed() if axis else _fixed(code, matrix)
    picked = range(cells.rows.most)[slice(*ends)] if ends[2] != 0 else range(0)
    if not picked:
        raise UnsupportedError
    lines = cells.window(code, picked.start, 0, Extent.of(len(picked)), cells.cols)
    step = picked.step if len(picked) > 1 else 1
    lines = lines._replace(row_stride=code.multiply(cells.row_stride, step))
    return copied(code, lines.transposed() if axis else lines)


def _extreme(sign: float, code: LoopCode, matrix: Matrix, axis: Number) -> View:
    """Of equal cells the first wins, and NaN beats all."""
    lines = _fixed(code, matrix) if _whole(axis) else _fixed(code, matrix).transposed()

    code.work += lines.rows.most * lines.cols.most

    def of_line(line: Index, _: Index) -> Lanes:
        starts = [Lanes.constant(code, 1, x) for x in (-math.inf, 0.0)]
        best, found = (Variable(x.type, x.register) for x in starts)

        def each_cell(at: Index, _: int) -> None:
            cell, leader = lines.at(code, line, at, 1) * sign, Lanes(code, 1, best.register)
            wins = ((cell > leader) | (cell != cell)) & (leader == leader)
            for variable, new in ((best, cell), (found, _as_lane(code, at))):
                variable.register = wins.select(new, Lanes(code, 1, variable.register)).register

        code.in_steps(lines.cols, 1, each_cell, [best, found])
        return Lanes(code, 1, found.register)

    column = _filled(code, lines.rows, ONE, of_line)
    return column if _whole(axis) else column.transposed()


GATHERS: dict[str, Callable[..., Matrix | Number]] = {
    "<position>": _position,
    "<positions>": _positions,
    "<take>": _take,
    "<pick>": _pick,
    "<slice>": _slice,
    "<argmax>": partial(_extreme, 1.0),
    "<argmin>": partial(_extreme, -1.0),
}
