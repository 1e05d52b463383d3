"""Terms: nodes with the shape, dtype and strides that NumPy would give them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from foretell.errors import UnsupportedError
from foretell.frontends.arrays.nodes import NUMBER, Node, in_a_scope, node, number
from foretell.frontends.arrays.positions import here

Shape = tuple[int | None, ...]
"""None is a length that depends on data."""
Strides = tuple[int, ...] | None
"""Strides count elements, not bytes. None if they are unknown."""

PACKED = ()
"""The strides of a C-contiguous array."""
FLOAT = np.dtype(np.float64)
INT = np.dtype(np.int64)
BOOL = np.dtype(np.bool_)


class IntegerRangeError(UnsupportedError, OverflowError):
    """A Python integer does not fit a dtype. It is an OverflowError, as in NumPy."""


class Affine(NamedTuple):
    """`slope * variable + offset`, which gives the length of a slice like `i * b : (i + 1) * b`."""

    variable: Node | None
    slope: int
    offset: int


class Term(NamedTuple):
    """A node with its NumPy type.

    The node is an array of the IR with the same shape and dtype. For a number, a length or a loop's
    counter it is a scalar, until it is combined with an array.
    """

    node: Node
    shape: Shape
    dtype: np.dtype[Any] = FLOAT
    sparse: bool = False
    """The result is a SciPy array. The runtime chooses how to store it until then."""
    weak: bool = False
    """A Python number, which yields to the other operand's dtype."""
    limits: tuple[int, int] | None = None
    """The known bounds of a 0-d integer."""
    affine: Affine | None = None
    strides: Strides = PACKED
    """The strides that NumPy would give the array."""
    is_matrix_class: bool = False
    """The value would be an `np.matrix` or a SciPy matrix, and not an array."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_number(self) -> bool:
        return self.node.typed is None

    @property
    def literal(self) -> Any:
        """The number that the term was made from, if it still has that dtype."""
        return self.node.payload if self.node.op == NUMBER and self.is_number else None

    @property
    def constant(self) -> int | None:
        """The value of a 0-d integer, if it is known."""
        return self.affine.offset if self.affine and self.affine.variable is None else None

    @property
    def as_affine(self) -> Affine:
        """The integer's affine form. If it has none, it is its own variable."""
        return self.affine or Affine(self.node, 1, 0)

    @property
    def bounds(self) -> tuple[int, int]:
        """The bounds of an integer: its limits, or else those of its dtype."""
        if self.limits is not None:
            return self.limits
        whole = np.iinfo(self.dtype)
        return whole.min, whole.max

    def length(self, axis: int) -> Node:
        """The length of an axis as an integer node, even if it is known only at run time."""
        known = self.shape[axis]
        return node("np.size", self.node, axis) if known is None else number(known)

    def sparse_if(self, holds: bool) -> Term:
        """Sets `sparse`, which only a 2-D array of real numbers can be."""
        sparse = holds and len(self.shape) == 2 and self.dtype.kind != "c"
        return self if sparse == self.sparse else self._replace(sparse=sparse)


def promoted(*terms: Term) -> np.dtype[Any]:
    return np.result_type(*[x.dtype.type(0).item() if x.weak else x.dtype for x in terms])


def shape_text(shape: Shape) -> str:
    return str(shape).replace("None", "?")


def differ(a: int | None, b: int | None) -> bool:
    return a is not None and b is not None and a != b


def unsupported(what: str, instead: str = "") -> UnsupportedError:
    return here(UnsupportedError(f"foretell does not support {what}{instead and '; '}{instead}"))


def left_to_numpy(what: str) -> str:
    """The message for something that only a computed value can do."""
    remedy = "do this step outside the function" if in_a_scope() else "call .compute() first"
    return f"foretell does not support {what}; {remedy}"


def require_fitting(term: Term, dtype: np.dtype[Any]) -> None:
    """Raises if a Python integer does not fit the dtype, as NumPy does not wrap those around."""
    if term.weak and term.limits and dtype.kind in "iu":
        least, most = term.limits
        if least == most and not np.iinfo(dtype).min <= most <= np.iinfo(dtype).max:
            raise here(IntegerRangeError(f"Python integer {most} out of bounds for {dtype}"))
