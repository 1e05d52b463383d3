"""One array in NumPy's format, as a `.npy` file or a member of a `.npz` holds it."""

from __future__ import annotations

import io
import math
from tokenize import TokenError
from typing import Any, NamedTuple

from foretell.io.matrices import require_room
from foretell.io.source import Source
from foretell.ir.info import (
    DTYPE_BYTES,
    ELEMENT_BYTES,
    MOST_DIMENSIONS,
    Info,
    Kind,
    array_info,
    matrix_info,
)
from foretell.ops.storage import dense
from foretell.ops.values import ArrayValue, Dense, Value
from foretell.support.lazy import np
from foretell.support.silencing import ignoring_warnings

_BYTES_PER_READ = 2**22
_LONGEST_HEADER = 2**16


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    is_column_major: bool
    dtype: Any


def array_header(source: Source, stream: Any, kinds: str = "biuf") -> ArrayHeader:
    """Reads and checks a header. `kinds` are the dtype kinds to accept for a matrix."""
    formats = np.lib.format
    try:
        is_first_version = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
        # NumPy would make room for a header of any stated length.
        length = stream.read(2 if is_first_version else 4)
        text = stream.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER))
        with ignoring_warnings():
            header = ArrayHeader(*read(io.BytesIO(length + text)))
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise source.error(f"the .npy header is damaged: {error!s:.120}") from None
    if min(header.shape, default=0) < 0 or any(type(x) is not int for x in header.shape):
        raise source.error(f"the .npy header is damaged: it has the shape {header.shape!s:.120}")
    if source.options.kind is Kind.ARRAY:
        return _checked_for_array(source, header)
    if header.dtype.kind not in kinds:
        raise source.error(f"expected an array of real numbers, found one of {header.dtype}")
    if len(header.shape) > 2:
        raise source.error(f"expected an array of up to two dimensions, found {header.shape}")
    return header


def _checked_for_array(source: Source, header: ArrayHeader) -> ArrayHeader:
    dtype, shape = header.dtype, header.shape
    if dtype.kind not in "biufc" or (dtype.name not in DTYPE_BYTES and not is_matrix(header)):
        raise source.error(f"expected an array of numbers, found one of {dtype!s:.120}")
    if len(shape) > MOST_DIMENSIONS or math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise source.error(f"the .npy header is damaged: it has the shape {shape!s:.120}")
    return header


def is_matrix(header: ArrayHeader) -> bool:
    """Whether lazy arrays read it as a matrix. A float longer than float64 is rounded."""
    is_double = header.dtype.kind == "f" and header.dtype.itemsize >= ELEMENT_BYTES
    return is_double and len(header.shape) <= 2


def matrix_shape(header: ArrayHeader) -> tuple[int, int]:
    """The length of the first axis, and the product of the others. A vector is a column."""
    rows, *others = header.shape or (1,)
    return rows, math.prod(others)


def value_info(source: Source, header: ArrayHeader) -> Info:
    if source.options.kind is not Kind.ARRAY:
        return matrix_info(*matrix_shape(header))
    if header.dtype.name not in DTYPE_BYTES:
        raise source.error(f"expected an array of numbers, found one of {header.dtype}")
    return array_info(header.shape, header.dtype.name, packed=not header.is_column_major)


def as_block(elements: Any, info: Info) -> Value:
    """A block of the value with that info, from its elements as the file stores them."""
    if info.lengths and info.is_array:
        return ArrayValue(np.require(elements, info.dtype, "A").reshape(-1, *info.lengths[1:]))
    with np.errstate(all="ignore"):
        return np.require(dense(elements), requirements="A").reshape(-1, info.max_cols)


def array_values(source: Source, stream: Any, header: ArrayHeader) -> Any:
    """The array that follows a header, in its own type."""
    rows, cols = matrix_shape(header)
    if source.options.kind is Kind.ARRAY:
        require_room(source, rows, cols, rows * cols * header.dtype.itemsize, row_bytes=0)
    else:
        element_bytes = max(header.dtype.itemsize, ELEMENT_BYTES)
        require_room(source, rows, cols, rows * max(cols, 1) * element_bytes)
        require_room(source, cols, rows, 0)
    values = np.empty(header.shape, header.dtype, order="F" if header.is_column_major else "C")
    room, filled = values.ravel(order="K").view(np.uint8).data, 0
    while count := stream.readinto(room[filled : filled + _BYTES_PER_READ]):
        filled += count
    check_length(source, header, filled + len(stream.read(1)))
    return values


def check_length(source: Source, header: ArrayHeader, found: int) -> None:
    rows, cols = matrix_shape(header)
    if found != (promised := rows * cols * header.dtype.itemsize):
        lengths = [f"{x:,}" for x in (header.shape if len(header.shape) > 2 else (rows, cols))]
        raise source.error(
            f"the header promises {' x '.join(lengths)} elements in {promised:,} bytes, "
            f"found {'more' if found > promised else f'{found:,}'}"
        )


def array_as_matrix(source: Source, stream: Any) -> Dense:
    header = array_header(source, stream)
    with np.errstate(all="ignore"):
        values = dense(array_values(source, stream, header))
    # Avoid a needless view, so that an operator may overwrite the result.
    return values if len(header.shape) == 2 else values.reshape(matrix_shape(header))
