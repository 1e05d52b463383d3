"""Cumulative distribution functions and their inverses, of a number or of each element."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from foretell.errors import suggestion
from foretell.ir.info import DOUBLE, Info, matrix_info
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, NUMBER, NUMERIC, REQUIRED, TEXT, OperandError, Parameter
from foretell.ops.partition import by_first_operand
from foretell.ops.sparse.elements import apply_to_sparse
from foretell.ops.values import Value, is_scalar, is_sparse
from foretell.ops.work import Library, Work
from foretell.support.lazy import np, special


class _Distribution(NamedTuple):
    """Both functions take the target, whether the lower tail is meant, and the parameters.

    An upper tail has a formula of its own, because 1 - p would lose the small probabilities.
    """

    defaults: Mapping[str, Any]
    probability: Callable[..., Any]
    quantile: Callable[..., Any]
    flops: float
    """The cost of one probability."""
    from_zero: bool = True
    """Whether it has no negative values, so that in the lower tail both functions map 0 to 0."""


def _signed(x: Any, lower: bool) -> Any:
    return x if lower else -x


def _t_quantile(p: Any, lower: bool, df: float) -> Any:
    # What SciPy gives at the two ends depends on its version.
    x = np.where(p == 0, -math.inf, np.where(p == 1, math.inf, special.stdtrit(df, p)))
    return _signed(x, lower)


def _f_probability(x: Any, lower: bool, df1: float, df2: float) -> Any:
    tail = (special.fdtr if lower else special.fdtrc)(df1, df2, np.maximum(x, 0))
    return np.where(x == math.inf, float(lower), tail)


def _f_quantile(p: Any, lower: bool, df1: float, df2: float) -> Any:
    degrees = (df1, df2) if lower else (df2, df1)
    quantile = np.where(p == 0, 0.0, special.fdtri(*degrees, p))  # SciPy 1.15 gives NaN at 0
    return quantile if lower else 1 / quantile


def _chisq_probability(x: Any, lower: bool, df: float) -> Any:
    return (special.gammainc if lower else special.gammaincc)(df / 2, np.maximum(x, 0) / 2)


def _exp_probability(x: Any, lower: bool, rate: float) -> Any:
    exponent = -rate * np.maximum(x, 0)
    return -np.expm1(exponent) if lower else np.exp(exponent)


_DISTRIBUTIONS = {
    "normal": _Distribution(
        {"mean": 0.0, "sd": 1.0},
        lambda x, lower, mean, sd: special.ndtr(_signed((x - mean) / sd, lower)),
        lambda p, lower, mean, sd: mean + sd * _signed(special.ndtri(p), lower),
        flops=50,
        from_zero=False,
    ),
    "t": _Distribution(
        {"df": REQUIRED},
        lambda x, lower, df: special.stdtr(df, _signed(x, lower)),
        _t_quantile,
        flops=600,
        from_zero=False,
    ),
    "f": _Distribution(
        {"df1": REQUIRED, "df2": REQUIRED},
        _f_probability,
        _f_quantile,
        flops=600,
    ),
    "chisq": _Distribution(
        {"df": REQUIRED},
        _chisq_probability,
        lambda p, lower, df: (
            2 * (special.gammaincinv if lower else special.gammainccinv)(df / 2, p)
        ),
        flops=250,
    ),
    "exp": _Distribution(
        {"rate": 1.0},
        _exp_probability,
        lambda p, lower, rate: -(np.log1p(-p) if lower else np.log(p)) / rate,
        flops=30,
    ),
}
_ALL_PARAMETERS = tuple(dict.fromkeys(p for d in _DISTRIBUTIONS.values() for p in d.defaults))
_STEPS_TO_INVERT = 4


def _evaluate(
    distribution: _Distribution, inverse: bool, target: Value, given: Mapping[str, Value]
) -> Value:
    lower = given["lower.tail"]
    settings = [d if given[p] is None else given[p] for p, d in distribution.defaults.items()]

    def function(x: Any) -> Any:
        if not inverse:
            return distribution.probability(x, lower, *settings)
        return distribution.quantile(np.where((x < 0) | (x > 1), math.nan, x), lower, *settings)

    # Constants are folded while compiling, where nothing else has silenced NumPy's warnings.
    with np.errstate(all="ignore"):
        if is_scalar(target):
            return float(function(np.float64(target))) + 0.0
        return apply_to_sparse(function, [target]) if is_sparse(target) else function(target)


def _check_settings(owner: str, dist: str, names: Sequence[str], operands: Sequence[Info]) -> None:
    defaults = _DISTRIBUTIONS[dist].defaults
    for position, (name, operand) in enumerate(zip(names, operands, strict=True)):
        if name not in _ALL_PARAMETERS:
            continue
        if operand.is_absent:
            if defaults.get(name) is REQUIRED:
                raise OperandError(f'{owner} needs {name} for dist="{dist}"')
        elif name not in defaults:
            raise OperandError(f'{owner} takes {" and ".join(defaults)} for "{dist}", not {name}')
        elif name != "mean" and operand.value is not None and operand.value <= 0:
            raise OperandError(f"{owner} needs a positive {name}, but got {{{position}}}")


def _function(name: str, fixed: str | None = None, *, inverse: bool = False) -> Operator:
    """The operator for the distribution `fixed`, or else for the one that its `dist` names."""
    if fixed:
        middle = [Parameter(p, NUMBER, d) for p, d in _DISTRIBUTIONS[fixed].defaults.items()]
    else:
        middle = [Parameter("dist", TEXT), *[Parameter(p, NUMBER, None) for p in _ALL_PARAMETERS]]
    parameters = (Parameter("target", NUMERIC), *middle, Parameter("lower.tail", FLAG, True))
    names = [parameter.name for parameter in parameters]

    def chosen(operands: Sequence[Info]) -> str | None:
        dist: str | None = fixed or operands[1].value
        if dist is not None and dist.lower() not in _DISTRIBUTIONS:
            known, hint = ", ".join(_DISTRIBUTIONS), suggestion(dist, _DISTRIBUTIONS)
            raise OperandError(f"{name} needs one of {known} for dist, not {{1}}{hint}")
        return dist and dist.lower()

    def rule(*operands: Info) -> Info:
        target, dist = operands[0], chosen(operands)
        if dist:
            _check_settings(name, dist, names, operands)
        if not target.is_matrix:
            return DOUBLE if target.is_scalar else target
        if dist and _DISTRIBUTIONS[dist].from_zero and operands[-1].value:
            return matrix_info(
                target.rows, target.cols, density=target.density, sparse=target.sparse
            )
        return matrix_info(target.rows, target.cols)

    def kernel(*operands: Value) -> Value:
        distribution = _DISTRIBUTIONS[fixed or operands[1].lower()]
        return _evaluate(
            distribution, inverse, operands[0], dict(zip(names, operands, strict=True))
        )

    def cost(result: Info, *operands: Info) -> Work:
        target = operands[0]
        flops = _DISTRIBUTIONS[chosen(operands) or "f"].flops * (_STEPS_TO_INVERT if inverse else 1)
        scratch = 3 * target.bytes
        traffic, loads = target.bytes + result.bytes + 2 * scratch, (Library.SPECIAL_FUNCTIONS,)
        return Work(flops * target.stored_elements, traffic, scratch, loads=loads)

    opcode = "invcdf" if inverse else "cdf"
    return Operator(
        name=name,
        parameters=parameters,
        rule=rule,
        kernel=kernel,
        cost=cost,
        partition=by_first_operand(),
        shown_as=(opcode.upper(), opcode),
    )


CDF = _function("cdf")
PNORM = _function("pnorm", "normal")
PT = _function("pt", "t")
PF = _function("pf", "f")
PCHISQ = _function("pchisq", "chisq")
PEXP = _function("pexp", "exp")
ICDF = _function("icdf", inverse=True)
QNORM = _function("qnorm", "normal", inverse=True)
QT = _function("qt", "t", inverse=True)
QF = _function("qf", "f", inverse=True)
QCHISQ = _function("qchisq", "chisq", inverse=True)
QEXP = _function("qexp", "exp", inverse=True)
