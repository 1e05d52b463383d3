"""Arithmetic, on scalars and on each element of a matrix."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from foretell.ir.hops import Hop
from foretell.ir.info import ElementType, Scalar
from foretell.ops.claims import SMALLEST_CLAIM
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.matrices import scalar_math
from foretell.ops.matrices.elementwise_family import (
    WITH_STRINGS,
    ScalarForm,
    ScalarForms,
    elementwise,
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
    integer_result: ElementType = ElementType.INT64,
) -> ScalarForms:
    """Two integers give an integer. A boolean counts as an integer next to one, else as a
    double."""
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
        return _join, ElementType.STRING
    return _exact(operator.add)(*types)


def _dividing(doubles: Callable[..., float], integers: Callable[..., int]) -> ScalarForms:
    """With a divisor of zero, two integers give a double: NaN or an infinity."""
    checked = in_64_bits(integers)
    return _arithmetic(
        doubles, lambda x, y: checked(x, y) if y else doubles(float(x), 0.0), ElementType.UNKNOWN
    )


def _divide_elements(x: Any, y: Any) -> Any:
    unsigned = y + 0.0
    reusable = np.shape(unsigned) == np.shape(x) or type(x) is float
    return np.divide(x, unsigned, out=unsigned if reusable else None)


def _power_elements(x: Any, y: Any) -> Any:
    if type(y) is float and y == 0.5:
        # NumPy may take a square root here, which differs from pow at minus infinity.
        return np.where(x == -math.inf, math.inf, np.sqrt(x))
    return np.power(x if type(y) is float and y >= 0 else x + 0.0, y)


ADD = elementwise(
    "+",
    _add_or_join,
    operator.add,
    Elementwise(lambda m, x, y: x + y),
    ufunc="add",
    arity=2,
    accepts=WITH_STRINGS,
)
SUBTRACT = elementwise(
    "-",
    _exact(operator.sub),
    operator.sub,
    Elementwise(lambda m, x, y: x - y),
    ufunc="subtract",
    arity=2,
)
MULTIPLY = elementwise(
    "*",
    _exact(operator.mul),
    operator.mul,
    Elementwise(lambda m, x, y: x * y),
    ufunc="multiply",
    arity=2,
    annihilated_by_zero=(0, 1),
)
DIVIDE = elementwise(
    "/",
    on_doubles(scalar_math.divide),
    _divide_elements,
    Elementwise(lambda m, x, y: x / (y + 0.0), 8),
    arity=2,
    flops=3,
)
SIGNED_DIVIDE = elementwise(
    "<divide>",
    on_doubles(scalar_math.divide),
    operator.truediv,
    Elementwise(lambda m, x, y: x / y, 8),
    ufunc="divide",
    arity=2,
    flops=3,
    internal=True,
    shown_as=DIVIDE.shown_as,
)
"""Division as in NumPy, where a divisor of -0.0 flips the sign of the infinity."""
DIVISIONS = (DIVIDE.name, SIGNED_DIVIDE.name)
POWER = elementwise(
    "^",
    on_doubles(scalar_math.power),
    _power_elements,
    Elementwise(lambda m, x, y: m.call("pow", x + 0.0, y), 90),
    arity=2,
    flops=35,
)
REMAINDER = elementwise(
    "%%",
    _dividing(scalar_math.remainder, scalar_math.integer_remainder),
    from_numpy("fmod"),
    Elementwise(lambda m, x, y: m.call("fmod", x, y), 12),
    arity=2,
    flops=60,
)
QUOTIENT = elementwise(
    "%/%",
    _dividing(scalar_math.quotient, scalar_math.integer_quotient),
    lambda x, y: np.trunc(_divide_elements(x, y)),
    Elementwise(lambda m, x, y: m.call("trunc", x / (y + 0.0)), 9),
    arity=2,
    flops=5,
)
NEGATE = elementwise(
    "<minus>",
    _exact(operator.neg),
    operator.neg,
    Elementwise(lambda m, x: -x),
    ufunc="negative",
    internal=True,
    shown_as=("b(-)", "-"),
    template="-{0}",
)
SQUARE = elementwise(
    "<square>",
    on_doubles(lambda x: x * x),
    from_numpy("square"),
    Elementwise(lambda m, x: x * x),
    ufunc="square",
    internal=True,
    shown_as=("u(^2)", "^2"),
    template="{0} ^ 2",
)
ELEMENT_MIN = elementwise(
    "pmin",
    _arithmetic(scalar_math.minimum, min),
    from_numpy("minimum"),
    Elementwise(lambda m, x, y: m.select((x < y) | (x != x), x, y), 3),
    ufunc="minimum",
    arity=2,
    shown_as=("b(min)", "min"),
)
ELEMENT_MAX = elementwise(
    "pmax",
    _arithmetic(scalar_math.maximum, max),
    from_numpy("maximum"),
    Elementwise(lambda m, x, y: m.select((x > y) | (x != x), x, y), 3),
    ufunc="maximum",
    arity=2,
    shown_as=("b(max)", "max"),
)


def _extreme(name: str) -> Macro:
    """`min` and `max` aggregate one argument, and compare several element by element."""

    def expand(build: Builder, first: Hop, *others: Hop) -> Hop:
        if not others:
            return build(name, first)
        return reduce(lambda x, y: build(f"p{name}", x, y), others, first)

    return Macro(name=name, parameters=(Parameter("x"),), variadic=True, expand=expand)


MIN = _extreme("min")
MAX = _extreme("max")
