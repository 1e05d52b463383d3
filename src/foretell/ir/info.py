"""What is known about a value before it exists."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from enum import Enum
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from foretell.ir.sizes import ONE, UNKNOWN_SIZE, Size

if TYPE_CHECKING:
    from foretell.ir.spread import Spread

Scalar = bool | int | float | str
Dims = tuple[Size, ...]


class Kind(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and infos are hashed often

    SCALAR = "scalar"
    MATRIX = "matrix"
    """Two dimensions of float64, dense or sparse, as DML has them."""
    ARRAY = "array"
    """Dense, with any rank, dtype and strides, and with NumPy's meaning."""
    FRAME = "frame"
    LIST = "list"
    RESULTS = "several results"
    NOTHING = "nothing"
    """An argument that was left out, or the result of `print`."""
    UNKNOWN = "value"


class ElementType(Enum):
    __hash__ = object.__hash__

    FP64 = "double"
    INT64 = "integer"
    BOOLEAN = "boolean"
    STRING = "string"
    UNKNOWN = "scalar"


# Before Python 3.12, looking up a member of an enum takes several times as long as a global.
_SCALAR, _MATRIX, _ARRAY, _FRAME = Kind.SCALAR, Kind.MATRIX, Kind.ARRAY, Kind.FRAME
_NOTHING, _WITH_ELEMENTS = Kind.NOTHING, (_MATRIX, _FRAME, _ARRAY)

