"""Operators that take or give a matrix. All but `<assign>`, which depends on its block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from foretell import catalog
from foretell.backends.cpu.loops import algebra, indexing, numbers, scalars
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.gathers import GATHERS
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.scans import SCANS
from foretell.backends.cpu.loops.sweeps import buffer, copied, folded, in_memory, store, total_along
from foretell.backends.cpu.loops.views import Formula, Matrix, View
from foretell.ops.fusion_roles import Axis, Cell, Reduce
from foretell.ops.operator import Operator

Value = Number | Matrix
# Keeps the recursion through a formula shallow, and its values in registers.
_MOST_FLOPS_IN_A_FORMULA = 200


def apply(code: LoopCode, operator: Operator, operands: Sequence[Any]) -> Value:
    """An operand is a Value, or None if it was left out."""
    if operator.name in FOR_ANY_SHAPE:
        return FOR_ANY_SHAPE[operator.name](code, _matrix(operands[0]), *operands[1:])
    operands = [x.pinned(code) if isinstance(x, View) else x for x in operands]
    if operator.name in ON_ANY_VALUES:
        return ON_ANY_VALUES[operator.name](code, *operands)
    if operator.name in ON_MATRICES:
        return ON_MATRICES[operator.name](code, *map(_matrix, operands))
    if isinstance(operator.fusion, Cell):
        return _cellwise(code, operator.fusion, operands)
    if isinstance(operator.fusion, Reduce):
        return folded(code, operator.name, operator.fusion, _matrix(operands[0]))
    raise UnsupportedError


def _matrix(operand: object) -> Matrix:
    if not isinstance(operand, View | Formula):
        raise UnsupportedError
    return operand


def _cellwise(code: LoopCode, role: Cell, operands: Sequence[Value]) -> Formula:
    def broadcast(a: Extent, b: Extent) -> Extent:
        return b if a == ONE else a if b == ONE else code.agreed(a, b)

    matrices = [_matrix(x) for x in operands if not isinstance(x, Number)]
    rows = reduce(broadcast, [x.rows for x in matrices])
    cols = reduce(broadcast, [x.cols for x in matrices])

    def prepared(x: Value) -> Value:
        if not isinstance(x, Formula):
            return x
        repeats = (x.rows == ONE) != (rows == ONE) or (x.cols == ONE) != (cols == ONE)
        return copied(code, x) if repeats or x.flops > _MOST_FLOPS_IN_A_FORMULA else x

    ready = tuple(map(prepared, operands))
    flops = role.flops + sum(x.flops for x in ready if not isinstance(x, Number))
    return Formula(role.expression, ready, rows, cols, flops)


# Operators that need not pin the shape of their first operand


def _slice(code: LoopCode, matrix: Matrix, *bounds: Value | None) -> View:
    pinned = [x.pinned(code) if isinstance(x, View) else x for x in bounds]
    return indexing.window(code, in_memory(code, matrix), *pinned)


def _cell(code: LoopCode, matrix: Matrix, row: Value, col: Value) -> Number:
    return indexing.only_cell(code, _slice(code, matrix, row, None, col, None))


def _size(code: LoopCode, *extents: Extent) -> Number:
    size = reduce(code.multiply, [extent.size for extent in extents])
    if isinstance(size, int):
        return numbers.constant(size)
    most = extents[0].most * (extents[1].most if extents[1:] else 1)
    steady = all(extent.is_fixed or extent.pin for extent in extents)
    return Number(Type.INTEGER, (size,), (most, most) if steady else numbers.varying(code))


FOR_ANY_SHAPE: dict[str, Callable[..., Value]] = {
    "<index>": _slice,
    "<cell>": _cell,
    "nrow": lambda code, x: _size(code, x.rows),
    "ncol": lambda code, x: _size(code, x.cols),
    "length": lambda code, x: _size(code, x.rows, x.cols),
}


# Operators that may take scalars too


def _reshape(code: LoopCode, data: Value, rows: Value, cols: Value, *options: Any) -> Matrix:
    height, width = indexing.fixed_count(code, rows), indexing.fixed_count(code, cols)
    by_row, names = options or (numbers.constant(True), None)
    if names is not None or by_row not in (numbers.constant(True), numbers.constant(False)):
        raise UnsupportedError
    if isinstance(data, Number):
        return Formula.filled(data, height, width)
    fixed = data.rows.is_fixed and data.cols.is_fixed
    if not fixed or data.rows.most * data.cols.most != height.most * width.most:
        raise UnsupportedError
    if by_row.samples[0]:
        return View.packed(copied(code, data).base, height, width)
    return View.packed(copied(code, data.transposed()).base, width, height).transposed()


def _outer_column(code: LoopCode, column: Value, row: Value, _: Value) -> Matrix:
    """The check of `outer`'s operands, which then broadcast."""
    if _matrix(column).cols != ONE or _matrix(row).rows != ONE:
        raise UnsupportedError
    return _matrix(column)


