"""Rules that take a sum of matrices apart, so that a product among its terms is never formed."""

from __future__ import annotations

from collections.abc import Callable

from foretell.ir.hops import Hop
from foretell.ir.spans import Origin
from foretell.ops.matrices.elementwise import DIVISIONS
from foretell.optimizer.rewrites.accuracy import (
    SUMS_AND_MEANS,
    keeps_digits,
    magnifies_no_underflow,
    terms_do_not_cancel,
)
from foretell.optimizer.rewrites.products import Side, from_either_side, matrix_and_small
from foretell.optimizer.rewrites.rule import Match, is_product, is_transpose, rule

_DEEPEST_TERM = 6


class _Final(Origin):
    """Marks the result of one of two opposite rules, so that the other does not undo it."""

    __slots__ = ()


@rule(
    "common-factor",
    "+",
    "-",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="one product, by taking out the common factor",
)
def common_factor(here: Match, left: Hop, right: Hop) -> Hop | None:
    """A %*% B + A %*% C is A %*% (B + C), and likewise on the right."""
    if not (is_product(left) and is_product(right) and left.info.shape == right.info.shape):
        return None
    (a, b), (c, d), op = left.inputs, right.inputs, here.hop.op
    if isinstance(here.hop.origin, _Final) or not (a is c or b is d):
        return None
    factors = (a, here(op, b, d)) if a is c else (here(op, a, c), b)
    return here.checked(keeps_digits, here("%*%", *factors, origin=_Final(here.hop.span)))


@rule(
    "product-of-sum",
    "%*%",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="a product for each term of the sum",
)
def product_of_sum(here: Match, left: Hop, right: Hop) -> Hop | None:
    """(A - t(H) %*% H) %*% x is A %*% x - t(H) %*% (H %*% x), and likewise on the left."""

    def distributed(side: Side, factor: Hop) -> Hop | None:
        shrinks = here.hop.info.elements < factor.info.elements
        return _term_by_term(here, factor, side.product) if shrinks else None

    is_final = isinstance(here.hop.origin, _Final)
    return None if is_final else from_either_side(here, left, right, distributed)


@rule(
    "aggregate-of-sum",
    *SUMS_AND_MEANS,
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="a reduction for each term of the sum",
)
def aggregate_of_sum(here: Match, matrix: Hop) -> Hop | None:
    """rowSums(A + B %*% C) is rowSums(A) + B %*% rowSums(C)."""
    return _term_by_term(here, matrix, lambda term: here(here.hop.op, term))


def _term_by_term(here: Match, whole: Hop, linear: Callable[[Hop], Hop]) -> Hop | None:
    """Applies a linear function to each term of a sum, if one of the terms is a product."""
    if not (_parts(whole) and _holds_product(whole, _DEEPEST_TERM)):
        return None

    def applied(hop: Hop, depth: int) -> Hop:
        parts = _parts(hop)
        if not (parts and _holds_product(hop, depth)):
            return here.checked(keeps_digits, linear(hop))
        if hop.op == "<plus-diagonal>":
            parts = (*parts, here("diag", hop.inputs[1]))
        results = [applied(x, depth - 1) for x in parts]
        if len(results) == 2:
            total = here("-" if hop.op == "-" else "+", *results, origin=_Final(here.hop.span))
            return here.checked(terms_do_not_cancel, total)
        scaled = here(hop.op, *results, *[x for x in hop.inputs if x.info.is_number])
        return scaled if hop.op == "<minus>" else here.checked(magnifies_no_underflow, scaled)

    return applied(whole, _DEEPEST_TERM)


def _parts(hop: Hop) -> tuple[Hop, ...]:
    """The full-size matrices of which a hop is a sum, a difference or a multiple."""
    if not (hop.info.is_matrix and hop.info.shape):
        return ()
    if hop.op in ("+", "-"):
        return hop.inputs if all(x.info.shape == hop.info.shape for x in hop.inputs) else ()
    if hop.op in ("<minus>", "<plus-diagonal>"):
        return hop.inputs[:1]
    pair = matrix_and_small(hop, hop.op == "*") if hop.op in ("*", *DIVISIONS) else None
    return pair[:1] if pair and pair[1].info.is_number else ()


def _holds_product(hop: Hop, depth: int) -> bool:
    if is_product(hop):
        return min(hop.info.max_rows, hop.info.max_cols) > 1
    parts = hop.inputs if is_transpose(hop) else _parts(hop)
    return depth > 0 and any(_holds_product(x, depth - 1) for x in parts)
