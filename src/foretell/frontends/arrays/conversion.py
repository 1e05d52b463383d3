"""From the user's values to terms, and from results back to NumPy's types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.implementations import implementation_of
from foretell.frontends.arrays.matrix_classes import is_matrix_class
from foretell.frontends.arrays.nodes import data, number, transposed
from foretell.frontends.arrays.operands import require_up_to_date, watch_cells
from foretell.frontends.arrays.terms import (
    BOOL,
    EXACT_INTEGERS,
    FLOAT,
    INT,
    PACKED,
    Line,
    Term,
    require_dimensions,
    unsupported,
)
from foretell.frontends.exchange import to_value, valid_sparse
from foretell.ops.storage import dense
from foretell.ops.values import Value, is_federated
from foretell.support.lazy import sp

PYTHON_NUMBERS = {bool: BOOL, int: INT, float: FLOAT}
MOST_COPIED_CELLS = 2**17
_KIND_NAMES = {"c": "complex numbers", "U": "strings", "S": "strings", "M": "dates", "m": "times"}


def term_of(value: Any) -> Term:
    """An operand. A small NumPy array is copied, so that the user may go on to reuse it."""
    if type(value) is Term:
        return value
    if (held := getattr(value, "_foretell_term", None)) is not None:
        term: Term = held
        return term
    if type(value) in PYTHON_NUMBERS:
        return _number(value, PYTHON_NUMBERS[type(value)], weak=type(value) is not bool)
    if isinstance(value, list | tuple) and _holds_lazy(value):
        return _stacked(value)
    require_up_to_date(value)
    return input_term(value, is_operand=True)


def beside_floats(operands: Sequence[Any]) -> list[Term]:
    """NumPy rounds a Python integer that meets floats, so it may be of any size."""
    for operand in operands:
        if type(operand) is int and abs(operand) > EXACT_INTEGERS:
            break
    else:
        return [*map(term_of, operands)]
    terms = [None if type(x) is int else term_of(x) for x in operands]
    has_floats = any(x and x.dtype.kind == "f" for x in terms)
    pairs = zip(operands, terms, strict=True)
    return [term or term_of(float(x) if has_floats else x) for x, term in pairs]


def _holds_lazy(value: Any) -> bool:
    if isinstance(value, list | tuple) and type(value) is not Term:
        return any(map(_holds_lazy, value))
    return type(value) is Term or hasattr(value, "_foretell_term")


def _stacked(values: Any) -> Term:
    stacked: Term = implementation_of(np.stack)(values)
    return stacked


def input_term(given: Any, *, is_operand: bool = False) -> Term:
    """It shares the memory of float64 in row or column order, except a small operand's."""
    if not is_operand and _is_a_value(given):
        return Term(data(given.view()), given.shape)
    if is_federated(given):
        return Term(data(given), given.shape, sparse=given.info.sparse)
    array = as_numpy(given)
    if array.ndim == 0:
        return _number(array.item(), array.dtype)
    is_dense = type(array) is np.ndarray
    strides = layouts.of_input(array) if is_dense else PACKED
    is_copied = is_operand and array.size <= MOST_COPIED_CELLS
    value, is_flipped = stored(array.copy() if is_copied else array)
    leaf = data(value)
    if is_operand and not is_copied:
        leaf.payload = watch_cells(value)
    return Term(
        transposed(leaf) if is_flipped else leaf,
        array.shape if is_dense else tuple(map(int, array.shape)),
        array.dtype,
        sparse=not is_dense and array.ndim == 2,
        strides=strides,
        is_matrix_class=type(given) is not np.ndarray and is_matrix_class(given),
    )


def _is_a_value(given: Any) -> bool:
    """It is just as the runtime keeps a matrix."""
    if type(given) is not np.ndarray or given.dtype is not FLOAT or given.ndim != 2:
        return False
    flags = given.flags
    return flags.c_contiguous and flags.aligned


def stored(array: Any) -> tuple[Value, bool]:
    """The runtime's value for an array, and whether that is its transpose."""
    if isinstance(array, np.ndarray):
        is_flipped = array.dtype == FLOAT and np.isfortran(array)
    else:
        is_flipped = array.format == "csc"
    return to_value("the array", array.T if is_flipped else array), is_flipped


def as_numpy(value: Any) -> Any:
    """A NumPy or SciPy array whose values float64 can hold."""
    if type(value) is np.ndarray and value.dtype is FLOAT and value.ndim <= 2:
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "filled"):
        raise unsupported("masked arrays", "fill the masked cells with .filled(np.nan)")
    array = valid_sparse("the array", value) if hasattr(value, "tocsr") else _plain(value)
    require_dimensions(array.ndim)
    require_real(array.dtype)
    cells = array if isinstance(array, np.ndarray) else array.tocsr().data
    if array.dtype.kind in "iu" and array.dtype.itemsize == INT.itemsize and cells.size:
        require_exact(max(-int(cells.min()), int(cells.max())))
    return array


def _plain(value: Any) -> Any:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise unsupported("ragged arrays", str(error)) from None
    if array.dtype.kind != "O":
        return array
    # Tables with columns of several types, and with missing values, come as objects.
    if hasattr(value, "isna"):
        array = np.where(np.asarray(value.isna()), np.nan, array)
    for cell in array.flat:
        if isinstance(cell, int):
            require_exact(cell)
        elif not isinstance(cell, float | np.number | np.bool_) and not (
            array.ndim and cell is None
        ):
            raise unsupported(f"values of type {type(cell).__name__} in an array")
    return array.astype(FLOAT)


def require_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf" or dtype.itemsize > FLOAT.itemsize:
        raise unsupported(_KIND_NAMES.get(dtype.kind, f"the dtype {dtype}"))


def require_exact(integer: int) -> None:
    if abs(integer) > EXACT_INTEGERS:
        raise unsupported("integers beyond 2^53", "it computes in float64, which would round them")


def _number(value: float, dtype: np.dtype[Any], *, weak: bool = False) -> Term:
    if dtype.kind == "f":
        return Term(number(value), (), dtype, weak=weak)
    require_exact(whole := int(value))
    limits, line = (whole, whole), Line(None, 0, whole)
    return Term(number(value), (), dtype, weak=weak, limits=limits, line=line)


def to_numpy(value: Value, ndim: int, dtype: np.dtype[Any], sparse: bool) -> Any:
    """It may share the value's memory."""
    if ndim == 0:
        return dtype.type(value) if dtype == FLOAT else _cast(np.array(value), dtype)[()]
    if sparse:
        return _cast(sp.csr_array(value), dtype)
    array = dense(value)
    return _cast(array.reshape(-1) if ndim == 1 else array, dtype)


def _cast(array: Any, dtype: np.dtype[Any]) -> Any:
    if array.dtype == dtype:
        return array
    if dtype.kind != "f":
        return array.astype(dtype)
    with np.errstate(all="ignore"):  # it may overflow
        return array.astype(dtype)
