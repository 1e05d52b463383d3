"""Rules that use the structure of a product's factors."""

from __future__ import annotations

from collections.abc import Callable

from foretell.ir.hops import Hop
from foretell.ops.matrices.elementwise import DIVISIONS
from foretell.ops.matrices.shifted_lines import SPARE_LINES
from foretell.optimizer.rewrites.accuracy import (
    has_no_infinite_operand,
    is_finite,
    magnifies_no_underflow,
    stays_in_range,
)
from foretell.optimizer.rewrites.elements import is_ones
from foretell.optimizer.rewrites.rule import Match, is_product, is_transpose, rule

_CLOSE = 1 / 16
"""Entries lie close to a shift if their mean differs from it by less than this share."""


@rule(
    "diagonal-as-scaling",
    "%*%",
    reassociates=True,
    gives="a scaling of rows or columns, with no diagonal matrix",
)
def diagonal_as_scaling(here: Match, left: Hop, right: Hop) -> Hop | None:
    """diag(d) %*% X scales the rows of a dense X, and X %*% diag(d) its columns."""
    if not is_product(here.hop):
        return None
    # In diag(1 / rowSums(S)) %*% S, an empty row stays zero, where a scaling would make it NaN.
    if _is_diagonal(left) and not right.info.sparse:
        return _scaled(here, right, left.inputs[0], left)
    if _is_diagonal(right) and not left.info.sparse:
        return _scaled(here, left, here("t", right.inputs[0]), right)
    return None


def _scaled(here: Match, matrix: Hop, scale: Hop, diagonal: Hop) -> Hop:
    if diagonal.info.sparse:  # a zero that it does not store masks NaN and Inf
        matrix = here("ifelse", here("!=", scale, 0), matrix, 0.0)
    return here("*", matrix, scale)


@rule("add-to-diagonal", "+", gives="an addition to the diagonal alone")
def add_to_diagonal(here: Match, left: Hop, right: Hop) -> Hop | None:
    """The ridge term in t(X) %*% X + diag(d) needs no sparse matrix, and so no SciPy."""
    for matrix, diagonal in ((left, right), (right, left)):
        if not (_is_diagonal(diagonal) and diagonal.info.sparse and matrix.info.is_matrix):
            continue
        if matrix.info.shape and matrix.info.shape == diagonal.info.shape:
            return None if matrix.info.sparse else here("<plus-diagonal>", matrix, *diagonal.inputs)
    return None


def _is_diagonal(matrix: Hop) -> bool:
    return matrix.op == "diag" and matrix.inputs[0].info.cols.exact == 1


@rule("product-with-ones", "%*%", reassociates=True, gives="a sum along one axis")
def product_with_ones(here: Match, left: Hop, right: Hop) -> Hop | None:
    """X %*% matrix(1, n, 1) is rowSums(X), and likewise on the left."""
    if not is_product(here.hop) or left.info.max_cols == 1:
        return None
    if is_ones(right) and right.info.max_cols == 1:
        return here("rowSums", left)
    return here("colSums", right) if is_ones(left) and left.info.max_rows == 1 else None


def from_either_side(here: Match, left: Hop, right: Hop, form: SideRule) -> Hop | None:
    """Tries a rule for a product's left factor on each factor, transposed or not."""
    if not is_product(here.hop):
        return None
    for factor, on_left in ((left, True), (right, False)):
        flipped = is_transpose(factor)
        inner = factor.inputs[0] if flipped else factor
        other = right if on_left else left
        if (made := form(Side(here, other, on_left, flipped), inner)) is not None:
            return made
    return None


class Side:
    """A product with one factor taken out."""

    def __init__(self, here: Match, other: Hop, on_left: bool, flipped: bool) -> None:
        self.here = here
        self._other = other
        self._on_left = on_left
        self._flipped = flipped

    def is_inner(self, operand: Hop) -> bool:
        """Whether a vector that broadcasts over the factor runs along the shared dimension."""
        rows, cols = operand.info.max_rows, operand.info.max_cols
        return (cols if self._on_left != self._flipped else rows) > 1

    def oriented(self, operand: Hop) -> Hop:
        return (
            self.here.transposed(operand) if self._flipped and operand.info.is_matrix else operand
        )

    def product(self, factor: Hop, other: Hop | None = None) -> Hop:
        pair = (self.oriented(factor), other or self._other)
        return self.here("%*%", *(pair if self._on_left else pair[::-1]))

    def other_scaled(self, op: str, vector: Hop) -> Hop:
        return self.here(op, self._other, self.here.transposed(self.oriented(vector)))

    def other_summed(self) -> Hop:
        return self.here("colSums" if self._on_left else "rowSums", self._other)


