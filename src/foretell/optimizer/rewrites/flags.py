"""Rules that read a transpose without a copy. They run last: other rules match plain products."""

from __future__ import annotations

from foretell.ir.hops import Hop
from foretell.optimizer.rewrites.rule import Match, is_product, is_transpose, rule
from foretell.runtime.native_loops import MOST_ELEMENTS

FLAGGED = ("t%*%", "%*%t", "<gram>")


@rule("symmetric-product", "%*%", gives="a symmetric product, of which one triangle is computed")
def symmetric_product(here: Match, left: Hop, right: Hop) -> Hop | None:
    """t(X) %*% X needs only one triangle."""
    if is_transpose(left) and left.inputs[0] is right and right.info.cols.exact != 1:
        return here("<gram>", right)
    return None


@rule("transpose-into-product", "%*%", gives="a product that does not copy the transpose")
def transpose_into_product(here: Match, left: Hop, right: Hop) -> Hop | None:
    """A transposed factor becomes a flag. The sizes must be known, as errors name the factors."""
    if left.info.cols.exact is None or left.info.cols != right.info.rows:
        return None
    if is_transpose(left) and is_transpose(right) and is_product(here.hop):
        return here("t", here("%*%", right.inputs[0], left.inputs[0]))
    if is_transpose(left):
        return here("t%*%", left.inputs[0], right)
    # Transposing a vector is free, and X %*% v can be fused.
    if is_transpose(right) and right.info.cols.exact != 1:
        return here("%*%t", left, right.inputs[0])
    return None


@rule(
    "transpose-into-sum",
    "rowSums",
    "sum",
    reassociates=True,
    gives="a sum that does not copy the transpose",
)
def transpose_into_sum(here: Match, elements: Hop) -> Hop | None:
    """rowSums(A * t(B)) reads a large dense B where it lies. A small one is left to be fused."""
    shape = elements.info.shape
    if (
        elements.op != "*"
        or not shape
        or min(shape) == 1
        or elements.info.elements <= MOST_ELEMENTS
    ):
        return None
    if here.is_shared(elements) or any(
        x.info.shape != shape or x.info.sparse for x in elements.inputs
    ):
        return None
    for plain, flipped in (elements.inputs, elements.inputs[::-1]):
        if is_transpose(flipped) and not here.is_shared(flipped):
            sums = here("<product-diagonal>", plain, flipped.inputs[0])
            return here("sum", sums) if here.hop.op == "sum" else sums
    return None


def without_flags(here: Match) -> Hop:
    """The plain product behind a flagged one, for a block that is planned again."""
    op, inputs = here.hop.op, here.hop.inputs
    if op == "%*%t":
        return here("%*%", inputs[0], here("t", inputs[1]))
    return here("%*%", here("t", inputs[0]), inputs[-1])
