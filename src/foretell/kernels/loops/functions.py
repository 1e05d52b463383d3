"""The functions and reductions that a back end has its own code for, and what they cost.

Any other elementwise function is fused too, as a call of NumPy's or SciPy's own loop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.ir.info import DTYPE_BYTES, ELEMENT_BYTES, array_info
from foretell.kernels.loops.nest import Form, Value
from foretell.ops.core.elementwise import FUNCTIONS, loop_of
from foretell.ops.core.function_costs import function_work
from foretell.ops.core.partitions import may_regroup
from foretell.ops.work import Pace


class _Inlined(NamedTuple):
    kinds: str
    """NumPy's letters for the dtypes that it takes."""
    flops: float
    is_exact: bool
    """Whether it gives the same bits as NumPy on real numbers."""


def _each(names: str, kinds: str, flops: float, *, is_exact: bool = True) -> dict[str, _Inlined]:
    return dict.fromkeys(names.split(), _Inlined(kinds, flops, is_exact))


_INLINED = {
    **_each("add subtract multiply square negative positive conjugate", "biufc", 1),
    **_each("equal not_equal where real imag absolute", "biufc", 1),
    **_each("less less_equal greater greater_equal", "biuf", 1),
    **_each("logical_and logical_or logical_xor logical_not", "biuf", 1),
    **_each("minimum maximum fmin fmax sign", "biuf", 2),
    **_each("bitwise_and bitwise_or bitwise_xor invert left_shift right_shift", "biu", 1),
    **_each("floor_divide remainder", "iu", 30),
    **_each("fmod", "iuf", 20),
    **_each("fabs copysign signbit isnan isinf isfinite floor ceil rint trunc", "f", 1),
    **_each("divide", "fc", 8),
    **_each("reciprocal", "f", 8),
    **_each("sqrt", "f", 12),
    **_each("exp", "fc", 20, is_exact=False),
    **_each("log sin cos tanh expit erf", "f", 30, is_exact=False),
    **_each("arctan sinh cosh log1p", "f", 38, is_exact=False),
    **_each("float_power", "f", 90, is_exact=False),
}
_ONLY_FLOAT = {
    "erf": "float32",
    **dict.fromkeys(("fmod", "arctan", "sinh", "cosh", "log1p", "float_power"), "float64"),
}
"""These functions have code for just one float dtype."""
_REDUCTIONS = {
    "add": "biufc",
    # The order of a product of floats decides whether it overflows.
    **dict.fromkeys(("multiply", "bitwise_and", "bitwise_or", "bitwise_xor"), "biu"),
    **dict.fromkeys(("minimum", "maximum", "fmin", "fmax", "argmin", "argmax"), "biuf"),
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor"), "b"),
}
_FLOAT_EXPONENTS = (-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2, 3, 4)
_FLOAT_POWER_EXPONENTS = (-1, 0.5, 2, 3, 4)
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_OF_INTEGERS = ("left_shift", "right_shift", "floor_divide", "remainder", "fmod")
WITH_A_LITERAL = (*_OF_INTEGERS, "power", "float_power")
"""Code for these is much quicker if it knows the second operand."""

_FEWEST_EXPENSIVE_FLOPS = 8
_FLOPS_FOR_A_STEP_OF_NUMPY = {Pace.VECTOR: 4, Pace.FUNCTION: 2}
_FLOPS_TO_CALL_NUMPY = 200
_FEWEST_LANES_PAID_FOR = 5
"""An instruction on one element takes about as long as on a vector."""
_COMPLEX_FACTOR = {"multiply": 3, "square": 3, "absolute": 12, "divide": 3, "exp": 2.5}


def kind_of(dtype: str) -> str:
    return dtype[0]


def holds(dtype: str, constant: Any) -> bool:
    """Whether the dtype and the constant are both integers, and the constant is in range."""
    if kind_of(dtype) not in "iu" or constant.dtype.kind not in "iu":
        return False
    return bool(constant.astype(dtype).item() == constant.item())


def can_reduce(function: str, dtype: str) -> bool:
    if function in _REDUCTIONS:
        return kind_of(dtype) in _REDUCTIONS[function]
    has_identity = function in FUNCTIONS and FUNCTIONS[function].ufunc.identity is not None
    is_real = kind_of(dtype) != "c"
    return has_identity and is_real and can_scan(function, dtype) and may_regroup(function, dtype)


