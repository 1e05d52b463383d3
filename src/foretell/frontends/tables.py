"""Tables and columns of pandas and Arrow, as matrices and as frames."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from typing import Any

from foretell.errors import UnsupportedError
from foretell.ir.info import EXACT_INTEGERS
from foretell.support.lazy import np

_NOTES = "foretell"
"""The key in `DataFrame.attrs` for what a transform keeps beside the elements of its metadata."""


def _is_a(value: Any, module: str, *classes: str) -> bool:
    """`isinstance` without importing the module: if it is not loaded, it has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, x) for x in classes))


def is_pandas_table(value: Any) -> bool:
    return _is_a(value, "pandas", "DataFrame")


def is_arrow_table(value: Any) -> bool:
    return _is_a(value, "pyarrow", "Table", "RecordBatch")


def is_table(value: Any) -> bool:
    return is_pandas_table(value) or is_arrow_table(value)


def is_column(value: Any) -> bool:
    return _is_a(value, "pandas", "Series") or _is_a(value, "pyarrow", "Array", "ChunkedArray")


def is_tabular(value: Any) -> bool:
    return is_table(value) or is_column(value)


def prefers_arrow(inputs: Collection[Any]) -> bool:
    return any(map(is_arrow_table, inputs)) and not any(map(is_pandas_table, inputs))


def _columns(value: Any) -> Iterator[tuple[str, Any]]:
    if is_pandas_table(value):
        return ((str(label), column) for label, column in value.items())
    if is_arrow_table(value):
        return zip(value.schema.names, value.columns, strict=True)
    label = getattr(value, "name", None)
    return iter([("C1" if label is None else str(label), value)])


def _to_arrow(name: str, label: str, column: Any) -> Any:
    import pyarrow as pa

    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    try:
        return pa.array(column.sparse.to_dense() if hasattr(column, "sparse") else column)
    except (pa.ArrowException, OverflowError) as error:
        raise UnsupportedError(f'cannot convert the column "{label}" of {name}: {error}') from None


def _has_plain_numbers(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_numeric(arrow_type: Any) -> bool:
    from pyarrow import types

    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    return any(test(arrow_type) for test in tests)


def is_all_numeric(name: str, value: Any) -> bool:
    return all(
        _has_plain_numbers(column) or _is_numeric(_to_arrow(name, label, column).type)
        for label, column in _columns(value)
    )


def require_exact_integers(name: str, elements: Any) -> None:
    could_be_large = elements.dtype.kind in "iu" and elements.dtype.itemsize == 8 and elements.size
    if could_be_large and max(-int(elements.min()), int(elements.max())) > EXACT_INTEGERS:
        raise UnsupportedError(f"{name} holds integers beyond 2^53, which float64 would round")


def _numbers(name: str, label: str, column: Any) -> Any:
    """A column's values in its own dtype, or as float64 with NaN if some are missing."""
    place = f'the column "{label}" of {name}'
    if _has_plain_numbers(column):
        require_exact_integers(place, elements := np.asarray(column))
        return elements
    import pyarrow as pa

    arrow = _to_arrow(name, label, column)
    if not _is_numeric(arrow.type):
        found = getattr(column, "dtype", arrow.type)
        raise UnsupportedError(f"{place} holds {found}, not numbers; drop it or encode it")
    require_exact_integers(place, present := np.asarray(arrow.drop_null()))
    if arrow.null_count or present.dtype == object:
        return np.asarray(arrow.cast(pa.float64(), safe=False))
    return present


def to_elements(name: str, value: Any) -> Any:
    """A NumPy array of a table or a column. It shares their memory where pandas can."""
    columns = [_numbers(name, label, column) for label, column in _columns(value)]
    if is_column(value):
        return columns[0]
    if not columns:
        return np.empty((len(value), 0))
    is_uniform = is_pandas_table(value) and all(x == columns[0].dtype for x in value.dtypes)
    return value.to_numpy() if is_uniform else np.stack(columns, axis=1)


def to_frame(name: str, value: Any) -> Any:
    """The runtime's frame for a table or a column. A pandas index is left out."""
    import pyarrow as pa

    notes = getattr(value, "attrs", {}).get(_NOTES, {})
    fields, columns = [], []
    for at, (label, given) in enumerate(_columns(value)):
        column = _to_arrow(name, label, given)
        try:
            columns.append(column.cast(_held_as(column.type)))
        except pa.ArrowException as error:
            message = f'a frame cannot hold the column "{label}" of {name}: {error}'
            raise UnsupportedError(message) from None
        metadata = value.schema.field(at).metadata if is_arrow_table(value) else notes.get(label)
        fields.append(pa.field(label, columns[-1].type, metadata=metadata))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _held_as(arrow_type: Any) -> Any:
    from foretell.io.formats.parquet.types import frame_type

    # A category is held as its labels.
    return frame_type(arrow_type.value_type if hasattr(arrow_type, "index_type") else arrow_type)


def to_pandas(frame: Any) -> Any:
    """A frame as a DataFrame, or unchanged if pandas is not installed."""
    try:
        import pandas as pd
    except ImportError:
        return frame
    import pyarrow as pa

    # Otherwise a missing element would turn integers into floats, and booleans into objects.
    nullable = {pa.int32(): "Int32", pa.int64(): "Int64", pa.bool_(): "boolean"}
    table = frame.to_pandas()
    for at, column in enumerate(frame.columns):
        if column.null_count and column.type in nullable:
            table.isetitem(at, pd.array(column.to_pylist(), nullable[column.type]))
    if notes := {field.name: field.metadata for field in frame.schema if field.metadata}:
        table.attrs[_NOTES] = notes
    return table
