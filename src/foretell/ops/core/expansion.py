"""Expands an operator on matrices into core operators, so that code generators need only those.

In the core, a matrix is a two-dimensional float64 array, and a number is one of rank 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from foretell.ops.core.elementwise import UFUNCS, WHERE
from foretell.ops.core.family import axes_text
from foretell.ops.core.products import MATMUL
from foretell.ops.core.reductions import REDUCE
from foretell.ops.core.shapes import TRANSPOSE
from foretell.ops.fusion_roles import Axis, Elementwise, FusionRole, Product, Reduce
from foretell.ops.operator import Operator

REDUCED_AXES = {Axis.ALL: (0, 1), Axis.ROWS: (1,), Axis.COLUMNS: (0,)}
_JOINS = {"+": "add", "pmin": "minimum", "pmax": "maximum"}
_IN_NUMPY = {
    "pow": "float_power",
    **{f"a{x}": f"arc{x}" for x in ("sin", "cos", "tan")},
}
"""NumPy's names for the C functions that it names differently."""


class CoreBuilder(Protocol):
    """Builds arrays from core operators, in whatever form the caller represents them."""

    def __call__(self, operator: Operator, *operands: Any) -> Any:
        """Applies a core operator to arrays of this builder and to plain attributes."""

    def number(self, value: float) -> Any:
        """A float64 with no dimensions."""

    def count(self, array: Any, axes: tuple[int, ...]) -> Any:
        """The product of the array's lengths along these axes, as such a number."""


def expanded(role: FusionRole, build: CoreBuilder, *operands: Any) -> Any:
    match role:
        case Elementwise():
            math = CoreMath(build)
            return math.array(role.expression(math, *[Elements(math, x) for x in operands]))
        case Reduce():
            (matrix,), axes = operands, REDUCED_AXES[role.axis]
            keeps_axes = role.axis is not Axis.ALL
            total = build(
                REDUCE, matrix, _JOINS[role.combine], axes_text(axes), "float64", keeps_axes
            )
            if role.averages:
                return build(UFUNCS["divide"], total, build.count(matrix, axes))
            return total
        case Product():
            pairs = zip(operands, role, strict=True)
            return build(
                MATMUL, *[build(TRANSPOSE, x, "1,0") if flips else x for x, flips in pairs]
            )


def _ufunc(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Elements, *others: Elements | float) -> Elements:
        operands = (*others, self) if reflected else (self, *others)
        return self.math.applied(UFUNCS[name], *operands)

    return method


class Elements:
    """An array that acts as Lanes or a Mask in the expression of an Elementwise."""

    def __init__(self, math: CoreMath, array: Any) -> None:
        self.math = math
        self.array = array

    __add__, __radd__ = _ufunc("add"), _ufunc("add", reflected=True)
    __sub__, __rsub__ = _ufunc("subtract"), _ufunc("subtract", reflected=True)
    __mul__, __rmul__ = _ufunc("multiply"), _ufunc("multiply", reflected=True)
    __truediv__, __rtruediv__ = _ufunc("divide"), _ufunc("divide", reflected=True)
    __neg__, __invert__ = _ufunc("negative"), _ufunc("logical_not")
    __and__, __or__, __xor__ = _ufunc("logical_and"), _ufunc("logical_or"), _ufunc("logical_xor")
    __lt__, __le__ = _ufunc("less"), _ufunc("less_equal")
    __gt__, __ge__ = _ufunc("greater"), _ufunc("greater_equal")
    __eq__, __ne__ = _ufunc("equal"), _ufunc("not_equal")
    __hash__ = None  # type: ignore[assignment]


class CoreMath:
    """The ElementMath that builds operators of the core."""

    def __init__(self, build: CoreBuilder) -> None:
        self._build = build

    def array(self, value: Elements | float) -> Any:
        return value.array if isinstance(value, Elements) else self._build.number(float(value))

    def applied(self, operator: Operator, *operands: Elements | float) -> Elements:
        return Elements(self, self._build(operator, *map(self.array, operands)))

    def select(self, mask: Elements, yes: Elements | float, no: Elements | float) -> Elements:
        return self.applied(WHERE, mask, yes, no)

    def call(self, function: str, *arguments: Elements | float) -> Elements:
        return self.applied(UFUNCS[_IN_NUMPY.get(function, function)], *arguments)
