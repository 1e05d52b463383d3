"""NumPy's elementwise functions in any dtype on matrices, with checks that keep them exact."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

from foretell.errors import ScriptError, ShapeError
from foretell.ir.info import DTYPE_BYTES, EXACT_INTEGERS, Info
from foretell.ops.core.elementwise import FUNCTIONS, loop_of
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.matrices.elementwise_family import elementwise, on_doubles
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, NUMERIC, TEXT, Parameter
from foretell.ops.partition import by_aligned_rows
from foretell.ops.values import Value, is_sparse
from foretell.ops.work import Work, no_work
from foretell.support.lazy import np

CONVERSION = "astype"
_IN_C = {
    "rint": 1,
    "trunc": 1,
    "log1p": 50,
    **dict.fromkeys(("expm1", "log2", "log10", "exp2", "cbrt", "hypot", "erf", "erfc"), 300),
}
"""The functions that fused kernels can call for float64, with their flops."""
_NEVER_GROWING = frozenset(
    "positive conjugate absolute sign floor ceil trunc fmin fmax floor_divide remainder fmod gcd "  # noqa: SIM905
    "bitwise_and bitwise_or bitwise_xor right_shift".split()
)
"""Functions that map integers that are exact in float64 to other such integers."""
_REAL_DTYPES = [x for x in DTYPE_BYTES if not x.startswith("complex")]


def derived_name(function: str, *dtypes: str) -> str:
    """`dtypes` are the operand dtypes of NumPy's loop, or the source and target of a cast."""
    return f"<{' '.join((function, *dtypes))}>"


def derived(name: str) -> Operator | None:
    """The operator for a `derived_name`. It runs NumPy's own loop, on the stored elements only."""
    function, *dtypes = name[1:-1].split(" ")
    if not all(x in _REAL_DTYPES for x in dtypes):
        return None
    if function == CONVERSION and len(dtypes) == 2:
        return _on_elements(name, function, (dtypes[0],), dtypes[1])
    if function not in FUNCTIONS or len(dtypes) != FUNCTIONS[function].arity:
        return None
    try:
        *loop, result = loop_of(function, *dtypes)
    except ScriptError:
        return None
    return _on_elements(name, function, tuple(dtypes), result) if loop == dtypes else None


def derived_operators() -> Iterator[Operator]:
    names = [derived_name(CONVERSION, *x) for x in product(_REAL_DTYPES, repeat=2)]
    for name, function in FUNCTIONS.items():
        loops = [[x] * function.arity for x in _REAL_DTYPES]
        if name == "ldexp":
            loops = [[x, y] for x in _REAL_DTYPES for y in ("int32", "int64")]
        names += [derived_name(name, *x) for x in loops]
    return filter(None, map(derived, names))


def may_fail_on_elements(operator: Operator) -> bool:
    """Whether this is a derived operator that fails on some values, such as integers over 2^53."""
    function, *dtypes = operator.name[1:-1].split(" ")
    if not (dtypes and all(x in _REAL_DTYPES for x in dtypes)) or dtypes[-1][0] in "fb":
        return False
    if function == CONVERSION:
        return dtypes[0][0] == "f" or dtypes[1] == "uint64"
    is_wide = loop_of(function, *dtypes)[-1] in ("int64", "uint64")
    return function == "power" or (is_wide and function not in _NEVER_GROWING)


@cache
def _on_elements(name: str, function: str, dtypes: tuple[str, ...], wanted: str) -> Operator:
    def on_arrays(*operands: Any) -> Any:
        given = [np.asarray(x).astype(y, copy=False) for x, y in zip(operands, dtypes, strict=True)]
        if function == CONVERSION:
            _require_exact(given[0] if wanted[0] in "iu" else 0, function)
            result = given[0].astype(wanted)
        else:
            try:
                result = FUNCTIONS[function].ufunc(*given)
            except ValueError as error:
                raise ScriptError(str(error)) from None
        _require_exact(result if wanted in ("int64", "uint64") else 0, function)
        return np.asarray(result, np.float64)

    def on_numbers(*numbers: float) -> float:
        with np.errstate(all="ignore"):
            return float(on_arrays(*numbers))

    is_double = {*dtypes, wanted} == {"float64"} and function != CONVERSION
    is_fused = is_double and function in _IN_C
    return elementwise(
        name,
        on_doubles(on_numbers),
        on_arrays,
        Elementwise(lambda m, *x: m.call(function, *x), _IN_C[function]) if is_fused else None,
        arity=len(dtypes),
        flops=(FUNCTIONS[function].flops if function in FUNCTIONS else 0) + 4 * (not is_double),
        ufunc=function if is_double and not FUNCTIONS[function].is_special else None,
        internal=True,
        shown_as=(f"{'ub'[len(dtypes) - 1]}({function})", function),
        template=f"{function}({', '.join(f'{{{at}}}' for at in range(len(dtypes)))})",
    )


def _require_exact(value: Value, step: str) -> None:
    elements = value.data if is_sparse(value) else value
    least, most = float(np.min(elements, initial=0)), float(np.max(elements, initial=0))
    if not -EXACT_INTEGERS < least <= most < EXACT_INTEGERS:
        found = "NaN, which is not an integer" if least != least else "integers beyond 2^53"
        raise ScriptError(
            f"{step} gives {found}; sparse and federated arrays are computed in float64, "
            "so convert to float first"
        )


def _unfolded(value: Info, *_: Info) -> Info:
    """Hides a constant's value, as constant folding would otherwise remove the check."""
    return value._replace(value=None)


def _exact_sum(value: Value, magnitudes: Value, step: str) -> Value:
    _require_exact(magnitudes, step)
    return value


EXACT_SUM = Operator(
    name="<exact sum>",
    internal=True,
    parameters=(Parameter("x", NUMERIC), Parameter("magnitudes", NUMERIC), Parameter("step", TEXT)),
    rule=_unfolded,
    kernel=_exact_sum,
    cost=lambda result, *_: Work(2 * result.stored_elements, 2 * result.bytes, allocates=False),
    partition=by_aligned_rows,
    self_checking=True,
    shown_as=("u(exact sum)", "exactsum"),
)
"""Returns its first operand. Fails if the sum of magnitudes shows that it may have been rounded."""


def _provided(value: Value, holds: bool, message: str) -> Value:
    if not holds:
        raise ShapeError(message)
    return value


# Returns its first operand, or fails: for NumPy's checks on lengths known only at run time.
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
