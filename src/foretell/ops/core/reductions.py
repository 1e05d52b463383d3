"""Reductions and scans along any axes, by any elementwise function of two operands."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any

from foretell.errors import ShapeError
from foretell.ir.info import CACHE_LINE_BYTES, Dims, Info, array_info
from foretell.ir.sizes import ONE
from foretell.ops import scanning
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.ops.core.family import DTYPE, X, array_operator, axes_in, count_of, dims_of, one_pass
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, TEXT, WHOLE, Parameter
from foretell.ops.roles import Role
from foretell.ops.work import Work
from foretell.support.lazy import np

_FUNCTION = Parameter("function", TEXT)
_AXIS, _KEEPS_AXES = Parameter("axis", WHOLE), Parameter("keepdims", FLAG)
_STEPS_TO_START_A_LINE = 60
_STEPS_TO_START_A_LINE_OF_EXTREMES = 150
"""For minima and maxima of floats, NumPy first sets up vectors that check for NaN."""
_EXTREMES = ("minimum", "maximum", "fmin", "fmax")
_STEPS_OF_A_RUNNING_TOTAL = 3
_STEPS_OF_A_RUNNING_FLOAT = 14
"""Each step of a scan must wait for the previous one."""
_STEPS_ACROSS_LONG_LINES = 12
"""NumPy scans one line at a time, so each element is in a different cache line."""


def _reduced(dims: Dims, axes: Collection[int], keepdims: bool) -> Dims:
    return tuple(
        ONE if at in axes else x for at, x in enumerate(dims) if keepdims or at not in axes
    )


def _reduce_rule(x: Info, function: Info, axes: Info, dtype: Info, keepdims: Info) -> Info:
    dims, chosen = dims_of(x), axes_in(axes.value)
    if FUNCTIONS[function.value].ufunc.identity is None and any(
        dims[at].high == 0 for at in chosen
    ):
        name = function.value
        raise ShapeError(f"zero-size array to reduction operation {name} which has no identity")
    return array_info(_reduced(dims, chosen, keepdims.value), dtype.value, packed=x.packed)


def _reduce(x: Any, function: str, axes: str, dtype: str, keepdims: bool) -> Any:
    return FUNCTIONS[function].ufunc.reduce(x, axes_in(axes), dtype, keepdims=keepdims)


def _reduce_cost(result: Info, x: Info, function: Info, axes: Info, *_: Info) -> Work:
    work, dims = one_pass(FUNCTIONS[function.value].flops)(result, x), dims_of(x)
    is_whole = len(axes_in(axes.value)) == len(dims)
    lines = 0 if is_whole else x.elements / (dims[-1].high or 1)
    is_slow = function.value in _EXTREMES and x.dtype.startswith("float")
    start = _STEPS_TO_START_A_LINE_OF_EXTREMES if is_slow else _STEPS_TO_START_A_LINE
    return work._replace(flops=work.flops + lines * start)


REDUCE = array_operator(
    "np.reduce",
    Role.REDUCE,
    (X, _FUNCTION, Parameter("axes", TEXT), DTYPE, _KEEPS_AXES),
    _reduce_rule,
    _reduce,
    _reduce_cost,
)


def _scan_cost(result: Info, x: Info, function: Info, axis: Info, _: Info) -> Work:
    is_float, later = result.dtype[0] in "fc", dims_of(x)[axis.value + 1 :]
    is_across = (count_of(later).high or 0) * result.element_bytes >= CACHE_LINE_BYTES
    waiting = _STEPS_OF_A_RUNNING_FLOAT if is_float else _STEPS_OF_A_RUNNING_TOTAL
    each = max(FUNCTIONS[function.value].flops, waiting, _STEPS_ACROSS_LONG_LINES * is_across)
    if x.packed and result.dtype == x.dtype and (count_of(later).high or 0) >= scanning.WIDE:
        each = FUNCTIONS[function.value].flops + _STEPS_OF_A_RUNNING_TOTAL
    lines = x.elements / (dims_of(x)[axis.value].high or 1)
    steps = each * x.elements + lines * _STEPS_TO_START_A_LINE
    converted = result.bytes * (result.dtype != x.dtype)
    return Work(steps, x.bytes + result.bytes + 2 * converted, converted)


def _scan(x: Any, function: str, axis: int, dtype: str, *, in_place: bool = False) -> Any:
    ufunc = FUNCTIONS[function].ufunc
    if x.dtype != dtype:
        return ufunc.accumulate(x, axis, dtype)
    return scanning.accumulate(ufunc, x, axis, x if in_place else np.empty_like(x))


SCAN = array_operator(
    "np.accumulate",
    Role.SCAN,
    (X, _FUNCTION, _AXIS, DTYPE),
    lambda x, _, __, dtype: array_info(dims_of(x), dtype.value, packed=x.packed),
    _scan,
    _scan_cost,
    in_place=partial(_scan, in_place=True),
    fills_dense=True,
)


def _locating(name: str) -> Operator:
    def rule(x: Info, axis: Info, keepdims: Info) -> Info:
        if dims_of(x)[axis.value].high == 0:
            raise ShapeError(f"attempt to get {name} of an empty sequence")
        return array_info(_reduced(dims_of(x), [axis.value], keepdims.value), "int64", packed=True)

    def cost(result: Info, x: Info, axis: Info, _: Info) -> Work:
        """NumPy first copies the array if the axis is not last, or if the array is read-only."""
        copied = x.bytes * (not x.packed or axis.value < len(dims_of(x)) - 1)
        steps = x.elements * (5 if copied else 1) + result.elements * _STEPS_TO_START_A_LINE
        return Work(
            steps, x.bytes + result.bytes + 2 * copied, copied, rare_scratch=x.bytes - copied
        )

    return array_operator(
        f"np.{name}",
        Role.LOCATE,
        (X, _AXIS, _KEEPS_AXES),
        rule,
        lambda x, axis, keepdims: getattr(x, name)(axis, keepdims=keepdims),
        cost,
        function=name,
    )


ARGMAX, ARGMIN = _locating("argmax"), _locating("argmin")
