"""Sorts, partitions and quantiles of each line along an axis. NaN comes last."""

from __future__ import annotations

import math
from typing import Any

from foretell.errors import ShapeError
from foretell.ir.info import Info, array_info
from foretell.ops.core.family import ARRAY, DTYPE, X, array_operator, axes_in, count_of, dims_of
from foretell.ops.core.sharing import axis_to_share, shared_if
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, TEXT, WHOLE, Parameter
from foretell.ops.roles import Role
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

POSITION_BYTES = 8
SHARES_OUT_OF_RANGE = "quantiles must be in the range [0, 1], and percentiles in [0, 100]"
_AXIS = Parameter("axis", WHOLE)
_STEPS_OF_A_SELECTION = 2
_STEPS_TO_START_A_LINE = 8


def sorting_steps(x: Info, length: float, *, is_stable: bool = False) -> float:
    """NumPy's default sort is vectorized for real numbers. Its stable sort is not, but uses a radix
    sort for narrow integers."""
    if is_stable and x.element_bytes <= 2 and x.dtype != "float16":
        return x.elements * x.element_bytes
    is_one_by_one = is_stable or x.dtype.startswith("complex") or x.element_bytes == 1
    return x.elements * math.log2(length + 2) * (1 if is_one_by_one else x.element_bytes / 32)


def _line_length(x: Info, axis: Info) -> int:
    return int(dims_of(x)[axis.value].high or 0)


def _across_lines(x: Info, axis: Info, *_: Info) -> int | None:
    return axis_to_share(x, axis.value)


def _ordering(name: str, option: Parameter, kernel: Any) -> Operator:
    gives_positions = name.startswith("arg")

    def rule(x: Info, axis: Info, _: Info) -> Info:
        dtype = "int64" if gives_positions else x.dtype
        return array_info(dims_of(x), dtype, packed=x.packed)

    def cost(result: Info, x: Info, axis: Info, given: Info) -> Work:
        """A strided line is copied to a buffer, and a stable sort needs a second buffer."""
        length, is_stable = _line_length(x, axis), given.value is True
        has_gaps = not x.packed or length * x.element_bytes < x.bytes
        line = length * (x.element_bytes + POSITION_BYTES * gives_positions)
        scratch = line * has_gaps + length * result.element_bytes * is_stable
        steps: float = x.elements * _STEPS_OF_A_SELECTION
        if name.endswith("sort"):
            steps = sorting_steps(x, length, is_stable=is_stable)
        steps *= 3 if gives_positions and not is_stable else 1
        steps += _STEPS_TO_START_A_LINE * x.elements / (length or 1)
        work = Work(steps, x.bytes + 3 * result.bytes, scratch, Pace.IRREGULAR)
        return shared_if(_across_lines(x, axis), work)

    parameters = X, _AXIS, option
    return array_operator(
        f"np.{name}",
        Role.ALONG_AXIS,
        parameters,
        rule,
        kernel,
        cost,
        fills_dense=True,
        shared_axis=_across_lines,
    )


def _sorting(name: str) -> Operator:
    def kernel(x: Any, axis: int, stable: bool) -> Any:
        return getattr(np, name)(x, axis, stable=stable)

    return _ordering(name, Parameter("stable", FLAG), kernel)


def _partitioning(name: str) -> Operator:
    def kernel(x: Any, axis: int, ranks: str) -> Any:
        return getattr(np, name)(x, np.array(axes_in(ranks), np.intp), axis)

    return _ordering(name, Parameter("ranks", TEXT), kernel)


SORT, ARGSORT = _sorting("sort"), _sorting("argsort")
PARTITION, ARGPARTITION = _partitioning("partition"), _partitioning("argpartition")


def _quantiles_rule(x: Info, axis: Info, shares: Info, _: Info, __: Info, dtype: Info) -> Info:
    dims = [*dims_of(x)]
    dims[axis.value] = count_of(dims_of(shares))
    return array_info(dims, dtype.value)


def require_shares(shares: Any) -> None:
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ShapeError(SHARES_OUT_OF_RANGE)


def _quantiles(x: Any, axis: int, shares: Any, method: Any, is_weak: bool, dtype: str) -> Any:
    require_shares(shares)
    shape = (*x.shape[:axis], shares.size, *x.shape[axis + 1 :])
    if not (x.size and shares.size):  # NumPy would warn
        return np.full(shape, np.nan if np.dtype(dtype).kind in "fc" else 0, dtype)
    if method == "median":  # unlike an interpolation, it is right next to infinities
        found = np.median(x, axis)
    else:
        found = np.quantile(x, shares.item() if is_weak else shares, axis, method=method)
    return np.moveaxis(found, 0, axis) if shares.ndim else np.expand_dims(found, axis)


def _quantiles_cost(result: Info, x: Info, axis: Info, shares: Info, *_: Info) -> Work:
    """NumPy partitions a copy, and then interpolates between two arrays of neighbours."""
    line = _line_length(x, axis) * x.element_bytes
    scratch = x.bytes + line * (line < x.bytes) + 5 * result.bytes + 12 * shares.elements * 8
    steps = x.elements * _STEPS_OF_A_SELECTION * math.log2(2 * shares.elements + 2)
    work = Work(steps, 4 * x.bytes + 6 * result.bytes, scratch, Pace.IRREGULAR)
    return shared_if(_across_lines(x, axis), work)


QUANTILES = array_operator(
    "np.quantile",
    Role.ALONG_AXIS,
    (
        X,
        _AXIS,
        Parameter("shares", ARRAY),
        Parameter("method", TEXT),
        Parameter("weak", FLAG),
        DTYPE,
    ),
    _quantiles_rule,
    _quantiles,
    _quantiles_cost,
    shared_axis=_across_lines,
)
"""The axis gets one element for each of `shares`, which are the probabilities. `weak` marks a
Python number, which widens no dtype. The method is one of NumPy's, or "median"."""
