"""The cost of NumPy's loop for an elementwise function, by the dtype that it computes in."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.ir.info import Info
from foretell.ops.core.family import one_pass, width_of
from foretell.ops.work import Pace, Work

_VECTORIZED = frozenset((
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "cbrt",
    "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh", "arctanh",
))  # fmt: skip
_VECTORIZED_FOR_FLOAT32 = _VECTORIZED | {"sin", "cos"}
_LEAST_STEPS_OF_A_CALL = 15
"""A function this costly is called once per element, so a narrow dtype gains nothing."""
_MOST_VECTORIZED_STEPS = 25
_STEPS_ON_COMPLEX = {"add": 1, "subtract": 1, "multiply": 2, "divide": 25, "sqrt": 120}
_SLOWDOWN_ON_COMPLEX = 7
_DIVISIONS = ("floor_divide", "remainder", "fmod")
_STEPS_OF_AN_INTEGER_DIVISION = 10
_STEPS_OF_A_CHOICE = 12
"""`where` branches on each element. This is between the costs of a regular and a random mask."""


def function_work(name: str, flops: float, result: Info, operands: Sequence[Info]) -> Work:
    """`flops` is the function's cost for float64."""
    widest = max((result, *operands), key=lambda x: (x.dtype[0] == "c", x.element_bytes))
    lines, elements = one_pass(0)(result, *operands), result.elements
    if name == "floor_divide" and "int" in widest.dtype and operands[1].elements == 1:
        return one_pass()(result, *operands)  # NumPy multiplies by the reciprocal
    if widest.dtype in ("float32", "float64"):
        vectorized = _VECTORIZED_FOR_FLOAT32 if widest.dtype == "float32" else _VECTORIZED
        if name in vectorized:
            steps = min(flops, _MOST_VECTORIZED_STEPS) * width_of(widest) * elements
            return lines._replace(flops=lines.flops + steps, pace=Pace.FUNCTION)
    return lines._replace(flops=lines.flops + _steps(name, flops, widest) * elements)


def _steps(name: str, flops: float, widest: Info) -> float:
    if name == "where":
        return _STEPS_OF_A_CHOICE
    if widest.dtype.startswith("complex") and flops >= _LEAST_STEPS_OF_A_CALL:
        return flops * _SLOWDOWN_ON_COMPLEX
    if widest.dtype.startswith("complex"):
        return _STEPS_ON_COMPLEX.get(name, flops * width_of(widest))
    if name in _DIVISIONS and "int" in widest.dtype:
        return _STEPS_OF_AN_INTEGER_DIVISION
    return flops if flops >= _LEAST_STEPS_OF_A_CALL else flops * width_of(widest)
