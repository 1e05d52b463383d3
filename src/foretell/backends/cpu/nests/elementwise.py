"""NumPy's casts and elementwise functions, on vectors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from foretell.backends.cpu import exp_log, power, trigonometry
from foretell.backends.cpu.nests import float32_math
from foretell.backends.cpu.nests.numpy_loops import NumpyLoops
from foretell.backends.cpu.nests.vectors import PART_OF, ComplexVector, Numbers, Vector, chosen
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.functions import kind_of

_SAFE_EXPONENT = {"float32": 60, "float64": 500}
"""The square of a number within 2 to plus or minus this is a normal number."""
_EXP_IS_FINITE_AT = {"float32": 88.0, "float64": 709.0}


def cast(x: Numbers, dtype: str) -> Numbers:
    if isinstance(x, ComplexVector) and dtype == "bool":
        return _real_cast(x.real, dtype).select(True, _real_cast(x.imag, dtype))
    if dtype not in PART_OF:
        return _real_cast(x.parts[0], dtype)
    real = _real_cast(x.parts[0], PART_OF[dtype])
    return ComplexVector(
        real, _real_cast(x.imag, real.dtype) if isinstance(x, ComplexVector) else real.like(0)
    )


def _real_cast(x: Vector, dtype: str) -> Vector:
    bits, kind = 8 * DTYPE_BYTES[dtype], kind_of(dtype)
    if dtype in (x.dtype, "bool"):
        return x if dtype == x.dtype else x.differs(0)
    if kind == "f":
        among_floats = "fpext" if bits > x.bits else "fptrunc"
        return x.converted({"f": among_floats, "i": "sitofp"}.get(x.kind, "uitofp"), dtype)
    if x.kind == "f":
        return _truncated(x, dtype)
    if bits <= x.bits:
        return x.converted("trunc" if bits < x.bits else "bitcast", dtype)
    return x.converted("sext" if x.kind == "i" else "zext", dtype)


def _truncated(x: Vector, dtype: str) -> Vector:
    """Casts floats to integers. Out of range is undefined in NumPy; this matches it on x86."""
    if dtype == "uint64":
        small = _truncated(x, "int64").viewed(dtype)
        large = (x < 2.0**64).select(x.converted("fptoui", dtype), 0)
        return (x >= 2.0**63).select(large, small)
    bits = 64 if dtype in ("int64", "uint32") else 32
    whole = x.converted("fptosi", f"int{bits}")
    return _real_cast((abs(x) < 2.0 ** (bits - 1)).select(whole, -(2 ** (bits - 1))), dtype)


def _extreme(beats: Callable[[Any, Any], Any], *, keeps_nan: bool) -> Callable[..., Any]:
    def extreme(x: Vector, y: Vector) -> Any:
        better = beats(x, y).select(x, y)
        return (x if keeps_nan else y).is_nan().select(x, better) if x.kind == "f" else better

    return extreme


def _sign(x: Vector) -> Any:
    return (x > 0).select(1, (x < 0).select(-1, abs(x)))


def _shift(x: Vector, by: Vector, *, is_left: bool) -> Any:
    """A count that is negative or too large shifts every bit out."""
    shifted = x << by if is_left else x >> by
    beyond = x >> (x.bits - 1) if x.kind == "i" and not is_left else x.like(0)
    return (by.viewed(f"uint{by.bits}") < x.bits).select(shifted, beyond)


def _divided(x: Vector, y: Vector, *, floors: bool) -> tuple[Any, Any]:
    """The quotient and the remainder. A divisor of 0 gives zeros, and one of -1 may wrap around."""
    if y.known is not None and y.known > 0:
        quotient = x / y
        rest = x - quotient * y
    else:
        is_zero = y.equals(0)
        negates = y.equals(-1) if x.kind == "i" else is_zero
        quotient = is_zero.select(0, negates.select(-x, x / (is_zero | negates).select(1, y)))
        rest = is_zero.select(0, x - quotient * y)
    if not floors or x.kind == "u":
        return quotient, rest
    is_above = rest.differs(0) & ((rest ^ y) < 0)
    return is_above.select(quotient - 1, quotient), is_above.select(rest + y, rest)


def _fmod(x: Vector, y: Vector) -> Any:
    return x.through(power.fmod, y) if x.kind == "f" else _divided(x, y, floors=False)[1]


def _power(x: Vector, y: Vector) -> Any:
    """`x ** y` for a constant exponent that is an integer, or half of a small one."""
    exponent = y.known
    assert exponent is not None
    if exponent == 0.5:
        return x.intrinsic("sqrt")
    if exponent % 1:
        x = x.equals(-math.inf).select(math.inf, x + 0.0)
        root = x.intrinsic("sqrt")
        return x * root if exponent > 0 else (1.0 if exponent == -0.5 else 1.0 / x) / root
    base, result = 1.0 / x if exponent < 0 else x, None
    for bit in f"{int(abs(exponent)):b}" if exponent else "":
        result = (
            base if result is None else result * result * base if bit == "1" else result * result
        )
    return x.like(1) if result is None else result


def _by_dtype(narrow: Callable[[Vector], Vector], wide: Any) -> Callable[[Vector], Vector]:
    return lambda x: narrow(x) if x.dtype == "float32" else x.through(wide)


def _of_doubles(function: Any) -> Callable[..., Vector]:
    return lambda x, *others: x.through(function, *others)


def _logical(join: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda x, y: join(_real_cast(x, "bool"), _real_cast(y, "bool"))


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda x, *others: x.intrinsic(name, *others)


_exp = _by_dtype(float32_math.exp, exp_log.exp)
_sin, _cos = (
    _by_dtype(float32_math.sin, trigonometry.sin),
    _by_dtype(float32_math.cos, trigonometry.cos),
)

REAL: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: x | y if x.dtype == "bool" else x + y,
    "subtract": operator.sub,
    "multiply": lambda x, y: x & y if x.dtype == "bool" else x * y,
    "divide": operator.truediv,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "negative": operator.neg,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "absolute": abs,
    "sign": _sign,
    "equal": Vector.equals,
    "not_equal": Vector.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": lambda x: x.equals(0),
    "minimum": _extreme(operator.lt, keeps_nan=True),
    "maximum": _extreme(operator.gt, keeps_nan=True),
    "fmin": _extreme(operator.lt, keeps_nan=False),
    "fmax": _extreme(operator.gt, keeps_nan=False),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda x, y: _shift(x, y, is_left=True),
    "right_shift": lambda x, y: _shift(x, y, is_left=False),
    "floor_divide": lambda x, y: _divided(x, y, floors=True)[0],
    "remainder": lambda x, y: _divided(x, y, floors=True)[1],
    "fmod": _fmod,
    "power": _power,
    "float_power": _of_doubles(power.power),
    "signbit": lambda x: x.viewed(f"int{x.bits}") < 0,
    "isnan": Vector.is_nan,
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    **{x: _intrinsic(x) for x in ("fabs", "copysign", "floor", "ceil", "rint", "trunc", "sqrt")},
    "exp": _exp,
    "expit": lambda x: 1.0 / (1.0 + _exp(-x)),
    "log": _by_dtype(float32_math.log, exp_log.log),
    "tanh": _by_dtype(float32_math.tanh, trigonometry.tanh),
    "erf": float32_math.erf,
    "sin": _sin,
    "cos": _cos,
    "log1p": _of_doubles(exp_log.log1p),
    "arctan": _of_doubles(trigonometry.atan),
    "sinh": _of_doubles(trigonometry.sinh),
    "cosh": _of_doubles(trigonometry.cosh),
}


def _product(x: ComplexVector, y: ComplexVector) -> ComplexVector:
    real = x.real.multiply_add(y.real, -(x.imag * y.imag))
    return ComplexVector(real, x.real.multiply_add(y.imag, x.imag * y.real))


_COMPLEX: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: ComplexVector(x.real + y.real, x.imag + y.imag),
    "subtract": lambda x, y: ComplexVector(x.real - y.real, x.imag - y.imag),
    "multiply": _product,
    "square": lambda x: _product(x, x),
    "power": lambda x, _: _product(x, x),
    "negative": lambda x: ComplexVector(-x.real, -x.imag),
    "positive": lambda x: x,
    "conjugate": lambda x: ComplexVector(x.real, -x.imag),
    "equal": lambda x, y: x.real.equals(y.real) & x.imag.equals(y.imag),
    "not_equal": lambda x, y: x.real.differs(y.real) | x.imag.differs(y.imag),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
}


def _size(x: ComplexVector) -> tuple[Vector, Numbers]:
    squared = x.real.multiply_add(x.real, x.imag * x.imag)
    limit = 4.0 ** _SAFE_EXPONENT[squared.dtype]
    is_zero = x.real.equals(0) & x.imag.equals(0)
    return is_zero | ((squared > 1 / limit) & (squared < limit)), squared.intrinsic("sqrt")


def _quotient(x: ComplexVector, y: ComplexVector) -> tuple[Vector, Numbers]:
    """Complex division by Smith's method, as in NumPy."""
    is_flat = abs(y.real) >= abs(y.imag)
    large, small = is_flat.select(y.real, y.imag), is_flat.select(y.imag, y.real)
    ratio = small / large
    scale = 1.0 / (large + small * ratio)
    by_real, by_imag = x.real * ratio, x.imag * ratio
    real = is_flat.select(x.real + by_imag, by_real + x.imag)
    imag = is_flat.select(x.imag - by_real, by_imag - x.real)
    return large.differs(0), ComplexVector(real * scale, imag * scale)