def identity_of(function: str, dtype: str) -> float:
    """What a reduction starts from. The greatest unsigned integer is given as -1."""
    kind, bits = kind_of(dtype), 8 * DTYPE_BYTES[dtype]
    if kind == "f" and function in ("fmin", "fmax"):
        return math.nan
    signed = -(1 << (bits - 1)), (1 << (bits - 1)) - 1
    least, most = {"f": (-math.inf, math.inf), "i": signed, "b": (0, 1)}.get(kind, (0, -1))
    if function in ("maximum", "fmax", "argmax"):
        return least
    if function in ("minimum", "fmin", "argmin"):
        return most
    identity: float = FUNCTIONS[function].ufunc.identity
    return identity


def can_scan(function: str, dtype: str) -> bool:
    """`power` is excluded, because a power of integers may raise an error."""
    try:
        return function != "power" and loop_of(function, dtype, dtype) == (dtype,) * 3
    except ScriptError:
        return False


def is_inlined_power(dtype: str, exponent: complex) -> bool:
    if kind_of(dtype) in "iu":
        return exponent.real >= 0
    return exponent in _FLOAT_EXPONENTS if kind_of(dtype) == "f" else exponent == 2


def gains_from_literal(function: str, dtype: str, number: complex) -> bool:
    """Whether a known second operand of this dtype should be part of the code."""
    if function == "power":
        return is_inlined_power(dtype, number)
    if function == "float_power":
        return dtype == "float64" and number in _FLOAT_POWER_EXPONENTS
    return function in _OF_INTEGERS and kind_of(dtype) in "iu"


def _has_code(function: str, dtype: str) -> bool:
    if kind_of(dtype) == "f" and _ONLY_FLOAT.get(function, dtype) != dtype:
        return False
    return function in _INLINED and kind_of(dtype) in _INLINED[function].kinds


def is_inlined(function: str, operands: Sequence[Value]) -> bool:
    dtype = operands[-1].dtype
    if function == "power":
        return operands[1].form is Form.LITERAL and is_inlined_power(dtype, operands[1].number)
    is_mixed = function != "where" and operands[0].dtype != dtype
    return _has_code(function, dtype) and not is_mixed


def rounds_as_numpy(function: str, dtype: str) -> bool:
    if kind_of(dtype) == "c":
        return function not in (*_COMPLEX_FACTOR, "power")
    is_exact = _INLINED[function].is_exact if _has_code(function, dtype) else function != "power"
    return is_exact or kind_of(dtype) != "f"


@cache
def element_flops(function: str, dtype: str) -> float:
    """The cost of one lane of a full vector, where adding two float64 is 1."""
    width = DTYPE_BYTES[dtype] / ELEMENT_BYTES
    if _has_code(function, dtype):
        factor = _COMPLEX_FACTOR.get(function, 1) if kind_of(dtype) == "c" else 1
        return _INLINED[function].flops * factor * width
    element = array_info((), dtype)
    work = function_work(function, FUNCTIONS[function].flops, element, [element])
    return work.flops * _FLOPS_FOR_A_STEP_OF_NUMPY[work.pace]


def is_expensive(function: str) -> bool:
    """Whether computing the function takes far longer than storing and reloading its result."""
    is_cheap = function in _INLINED and _INLINED[function].flops < _FEWEST_EXPENSIVE_FLOPS
    return not is_cheap


def flops_of(value: Value, operands: Sequence[Value], lanes: int) -> float:
    """The cost of any value but a load."""
    width = max(DTYPE_BYTES[x.dtype] for x in (value, *operands)) / ELEMENT_BYTES
    paid = max(lanes * width, _FEWEST_LANES_PAID_FOR)
    if value.form in (Form.REDUCE, Form.SCAN) and value.function in FUNCTIONS:
        value, operands = value._replace(form=Form.APPLY), [operands[0]] * 2
    if value.form is not Form.APPLY:
        return {Form.LITERAL: 0, Form.GIVEN: 0, Form.INDEX: 6}.get(value.form, 1) * paid
    each = element_flops(value.function, operands[-1].dtype)
    if not is_inlined(value.function, operands):
        return _FLOPS_TO_CALL_NUMPY + each * lanes
    last = operands[-1]
    if last.form is Form.LITERAL and gains_from_literal(value.function, last.dtype, last.number):
        is_short = value.function.endswith("shift") or last.number == 2
        return (1 if is_short else 10) * paid
    return each / width * paid
