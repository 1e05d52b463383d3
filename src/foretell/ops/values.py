"""Values at run time.

A scalar is a Python bool, int, float or str, never a NumPy scalar. A matrix is float64: either a
C-contiguous 2-D array, or a `csr_array` with sorted indices and neither duplicates nor stored
zeros. A frame is a `pyarrow.Table`, and an array an `ArrayValue`. Kernels never write to their
operands, so a result may be an operand or a view of one.

A zero in a matrix has no sign, because CSR cannot keep one. Dense elements may hold -0.0, so
whatever could show it (division, printing, an element or aggregate taken as a scalar) first adds
0.0.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from foretell.ir.info import (
    DOUBLE,
    ELEMENT_BYTES,
    ELEMENT_TYPE_OF,
    NOTHING,
    ElementType,
    Info,
    Kind,
    array_info,
    constant,
    matrix_info,
    results_info,
)
from foretell.ir.sizes import Size
from foretell.support.lazy import np

if TYPE_CHECKING:
    from numpy.typing import NDArray

Value: TypeAlias = Any
Dense: TypeAlias = "NDArray[np.float64]"
Sparse: TypeAlias = Any
Matrix: TypeAlias = Any
"""Dense or Sparse."""

_MOST_ITEMS_TRACKED = 64
_DEEPEST_LIST_TRACKED = 4
_USUAL_ELEMENT_BYTES = 32


class ListValue:
    """A DML list. Either all entries have names or none has."""

    __slots__ = ("items", "names")

    def __init__(self, items: Sequence[Value], names: Sequence[str] | None = None) -> None:
        self.items = items
        self.names = names


class ArrayValue:
    """A NumPy array of any rank, dtype and strides. The wrapper distinguishes it from a matrix."""

    __slots__ = ("__weakref__", "array")

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> str:
        return _dtype_name(self.array.dtype)

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    def __getitem__(self, rows: slice) -> ArrayValue:
        """A view of a range of the first axis, as of a matrix's rows."""
        return ArrayValue(self.array[rows])

    def copy(self) -> ArrayValue:
        return ArrayValue(self.array.copy())


@cache
def _dtype_name(dtype: Any) -> str:
    """Cached, as NumPy builds the name on each access."""
    return str(dtype.name)


class Elsewhere:
    """A matrix, array or frame outside this process's memory. It is never passed to a kernel that
    reads elements."""

    info: Info
    shape: tuple[int, ...]
    backend: str
    """Where it is stored, as the value of a `Home`."""

    def bytes_to_collect(self) -> float:
        """The memory needed to fetch it, including any buffers on the way."""
        return self.info.bytes

    def collected(self) -> Matrix:
        raise NotImplementedError


class Mirrored(Elsewhere):
    """A value that is mirrored on the GPU. Either copy may be missing, but not both."""

    here: Value | None
    there: Any


def is_scalar(value: Value) -> bool:
    return type(value) in ELEMENT_TYPE_OF


def is_array(value: Value) -> bool:
    return type(value) is ArrayValue


def is_dense(value: Value) -> bool:
    return type(value) is np.ndarray


def is_sparse(value: Value) -> bool:
    # By name, so that asking does not import SciPy.
    return type(value).__name__ == "csr_array"


def is_finite(matrix: Matrix) -> bool:
    return bool(np.isfinite(matrix.data if is_sparse(matrix) else matrix).all())


def is_frame(value: Value) -> bool:
    return type(value).__name__ == "Table"


def is_elsewhere(value: Value) -> bool:
    return isinstance(value, Elsewhere)


def is_federated(value: Value) -> bool:
    return type(value).__name__ == "Federated"


def is_blocked(value: Value) -> bool:
    return type(value).__name__ == "Blocked"


def is_matrix(value: Value) -> bool:
    return not is_scalar(value) and (is_sparse(value) or is_dense(value))


def holds_elements(value: Value) -> bool:
    """Whether the value is a matrix, an array or a frame in this process."""
    return is_array(value) or is_frame(value) or is_matrix(value)


def frame_info(
    rows: Size | int | None,
    cols: Size | int | None,
    *,
    element_bytes: float = ELEMENT_BYTES,
    most_text: int | None = None,
) -> Info:
    sizes = Size.of(rows), Size.of(cols)
    return Info(
        Kind.FRAME, ElementType.UNKNOWN, *sizes, most_text=most_text, element_bytes=element_bytes
    )


def _element_bytes(frame: Value) -> float:
    """The mean bytes per element, rounded up so that similar frames share a plan."""
    elements = max(1, frame.num_rows * frame.num_columns)
    # The size of its buffers is far quicker to get, but too large for a slice of another frame.
    size = frame.get_total_buffer_size()
    if size > _USUAL_ELEMENT_BYTES * elements:
        size = frame.nbytes
    return float(max(ELEMENT_BYTES, -(-size // (4 * elements)) * 4))


def list_info(items: tuple[Info, ...]) -> Info:
    tracked = len(items) <= _MOST_ITEMS_TRACKED and _depth(items) < _DEEPEST_LIST_TRACKED
    return Info(Kind.LIST, rows=Size.of(len(items)), items=items if tracked else None)


def _depth(items: tuple[Info, ...] | None) -> int:
    return max((1 + _depth(item.items) for item in items or ()), default=0)


def describe(value: Value, depth: int = 0) -> Info:
    """The info of a real value, found without reading its elements."""
    if value is None:
        return NOTHING
    if is_scalar(value):
        # A size rule must see -0.0 too, to refuse it as an index.
        return (
            DOUBLE._replace(value=value) if type(value) is float and not value else constant(value)
        )
    if isinstance(value, ListValue):
        if len(value.items) > _MOST_ITEMS_TRACKED or depth >= _DEEPEST_LIST_TRACKED:
            return Info(Kind.LIST, rows=Size.of(len(value.items)))
        return list_info(tuple([describe(item, depth + 1) for item in value.items]))
    if isinstance(value, tuple):
        return results_info(*map(describe, value))
    if isinstance(value, Elsewhere):
        return value.info
    if type(value) is ArrayValue:
        return array_info(value.shape, value.dtype, packed=value.array.flags.c_contiguous)
    if is_frame(value):
        return frame_info(*value.shape, element_bytes=_element_bytes(value))
    return _matrix_info(value.shape, value.nnz if is_sparse(value) else None)


@lru_cache(maxsize=1024)
def _matrix_info(shape: tuple[int, int], entries: int | None) -> Info:
    """`entries` is None for a dense matrix."""
    rows, cols = map(int, shape)
    if entries is None:
        return matrix_info(rows, cols)
    return matrix_info(rows, cols, nnz=int(entries), sparse=True)


def lies_elsewhere(value: Value) -> bool:
    """Whether the value, or any entry of a list, is outside this process's memory."""
    return (
        any(map(lies_elsewhere, value.items)) if type(value) is ListValue else is_elsewhere(value)
    )


def lies_at_sites(value: Value) -> bool:
    return any(map(lies_at_sites, value.items)) if type(value) is ListValue else is_federated(value)


def collected(value: Value) -> Value:
    if type(value) is ListValue and lies_elsewhere(value):
        return ListValue(tuple(map(collected, value.items)), value.names)
    return value.collected() if is_elsewhere(value) else value
