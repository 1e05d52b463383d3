"""Rules on elementwise operators."""

from __future__ import annotations

from foretell.ir.hops import Hop
from foretell.ops.matrices.elementwise import DIVISIONS
from foretell.optimizer.comparisons import COMPARISONS
from foretell.optimizer.rewrites.rule import Match, is_product, rule

_ARITHMETIC = ("+", "-", "*", *DIVISIONS, "^", "pmin", "pmax", *COMPARISONS)
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "^": 1, **dict.fromkeys(DIVISIONS, 1)}


@rule("square", "^", gives="one multiplication")
def square(here: Match, base: Hop, exponent: Hop) -> Hop | None:
    """X ^ 2 is one multiplication."""
    if base.info.is_matrix and exponent.info.value == 2:
        return here("<square>", base, origin=here.hop.origin)
    return None


@rule("small-power", "^", reassociates=True, gives="multiplications, with no call of pow")
def small_power(here: Match, base: Hop, exponent: Hop) -> Hop | None:
    """X ^ 3, X ^ 4 and X ^ -1 need no call of pow."""
    if not base.info.is_matrix or exponent.info.value not in (3, 4, -1):
        return None
    if exponent.info.value == -1:
        return here("/", 1.0, base)
    squared = here("<square>", base)
    return here("*", squared, base) if exponent.info.value == 3 else here("<square>", squared)


@rule("neutral-operand", *_NEUTRAL, gives="nothing, as it changes no value")
def neutral_operand(here: Match, left: Hop, right: Hop) -> Hop | None:
    """X + 0, X * 1 and the like are X."""
    neutral = _NEUTRAL[here.hop.op]
    if left.info.is_matrix and right.info.value == neutral:
        return left
    commutes = here.hop.op in ("+", "*")
    return right if commutes and right.info.is_matrix and left.info.value == neutral else None


@rule("broadcast-operand", *_ARITHMETIC, gives="a broadcast, with no full-size operand")
def broadcast_operand(here: Match, left: Hop, right: Hop) -> Hop | None:
    """Beside a full-size matrix, `matrix(c, n, m)` is c and `v %*% matrix(1, 1, m)` is v."""
    shape = here.hop.info.shape
    if shape is None or not left.info.shape == right.info.shape == shape:
        return None
    if (repeated := _repeated(right)) is not None:
        return here(here.hop.op, left, repeated)
    if (repeated := _repeated(left)) is not None:
        return here(here.hop.op, repeated, right)
    return None


def _repeated(matrix: Hop) -> Hop | None:
    if (number := fill_of(matrix)) is not None:
        return number
    if is_product(matrix) and matrix.inputs[0].info.max_cols == 1:
        for vector, ones in (matrix.inputs, matrix.inputs[::-1]):
            if is_ones(ones):
                return vector
    return None


def fill_of(matrix: Hop) -> Hop | None:
    """The number that a matrix is filled with."""
    filled = matrix.op in ("<matrix>", "matrix") and matrix.info.shape is not None
    return matrix.inputs[0] if filled and matrix.inputs[0].info.is_number else None


def is_ones(matrix: Hop) -> bool:
    number = fill_of(matrix)
    return number is not None and number.info.value == 1
