"""From the user's values to terms, and from results back to NumPy's types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.implementations import implementation_of
from foretell.frontends.arrays.matrix_classes import is_matrix_class
from foretell.frontends.arrays.nodes import data, number, typed_as
from foretell.frontends.arrays.operands import require_up_to_date, watch_elements
from foretell.frontends.arrays.terms import (
    BOOL,
    FLOAT,
    INT,
    Affine,
    Term,
    unsupported,
)
from foretell.frontends.arrays.typed import of_input
from foretell.frontends.exchange import to_value, valid_sparse
from foretell.ir.info import DTYPE_BYTES, EXACT_INTEGERS
from foretell.ops.storage import dense
from foretell.ops.values import ArrayValue, Value, is_array, is_federated
from foretell.support.lazy import sp

PYTHON_NUMBERS = {bool: BOOL, int: INT, float: FLOAT}
MOST_COPIED_ELEMENTS = 2**17
_DTYPES = {(x.kind, x.itemsize): x for x in map(np.dtype, DTYPE_BYTES)}
_KIND_NAMES = {"U": "strings", "S": "strings", "M": "dates", "m": "times"}


def term_of(value: Any) -> Term:
    """The term for an operand. A small NumPy array is copied, so that the user may reuse it."""
    if type(value) is Term:
        return value
    if (held := getattr(value, "_foretell_term", None)) is not None:
        term: Term = held
        return term
    if type(value) in PYTHON_NUMBERS:
        return _number(value, PYTHON_NUMBERS[type(value)], weak=type(value) is not bool)
    if type(value) is complex:
        return _array_term(np.array(value))._replace(weak=True)
    if isinstance(value, list | tuple) and holds_lazy(value):
        return _stacked(value)
    require_up_to_date(value)
    return input_term(value, is_operand=True)


def operand_terms(operands: Sequence[Any]) -> list[Term]:
    """The operands as terms. As in NumPy, a huge Python integer is rounded beside floats."""
    for operand in operands:
        if type(operand) is int and abs(operand) > EXACT_INTEGERS:
            break
    else:
        return [*map(term_of, operands)]
    terms = [None if type(x) is int else term_of(x) for x in operands]
    has_floats = any(x and x.dtype.kind in "fc" for x in terms)
    pairs = zip(operands, terms, strict=True)
    return [term or term_of(float(x) if has_floats else x) for x, term in pairs]


def holds_lazy(value: Any) -> bool:
    if isinstance(value, list | tuple) and type(value) is not Term:
        return any(map(holds_lazy, value))
    return type(value) is Term or hasattr(value, "_foretell_term")


def _stacked(values: Any) -> Term:
    stacked: Term = implementation_of(np.stack)(values)
    return stacked


def input_term(given: Any, *, is_operand: bool = False) -> Term:
    """The term for an input. Unless it is an operand, it sees later changes to a sparse matrix, or
    to a contiguous float64 vector or matrix."""
    if is_federated(given):
        return Term(typed_as(data(given), 2, FLOAT), given.shape, sparse=given.info.sparse)
    array = as_numpy(given)
    if array.ndim == 0 and array.dtype.kind != "c":
        return _number(array.item(), array.dtype)
    if type(array) is np.ndarray:
        flags = array.flags
        is_followed = array.dtype == FLOAT and array.ndim <= 2 and flags.forc and flags.aligned
        term = _array_term(array, is_followed=is_followed and not is_operand)
    else:
        term = _sparse_term(array, is_operand)
    is_class = type(given) is not np.ndarray and is_matrix_class(given)
    return term._replace(is_matrix_class=True) if is_class else term


def _array_term(array: Any, *, is_followed: bool = False) -> Term:
    """The term for a dense array. Unless `is_followed`, it has the array's current values: a small
    array is copied, and a large one is watched for changes."""
    is_copied = not is_followed and (array.size <= MOST_COPIED_ELEMENTS or not array.flags.aligned)
    elements = array.copy("K") if is_copied else array
    is_flipped = is_stored_by_column(elements)
    leaf = data(ArrayValue(elements.T if is_flipped else elements.view()))
    if not (is_followed or is_copied or _is_read_only_file(array)):
        leaf.payload = watch_elements(array)
    term = of_input(leaf, array.shape, array.dtype, is_flipped=is_flipped)
    return term if array.flags.c_contiguous else term._replace(strides=layouts.of_input(array))


def _sparse_term(matrix: Any, is_operand: bool) -> Term:
    is_copied, is_flipped = (
        is_operand and matrix.size <= MOST_COPIED_ELEMENTS,
        matrix.format == "csc",
    )
    elements = matrix.copy() if is_copied else matrix
    value = to_value("the array", elements.T if is_flipped else elements)
    leaf = typed_as(data(value), matrix.ndim, matrix.dtype)
    if is_operand and not is_copied:
        leaf.payload = watch_elements(value)
    shape = tuple(map(int, matrix.shape))
    return of_input(leaf, shape, matrix.dtype, is_flipped=is_flipped).sparse_if(True)


def is_stored_by_column(array: Any) -> bool:
    """Whether a matrix is column-major or CSC. If so, a plan takes its transpose as the input."""
    if isinstance(array, np.ndarray):
        return array.ndim == 2 and array.flags.fnc
    return bool(array.format == "csc")


def _is_read_only_file(array: Any) -> bool:
    while type(array) is np.ndarray:
        array = array.base
    return getattr(array, "mode", None) == "r"


def as_numpy(value: Any) -> Any:
    """A NumPy array of numbers, or a SciPy array whose values float64 can hold."""
    if type(value) is np.ndarray and value.dtype is FLOAT:
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "filled"):
        raise unsupported("masked arrays", "fill the masked elements with .filled(np.nan)")
    if not hasattr(value, "tocsr"):
        array = _plain(value)
        return array.astype(require_numeric(array.dtype), copy=False)
    matrix = valid_sparse("the array", value)
    if matrix.ndim > 2:
        raise unsupported(f"sparse arrays of {matrix.ndim} dimensions")
    if require_numeric(matrix.dtype).kind == "c":
        raise unsupported("sparse arrays of complex numbers")
    if matrix.dtype.kind in "iu" and matrix.dtype.itemsize == INT.itemsize and matrix.nnz:
        elements = matrix.tocsr().data
        require_exact(max(-int(elements.min()), int(elements.max())))
    return matrix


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
    for element in array.flat:
        if isinstance(element, int):
            require_exact(element)
        elif not isinstance(element, float | np.number | np.bool_) and not (
            array.ndim and element is None
        ):
            raise unsupported(f"values of type {type(element).__name__} in an array")
    return array.astype(FLOAT)


def require_numeric(given: Any) -> np.dtype[Any]:
    """The dtype, in this machine's byte order."""
    dtype: np.dtype[Any] = np.dtype(given)
    if (native := _DTYPES.get((dtype.kind, dtype.itemsize))) is None:
        raise unsupported(_KIND_NAMES.get(dtype.kind, f"the dtype {dtype}"))
    return native