def _exponential(x: ComplexVector) -> tuple[Vector, Numbers]:
    valid = (x.real < _EXP_IS_FINITE_AT[x.real.dtype]) & _is_reducible(x.imag)
    size = _exp(x.real)
    return valid, ComplexVector(size * _cos(x.imag), size * _sin(x.imag))


def _is_reducible(angle: Vector) -> Any:
    return abs(angle) < (float32_math.LARGEST_ANGLE if angle.dtype == "float32" else math.inf)


_COMPLEX_WITH_FALLBACK: dict[str, Callable[..., tuple[Vector, Numbers]]] = {
    "absolute": _size,
    "divide": _quotient,
    "exp": _exponential,
}
"""Functions of complex numbers. Each also gives the lanes in which its result is valid."""


def inlined(function: str, operands: Sequence[Numbers], loops: NumpyLoops) -> Numbers:
    """Vector code for one of the functions that `kernels.loops.functions` lists."""
    first = operands[0]
    if function == "where":
        return chosen(first.parts[0], *operands[1:])
    if isinstance(first, ComplexVector) and function in _COMPLEX_WITH_FALLBACK:
        return loops.unless(*_COMPLEX_WITH_FALLBACK[function](*operands), function, *operands)
    result: Numbers = (_COMPLEX if isinstance(first, ComplexVector) else REAL)[function](*operands)
    if function in ("sin", "cos") and first.dtype == "float32":
        return loops.unless(_is_reducible(first.parts[0]), result, function, first)
    return result
