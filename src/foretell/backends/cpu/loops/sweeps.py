"""Vector loops over all cells of a matrix, which store them or fold them."""

from __future__ import annotations

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.folds import Accumulator, Fold
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.views import Formula, Matrix, View
from foretell.kernels.cplan import CNode, Layout
from foretell.ops.fusion_roles import Axis, Reduce
from foretell.runtime.native_loops import MOST_CELLS

_FLOPS_PER_NANOSECOND = 8
# Two vectors at a time hide the latency of a fold or a polynomial, but double the code.
_MOST_FLOPS_DOUBLED = 100


def buffer(code: LoopCode, rows: Extent, cols: Extent) -> View:
    return View.packed(code.temporary(rows.most * cols.most), rows, cols)


def copied(code: LoopCode, matrix: Matrix) -> View:
    result = buffer(code, matrix.rows, matrix.cols)
    store(code, result, matrix)
    return result


def in_memory(code: LoopCode, matrix: Matrix) -> View:
    return matrix if isinstance(matrix, View) else copied(code, matrix)


def store(code: LoopCode, target: View, matrix: Matrix) -> None:
    _account(code, matrix)
    flat_target, flat_matrix = target.as_one_row(), matrix.as_one_row()
    if flat_target and flat_matrix:
        target, matrix = flat_target, flat_matrix

    def each_row(row: Index, _: int) -> None:
        def cells(col: Index, count: int) -> None:
            matrix.at(code, row, col, count).store(target.address(code, row, col))

        code.in_steps(target.cols, _lanes(code, matrix) if target.col_stride == 1 else 1, cells)

    code.in_steps(target.rows, 1, each_row)


def folded(code: LoopCode, name: str, role: Reduce, matrix: Matrix) -> Matrix | Number:
    """`name` is the aggregate's."""
    _account(code, matrix)
    fold = Fold(code, CNode(name, Layout.TOTAL))

    def finished(total: Lanes, *extents: Extent) -> Lanes:
        if not role.averages:
            return total
        count = extents[0].size if len(extents) == 1 else code.multiply(*[x.size for x in extents])
        divisor = Number(Type.INTEGER, (str(count),), (1, 1))
        mean: Lanes = total / numbers.spread(code, divisor, total.count)
        return mean

    if role.axis is Axis.ALL:
        cells = matrix.as_one_row() or matrix
        total = fold.accumulator(_lanes(code, cells))
        code.in_steps(cells.rows, 1, lambda row, _: _fold_row(code, total, cells, row), [total])
        whole = finished(fold.whole(total.value), matrix.rows, matrix.cols)
        return numbers.from_lane(code, whole + 0.0)

    if role.axis is Axis.COLUMNS and matrix.cols != ONE:
        row_of_totals = buffer(code, ONE, matrix.cols)

        def each_strip(col: Index, count: int) -> None:
            total = fold.accumulator(count)
            code.in_steps(
                matrix.rows,
                1,
                lambda row, _: total.include([matrix.at(code, row, col, count)]),
                [total],
            )
            finished(total.value, matrix.rows).store(row_of_totals.address(code, 0, col))

        code.in_steps(matrix.cols, _lanes(code, matrix), each_strip)
        return row_of_totals

    lines = matrix if role.axis is Axis.ROWS else matrix.transposed()
    column_of_totals = buffer(code, lines.rows, ONE)

    def each_row(row: Index, _: int) -> None:
        total = fold.accumulator(_lanes(code, lines))
        _fold_row(code, total, lines, row)
        lane = finished(fold.whole(total.value), lines.cols)
        lane.store(column_of_totals.address(code, row, 0))

    code.in_steps(lines.rows, 1, each_row)
    return column_of_totals


def total_along(code: LoopCode, axis: Axis, matrix: Matrix) -> Matrix | Number:
    return folded(code, "sum", Reduce("+", 0.0, axis), matrix)


def _fold_row(code: LoopCode, total: Accumulator, matrix: Matrix, row: Index) -> None:
    def cells(col: Index, count: int) -> None:
        total.include([matrix.at(code, row, col, count)])

    code.in_steps(matrix.cols, total.value.count, cells, [total])


def _lanes(code: LoopCode, matrix: Matrix) -> int:
    """A power of two."""
    length = matrix.cols.most
    if matrix.cols.is_fixed and length >= 8 * code.width and matrix.flops <= _MOST_FLOPS_DOUBLED:
        return 2 * code.width
    return min(code.width, 1 << (length - 1).bit_length())


def _account(code: LoopCode, matrix: View | Formula) -> None:
    cells = matrix.rows.most * matrix.cols.most
    if cells > MOST_CELLS:
        raise UnsupportedError
    code.work += cells * matrix.flops / _FLOPS_PER_NANOSECOND
