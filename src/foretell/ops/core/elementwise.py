"""NumPy's ufuncs. Each that takes two operands is also a reduction and a scan."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.ir.info import Info, array_info
from foretell.ops.core.family import ARRAY, X, Y, array_operator, broadcast, dims_of, one_pass
from foretell.ops.core.function_costs import function_work
from foretell.ops.operator import Operator
from foretell.ops.parameters import Parameter
from foretell.ops.roles import Role
from foretell.ops.work import Library, Work
from foretell.support.lazy import np, special


class Function(NamedTuple):
    """An elementwise function, by its name in NumPy or `scipy.special`."""

    name: str
    arity: int = 1
    flops: float = 1
    """The cost per element of NumPy's float64 loop, where an addition is 1."""
    is_special: bool = False
    """Whether it is in `scipy.special`."""

    @property
    def ufunc(self) -> Any:
        return getattr(special if self.is_special else np, self.name)


def _each(names: str, arity: int, flops: float, *, is_special: bool = False) -> list[Function]:
    return [Function(name, arity, flops, is_special) for name in names.split()]


COMPARISON_SYMBOLS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
"""The symbol in DML and C for each of NumPy's comparisons."""

FUNCTIONS = {
    function.name: function
    for function in (
        *_each("add subtract multiply minimum maximum fmin fmax copysign", 2, 1),
        *_each("less less_equal greater greater_equal equal not_equal", 2, 1),
        *_each("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor", 2, 1),
        *_each("left_shift right_shift divide heaviside", 2, 2),
        *_each("floor_divide remainder fmod gcd lcm", 2, 70),
        *_each("power float_power arctan2 hypot logaddexp logaddexp2 nextafter ldexp", 2, 50),
        *_each("negative positive absolute fabs square conjugate sign signbit", 1, 1),
        *_each("logical_not invert bitwise_count isnan isinf isfinite", 1, 1),
        *_each("floor ceil rint trunc reciprocal deg2rad radians rad2deg degrees", 1, 2),
        Function("sqrt", flops=4),
        *_each("exp exp2 expm1 log log2 log10 log1p spacing", 1, 15),
        *_each("sin cos", 1, 45),
        *_each("tan arcsin arccos arctan cbrt", 1, 30),
        *_each("sinh cosh tanh arcsinh arccosh arctanh", 1, 40),
        *_each("expit logit erf erfc erfinv gammaln ndtr", 1, 50, is_special=True),
        Function("xlogy", 2, 25, is_special=True),
    )
}


@cache
def loop_of(name: str, *dtypes: str) -> tuple[str, ...]:
    """The dtypes that NumPy converts the operands to, and then the result's."""
    try:
        found = FUNCTIONS[name].ufunc.resolve_dtypes((*map(np.dtype, dtypes), None))
    except TypeError as error:
        raise ScriptError(str(error)) from None
    return tuple(x.name for x in found)


def operand_dtypes(function: str, *dtypes: str) -> tuple[str, ...]:
    """The dtypes that an elementwise operator's function converts its operands to."""
    if function == WHERE.function:
        return "bool", *[np.result_type(*dtypes[1:]).name] * 2
    return loop_of(function, *dtypes)[:-1] if function in FUNCTIONS else dtypes


def _result(dtype: str, operands: tuple[Info, ...]) -> Info:
    dims = broadcast(*map(dims_of, operands))
    return array_info(dims, dtype, packed=all(x.packed for x in operands))


def _operator(function: Function) -> Operator:
    def rule(*operands: Info) -> Info:
        return _result(loop_of(function.name, *[x.dtype for x in operands])[-1], operands)

    def in_place(*arrays: Any) -> Any:
        first, dtypes = arrays[0], [x.dtype for x in arrays]
        fits = function.ufunc.resolve_dtypes((*dtypes, None))[-1] == first.dtype
        fits = fits and np.broadcast(*arrays).shape == first.shape
        return function.ufunc(*arrays, out=first if fits else None)

    def cost(result: Info, *operands: Info) -> Work:
        work = function_work(function.name, function.flops, result, operands)
        return work._replace(loads=(Library.SPECIAL_FUNCTIONS,) * function.is_special)

    return array_operator(
        f"np.{function.name}",
        Role.ELEMENTWISE,
        (X, Y)[: function.arity],
        rule,
        lambda *arrays: function.ufunc(*arrays),
        cost,
        in_place=in_place,
        function=function.name,
        fills_dense=True,
    )


UFUNCS = {name: _operator(function) for name, function in FUNCTIONS.items()}

WHERE = array_operator(
    "np.where",
    Role.ELEMENTWISE,
    (Parameter("condition", ARRAY), X, Y),
    lambda *operands: _result(np.result_type(*[x.dtype for x in operands[1:]]).name, operands),
    lambda condition, x, y: np.where(condition, x, y),
    lambda result, *operands: function_work("where", 1, result, operands),
    function="where",
    fills_dense=True,
)


def _part(name: str) -> Operator:
    """The operator for the real or the imaginary part of a complex array."""

    def rule(x: Info) -> Info:
        return array_info(dims_of(x), np.finfo(x.dtype).dtype.name, packed=x.packed)

    def kernel(x: Any) -> Any:
        return getattr(x, name).copy("K")

    return array_operator(
        f"np.{name}", Role.ELEMENTWISE, (X,), rule, kernel, one_pass(), function=name
    )


REAL, IMAGINARY = _part("real"), _part("imag")