ON_ANY_VALUES: dict[str, Callable[..., Value]] = {
    "<matrix>": _reshape,
    "matrix": _reshape,
    "<outer>": _outer_column,
    "as.matrix": lambda code, x: Formula.filled(x, ONE, ONE) if isinstance(x, Number) else x,
    **GATHERS,
}


# Operators on matrices alone


def _rbind(code: LoopCode, *parts: Matrix) -> View:
    if not all(part.rows.is_fixed for part in parts):
        raise UnsupportedError
    cols = reduce(code.agreed, [part.cols for part in parts])
    result, top = buffer(code, Extent.of(sum(part.rows.most for part in parts)), cols), 0
    for part in parts:
        store(code, result.window(code, top, 0, part.rows, cols), part)
        top += part.rows.most
    return result


def _cbind(code: LoopCode, *parts: Matrix) -> View:
    if not all(part.cols.is_fixed for part in parts):
        raise UnsupportedError
    rows = reduce(code.agreed, [part.rows for part in parts])
    result, left = buffer(code, rows, Extent.of(sum(part.cols.most for part in parts))), 0
    for part in parts:
        store(code, result.window(code, 0, left, rows, part.cols), part)
        left += part.cols.most
    return result


def _diag(code: LoopCode, matrix: Matrix) -> View:
    if matrix.cols != ONE:
        return algebra.diagonal(code, in_memory(code, matrix))
    result = copied(code, Formula.filled(numbers.constant(0.0), matrix.rows, matrix.rows))
    store(code, algebra.diagonal(code, result), matrix)
    return result


def _trace(code: LoopCode, matrix: Matrix) -> Value:
    return total_along(code, Axis.ALL, algebra.diagonal(code, in_memory(code, matrix)))


def _rev(code: LoopCode, matrix: Matrix) -> View:
    cells = in_memory(code, matrix)
    last_row = cells.window(code, code.add(cells.rows.size, -1), 0, cells.rows, cells.cols)
    return last_row._replace(row_stride=code.multiply(cells.row_stride, -1))


def _gram(code: LoopCode, matrix: Matrix) -> Matrix:
    cells = in_memory(code, matrix)
    return algebra.product(code, cells.transposed(), cells)


def _cast(name: str, code: LoopCode, matrix: Matrix) -> Number:
    return scalars.apply(code, catalog.operator(name), [indexing.only_cell(code, matrix)])


ON_MATRICES: dict[str, Callable[..., Value]] = {
    "t": lambda code, x: x.transposed(),
    "%*%": algebra.product,
    "t%*%": lambda code, x, y: algebra.product(code, x.transposed(), y),
    "%*%t": lambda code, x, y: algebra.product(code, x, y.transposed()),
    "<gram>": _gram,
    **dict.fromkeys(("solve", "<solve>", "<solve transposed>", "inv", "<inv>"), algebra.solve),
    **dict.fromkeys(("det", "<det>"), algebra.determinant),
    "rbind": _rbind,
    "cbind": _cbind,
    "diag": _diag,
    "trace": _trace,
    "rev": _rev,
    "as.scalar": indexing.only_cell,
    **SCANS,
    **{name: partial(_cast, name) for name in ("as.double", "as.integer", "as.logical")},
}
