"""The standard's elementwise functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from foretell.array_api._dispatch import Operand, lazily, of_ufunc
from foretell.frontends.arrays.array import Array


def _unary(ufunc: Any) -> Callable[[Array], Array]:
    def function(x: Array, /) -> Array:
        return of_ufunc(ufunc, x)

    function.__name__ = ufunc.__name__
    return function


def _binary(ufunc: Any) -> Callable[[Operand, Operand], Array]:
    def function(x1: Operand, x2: Operand, /) -> Array:
        return of_ufunc(ufunc, x1, x2)

    function.__name__ = ufunc.__name__
    return function


abs = _unary(np.absolute)
acos = _unary(np.arccos)
acosh = _unary(np.arccosh)
asin = _unary(np.arcsin)
asinh = _unary(np.arcsinh)
atan = _unary(np.arctan)
atanh = _unary(np.arctanh)
bitwise_invert = _unary(np.invert)
ceil = _unary(np.ceil)
conj = _unary(np.conjugate)
cos = _unary(np.cos)
cosh = _unary(np.cosh)
exp = _unary(np.exp)
expm1 = _unary(np.expm1)
floor = _unary(np.floor)
isfinite = _unary(np.isfinite)
isinf = _unary(np.isinf)
isnan = _unary(np.isnan)
log = _unary(np.log)
log10 = _unary(np.log10)
log1p = _unary(np.log1p)
log2 = _unary(np.log2)
logical_not = _unary(np.logical_not)
negative = _unary(np.negative)
positive = _unary(np.positive)
reciprocal = _unary(np.reciprocal)
sign = _unary(np.sign)
signbit = _unary(np.signbit)
sin = _unary(np.sin)
sinh = _unary(np.sinh)
sqrt = _unary(np.sqrt)
square = _unary(np.square)
tan = _unary(np.tan)
tanh = _unary(np.tanh)
trunc = _unary(np.trunc)

add = _binary(np.add)
atan2 = _binary(np.arctan2)
bitwise_and = _binary(np.bitwise_and)
bitwise_left_shift = _binary(np.left_shift)
bitwise_or = _binary(np.bitwise_or)
bitwise_right_shift = _binary(np.right_shift)
bitwise_xor = _binary(np.bitwise_xor)
copysign = _binary(np.copysign)
divide = _binary(np.divide)
equal = _binary(np.equal)
floor_divide = _binary(np.floor_divide)
greater = _binary(np.greater)
greater_equal = _binary(np.greater_equal)
hypot = _binary(np.hypot)
less = _binary(np.less)
less_equal = _binary(np.less_equal)
logaddexp = _binary(np.logaddexp)
logical_and = _binary(np.logical_and)
logical_or = _binary(np.logical_or)
logical_xor = _binary(np.logical_xor)
maximum = _binary(np.maximum)
minimum = _binary(np.minimum)
multiply = _binary(np.multiply)
nextafter = _binary(np.nextafter)
not_equal = _binary(np.not_equal)
pow = _binary(np.power)
remainder = _binary(np.remainder)
subtract = _binary(np.subtract)


def clip(x: Array, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    return lazily(np.clip, x, min, max).astype(x.dtype, copy=False)


def imag(x: Array, /) -> Array:
    return lazily(np.imag, x)


def real(x: Array, /) -> Array:
    return lazily(np.real, x)


def round(x: Array, /) -> Array:
    return lazily(np.round, x)


def where(condition: Array, x1: Operand, x2: Operand, /) -> Array:
    return lazily(np.where, condition, x1, x2)