SideRule = Callable[[Side, Hop], Hop | None]


def matrix_and_small(factor: Hop, commutes: bool) -> tuple[Hop, Hop] | None:
    """The operands of `X op c`, where c is a number or a vector that broadcasts."""
    for matrix, small in (factor.inputs, factor.inputs[::-1])[: 1 + commutes]:
        vector = small.info.shape is not None and 1 in small.info.shape
        if matrix.info.shape == factor.info.shape and (small.info.is_number or vector):
            return (matrix, small) if small.info.shape != matrix.info.shape else None
    return None


def _scale_outside(side: Side, factor: Hop) -> Hop | None:
    here = side.here
    if factor.op == "<minus>":
        return here("<minus>", side.product(factor.inputs[0]))
    parts = matrix_and_small(factor, factor.op == "*") if factor.op in ("*", *DIVISIONS) else None
    if parts is None:
        return None
    matrix, scale = parts
    if side.is_inner(scale):
        other = here.checked(stays_in_range, side.other_scaled(factor.op, scale))
        return here.checked(is_finite, side.product(matrix, other))
    scaled = here(factor.op, side.product(matrix), side.oriented(scale))
    return here.checked(magnifies_no_underflow, scaled)


def _shift_outside(side: Side, factor: Hop) -> Hop | None:
    parts = matrix_and_small(factor, factor.op == "+") if factor.op in ("+", "-") else None
    if parts is None or not parts[0].info.sparse:
        return None
    here = side.here
    matrix, shift = _without_close_lines(here, *parts, subtracts=factor.op == "-")
    if side.is_inner(shift):
        correction = side.product(shift)
    else:
        sums = here.checked(has_no_infinite_operand, side.other_summed())
        correction = here("*", side.oriented(shift), sums)
    return here("-", side.product(matrix), here.checked(has_no_infinite_operand, correction))


def _without_close_lines(here: Match, matrix: Hop, shift: Hop, subtracts: bool) -> tuple[Hop, Hop]:
    """A sparse Z and a vector c, such that Z - c is the shifted matrix and c cancels none of Z.

    A row or column whose entries are close to the shift, as timestamps are, is shifted as written.
    One that is mostly zeros fills in, so those are shifted only if the matrix can afford them.
    """
    shift = here("*", shift, 1.0 if subtracts else -1.0)
    by_row = shift.info.max_rows > 1
    sums = "rowSums" if by_row else "colSums"
    length = float(matrix.info.max_cols if by_row else matrix.info.max_rows)
    entries = here(sums, here("!=", matrix, 0))
    expected = here("*", entries, shift)
    gap = here("abs", here("-", here(sums, matrix), expected))
    is_close = here("!", here(">=", gap, here("*", here("abs", expected), _CLOSE)))  # or NaN
    zeros = here("-", length, entries)
    room = here("+", here("sum", entries), SPARE_LINES * length)
    is_affordable = here("<=", here("sum", here("*", is_close, zeros)), room)
    moves = here("&", is_close, here("|", here("<", zeros, entries), is_affordable))
    moved = here("<shifted-lines>", matrix, here("ifelse", moves, shift, 0.0))
    return moved, here("ifelse", moves, 0.0, shift)


@rule(
    "scale-outside-product",
    "%*%",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="a scaling of the smaller side",
)
def scale_outside_product(here: Match, left: Hop, right: Hop) -> Hop | None:
    """In (X * s) %*% v, a number or vector s scales the small side."""
    return from_either_side(here, left, right, _scale_outside)


@rule(
    "shift-outside-product",
    "%*%",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="a correction after the product, so that the matrix stays sparse",
)
def shift_outside_product(here: Match, left: Hop, right: Hop) -> Hop | None:
    """(S - colMeans(S)) %*% v keeps S sparse. A dense matrix is left alone, for accuracy."""
    return from_either_side(here, left, right, _shift_outside)
