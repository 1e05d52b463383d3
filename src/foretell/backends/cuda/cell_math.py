"""The operators' own cell expressions, as statements of CUDA C."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable

from foretell.ops.fusion_roles import Cell

# CUDA's pow may be two places off, which would show in whole powers such as 5^3.
_POWER = """\
__device__ __forceinline__ double power(double x, double y) {
  if (y == 2.0) return x * x;
  if (y == 1.0) return x;
  if (y == 0.5 && x >= 0.0) return sqrt(x);
  const double near = pow(x, y);
  const bool is_whole = y >= 0.0 && y == rint(y) && x == rint(x) && fabs(near) < 0x1p50;
  return is_whole ? rint(near) : near;
}"""

# CuPy always compiles with -ftz=true, under which a cast to float turns a subnormal into zero.
# That option leaves doubles and inline assembly alone.
_TO_FLOAT = """\
__device__ __forceinline__ double to_float(double x) {
  asm("{ .reg .f32 narrow; cvt.rn.f32.f64 narrow, %0; cvt.f64.f32 %0, narrow; }" : "+d"(x));
  return x;
}"""

# CUDA's logarithms test for zero by reading half of a double as a float. So under that option
# they give -Inf for the smallest negative numbers.
_LOGARITHM = """\
__device__ __forceinline__ double real_{0}(double x) {{
  return x < 0.0 ? __longlong_as_double(0x7ff8000000000000LL) : {0}(x);
}}"""

_OWN_FUNCTIONS = {
    "pow": ("power", _POWER),
    "float": ("to_float", _TO_FLOAT),
    **{x: (f"real_{x}", _LOGARITHM.format(x)) for x in ("log", "log2", "log10")},
}
"""The name and the source of each that stands in for CUDA's."""


def literal(number: float) -> str:
    """NVRTC has no names for NaN and the infinities."""
    if math.isfinite(number):
        return f"({float(number)!r})"
    (bits,) = struct.unpack("<q", struct.pack("<d", number))
    return f"__longlong_as_double({bits}LL)"


def _binary(symbol: str, kind: str, *, reflected: bool = False) -> Callable[..., Term]:
    def apply(self: Term, other: Term | float) -> Term:
        left, right = (other, self) if reflected else (self, other)
        return self.code.define(f"{_text(left)} {symbol} {_text(right)}", kind)

    return apply


class Term:
    """A C variable that holds one cell, or one truth value."""

    def __init__(self, code: Statements, name: str) -> None:
        self.code = code
        self.name = name

    __add__, __sub__, __mul__, __truediv__ = (_binary(x, "double") for x in "+-*/")
    __radd__, __rsub__, __rmul__, __rtruediv__ = (
        _binary(x, "double", reflected=True) for x in "+-*/"
    )
    __lt__, __le__, __gt__, __ge__ = (_binary(x, "bool") for x in ("<", "<=", ">", ">="))
    __eq__, __ne__ = _binary("==", "bool"), _binary("!=", "bool")  # type: ignore[assignment]
    __and__, __or__, __xor__ = (_binary(x, "bool") for x in "&|^")

    def __neg__(self) -> Term:
        return self.code.define(f"-{self.name}")

    def __invert__(self) -> Term:
        return self.code.define(f"!{self.name}", "bool")


def _text(value: Term | float) -> str:
    return value.name if isinstance(value, Term) else literal(value)


class Statements:
    """A run of definitions, and the CellMath that adds to it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.functions: set[str] = set()

    def define(self, expression: str, kind: str = "double") -> Term:
        name = f"t{len(self.lines)}"
        self.lines.append(f"const {kind} {name} = {expression};")
        return Term(self, name)

    def select(self, mask: Term, yes: Term | float, no: Term | float) -> Term:
        return self.define(f"{mask.name} ? {_text(yes)} : {_text(no)}")

    def call(self, function: str, *arguments: Term | float) -> Term:
        self.functions.add(function)
        name = _OWN_FUNCTIONS[function][0] if function in _OWN_FUNCTIONS else function
        return self.define(f"{name}({', '.join(map(_text, arguments))})")

    def function_sources(self) -> list[str]:
        return [source for x, (_, source) in _OWN_FUNCTIONS.items() if x in self.functions]

    def cell(self, role: Cell, *operands: str) -> str:
        return _text(role.expression(self, *[Term(self, x) for x in operands]))
