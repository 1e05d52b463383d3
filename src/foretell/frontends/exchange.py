"""Converts the inputs and outputs of a program from and to Python's types."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import product, starmap
from typing import Any

from foretell.errors import UsageError
from foretell.frontends.tables import to_pandas
from foretell.io.sparse_input import canonical_csr, check_sparse
from foretell.ir.info import Scalar
from foretell.ops.number_text import INT64_RANGE
from foretell.ops.values import (
    ArrayValue,
    ListValue,
    Value,
    is_array,
    is_dense,
    is_federated,
    is_frame,
    is_matrix,
    is_scalar,
    is_sparse,
)
from foretell.support.lazy import np


def to_scalar(name: str, value: Any) -> Scalar:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    elif hasattr(value, "__fspath__"):
        value = value.__fspath__()
    if not is_scalar(value):
        raise UsageError(
            f"{name} must be a number, a boolean or a string, not {type(value).__name__}"
        )
    if type(value) is int and value not in INT64_RANGE:
        raise UsageError(f"{name} does not fit in a 64-bit integer")
    scalar: Scalar = value
    return scalar


def to_value(name: str, value: Any) -> Value:
    """A scalar or a matrix in the form that kernels take, copied only where its layout requires."""
    if is_scalar(value) or getattr(value, "ndim", None) == 0:
        return to_scalar(name, value)
    sparse = hasattr(value, "tocsr")
    try:
        array = value if sparse else np.asarray(value)
    except ValueError as error:
        raise UsageError(f"{name} is not a matrix: {error}") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        found = f"{array.ndim} dimensions of {array.dtype}"
        raise UsageError(f"{name} must have one or two dimensions of real numbers, not {found}")
    if sparse:
        valid_sparse(name, array)
    array = array.reshape(-1, 1) if array.ndim == 1 else array
    if sparse:
        return canonical_csr(array)
    # A view, so that the caller's array is never taken for one that may be overwritten.
    elements = np.asarray(array, np.float64, "C")
    return elements.view() if elements.flags.aligned else elements.copy()


def valid_sparse(name: str, matrix: Any) -> Any:
    """Returns the matrix, after checking that it is safe to pass to SciPy or to a kernel."""
    try:
        check_sparse(matrix)
    except ValueError as error:
        raise UsageError(f"{name} is not a valid sparse matrix: {error}") from None
    return matrix


def to_python(
    outputs: Mapping[str, Value], inputs: Iterable[Value], *, keep_arrow: bool = False
) -> dict[str, Any]:
    """The outputs as Python values. Frames become pandas DataFrames, unless `keep_arrow`."""
    plain = unshared(outputs.values(), _leaves(inputs))
    return dict(zip(outputs, plain if keep_arrow else _with_pandas(plain), strict=True))


def _leaves(values: Iterable[Value]) -> Iterator[Value]:
    for value in values:
        yield from _leaves(value.items) if isinstance(value, ListValue) else [value]


def _with_pandas(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_pandas(x) for name, x in value.items()}
    if isinstance(value, list):
        return [*map(_with_pandas, value)]
    return to_pandas(value) if is_frame(value) else value


def unshared(outputs: Iterable[Value], inputs: Iterable[Value]) -> list[Any]:
    """The outputs, sharing no memory with the inputs or with each other.

    A federated output is collected if its sites allow that, and otherwise stays there.
    """
    outputs = list(outputs)
    if all(map(is_scalar, outputs)):
        return outputs
    handed_out = [buffer for value in inputs for buffer in _buffers(value)]
    return [_apart_from(handed_out, value) for value in outputs]


def _apart_from(handed_out: list[Any], value: Value) -> Any:
    if isinstance(value, ListValue):
        items = [_apart_from(handed_out, item) for item in value.items]
        return dict(zip(value.names, items, strict=True)) if value.names else items
    if not (is_matrix(value) or is_array(value)):
        return value.collected() if is_federated(value) and value.spread.is_public else value
    buffers = _buffers(value)
    is_read_only = is_array(value) and not value.array.flags.writeable
    if is_read_only or any(starmap(np.may_share_memory, product(buffers, handed_out))):
        return ArrayValue(value.array.copy("K")) if is_array(value) else value.copy()
    handed_out += buffers
    return value


def _buffers(value: Value) -> list[Any]:
    if is_sparse(value):
        return [value.data, value.indices]
    return [value.array] if is_array(value) else [value] if is_dense(value) else []
