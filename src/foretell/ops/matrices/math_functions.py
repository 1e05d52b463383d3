"""Functions such as `exp` and `round`, on scalars and on each element of a matrix."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from foretell.ir.hops import LITERAL, Hop
from foretell.ops.fusion_roles import ElementMath, Elementwise, Lanes
from foretell.ops.matrices import scalar_math
from foretell.ops.matrices.elementwise_family import elementwise, from_numpy, on_doubles
from foretell.ops.matrices.scalar_math import non_raising
from foretell.ops.operator import Builder, Macro, Operator
from foretell.ops.parameters import NUMERIC, Parameter
from foretell.support.lazy import np


def _math(
    name: str,
    scalar: Callable[[float], float],
    flops: float,
    fused_flops: float,
    *,
    in_numpy: str | None = None,
    in_c: str | None = None,
    **details: Any,
) -> Operator:
    element = Elementwise(lambda m, x: m.call(in_c or name, x), fused_flops)
    ufunc = in_numpy or name
    return elementwise(
        name, on_doubles(scalar), from_numpy(ufunc), element, flops=flops, ufunc=ufunc, **details
    )


def _round_elements(x: Any) -> Any:
    below = np.floor(x)
    below += x - below >= 0.5
    return below


def _round_lanes(m: ElementMath, x: Lanes) -> Lanes:
    below = m.call("floor", x)
    return m.select(x - below >= 0.5, below + 1.0, below)


ABS = _math("abs", abs, 1, 1, in_c="fabs")
FLOOR = _math("floor", scalar_math.floor, 1, 1)
CEIL = _math("ceil", scalar_math.ceil, 1, 1, aliases=("ceiling",))
SQRT = _math("sqrt", non_raising(math.sqrt), 4, 16)
EXP = _math("exp", non_raising(math.exp), 12, 25)
NATURAL_LOG = _math("log", scalar_math.log, 12, 42)
SIN = _math("sin", non_raising(math.sin), 30, 30)
COS = _math("cos", non_raising(math.cos), 30, 30)
TAN = _math("tan", non_raising(math.tan), 35, 300)
ASIN = _math("asin", non_raising(math.asin), 30, 250, in_numpy="arcsin")
ACOS = _math("acos", non_raising(math.acos), 30, 250, in_numpy="arccos")
ATAN = _math("atan", math.atan, 30, 40, in_numpy="arctan")
SINH = _math("sinh", non_raising(math.sinh, odd=True), 35, 35)
COSH = _math("cosh", non_raising(math.cosh), 30, 38)
TANH = _math("tanh", math.tanh, 25, 32)
ROUND = elementwise(
    "round",
    on_doubles(scalar_math.round_half_up),
    _round_elements,
    Elementwise(_round_lanes, 5),
    flops=6,
)
SIGN = elementwise(
    "sign",
    on_doubles(scalar_math.sign),
    from_numpy("sign"),
    Elementwise(lambda m, x: m.select(x > 0, 1.0, m.select(x < 0, -1.0, x)), 4),
    flops=2,
)


def _log_to_base(build: Builder, x: Hop, base: Hop) -> Hop:
    if base.op == LITERAL and base.payload is None:
        return build("log", x)
    return build("/", build("log", x), build("log", base))


LOG = Macro(
    name="log",
    parameters=(Parameter("x", NUMERIC), Parameter("base", NUMERIC, None)),
    expand=_log_to_base,
)
