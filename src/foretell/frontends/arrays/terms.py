"""A node as NumPy sees it."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from foretell.errors import ShapeError, UnsupportedError
from foretell.frontends.arrays.nodes import (
    CARRIED,
    Node,
    in_a_loop,
    in_a_scope,
    node,
    node_of,
    number,
    transposed,
    untyped,
)
from foretell.frontends.arrays.positions import here
from foretell.ops.core.conversions import EXACT_INTEGERS as EXACT_INTEGERS
from foretell.runtime.native_loops import MOST_CELLS

Shape = tuple[int | None, ...]
"""None is a length that depends on data."""
Strides = tuple[int, ...] | None
"""In cells. None if they cannot be told."""

PACKED = ()
"""The strides of an array with no gaps, in row order."""
FLOAT = np.dtype(np.float64)
SINGLE = np.dtype(np.float32)
INT = np.dtype(np.int64)
BOOL = np.dtype(np.bool_)


class IntegerRangeError(UnsupportedError, OverflowError):
    """As NumPy's, it is an OverflowError."""


class Line(NamedTuple):
    """`slope * variable + offset`, by which a slice such as `i * b : (i + 1) * b` is sized."""

    variable: Node | None
    slope: int
    offset: int


class Term(NamedTuple):
    """Its node is an array of the IR with the same shape and dtype, or else a scalar or a matrix.

    A scalar is an integer of the IR if the dtype is one. A matrix for a vector is a column or a
    row, whichever arose, so that no transpose gets between kernels.
    """

    node: Node
    shape: Shape
    dtype: np.dtype[Any] = FLOAT
    is_row: bool = False
    sparse: bool = False
    """It comes back as a SciPy array. How it is stored meanwhile is for the runtime to choose."""
    weak: bool = False
    """A Python number, which yields to the other operand's dtype."""
    limits: tuple[int, int] | None = None
    """What an integer is known to lie between."""
    line: Line | None = None
    strides: Strides = PACKED
    """Those that NumPy would give it."""
    is_matrix_class: bool = False
    """It would be an `np.matrix` or a SciPy matrix, and not an array."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_typed(self) -> bool:
        return self.node.typed is not None

    @property
    def constant(self) -> int | None:
        """Of an integer with no dimensions."""
        return self.line.offset if self.line and self.line.variable is None else None

    @property
    def bounds(self) -> tuple[int, int]:
        """Of a boolean or an integer, as a scalar or a matrix can hold it."""
        if self.limits is not None:
            return self.limits
        if self.dtype == BOOL:
            return 0, 1
        whole = np.iinfo(self.dtype)
        return max(whole.min, -EXACT_INTEGERS), min(whole.max, EXACT_INTEGERS)

    def column(self) -> Node:
        """As a matrix: a scalar has one cell, a vector is a column, and a matrix is itself."""
        if not self.shape:
            return node("as.matrix", self.node)
        return transposed(self.node) if self.is_row else untyped(self.node)

    def row(self) -> Node:
        """Likewise, with a vector as a row: what it is when it broadcasts."""
        if self.ndim != 1:
            return self.column()
        return self.node if self.is_row else transposed(self.node)

    def length(self, axis: int) -> Node:
        """An integer, also where only the run knows it."""
        if (known := self.shape[axis]) is not None:
            return number(known)
        if self.is_typed:
            return node_of("np.size", self.node, axis)
        return node("ncol" if axis == 1 or self.is_row else "nrow", self.node)

    def moved(self, to: Node, shape: Shape, *, is_row: bool = False) -> Term:
        """Some of the same values, elsewhere. A matrix of one cell gives a scalar."""
        if not shape:
            cell = node("as.scalar", to)
            return Term(_as_dtype(cell, self.dtype), (), self.dtype, limits=self.limits)
        keeps_sparse = self.sparse and len(shape) == 2
        return Term(untyped(to), shape, self.dtype, is_row, keeps_sparse, limits=self.limits)


def has_native_form(dtype: np.dtype[Any]) -> bool:
    """Native loops take only matrices. So in a loop, a small array of these is computed in float64
    too. float32 is rounded after each step, and the run checks that integers are exact."""
    return dtype.kind in "bi" or dtype in (FLOAT, SINGLE)


def is_small(term: Term) -> bool:
    """Enough for a native loop to work on all of it. A length that is unknown may be."""
    return prod(x or 1 for x in term.shape) <= MOST_CELLS


def for_this_scope(term: Term, *, is_indexed: bool = False) -> Term:
    """In a loop, an array from before it is a matrix if a native loop could use it so."""
    made = term.node
    if made.typed is None or not in_a_loop() or made.op == CARRIED:
        return term
    is_matrix = term.ndim <= 2 and has_native_form(term.dtype) and (is_indexed or is_small(term))
    is_from_before = not (made.scope and made.scope.repeats)
    return term._replace(node=untyped(made)) if is_matrix and is_from_before else term


def _as_dtype(value: Node, dtype: np.dtype[Any]) -> Node:
    return node("as.integer", value) if dtype.kind in "iu" else value


def scalar(value: Node, dtype: np.dtype[Any]) -> Term:
    return Term(_as_dtype(value, dtype), (), dtype)


def exact(result: Term, least: int, most: int, name: str) -> Term:
    """An integer result that lies between two numbers, were it not for overflow.

    A narrow dtype wraps round as in NumPy, and what float64 cannot hold is refused in the run.
    """
    value, whole = result.node, np.iinfo(result.dtype)
    if max(-least, most) > EXACT_INTEGERS:
        value = node("<exact>", value, name)
        least, most = max(least, 1 - EXACT_INTEGERS), min(most, EXACT_INTEGERS - 1)
    if least < whole.min or most > whole.max:
        value = node("<mod>", value, float(2**whole.bits))
        if whole.min:
            value = node("-", value, node("*", node(">", value, whole.max), float(2**whole.bits)))
        elif whole.max > EXACT_INTEGERS:
            value = node("<exact>", value, name)
        least, most = max(whole.min, -EXACT_INTEGERS), min(whole.max, EXACT_INTEGERS)
    made = result._replace(node=value) if result.shape else scalar(value, result.dtype)
    return made._replace(limits=(least, most), weak=result.weak)


def promoted(*terms: Term) -> np.dtype[Any]:
    return np.result_type(*[x.dtype.type(0).item() if x.weak else x.dtype for x in terms])


def broadcast_shape(*shapes: Shape) -> Shape:
    ndim = max(map(len, shapes))
    lengths: list[int | None] = []
    for axis in range(-ndim, 0):
        found = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(found - {None}) > 1:
            listed = " ".join(map(shape_text, shapes))
            raise here(ShapeError(f"operands could not be broadcast together with shapes {listed}"))
        lengths.append(max(found, key=lambda length: length is not None, default=1))
    return tuple(lengths)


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


def require_dimensions(count: int) -> None:
    """For a step that only matrices can take."""
    if count > 2:
        raise unsupported(f"arrays of {count} dimensions here")


def require_fitting(term: Term, dtype: np.dtype[Any]) -> None:
    """NumPy does not wrap a Python integer round."""
    if term.weak and term.limits and dtype.kind in "iu":
        least, most = term.limits
        if least == most and not np.iinfo(dtype).min <= most <= np.iinfo(dtype).max:
            raise here(IntegerRangeError(f"Python integer {most} out of bounds for {dtype}"))