ELEMENT_TYPE_OF = {
    float: ElementType.FP64,
    int: ElementType.INT64,
    bool: ElementType.BOOLEAN,
    str: ElementType.STRING,
}
ELEMENT_BYTES = 8
CACHE_LINE_BYTES = 64
ELEMENTS_IN_A_CACHE_LINE = CACHE_LINE_BYTES // ELEMENT_BYTES
EXACT_INTEGERS = 2**53
"""float64 holds every integer up to this one."""
MOST_DIMENSIONS = 64
DTYPE_BYTES = {
    "bool": 1,
    **{f"{kind}{bits}": bits // 8 for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits // 8 for bits in (16, 32, 64)},
    **{f"complex{bits}": bits // 8 for bits in (64, 128)},
}
_SPARSE_INDEX_BYTES = 4
_MOST_BESIDE_TEXT = ELEMENT_BYTES + 1
"""The most bytes in a frame's element besides text: a number or offset, and a missing flag."""


class Info(NamedTuple):
    """What is known about a value.

    The fields are facts, except for the estimates `density`, `sparse`, and `pattern` to
    `element_bytes`, which only guide plans.
    """

    kind: Kind
    element_type: ElementType = ElementType.UNKNOWN
    rows: Size = UNKNOWN_SIZE
    """For a list, its length. For an array, the length of its first axis."""
    cols: Size = UNKNOWN_SIZE
    """For an array, the product of its other lengths."""
    nnz: Size = UNKNOWN_SIZE
    density: float = 1.0
    """The expected share of non-zero elements."""
    sparse: bool = False
    """Whether the matrix is expected to be stored as CSR."""
    value: Any = None
    """A scalar's value, if it is known."""
    items: tuple[Info, ...] | None = None
    """The entries of a list, or the results of an operator that has several, if known."""
    numeric: bool = False
    """A scalar of unknown element type is known not to be a string."""
    most_text: int | None = None
    """An upper bound on the total bytes of a frame's strings, if known."""
    pattern: int | None = None
    """Sparse matrices with the same pattern are expected to store the same positions."""
    spread: Spread | None = None
    """How a matrix is expected to be split over federated sites, unless a plan collects it."""
    uniform: bool = False
    """All the elements are expected to be equal."""
    triangular: bool = False
    """A matrix is expected to have only zeros on one side of its diagonal."""
    element_bytes: float = ELEMENT_BYTES
    """The bytes in an element. For a frame, the expected average, including text."""
    dims: Dims | None = None
    """An array's length along each axis; None if its rank and dtype are unknown."""
    dtype: str = ""
    """NumPy's name for an array's dtype."""
    packed: bool = False
    """The array is certain to be C-contiguous."""

    @property
    def is_matrix(self) -> bool:
        return self.kind is _MATRIX

    @property
    def is_array(self) -> bool:
        return self.kind is _ARRAY

    @property
    def is_frame(self) -> bool:
        return self.kind is _FRAME

    @property
    def is_scalar(self) -> bool:
        return self.kind is _SCALAR

    @property
    def is_number(self) -> bool:
        typed = self.element_type not in (ElementType.STRING, ElementType.UNKNOWN)
        return self.is_scalar and (typed or self.numeric)

    @property
    def is_absent(self) -> bool:
        return self.kind is _NOTHING

    @property
    def has_elements(self) -> bool:
        return self.kind in _WITH_ELEMENTS

    @property
    def shape(self) -> tuple[int, int] | None:
        (rows, most_rows), (cols, most_cols) = self.rows, self.cols
        return (rows, cols) if rows == most_rows and cols == most_cols else None

    @property
    def axes(self) -> Dims | None:
        """The size along each axis of a matrix, an array or a frame."""
        return (self.rows, self.cols) if self.has_elements and not self.is_array else self.dims

    @property
    def lengths(self) -> tuple[int, ...] | None:
        """The length of each axis, if all are known. For an array, `shape` is just (rows, cols)."""
        if self.dims is None:
            return self.shape
        known = tuple([x.exact for x in self.dims if x.exact is not None])
        return known if len(known) == len(self.dims) else None

    @property
    def is_bounded(self) -> bool:
        """Whether the sizes have upper bounds, without which the figures below mean nothing."""
        if self.has_elements:
            return self.rows.high is not None and self.cols.high is not None
        if self.kind is Kind.LIST or self.kind is Kind.RESULTS:
            return self.items is not None and all(item.is_bounded for item in self.items)
        return self.kind is not Kind.UNKNOWN

    # Figures for cost rules, taken at the upper bounds.

    @property
    def max_rows(self) -> int:
        return (self.rows.high or 0) if self.kind in _WITH_ELEMENTS else 1

    @property
    def max_cols(self) -> int:
        return (self.cols.high or 0) if self.kind in _WITH_ELEMENTS else 1

    @property
    def elements(self) -> int:
        return (self.rows.high or 0) * (self.cols.high or 0) if self.kind in _WITH_ELEMENTS else 1

    @property
    def stored_elements(self) -> float:
        return self.elements * self.density if self.sparse else self.elements

    @property
    def bytes(self) -> float:
        if not self.has_elements:
            return sum(item.bytes for item in self.items or ())
        indices = (self.stored_elements + self.max_rows + 1) if self.sparse else 0
        return self.stored_elements * self.element_bytes + indices * _SPARSE_INDEX_BYTES

    def with_most_text(self) -> Info:
        """A frame at the largest that it can be. Its `most_text` must be known."""
        assert self.most_text is not None
        return self._replace(
            element_bytes=_MOST_BESIDE_TEXT + self.most_text / max(1, self.elements)
        )

    def join(self, other: Info) -> Info:
        """What is known of a value that is either this or `other`."""
        if self == other:
            return self
        if self.kind is not other.kind:
            return UNKNOWN
        if self.is_array:
            return self._with_dims_of(other, Size.join)
        items = None
        if self.items is not None and other.items is not None and self.rows == other.rows:
            items = tuple([a.join(b) for a, b in zip(self.items, other.items, strict=True)])
        element = (
            self.element_type if self.element_type is other.element_type else ElementType.UNKNOWN
        )
        spread = self.spread or other.spread
        if self.spread and other.spread:
            spread = self.spread.join(other.spread)
        texts = self.most_text, other.most_text
        return Info(
            self.kind,
            element,
            self.rows.join(other.rows),
            self.cols.join(other.cols),
            self.nnz.join(other.nnz),
            max(self.density, other.density),
            self.sparse and other.sparse,
            items=items,
            numeric=element is ElementType.UNKNOWN and self.is_number and other.is_number,
            most_text=None if None in texts else max(x or 0 for x in texts),
            pattern=self.pattern if self.pattern == other.pattern else None,
            spread=spread,
            uniform=self.uniform and other.uniform,
            triangular=self.triangular and other.triangular,
            element_bytes=max(self.element_bytes, other.element_bytes),
        )

    def widen(self, other: Info) -> Info:
        """Like `join`, but what still changes becomes unknown, so that a loop's sizes converge."""
        joined = self.join(other)
        if joined == self or joined.kind is not self.kind:
            return joined
        if self.is_array:
            return self._with_dims_of(joined, lambda old, new: old if old == new else UNKNOWN_SIZE)
        rows = self.rows if joined.rows == self.rows else UNKNOWN_SIZE
        cols = self.cols if joined.cols == self.cols else UNKNOWN_SIZE
        nnz = self.nnz if joined.nnz == self.nnz else rows.times(cols).or_fewer()
        items = None
        if self.items is not None and joined.items is not None:
            items = tuple([a.widen(b) for a, b in zip(self.items, joined.items, strict=True)])
        density = self.density if joined.sparse else 1.0
        text = self.most_text if joined.most_text == self.most_text else None
        joined = joined._replace(most_text=text, element_bytes=self.element_bytes)
        return joined._replace(rows=rows, cols=cols, nnz=nnz, density=density, items=items)

    def _with_dims_of(self, other: Info, merged: Callable[[Size, Size], Size]) -> Info:
        if self.dims is None or other.dims is None:
            return ANY_ARRAY
        if len(self.dims) != len(other.dims) or self.dtype != other.dtype:
            return ANY_ARRAY
        dims = [*map(merged, self.dims, other.dims)]
        return array_info(dims, self.dtype, packed=self.packed and other.packed)

    @property
    def outline(self) -> str:
        """The shape as text, such as `10 x 20`, or `10 x 20 x 30 float32` for an array."""
        return f"{' x '.join(map(str, self.axes or ()))} {self.dtype}".strip()

    def __str__(self) -> str:
        if self.has_elements:
            return f"{self.outline} {self.kind.value}".strip()
        return self.element_type.value if self.is_scalar else self.kind.value


UNKNOWN = Info(Kind.UNKNOWN)
NOTHING = Info(Kind.NOTHING)
ANY_ARRAY = Info(Kind.ARRAY)
ANY_SCALAR = Info(Kind.SCALAR)
ANY_NUMBER = Info(Kind.SCALAR, numeric=True)
DOUBLE = Info(Kind.SCALAR, ElementType.FP64)
INTEGER = Info(Kind.SCALAR, ElementType.INT64)
BOOLEAN = Info(Kind.SCALAR, ElementType.BOOLEAN)
STRING = Info(Kind.SCALAR, ElementType.STRING)


def constant(value: Scalar | None) -> Info:
    if value is None:
        return NOTHING
    # Infos are compared as tuples: NaN equals only the very same object, and -0.0 equals 0.0.
    if type(value) is float:
        if math.isnan(value):
            value = math.nan
        elif value == 0 and math.copysign(1, value) < 0:
            return DOUBLE
    return Info(_SCALAR, ELEMENT_TYPE_OF[type(value)], value=value)


def matrix_info(
    rows: Size | int | None,
    cols: Size | int | None,
    *,
    nnz: Size | int | None = None,
    density: float | None = None,
    sparse: bool = False,
) -> Info:
    """A matrix. None stands for unknown; the density defaults to the most that `nnz` allows."""
    rows, cols = Size.of(rows), Size.of(cols)
    elements = rows.times(cols)
    nnz = Size.of(nnz).meet(elements.or_fewer())
    most = nnz.high / elements.low if nnz.high is not None and nnz.high < elements.low else 1.0
    density = most if density is None else min(density, most)
    return Info(_MATRIX, ElementType.FP64, rows, cols, nnz, float(density), sparse)


def array_info(lengths: Iterable[Size | int | None], dtype: str, *, packed: bool = False) -> Info:
    dims = tuple(map(Size.of, lengths))
    rows, cols = dims[0] if dims else ONE, reduce(Size.times, dims[1:], ONE)
    size = DTYPE_BYTES[dtype]
    packed = packed or not dims
    return Info(
        Kind.ARRAY, rows=rows, cols=cols, element_bytes=size, dims=dims, dtype=dtype, packed=packed
    )


def results_info(*items: Info) -> Info:
    return Info(Kind.RESULTS, items=items)


ANY_MATRIX = matrix_info(None, None)
