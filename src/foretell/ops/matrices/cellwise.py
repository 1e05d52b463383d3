"""Arithmetic, on scalars and on each cell of a matrix."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from foretell.ir.hops import Hop
from foretell.ir.info import Element, Scalar
from foretell.ops.claims import SMALLEST_CLAIM
from foretell.ops.fusion_roles import Cell
from foretell.ops.matrices import scalar_math
from foretell.ops.matrices.cellwise_family import (
    WITH_STRINGS,
    ScalarForm,
    ScalarForms,
    cellwise,
    from_numpy,
    on_doubles,
)
from foretell.ops.matrices.scalar_math import in_64_bits
from foretell.ops.number_text import format_scalar, joined_text
from foretell.ops.operator import Builder, Macro
from foretell.ops.parameters import Parameter
from foretell.support.lazy import np


def _arithmetic(
    doubles: Callable[..., float],
    integers: Callable[..., Any],
    integer_result: Element = Element.INT64,
) -> ScalarForms:
    """Integers stay integral. A boolean counts as an integer beside one, and else as a double."""
    double_forms = on_doubles(doubles)

    def forms(*types: type) -> ScalarForm | None:
        if set(types) == {int}:
            return integers, integer_result
        if set(types) == {int, bool}:
            return (lambda *numbers: integers(*map(int, numbers))), integer_result
        return double_forms(*types)

    return forms


def _exact(function: Callable[..., Any]) -> ScalarForms:
    return _arithmetic(function, in_64_bits(function))


def _join(x: Scalar, y: Scalar) -> str:
    x, y = format_scalar(x), format_scalar(y)
    return x + y if len(x) + len(y) < SMALLEST_CLAIM else joined_text((x, y))


def _add_or_join(*types: type) -> ScalarForm | None:
    if str in types:
        return _join, Element.STRING
    return _exact(operator.add)(*types)


def _dividing(doubles: Callable[..., float], integers: Callable[..., int]) -> ScalarForms:
    """With a divisor of zero, two integers give a double: NaN or an infinity."""
    checked = in_64_bits(integers)
    return _arithmetic(
        doubles, lambda x, y: checked(x, y) if y else doubles(float(x), 0.0), Element.UNKNOWN
    )


def _divide_cells(x: Any, y: Any) -> Any:
    unsigned = y + 0.0
    reusable = np.shape(unsigned) == np.shape(x) or type(x) is float
    return np.divide(x, unsigned, out=unsigned if reusable else None)


def _power_cells(x: Any, y: Any) -> Any:
    if type(y) is float and y == 0.5:
        # NumPy may take a square root here, which differs from pow at minus infinity.
        return np.where(x == -math.inf, math.inf, np.sqrt(x))
    return np.power(x if type(y) is float and y >= 0 else x + 0.0, y)


ADD = cellwise(
    "+",
    _add_or_join,
    operator.add,
    Cell(lambda m, x, y: x + y),
    ufunc="add",
    arity=2,
    accepts=WITH_STRINGS,
)
SUBTRACT = cellwise(
    "-", _exact(operator.sub), operator.sub, Cell(lambda m, x, y: x - y), ufunc="subtract", arity=2
)
MULTIPLY = cellwise(
    "*",
    _exact(operator.mul),
    operator.mul,
    Cell(lambda m, x, y: x * y),
    ufunc="multiply",
    arity=2,
    annihilated_by_zero=(0, 1),
)
DIVIDE = cellwise(
    "/",
    on_doubles(scalar_math.divide),
    _divide_cells,
    Cell(lambda m, x, y: x / (y + 0.0), 8),
    arity=2,
    flops=3,
)
SIGNED_DIVIDE = cellwise(
    "<divide>",
    on_doubles(scalar_math.divide),
    operator.truediv,
    Cell(lambda m, x, y: x / y, 8),
    ufunc="divide",
    arity=2,
    flops=3,
    internal=True,
    shown_as=DIVIDE.shown_as,
)
"""As in NumPy, a divisor of -0.0 turns the sign of the infinity."""
DIVISIONS = (DIVIDE.name, SIGNED_DIVIDE.name)
POWER = cellwise(
    "^",
    on_doubles(scalar_math.power),
    _power_cells,
    Cell(lambda m, x, y: m.call("pow", x + 0.0, y), 90),
    arity=2,
    flops=35,
)
REMAINDER = cellwise(
    "%%",
    _dividing(scalar_math.remainder, scalar_math.integer_remainder),
    from_numpy("fmod"),
    Cell(lambda m, x, y: m.call("fmod", x, y), 12),
    arity=2,
    flops=60,
)
QUOTIENT = cellwise(
    "%/%",
    _dividing(scalar_math.quotient, scalar_math.integer_quotient),
    lambda x, y: np.trunc(_divide_cells(x, y)),
    Cell(lambda m, x, y: m.call("trunc", x / (y + 0.0)), 9),
    arity=2,
    flops=5,
)
NEGATE = cellwise(
    "<minus>",
    _exact(operator.neg),
    operator.neg,
    Cell(lambda m, x: -x),
    ufunc="negative",
    internal=True,
    shown_as=("b(-)", "-"),
    spelled="-{0}",
)
SQUARE = cellwise(
    "<square>",
    on_doubles(lambda x: x * x),
    from_numpy("square"),
    Cell(lambda m, x: x * x),
    ufunc="square",
    internal=True,
    shown_as=("u(^2)", "^2"),
    spelled="{0} ^ 2",
)
CELL_MIN = cellwise(
    "pmin",
    _arithmetic(scalar_math.minimum, min),
    from_numpy("minimum"),
    Cell(lambda m, x, y: m.select((x < y) | (x != x), x, y), 3),
    ufunc="minimum",
    arity=2,
    shown_as=("b(min)", "min"),
)
CELL_MAX = cellwise(
    "pmax",
    _arithmetic(scalar_math.maximum, max),
    from_numpy("maximum"),
    Cell(lambda m, x, y: m.select((x > y) | (x != x), x, y), 3),
    ufunc="maximum",
    arity=2,
    shown_as=("b(max)", "max"),
)


def _extreme(name: str) -> Macro:
    """`min` and `max` aggregate one argument, and compare several cell by cell."""

    def expand(build: Builder, first: Hop, *others: Hop) -> Hop:
        if not others:
            return build(name, first)
        return reduce(lambda x, y: build(f"p{name}", x, y), others, first)

    return Macro(name=name, parameters=(Parameter("x"),), variadic=True, expand=expand)


MIN = _extreme("min")
MAX = _extreme("max")
