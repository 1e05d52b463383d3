"""Rules that solve for few right sides, in place of an inverse or of many."""

from __future__ import annotations

from foretell.ir.hops import Hop
from foretell.optimizer.rewrites.accuracy import is_finite, keeps_digits
from foretell.optimizer.rewrites.rule import Match, is_product, is_transpose, rule

_SOLVE_FOR = {"inv": "solve", "<inv>": "<solve>"}
_TRANSPOSED = {"solve": "solve", "<solve>": "<solve transposed>", "<solve transposed>": "<solve>"}
"""The solve that takes the transposed matrix, and calls the same matrices singular."""


@rule("inverse-as-solve", "%*%", reassociates=True, checked=True, gives="a solve, with no inverse")
def inverse_as_solve(here: Match, left: Hop, right: Hop) -> Hop | None:
    """inv(A) %*% B is solve(A, B), where nothing else needs the inverse.

    For more right sides than equations, the inverse and a product are quicker.
    """
    if not is_product(here.hop):
        return None
    inverse = _lone(here, left)
    if _is_inverse(inverse) and right.info.max_cols <= right.info.max_rows:
        return here.checked(
            is_finite, _solve_like(here, inverse, right, turned=inverse is not left)
        )
    inverse = _lone(here, right)
    if _is_inverse(inverse) and left.info.max_rows < left.info.max_cols:
        solution = _solve_like(here, inverse, here.transposed(left), turned=inverse is right)
        return here("t", here.checked(is_finite, solution))
    return None


@rule(
    "product-into-solve",
    "%*%",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="a solve for fewer right sides",
)
def product_into_solve(here: Match, left: Hop, right: Hop) -> Hop | None:
    """solve(A, B) %*% v is solve(A, B %*% v), and likewise on the other side and transposed."""
    if not is_product(here.hop):
        return None
    if _is_solve(solve := _lone(here, left)):
        return _solve_times(here, solve, right, turned=solve is not left)
    if _is_solve(solve := _lone(here, right)):
        return here("t", _solve_times(here, solve, here.transposed(left), turned=solve is right))
    return None


def _solve_times(here: Match, solve: Hop, factor: Hop, *, turned: bool) -> Hop:
    """The product of the solution, or of its transpose, and the factor."""
    sides = solve.inputs[1]
    if not turned:
        factor = here.checked(keeps_digits, here("%*%", sides, factor))
    fewer = here.checked(keeps_digits, _solve_like(here, solve, factor, turned=turned))
    if not turned:
        return fewer
    return here.checked(keeps_digits, here("%*%", here.transposed(sides), fewer))


def _solve_like(here: Match, original: Hop, sides: Hop, *, turned: bool) -> Hop:
    """Solves for `sides` with the matrix of an inverse or of a solve, or with its transpose."""
    op, matrix = _SOLVE_FOR.get(original.op, original.op), original.inputs[0]
    if turned:
        op, matrix = _TRANSPOSED[op], here.transposed(matrix)
    return here(op, matrix, sides, origin=original.origin)


def _lone(here: Match, factor: Hop) -> Hop:
    """The factor without its transpose, or the matched product if the factor is shared."""
    inner = factor.inputs[0] if is_transpose(factor) else factor
    return here.hop if here.is_shared(factor) or here.is_shared(inner) else inner


def _is_inverse(hop: Hop) -> bool:
    return hop.op in _SOLVE_FOR and _is_square(hop.inputs[0])


def _is_solve(hop: Hop) -> bool:
    return hop.op in _TRANSPOSED and _is_square(hop.inputs[0]) and bool(hop.inputs[1].info.shape)


def _is_square(matrix: Hop) -> bool:
    """Whether a matrix is known to be square. DML's solve accepts others too."""
    return bool(matrix.info.shape) and matrix.info.rows == matrix.info.cols