def require_exact(integer: int) -> None:
    if abs(integer) > EXACT_INTEGERS:
        raise unsupported(
            "integers beyond 2^53", "this step computes in float64, which would round them"
        )


def _number(value: float, dtype: np.dtype[Any], *, weak: bool = False) -> Term:
    if dtype.kind == "f":
        return Term(number(value), (), dtype, weak=weak)
    whole = int(value)
    limits, affine = (whole, whole), Affine(None, 0, whole)
    if abs(whole) > EXACT_INTEGERS:
        if (element := np.array(whole, None if weak else dtype)).dtype.kind == "O":
            raise unsupported("integers beyond 64 bits")
        return _array_term(element)._replace(weak=weak, limits=limits)
    return Term(number(value), (), dtype, weak=weak, limits=limits, affine=affine)


def to_numpy(value: Value, ndim: int, dtype: np.dtype[Any], sparse: bool) -> Any:
    """It may share the value's memory. A result that is sparse or federated comes as a matrix."""
    if sparse and dtype != np.float16:  # which SciPy lacks
        return _cast(sp.csr_array(value.array if is_array(value) else value), dtype)
    if is_array(value):
        return value.array if ndim else value.array[()]
    if ndim == 0:
        return dtype.type(value)
    array = dense(value)
    return _cast(array.reshape(-1) if ndim == 1 else array, dtype)


def _cast(array: Any, dtype: np.dtype[Any]) -> Any:
    if array.dtype == dtype:
        return array
    if dtype.kind != "f":
        return array.astype(dtype)
    with np.errstate(all="ignore"):  # the cast may overflow
        return array.astype(dtype)
