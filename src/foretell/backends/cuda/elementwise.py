"""NumPy's casts and elementwise functions, as expressions of CUDA C over `prelude.cuh`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.functions import kind_of
from foretell.kernels.loops.nest import UnfitError
from foretell.ops.core.elementwise import COMPARISON_SYMBOLS
from foretell.ops.core.family import REAL_OF

FAILED = "failed"
"""The flag that a kernel sets where NumPy would raise an error."""

_NAMED_AS_IN_C = (
    "fabs copysign signbit isnan isinf isfinite floor ceil rint trunc fmod fmin fmax hypot sqrt "
    "cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf erfc nextafter "
    "floor_divide power logaddexp logaddexp2 logit"
)
_NOT_THROUGH_FLOAT32 = ("nextafter",)

# In each expression, T is the type of the operands, and U an unsigned one that wraps around.
_REAL = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in COMPARISON_SYMBOLS.items()},
    "positive": "{0}",
    "conjugate": "{0}",
    "logical_and": "{0} && {1}",
    "logical_or": "{0} || {1}",
    "logical_xor": "!{0} != !{1}",
    "logical_not": "!{0}",
}
_WHOLE = {
    **_REAL,
    **dict.fromkeys(("floor", "ceil", "trunc"), "{0}"),
    **dict.fromkeys(("minimum", "fmin"), "{0} < {1} ? {0} : {1}"),
    **dict.fromkeys(("maximum", "fmax"), "{0} > {1} ? {0} : {1}"),
    **{x: f"whole_{x}({{0}}, {{1}})" for x in ("floor_divide", "remainder", "fmod", "power")},
    "add": "{U}({0}) + {U}({1})",
    "subtract": "{U}({0}) - {U}({1})",
    "multiply": "{U}({0}) * {U}({1})",
    "square": "{U}({0}) * {U}({0})",
    "negative": "-{U}({0})",
    "absolute": "magnitude({0})",
    "sign": "{0} > 0 ? 1 : -({0} != 0)",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "bitwise_count": "__popcll(magnitude({0}))",
    "invert": "~{0}",
    "left_shift": "uint64({1}) < 8 * sizeof({T}) ? {U}({0}) << {1} : 0",
    "right_shift": "uint64({1}) < 8 * sizeof({T}) ? {0} >> {1} : -({0} != 0 && !({0} > 0))",
    "gcd": "gcd({0}, {1})",
    "lcm": "lcm({0}, {1})",
    "isnan": "false",
    "isinf": "false",
    "isfinite": "true",
}
_FLOAT = {
    **_REAL,
    **{name: f"{name}({{all}})" for name in _NAMED_AS_IN_C.split()},
    **{f"arc{x}": f"a{x}({{all}})" for x in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("deg2rad", "radians"), f"{{0}} * {{T}}({math.pi / 180})"),
    **dict.fromkeys(("rad2deg", "degrees"), f"{{0}} * {{T}}({180 / math.pi})"),
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "square": "{0} * {0}",
    "reciprocal": "1 / {0}",
    "negative": "-{0}",
    "absolute": "fabs({0})",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : fabs({0})",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "remainder": "floored_remainder({0}, {1})",
    "float_power": "power({0}, {1})",
    "heaviside": "{0} == 0 ? {1} : {0} != {0} ? {0} : {T}({0} > 0)",
    "expit": "1 / (1 + exp(-{0}))",
    "erfinv": "erfinv({0}) + 0",
    "gammaln": "isinf({0}) ? {0} : lgamma({0})",
    "ndtr": "normcdf({0})",
    "xlogy": "{0} == 0 && {1} == {1} ? 0 : {0} * log({1})",
}
_COMPLEX = {
    "add": "{T}{{{0}.real + {1}.real, {0}.imag + {1}.imag}}",
    "subtract": "{T}{{{0}.real - {1}.real, {0}.imag - {1}.imag}}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "square": "{0} * {0}",
    "positive": "{0}",
    "negative": "{T}{{-{0}.real, -{0}.imag}}",
    "conjugate": "{T}{{{0}.real, -{0}.imag}}",
    "absolute": "hypot({0}.real, {0}.imag)",
    "real": "{0}.real",
    "imag": "{0}.imag",
    "exp": "complex_exp({0})",
    "equal": "{0}.real == {1}.real && {0}.imag == {1}.imag",
    "not_equal": "{0}.real != {1}.real || {0}.imag != {1}.imag",
    "isnan": "isnan({0}.real) || isnan({0}.imag)",
    "isinf": "isinf({0}.real) || isinf({0}.imag)",
    "isfinite": "isfinite({0}.real) && isfinite({0}.imag)",
}
_BY_KIND = {
    "b": _WHOLE | {"invert": "!{0}", "multiply": "{0} && {1}"},
    "i": _WHOLE | {"power": f"signed_power({{0}}, {{1}}, {FAILED})"},
    "u": _WHOLE,
    "f": _FLOAT,
    "c": _COMPLEX,
}


def applied(function: str, operands: Sequence[str], dtypes: Sequence[str], result: str) -> str:
    """C code for a function of the named variables. Raises UnfitError if there is none."""
    dtype = dtypes[-1]
    if function == "where":
        return "{} ? {} : {}".format(*operands)
    if function in COMPARISON_SYMBOLS and dtypes[0] != dtype:
        return f"order({', '.join(operands)}) {COMPARISON_SYMBOLS[function]} 0"
    if dtype == "float16" and function not in _NOT_THROUGH_FLOAT32:
        wide = "float32" if result == dtype else result
        operands = [cast(x, dtype, "float32") for x in operands]
        return cast(applied(function, operands, ["float32"] * len(dtypes), wide), wide, result)
    pattern = _BY_KIND[kind_of(dtype)].get(function)
    if pattern is None or dtype == "float16" or dtypes[0] != dtype:
        raise UnfitError
    unsigned = "uint64" if DTYPE_BYTES[dtype] == 8 else "uint32"
    return f"{result}({pattern.format(*operands, all=', '.join(operands), T=dtype, U=unsigned)})"


def cast(x: str, given: str, wanted: str) -> str:
    if given == wanted:
        return x
    if given == "float16":
        return cast(f"widened({x})", "float32", wanted)
    if wanted in REAL_OF:
        parts = (f"{x}.real", f"{x}.imag") if given in REAL_OF else (x, "0")
        real, imag = (cast(part, REAL_OF.get(given, given), REAL_OF[wanted]) for part in parts)
        return f"{wanted}{{{real}, {imag}}}"
    if given in REAL_OF and wanted == "bool":
        return f"({x}.real != 0 || {x}.imag != 0)"
    if given in REAL_OF:
        return cast(f"{x}.real", REAL_OF[given], wanted)
    if wanted == "float16":
        return f"narrowed({x if given == 'float64' else cast(x, given, 'float32')})"
    if kind_of(given) != "f" or kind_of(wanted) in "bf":
        return f"{wanted}({x})"
    if wanted == "uint64":
        return f"truncated_to_uint64({x})"
    return f"{wanted}(truncated<{'int64' if wanted in ('int64', 'uint32') else 'int32'}>({x}))"


def literal(number: float, dtype: str) -> str:
    if kind_of(dtype) in "biu":
        return f"{dtype}({int(number) % 2**64}ULL)"
    names = {"inf": "INFINITE", "-inf": "-INFINITE", "nan": "NOT_A_NUMBER"}
    return cast(names.get(text := repr(float(number)), text), "float64", dtype)
