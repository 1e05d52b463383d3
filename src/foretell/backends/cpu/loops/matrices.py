"""DML's operators on matrices, built from those of `core`. `<assign>` is in `updates`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from foretell import catalog
from foretell.backends.cpu.loops import algebra, conversions, indexing, numbers, scalars
from foretell.backends.cpu.loops.arrays import Array, Axis, literal, pinned, transposed, viewed
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.conversions import (
    count_of,
    number_as_array,
    only_element,
    reshaped,
)
from foretell.backends.cpu.loops.core import Builder, Value
from foretell.backends.cpu.loops.elementwise import broadcast, together
from foretell.backends.cpu.loops.numbers import Number
from foretell.backends.cpu.loops.reductions import require_elements, total
from foretell.backends.cpu.loops.sweeps import copied, store
from foretell.ops.core.expansion import expanded
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.matrices.core_expansions import EXPANSIONS
from foretell.ops.operator import Operator


def apply(code: LoopCode, operator: Operator, operands: Sequence[Any]) -> Value:
    """An operand is a Value, or None if it was left out."""
    result = _applied(code, operator, operands)
    if isinstance(result, Number):
        return result
    return result._replace(is_matrix=True) if result.shape else only_element(code, result)


def _applied(code: LoopCode, operator: Operator, operands: Sequence[Any]) -> Value:
    name = operator.name
    if name in FOR_ANY_SHAPE:
        return FOR_ANY_SHAPE[name](code, matrix_in(operands[0]), *operands[1:])
    given = [pinned(code, matrix_in(x)) if isinstance(x, Array) else x for x in operands]
    if name in ON_ANY_VALUES:
        return ON_ANY_VALUES[name](code, *given)
    if isinstance(operator.fusion, Elementwise):
        given = [number_as_array(code, x) if isinstance(x, Number) else x for x in given]
        given = together(code, given)
    else:
        given = [*map(matrix_in, given)]
    if name in ON_MATRICES:
        return ON_MATRICES[name](code, *given)
    if operator.fusion is None and name not in EXPANSIONS:
        raise UnsupportedError
    expand = partial(expanded, operator.fusion) if operator.fusion else EXPANSIONS[name]
    result: Array = expand(Builder(code), *given)
    return result


def matrix_in(operand: object) -> Array:
    if not (isinstance(operand, Array) and operand.is_matrix):
        raise UnsupportedError
    return operand


FOR_ANY_SHAPE: dict[str, Callable[..., Value]] = {
    "<index>": indexing.block_of,
    "<cell>": lambda code, x, i, j: only_element(
        code, indexing.block_of(code, x, i, None, j, None)
    ),
    "nrow": lambda code, x: count_of(code, x.shape[0]),
    "ncol": lambda code, x: count_of(code, x.shape[1]),
    "length": lambda code, x: count_of(code, *x.shape),
}
"""The operators that need not pin the shape of their first operand."""


def _side(code: LoopCode, length: object) -> Extent:
    if not isinstance(length, Number):
        raise UnsupportedError
    require_elements(code, [side := conversions.extent_of(code, length)])
    return side


def _reshape(code: LoopCode, data: Value, rows: Value, cols: Value, *options: Any) -> Array:
    shape = _side(code, rows), _side(code, cols)
    by_row, names = options or (numbers.constant(True), None)
    if names is not None or by_row not in (numbers.constant(True), numbers.constant(False)):
        raise UnsupportedError
    if isinstance(data, Number):
        return broadcast(code, number_as_array(code, data), shape)
    if by_row.samples[0]:
        return reshaped(code, data, shape)
    return transposed(code, reshaped(code, transposed(code, data), shape[::-1]))


def _outer_column(code: LoopCode, column: Value, row: Value, _: object) -> Array:
    """The check of `outer`'s operands, which then broadcast."""
    if matrix_in(column).shape[1] != ONE or matrix_in(row).shape[0] != ONE:
        raise UnsupportedError
    return matrix_in(column)


def _as_matrix(code: LoopCode, value: Value) -> Array:
    is_number = isinstance(value, Number)
    return broadcast(code, number_as_array(code, value), (ONE, ONE)) if is_number else value  # type: ignore[arg-type,return-value]


ON_ANY_VALUES: dict[str, Callable[..., Value]] = {
    "<matrix>": _reshape,
    "matrix": _reshape,
    "<outer>": _outer_column,
    "as.matrix": _as_matrix,
}


def _diagonal(code: LoopCode, square: Array) -> Array:
    return viewed(code, square, [Axis(code.agreed(*square.shape), (0, 1)), Axis(ONE)])


def _diag(code: LoopCode, matrix: Array) -> Array:
    rows, cols = matrix.shape
    if cols != ONE:
        return _diagonal(code, matrix)
    result = copied(code, broadcast(code, literal(0.0, "float64"), (rows, rows)))
    store(code, _diagonal(code, result), matrix)
    return result


def _cast(name: str, code: LoopCode, matrix: Array) -> Number:
    return scalars.apply(code, catalog.operator(name), [only_element(code, matrix)])


ON_MATRICES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("solve", "<solve>", "<solve transposed>", "inv", "<inv>"), algebra.solve),
    "det": algebra.determinant,
    "diag": _diag,
    "trace": lambda code, x: total(code, _diagonal(code, x)),
    "as.scalar": only_element,
    **{name: partial(_cast, name) for name in ("as.double", "as.integer", "as.logical")},
}
