"""Checks what the compiler inferred against the real value."""

from __future__ import annotations

from foretell.ir.info import ElementType, Info, Kind
from foretell.ir.sizes import Size
from foretell.ops.values import (
    ListValue,
    Value,
    describe,
    is_dense,
    is_matrix,
    is_sparse,
)
from foretell.support.lazy import np


def contradiction(info: Info, value: Value) -> str | None:
    """How a value breaks the rules for values, or a certain field of `info`; None if neither."""
    if isinstance(value, np.generic):
        return f"a NumPy scalar, {value!r}"
    if is_matrix(value) and (fault := _storage_fault(value)):
        return fault
    if info.kind is Kind.UNKNOWN:
        return None
    if info.is_matrix and is_matrix(value):
        return _matrix_fault(info, value)
    actual = describe(value)
    if actual.kind is not info.kind or (
        info.is_scalar and info.element_type not in (ElementType.UNKNOWN, actual.element_type)
    ):
        return f"{actual}, inferred to be {info}"
    if info.is_number and not actual.is_number:
        return f"{actual}, inferred to be a number"
    if info.value is not None and repr(info.value) != repr(value):
        return f"{value!r}, inferred to be {info.value!r}"
    if info.rows.differs(actual.rows) or info.cols.differs(actual.cols):
        return f"{actual}, inferred to be {info}"
    if info.dims is not None and not _fits(info, actual):
        return f"{actual}, inferred to be {'packed ' * info.packed}{info}"
    if info.items is not None:
        items = value.items if isinstance(value, ListValue) else value
        faults = (contradiction(*pair) for pair in zip(info.items, items, strict=True))
        return next(filter(None, faults), None)
    return None


def _fits(info: Info, actual: Info) -> bool:
    dims, found = info.dims or (), actual.dims or ()
    is_alike = (len(dims), info.dtype) == (
        len(found),
        actual.dtype,
    ) and actual.packed >= info.packed
    return is_alike and not any(map(Size.differs, dims, found))


def _matrix_fault(info: Info, matrix: Value) -> str | None:
    rows, cols = matrix.shape
    if not (info.rows.allows(rows) and info.cols.allows(cols)):
        return f"{describe(matrix)}, inferred to be {info}"
    nnz = int(matrix.nnz if is_sparse(matrix) else np.count_nonzero(matrix))
    return None if info.nnz.allows(nnz) else f"{nnz} non-zeros, inferred to be {info.nnz}"


def _storage_fault(matrix: Value) -> str | None:
    if matrix.ndim != 2 or matrix.dtype != np.float64:
        return f"a {matrix.ndim}-dimensional array of {matrix.dtype}"
    if is_dense(matrix):
        return None if matrix.flags.c_contiguous else "an array that is not C-contiguous"
    tidy = matrix.has_canonical_format and matrix.data.all()
    return None if tidy else "CSR with unsorted indices, duplicates or stored zeros"
