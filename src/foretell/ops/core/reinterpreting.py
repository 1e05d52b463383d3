"""Views that read an array's memory in another way."""

from __future__ import annotations

from typing import Any

from foretell.errors import ShapeError
from foretell.ir.info import DTYPE_BYTES, Info, array_info
from foretell.ir.sizes import Size
from foretell.ops.core.family import DTYPE, X, array_operator, dims_of, one_pass
from foretell.ops.parameters import WHOLE, Parameter
from foretell.ops.partition import by_first_operand_if
from foretell.ops.roles import Role
from foretell.ops.work import Work, no_work
from foretell.support.lazy import np


def _windows_rule(x: Info, axis: Info, length: Info) -> Info:
    dims, lost = [*dims_of(x)], length.value - 1
    low, high = dims[axis.value]
    if lost < -1 or (high is not None and high <= lost):
        raise ShapeError(f"a window of {length.value} does not fit an axis of {dims[axis.value]}")
    dims[axis.value] = Size(max(low - lost, 1), None if high is None else high - lost)
    return array_info([*dims, length.value], x.dtype)


WINDOWS = array_operator(
    "np.windows",
    Role.REINTERPRET,
    (X, Parameter("axis", WHOLE), Parameter("length", WHOLE)),
    _windows_rule,
    lambda x, axis, length: np.lib.stride_tricks.sliding_window_view(x, length, axis),
    no_work,
    partition=by_first_operand_if(lambda _, axis, __: axis.value),
)
"""Sliding windows of that length along the axis, on a new last axis."""


def _view_as_rule(x: Info, dtype: Info) -> Info:
    dims, size = [*dims_of(x)], DTYPE_BYTES[dtype.value]
    if size != x.element_bytes:
        if not dims or (dims[-1].exact or 0) * x.element_bytes % size:
            raise ShapeError(
                f"the last axis does not hold a whole number of {dtype.value} elements"
            )
        low, high = dims[-1].times(Size.of(int(x.element_bytes)))
        dims[-1] = Size(low // size, high and high // size)
    return array_info(dims, dtype.value, packed=x.packed)


def _view_as(x: Any, dtype: str) -> Any:
    is_same_size = x.itemsize == DTYPE_BYTES[dtype]
    return np.require((x if is_same_size else np.ascontiguousarray(x)).view(dtype), None, "A")


def _keeps_rows(x: Info, dtype: Info) -> bool:
    return len(dims_of(x)) > 1 or x.element_bytes == DTYPE_BYTES[dtype.value]


def _view_as_cost(result: Info, x: Info, _: Info) -> Work:
    if result.element_bytes == x.element_bytes or x.packed:
        return no_work()._replace(rare_scratch=x.bytes * (result.element_bytes > x.element_bytes))
    return one_pass()(result, x)


VIEW_AS = array_operator(
    "np.view_as",
    Role.REINTERPRET,
    (X, DTYPE),
    _view_as_rule,
    _view_as,
    _view_as_cost,
    partition=by_first_operand_if(_keeps_rows),
)
"""Views the same bytes as another dtype. The last axis absorbs any difference in size."""
