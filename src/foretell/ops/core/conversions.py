"""Conversions between dtypes, and between arrays and DML's scalars and matrices."""

from __future__ import annotations

from typing import Any

from foretell.errors import ScriptError
from foretell.ir.info import (
    BOOLEAN,
    DOUBLE,
    EXACT_INTEGERS,
    INTEGER,
    Info,
    array_info,
    constant,
    matrix_info,
)
from foretell.ir.sizes import ONE
from foretell.ops.core.family import DTYPE, X, array_operator, dims_of, one_pass
from foretell.ops.number_text import INT64_RANGE
from foretell.ops.operator import Operator
from foretell.ops.parameters import NUMERIC, WHOLE, Parameter
from foretell.ops.roles import Role
from foretell.ops.storage import dense
from foretell.ops.values import ArrayValue, Value, is_scalar
from foretell.ops.work import Work, no_work
from foretell.support.lazy import np


def _cast(array: Any, dtype: str) -> Any:
    drops_imaginary = array.dtype.kind == "c" and np.dtype(dtype).kind not in "cb"
    return (array.real if drops_imaginary else array).astype(dtype)


CAST = array_operator(
    "np.astype",
    Role.CAST,
    (X, DTYPE),
    lambda x, dtype: array_info(dims_of(x), dtype.value, packed=x.packed),
    _cast,
    one_pass(),
    fills_dense=True,
)


def _array_rule(x: Info, rank: Info, dtype: Info) -> Info:
    sides = (x.rows, x.cols) if rank.value == 2 else (x.rows.times(x.cols),) * rank.value
    return array_info(sides, dtype.value, packed=True)


def _as_array(value: Value, rank: int, dtype: str) -> Any:
    if is_scalar(value):
        is_whole = type(value) is int and np.dtype(dtype).kind in "iu"
        return np.array(value, dtype) if is_whole else np.array(value).astype(dtype)
    elements = dense(value)
    # Always a view or a copy, so that the matrix is never mistaken for an array to overwrite.
    return elements.reshape(elements.shape if rank == 2 else -1).astype(dtype, copy=False)


def _conversion_cost(result: Info, x: Info, *_: Info) -> Work:
    array, other = (result, x) if result.is_array else (x, result)
    if array.dtype == "float64" and array.packed and not other.sparse:
        return no_work()
    densified = other.elements * 8.0 * (other.sparse and array.dtype != "float64")
    return Work(2 * result.elements, result.bytes + x.bytes, densified)


AS_ARRAY = array_operator(
    "<as array>",
    Role.CONVERSION,
    (Parameter("x", NUMERIC), Parameter("rank", WHOLE), DTYPE),
    _array_rule,
    _as_array,
    _conversion_cost,
)
"""A scalar becomes an array of rank 0, and a row or a column may become one of rank 1."""


def _as_matrix(value: ArrayValue) -> Value:
    array = value.array
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8 and array.size:
        largest = max(-int(array.min()), int(array.max()))
        if largest > EXACT_INTEGERS:
            raise ScriptError("this step computes in float64, which would round integers over 2^53")
    elements = np.require(array, np.float64, ["C", "A"])
    return elements.reshape(elements.shape if elements.ndim == 2 else (-1, 1))


def _matrix_rule(x: Info) -> Info:
    return matrix_info(None, None) if x.dims is None else matrix_info(*(*x.dims, ONE, ONE)[:2])


AS_MATRIX = Operator(
    name="<as matrix>",
    internal=True,
    role=Role.CONVERSION,
    parameters=(X,),
    rule=_matrix_rule,
    kernel=_as_matrix,
    cost=_conversion_cost,
    self_checking=True,
    shown_as=("asmatrix", "asmatrix"),
)
"""Takes a real array with up to two dimensions. A vector becomes a column."""


def _as_scalar(array: Any) -> Value:
    number = array.item()
    if type(number) is int and number not in INT64_RANGE:
        raise ScriptError(f"{number} does not fit in a signed 64-bit integer")
    return number


AS_SCALAR = array_operator(
    "<as scalar>",
    Role.CONVERSION,
    (X,),
    lambda x: {"f": DOUBLE, "b": BOOLEAN}.get(np.dtype(x.dtype).kind, INTEGER),
    _as_scalar,
    no_work,
)
"""Takes a real array with one element."""


def _length_rule(x: Info, axis: Info) -> Info:
    length = dims_of(x)[axis.value].exact
    return INTEGER if length is None else constant(length)


LENGTH = array_operator(
    "np.size",
    None,
    (X, Parameter("axis", WHOLE)),
    _length_rule,
    lambda x, axis: int(x.shape[axis]),
    no_work,
    ignores_elements=True,
    gives_length=True,
)


def _packed(array: Any) -> Any:
    is_most = array.base is None or getattr(array.base, "nbytes", 0) <= 2 * array.nbytes
    keeps = array.flags.c_contiguous and array.flags.writeable and is_most
    return array if keeps else array.copy()


def _packing_cost(result: Info, x: Info) -> Work:
    return no_work()._replace(rare_scratch=result.bytes) if x.packed else one_pass()(result, x)


PACKED = array_operator(
    "np.ascontiguousarray",
    Role.SAME,
    (X,),
    lambda x: x._replace(packed=True),
    _packed,
    _packing_cost,
)
"""Makes an array C-contiguous, and copies a view that keeps a far larger array alive."""
