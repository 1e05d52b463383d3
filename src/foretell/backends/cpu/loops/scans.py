"""Aggregates that are more than a fold: running folds, positions of extremes, and variances."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from foretell import catalog
from foretell.backends.cpu.assembly import Index, Variable
from foretell.backends.cpu.cell_math import VectorMath
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.code import ONE, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.sweeps import buffer, copied, in_memory, total_along
from foretell.backends.cpu.loops.views import Formula, Matrix, View
from foretell.ops.fusion_roles import Axis, Cell


def _running(cellwise: str, identity: float, code: LoopCode, matrix: Matrix) -> View:
    """Down each column."""
    role, result = catalog.operator(cellwise).fusion, copied(code, matrix)
    assert isinstance(role, Cell)

    def each_strip(col: Index, count: int) -> None:
        start = Lanes.constant(code, count, identity)
        latest = Variable(start.type, start.register)

        def each_row(row: Index, _: int) -> None:
            above, cells = Lanes(code, count, latest.register), result.at(code, row, col, count)
            joined = role.expression(VectorMath(code, count), above, cells)
            joined.store(result.address(code, row, col))
            latest.register = joined.register

        code.in_steps(result.rows, 1, each_row, [latest])

    code.in_steps(result.cols, code.width, each_strip)
    return result


def _extreme_columns(sign: float, code: LoopCode, matrix: Matrix) -> View:
    """Of equal cells the last wins, and NaN never does. Each lane follows one row."""
    columns = copied(code, matrix.transposed())
    result = buffer(code, matrix.rows, ONE)

    def each_strip(row: Index, count: int) -> None:
        starts = [Lanes.constant(code, count, x) for x in (-math.inf, 1.0)]
        best, found = (Variable(x.type, x.register) for x in starts)

        def each_column(col: Index, _: int) -> None:
            cells = columns.at(code, col, row, count) * sign
            number = Number(Type.INTEGER, (str(code.add(col, 1)),), (1, 1))
            wins = cells >= Lanes(code, count, best.register)
            for variable, new in ((best, cells), (found, numbers.spread(code, number, count))):
                variable.register = wins.select(new, Lanes(code, count, variable.register)).register

        code.in_steps(columns.rows, 1, each_column, [best, found])
        Lanes(code, count, found.register).store(result.address(code, row, 0))

    code.in_steps(matrix.rows, code.width, each_strip)
    return result


def _spread(axis: Axis, is_root: bool, code: LoopCode, matrix: Matrix) -> Matrix | Number:
    """The corrected two-pass algorithm, as in the reference kernel."""
    cells = in_memory(code, matrix)
    rows, cols = cells.rows, cells.cols
    if not (rows.is_fixed and cols.is_fixed):
        raise UnsupportedError
    length = (1 if axis is Axis.ROWS else rows.most) * (1 if axis is Axis.COLUMNS else cols.most)
    sums = total_along(code, axis, cells)
    deviations = copied(code, Formula(lambda _, x, s: x - s / length, (cells, sums), rows, cols))
    squares = Formula(lambda _, x: x * x, (deviations,), rows, cols)

    def finish(m: VectorMath, square_sum: Lanes, drift: Lanes) -> Lanes:
        corrected = square_sum - drift * (drift / length)
        variance = m.select(corrected < 0, 0.0, corrected) / max(length - 1, 1)
        return m.call("sqrt", variance) if is_root else variance

    totals = total_along(code, axis, squares), total_along(code, axis, deviations)
    if isinstance(sums, Number):
        return numbers.from_lane(code, Formula(finish, totals, ONE, ONE).at(code, 0, 0, 1))
    return Formula(finish, totals, sums.rows, sums.cols, 30)


SCANS: dict[str, Callable[..., Matrix | Number]] = {
    "cumsum": partial(_running, "+", 0.0),
    "cumprod": partial(_running, "*", 1.0),
    "cummin": partial(_running, "pmin", math.inf),
    "cummax": partial(_running, "pmax", -math.inf),
    "rowIndexMax": partial(_extreme_columns, 1.0),
    "rowIndexMin": partial(_extreme_columns, -1.0),
    "var": partial(_spread, Axis.ALL, False),
    "rowVars": partial(_spread, Axis.ROWS, False),
    "colVars": partial(_spread, Axis.COLUMNS, False),
    "sd": partial(_spread, Axis.ALL, True),
    "rowSds": partial(_spread, Axis.ROWS, True),
    "colSds": partial(_spread, Axis.COLUMNS, True),
}
