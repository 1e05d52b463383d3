"""Cellwise functions that NumPy has and DML lacks or defines otherwise, and checks on integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from foretell.errors import ScriptError, ShapeError
from foretell.ir.info import Info
from foretell.ops.fusion_roles import Cell, CellMath, Lanes
from foretell.ops.matrices.cellwise_family import cellwise, on_doubles
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, NUMERIC, TEXT, Parameter
from foretell.ops.partition import by_aligned_rows
from foretell.ops.values import Value, is_sparse
from foretell.ops.work import Work, no_work
from foretell.support.lazy import np, special

_EXACT_INTEGERS = 2**53
_FLOPS_IN_LIBM = 300


def _function(name: str, arrays: Callable[..., Any], cell: Cell | None, **details: Any) -> Operator:
    def on_numbers(*numbers: float) -> float:
        with np.errstate(all="ignore"):
            return float(arrays(*numbers))

    label = f"{'ub'[details.get('arity', 1) - 1]}({name})"
    forms = on_doubles(on_numbers)
    return cellwise(
        f"<{name}>", forms, arrays, cell, internal=True, shown_as=(label, name), **details
    )


def _from_c(name: str, in_numpy: str = "", *, flops: float = 30, arity: int = 1) -> Operator:
    ufunc = in_numpy or name
    cell = Cell(lambda m, *x: m.call(name, *x), _FLOPS_IN_LIBM if flops > 1 else 1)
    return _function(
        name, lambda *x: getattr(np, ufunc)(*x), cell, flops=flops, ufunc=ufunc, arity=arity
    )


UNSIGNED = _function("unsigned", lambda x: x + 0.0, Cell(lambda m, x: x + 0.0))
"""`x + 0`, which turns -0.0 into 0.0, and which no rewrite drops."""
RINT = _from_c("rint", flops=1)
TRUNC = _from_c("trunc", flops=1)
EXPM1 = _from_c("expm1")
LOG2 = _from_c("log2")
LOG10 = _from_c("log10")
EXP2 = _from_c("exp2")
CBRT = _from_c("cbrt")
ASINH = _from_c("asinh", "arcsinh")
ACOSH = _from_c("acosh", "arccosh")
ATANH = _from_c("atanh", "arctanh")
HYPOT = _from_c("hypot", arity=2)
ATAN2 = _function(
    "atan2",
    lambda y, x: np.arctan2(y + 0.0, x + 0.0),
    Cell(lambda m, y, x: m.call("atan2", y + 0.0, x + 0.0), _FLOPS_IN_LIBM),
    arity=2,
    flops=40,
)
ERF = _function(
    "erf", lambda x: special.erf(x), Cell(lambda m, x: m.call("erf", x), _FLOPS_IN_LIBM), flops=50
)
ERFC = _function(
    "erfc",
    lambda x: special.erfc(x),
    Cell(lambda m, x: m.call("erfc", x), _FLOPS_IN_LIBM),
    flops=50,
)


def _rounded_to(dtype: str, cell: Cell | None = None) -> Operator:
    return _function(dtype, lambda x: np.asarray(x).astype(dtype), cell, flops=2)


FLOAT32 = _rounded_to("float32", Cell(lambda m, x: m.call("float", x), 2))
FLOAT16 = _rounded_to("float16")


def _log1p_lanes(m: CellMath, x: Lanes) -> Lanes:
    """The logarithm of the rounded sum, scaled by what the rounding lost."""
    rounded = x + 1.0
    scaled = m.call("log", rounded) * (x / (rounded - 1.0))
    return m.select((rounded == 1.0) | (x == float("inf")), x, scaled)


LOG1P = _function("log1p", lambda x: np.log1p(x), Cell(_log1p_lanes, 56), flops=15, ufunc="log1p")


def _floored(m: CellMath, x: Lanes, y: Lanes) -> tuple[Lanes, Any]:
    """C's remainder, and whether it has the wrong sign."""
    rest = m.call("fmod", x, y)
    return rest, ((rest < 0.0) & (y > 0.0)) | ((rest > 0.0) & (y < 0.0))


def _modulo_lanes(m: CellMath, x: Lanes, y: Lanes) -> Lanes:
    rest, is_opposite = _floored(m, x, y)
    return m.select(is_opposite, rest + y, rest)


def _floor_divide_lanes(m: CellMath, x: Lanes, y: Lanes) -> Lanes:
    """From the remainder, as `floor(x / y)` would make 1 // 0.1 ten and not nine."""
    rest, is_opposite = _floored(m, x, y)
    nearly = (x - rest) / y - m.select(is_opposite, 1.0, 0.0)
    below = m.call("floor", nearly)
    return m.select(y == 0.0, x / y, m.select(nearly - below > 0.5, below + 1.0, below))


MODULO = _function("mod", lambda x, y: np.mod(x, y), Cell(_modulo_lanes, 18), arity=2, flops=70)
FLOOR_DIVIDE = _function(
    "floordiv",
    lambda x, y: np.floor_divide(x, y),
    Cell(_floor_divide_lanes, 40),
    arity=2,
    flops=80,
)


def _extremes(value: Value) -> tuple[float, float]:
    cells = value.data if is_sparse(value) else value
    return np.min(cells, initial=0), np.max(cells, initial=0)


def _require_exact(value: Value, function: str) -> None:
    least, most = _extremes(value)
    if not -_EXACT_INTEGERS < least <= most < _EXACT_INTEGERS:
        found = "NaN, which is no integer" if least != least else "integers beyond 2^53"
        raise ScriptError(
            f"{function} gives {found}; foretell computes in float64, so convert to float first"
        )


def _require_natural(value: Value) -> None:
    if _extremes(value)[0] < 0:
        raise ScriptError("integers to negative integer powers are not allowed")


def _unfolded(value: Info, *_: Info) -> Info:
    """If a constant came straight through, the check would never run."""
    return value._replace(value=None)


def _check(name: str, require: Callable[..., None], *others: Parameter) -> Operator:
    """It gives its first operand."""

    def kernel(value: Value, *operands: Value) -> Value:
        require(value, *operands)
        return value

    def cost(result: Info, *_: Info) -> Work:
        return Work(2 * result.stored_cells, 2 * result.bytes, allocates=False)

    return Operator(
        name=f"<{name}>",
        internal=True,
        parameters=(Parameter("x", NUMERIC), *others),
        rule=_unfolded,
        kernel=kernel,
        cost=cost,
        partition=by_aligned_rows,
        self_checking=True,
        shown_as=(f"u({name})", name.replace(" ", "")),
    )


_FUNCTION = Parameter("function", TEXT)
EXACT = _check("exact", _require_exact, _FUNCTION)
# The sum of the magnitudes shows whether a partial sum may have been rounded.
EXACT_SUM = _check(
    "exact sum",
    lambda _, magnitudes, function: _require_exact(magnitudes, function),
    Parameter("magnitudes", NUMERIC),
    _FUNCTION,
)
NATURAL = _check("natural", _require_natural)


def _provided(value: Value, holds: bool, message: str) -> Value:
    if not holds:
        raise ShapeError(message)
    return value


# For what NumPy requires of lengths that only the run knows.
PROVIDED = Operator(
    name="<provided>",
    internal=True,
    parameters=(Parameter("x"), Parameter("holds", FLAG), Parameter("message", TEXT)),
    rule=_unfolded,
    kernel=_provided,
    cost=no_work,
    partition=by_aligned_rows,
    shown_as=("u(provided)", "provided"),
)
