"""One array in NumPy's format, as a `.npy` file or a member of a `.npz` holds it."""

from __future__ import annotations

import io
import warnings
from tokenize import TokenError
from typing import Any, NamedTuple

from foretell.io.matrices import require_room
from foretell.io.source import Source
from foretell.ir.info import CELL_BYTES
from foretell.ops.storage import dense
from foretell.ops.values import Dense
from foretell.support.lazy import np

_BYTES_PER_READ = 2**22
_LONGEST_HEADER = 2**16


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    is_column_major: bool
    dtype: Any


def array_header(source: Source, stream: Any, kinds: str = "biuf") -> ArrayHeader:
    """`kinds` are the NumPy kinds of type to accept."""
    formats = np.lib.format
    try:
        is_first_version = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
        # NumPy would make room for a header of any stated length.
        length = stream.read(2 if is_first_version else 4)
        text = stream.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER))
        with warnings.catch_warnings(action="ignore"):
            header = ArrayHeader(*read(io.BytesIO(length + text)))
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise source.fault(f"the .npy header is damaged: {error!s:.120}") from None
    if header.dtype.kind not in kinds:
        raise source.fault(f"expected an array of real numbers, found one of {header.dtype}")
    if len(header.shape) > 2 or min(header.shape, default=0) < 0:
        raise source.fault(f"expected an array of up to two dimensions, found {header.shape}")
    return header


def matrix_shape(header: ArrayHeader) -> tuple[int, int]:
    """A vector is a column."""
    rows, cols = (*header.shape, 1, 1)[:2]
    return int(rows), int(cols)


def array_values(source: Source, stream: Any, header: ArrayHeader) -> Any:
    """The array that follows a header, in its own type."""
    rows, cols = matrix_shape(header)
    require_room(source, rows, cols, rows * max(cols, 1) * max(header.dtype.itemsize, CELL_BYTES))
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
        raise source.fault(
            f"the header promises {rows:,} x {cols:,} cells in {promised:,} bytes, "
            f"found {'more' if found > promised else f'{found:,}'}"
        )


def array_as_matrix(source: Source, stream: Any) -> Dense:
    header = array_header(source, stream)
    with np.errstate(all="ignore"):
        values = dense(array_values(source, stream, header))
    # No needless view, so that an operator may write over it.
    return values if len(header.shape) == 2 else values.reshape(matrix_shape(header))
