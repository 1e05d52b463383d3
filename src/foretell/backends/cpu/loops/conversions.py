"""Conversions between scalars, matrices and arrays, and between scalars and lengths of axes."""

from __future__ import annotations

from functools import reduce

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.arrays import Array, Axis, Shape, given, literal, viewed
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.elementwise import applied, cast
from foretell.backends.cpu.loops.linear import MOST
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.reductions import require_all, require_elements
from foretell.backends.cpu.loops.sweeps import (
    buffer,
    evaluated_if_0d,
    numbers_of,
    store,
    strides_with_no_gaps,
)
from foretell.backends.cpu.nests.vectors import Vector
from foretell.ir.info import DTYPE_BYTES, EXACT_INTEGERS
from foretell.kernels.loops.functions import kind_of
from foretell.support.lazy import np

_DTYPES = {Type.BOOLEAN: "bool", Type.INTEGER: "int64", Type.DOUBLE: "float64"}
_TYPES = {"b": Type.BOOLEAN, "i": Type.INTEGER, "u": Type.INTEGER, "f": Type.DOUBLE}
_LONGEST_AXIS = 2**31


def number_as_array(code: LoopCode, number: Number, dtype: str = "float64") -> Array:
    if number.type is Type.EITHER and dtype != "float64":
        raise UnsupportedError
    own = _DTYPES.get(number.type, "float64")
    if number.is_constant:
        array = literal(number.samples[0], own)
    else:
        array = given(Vector.of_scalar(code, own, number.register))
    if number.type is Type.INTEGER and kind_of(dtype) in "iu" and dtype != own:
        least, most = int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), 2**63 - 1)
        if not least <= code.least(number.register) <= code.most(number.register) <= most:
            _require_between(code, array, least, most)
    return cast(code, array, dtype)


def index_as_array(code: LoopCode, index: Index) -> Array:
    if isinstance(index, int):
        return literal(index, "int64")
    return given(Vector.of_scalar(code, "int64", index))


def as_number(code: LoopCode, array: Array) -> Number:
    """The only element of an array, as a scalar."""
    if (kind := _TYPES.get(kind_of(array.dtype))) is None:
        raise UnsupportedError
    element = reshaped(code, array, ())
    if array.dtype == "uint64":
        _require_between(code, element, 0, 2**63 - 1)
    register = numbers_of(code, cast(code, element, _DTYPES[kind])).parts[0].first()
    if kind is Type.INTEGER:
        code.between(register, int(np.iinfo(array.dtype).min), int(np.iinfo(array.dtype).max))
    return Number(kind, (register,), numbers.varying(code))


def only_element(code: LoopCode, matrix: Array) -> Number:
    """The only element of a matrix, as a scalar. A zero loses its sign."""
    return as_number(code, applied(code, "add", reshaped(code, matrix, ()), 0.0))


def as_matrix(code: LoopCode, array: Array) -> Array:
    require_elements(code, array.shape)
    if array.dtype in ("int64", "uint64"):
        _require_between(code, array, -EXACT_INTEGERS * (array.dtype == "int64"), EXACT_INTEGERS)
    return reshaped(code, cast(code, array, "float64"), (*array.shape, ONE, ONE)[:2])


def _require_between(code: LoopCode, array: Array, least: int, most: int) -> None:
    tests = applied(code, "greater_equal", array, least), applied(code, "less_equal", array, most)
    require_all(code, applied(code, "logical_and", *tests))


def reshaped(code: LoopCode, array: Array, shape: Shape) -> Array:
    long_axes = [at for at, extent in enumerate(array.shape) if extent != ONE]
    if all(extent == ONE for extent in shape):
        for at in long_axes:
            code.agreed(array.shape[at], ONE)
        return evaluated_if_0d(code, viewed(code, array, [Axis(ONE)] * len(shape)))
    if len(long_axes) == sum(extent != ONE for extent in shape):
        sources = iter(long_axes)
        axes = [Axis(x, () if x == ONE else (next(sources),)) for x in shape]
        if all(x.size == array.shape[at].size for x, along, _ in axes for at in along):
            return viewed(code, array, axes)
    counts = code.elements(*array.shape), code.elements(*shape)
    if max(count.most for count in counts) > MOST:
        raise UnsupportedError
    code.agreed(*counts)
    in_row_order = strides_with_no_gaps(code, array.dtype, array.shape)
    if not (array.is_in_memory and array.access.strides == in_row_order):
        store(code, copy := buffer(code, array.dtype, array.shape, has_no_gaps=True), array)
        array = copy
    access = array.access._replace(strides=strides_with_no_gaps(code, array.dtype, shape))
    return Array(array.element._replace(access=access), shape)


def count_of(code: LoopCode, *extents: Extent) -> Number:
    """The product of lengths, as a scalar."""
    size = reduce(code.multiply, [extent.size for extent in extents])
    if isinstance(size, int):
        return numbers.constant(size)
    most = reduce(lambda count, extent: count * extent.most, extents, 1)
    if all(extent.is_fixed or extent.pin for extent in extents):
        return Number(Type.INTEGER, (size,), (most, most))
    if not any(extent.pin for extent in extents):
        code.between(size, 0, most)
    return Number(Type.INTEGER, (size,), numbers.varying(code))


def extent_of(code: LoopCode, length: Number) -> Extent:
    """The extent of a new axis. It is the same in every iteration, or else gets a limit."""
    is_steady = length.is_constant or (code.may_guess and len({*length.samples}) == 1)
    if length.type is Type.INTEGER and not is_steady:
        size = length.register
        most = code.most(size)
        most = most if most < _LONGEST_AXIS else code.room // max(DTYPE_BYTES.values())
        code.require_below(size, most + 1)
        return Extent(size, most)
    if not 0 <= (steady := numbers.steady(code, length)) < _LONGEST_AXIS:
        raise UnsupportedError
    return Extent.of(steady)
