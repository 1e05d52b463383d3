"""The operators of `ops/core/`, by role. Updates depend on their block, and are in `updates`."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from foretell.backends.cpu.loops import (
    algebra,
    conversions,
    indexing,
    numbers,
    ordering,
    reductions,
)
from foretell.backends.cpu.loops.arrays import (
    Array,
    literal,
    pinned,
    positions,
    transposed,
    window,
)
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.elementwise import applied, broadcast, cast
from foretell.backends.cpu.loops.numbers import Number
from foretell.backends.cpu.loops.sweeps import buffer, evaluated_if_0d, scanned, store
from foretell.kernels.loops.functions import can_scan, kind_of
from foretell.ops.core.conversions import AS_ARRAY, AS_MATRIX, AS_SCALAR, LENGTH
from foretell.ops.core.elementwise import operand_dtypes
from foretell.ops.core.family import axes_in
from foretell.ops.operator import Operator
from foretell.ops.roles import Role

Value = Number | Array


class Builder:
    """The CoreBuilder for native code. An attribute may be a plain value or a constant Number."""

    def __init__(self, code: LoopCode) -> None:
        self.code = code

    def __call__(self, operator: Operator, *operands: Any) -> Any:
        code = self.code
        given = [numbers.constant(x) if type(x) in numbers.TYPE_OF else x for x in operands]
        given = [pinned(code, x) if isinstance(x, Array) else x for x in given]
        if operator.name in BY_NAME:
            result = BY_NAME[operator.name](code, *given)
        elif operator.role in BY_FUNCTION:
            result = BY_FUNCTION[operator.role](code, operator.function, *given)
        elif operator.role in BY_ROLE:
            result = BY_ROLE[operator.role](code, *given)
        else:
            raise UnsupportedError
        if isinstance(result, Number):
            return result
        return evaluated_if_0d(code, result)._replace(is_matrix=operator is AS_MATRIX)

    def number(self, value: float) -> Array:
        return literal(value, "float64")

    def count(self, array: Array, axes: tuple[int, ...]) -> Array:
        count = conversions.count_of(self.code, *[array.shape[at] for at in axes])
        return conversions.number_as_array(self.code, count)


def _constant(number: Number) -> int:
    if not number.is_constant:
        raise UnsupportedError
    return int(number.samples[0])


def _elementwise(code: LoopCode, function: str, *operands: Array) -> Array:
    if function == "power":
        dtype = operand_dtypes(function, *[x.dtype for x in operands])[-1]
        if kind_of(dtype) == "i":  # NumPy raises for a negative exponent
            reductions.require_all(code, applied(code, "greater_equal", operands[1], 0))
    return applied(code, function, *operands)


def _reduce(code: LoopCode, x: Array, function: str, axes: str, dtype: str, keep: Number) -> Array:
    converted, keeps_axes = cast(code, x, dtype), bool(_constant(keep))
    return reductions.reduced(code, converted, function, axes_in(axes), keeps_axes=keeps_axes)


def _locate(code: LoopCode, function: str, x: Array, axis: Number, keep: Number) -> Array:
    return reductions.located(code, x, function, _constant(axis), keeps_axis=bool(_constant(keep)))


def _scan(code: LoopCode, x: Array, function: str, axis: Number, dtype: str) -> Array:
    if not can_scan(function, dtype):
        raise UnsupportedError
    return scanned(code, function, cast(code, x, dtype), _constant(axis))


def _shape(code: LoopCode, lengths: tuple[Number | None, ...]) -> tuple[Extent, ...]:
    return tuple([conversions.extent_of(code, x) for x in lengths if x is not None])


def _concatenate(code: LoopCode, along: Number, *parts: Array) -> Array:
    axis = _constant(along)
    if len({(len(x.shape), x.dtype) for x in parts}) > 1:
        raise UnsupportedError

    def joined(a: Extent, b: Extent) -> Extent:
        return Extent(code.add(a.size, b.size), a.most + b.most)

    sides = enumerate(zip(*[x.shape for x in parts], strict=True))
    shape = tuple([reduce(joined if at == axis else code.agreed, x) for at, x in sides])
    result, done = buffer(code, parts[0].dtype, shape), Extent.of(0)
    for part in parts:
        ranges = [(done.size, x) if at == axis else None for at, x in enumerate(part.shape)]
        store(code, window(code, result, *ranges), part)
        done = joined(done, part.shape[axis])
    return result


def _as_array(code: LoopCode, value: Value, rank: Number, dtype: str) -> Array:
    if isinstance(value, Number):
        return conversions.number_as_array(code, value, dtype)
    if _constant(rank) < 2:
        rows, cols = value.shape
        count = cols if rows == ONE else rows if cols == ONE else Extent.of(value.most)
        value = conversions.reshaped(code, value, (count,))
    return cast(code, value, dtype)


def _quantile(code: LoopCode, x: Array, axis: Number, _: Array, method: str, *rest: Any) -> Array:
    if method != "median":
        raise UnsupportedError
    return ordering.median(code, x, _constant(axis), rest[-1])


BY_FUNCTION: dict[Role | None, Callable[..., Array]] = {
    Role.ELEMENTWISE: _elementwise,
    Role.LOCATE: _locate,
}
BY_ROLE: dict[Role | None, Callable[..., Array]] = {
    Role.CAST: cast,
    Role.REDUCE: _reduce,
    Role.SCAN: _scan,
    Role.MATMUL: algebra.product,
    Role.TRANSPOSE: lambda code, x, axes: transposed(code, x, axes_in(axes)),
    Role.RESHAPE: lambda code, x, *lengths: conversions.reshaped(code, x, _shape(code, lengths)),
    Role.BROADCAST: lambda code, x, *lengths: broadcast(code, x, _shape(code, lengths)),
    Role.VIEW: indexing.selected,
    Role.GATHER: indexing.selected,
    Role.CONCATENATE: _concatenate,
    Role.POSITIONS: lambda code, length: positions(_shape(code, (length,)), 0),
    Role.SAME: lambda code, x, *_: x,
}
BY_NAME: dict[str, Callable[..., Value]] = {
    AS_ARRAY.name: _as_array,
    AS_MATRIX.name: conversions.as_matrix,
    AS_SCALAR.name: conversions.as_number,
    LENGTH.name: lambda code, x, axis: conversions.count_of(code, x.shape[_constant(axis)]),
    **dict.fromkeys(("np.linalg.solve", "np.linalg.inv"), algebra.solve),
    "np.linalg.det": algebra.determinant,
    "np.sort": lambda code, x, axis, _: ordering.sort(code, x, _constant(axis)),
    "np.quantile": _quantile,
}
