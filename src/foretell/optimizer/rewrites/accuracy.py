"""Checks at run time that a rewritten form lost nothing to overflow, underflow or cancellation.

Each takes a hop that a rule built, and gives a boolean hop. They use ordinary operators, so they
are fused, streamed and moved out of loops like any others. A later rule may have replaced the hop,
so each accepts any operator.
"""

from __future__ import annotations

import math
import sys

from foretell.ir.hops import Hop
from foretell.ops.matrices.elementwise import DIVISIONS
from foretell.optimizer.rewrites.rule import Match, is_transpose

SUMS_AND_MEANS = ("sum", "rowSums", "colSums", "mean", "rowMeans", "colMeans")

_SOLVES = ("solve", "<solve>", "<solve transposed>")
_SMALLEST_NORMAL = sys.float_info.min
_MOST_CANCELLATION = 2.0**14
"""The greatest ratio of the largest term to the largest result. It costs about 4 of 16 digits."""
_MOST_MAGNIFICATION = 2.0**64


def is_finite(here: Match, value: Hop) -> Hop:
    return here("<", here("abs", _total(here, value)), math.inf)


def has_no_infinite_operand(here: Match, value: Hop) -> Hop:
    """No dense operand has an infinity. NaN passes, and sparse operands are not checked."""
    dense = [x for x in value.inputs if not x.info.sparse]
    counts = [_total(here, here("is.infinite", _untransposed(x))) for x in dense]
    return here.all_of([here("==", count, 0) for count in counts])


def keeps_digits(here: Match, value: Hop) -> Hop:
    """A product or a sum is finite, and not far smaller than its largest term."""
    if value.op in _SOLVES:
        return _is_clear_of_underflow(here, value)
    if value.op != "%*%" and value.op not in SUMS_AND_MEANS:
        return is_finite(here, value)
    size = _magnitude(here, value)
    allowed = here("*", size, _MOST_CANCELLATION)
    if value.op == "%*%":
        holds = _terms_are_within(here, value.inputs[0], value.inputs[1], allowed)
    else:
        (elements,) = value.inputs
        if "mean" in value.op.lower():
            allowed = here("*", allowed, elements.info.elements / max(value.info.elements, 1))
        holds = here("<=", _magnitude(here, elements), allowed)
    return here("&", here("<", allowed, math.inf), holds)


def _terms_are_within(here: Match, left: Hop, right: Hop, allowed: Hop) -> Hop:
    """Underflow errs like rounding the smallest normal number, so no term counts as less."""
    across = _line_magnitudes(here, left, "col")
    down = here.transposed(_line_magnitudes(here, right, "row"))
    terms = here("*", here("+", across, _SMALLEST_NORMAL), here("+", down, _SMALLEST_NORMAL))
    largest = here("+", here("max", terms), _SMALLEST_NORMAL * _MOST_CANCELLATION)
    has_no_terms = here("==", here("max", here("pmin", across, down)), 0)
    return here("|", here("<=", largest, allowed), has_no_terms)


def terms_do_not_cancel(here: Match, total: Hop) -> Hop:
    """`a + b` or `a - b` is finite, and not far smaller than they are."""
    if total.op not in ("+", "-"):
        return is_finite(here, total)
    allowed = here("*", _magnitude(here, total), _MOST_CANCELLATION)
    terms = [here("<=", _magnitude(here, x), allowed) for x in total.inputs]
    return here.all_of([here("<", allowed, math.inf), *terms])


def _is_clear_of_underflow(here: Match, solution: Hop) -> Hop:
    """The solution is finite, and neither it nor any equation is small enough to underflow."""
    matrix, sides = solution.inputs
    size, faintest = _magnitude(here, solution), here("min", _line_magnitudes(here, matrix, "row"))
    least = here("*", size, here("pmin", faintest, 1.0))
    is_clear = here(">=", least, _SMALLEST_NORMAL * _MOST_MAGNIFICATION)
    is_zero = here("==", _magnitude(here, sides), 0)
    return here("&", here("<", size, math.inf), here("|", is_clear, is_zero))


def stays_in_range(here: Match, scaled: Hop) -> Hop:
    """No element of `a * s` or `a / s` has overflowed or underflowed."""
    if scaled.op not in ("*", *DIVISIONS):
        return is_finite(here, scaled)
    expected = here("sum", here("*", *[here("!=", x, 0) for x in scaled.inputs]))
    return here("&", is_finite(here, scaled), here("==", _normal_elements(here, scaled), expected))


def magnifies_no_underflow(here: Match, scaled: Hop) -> Hop:
    """`P * s` or `P / s` is finite, and `s` cannot bring back what underflow took from `P`."""
    if scaled.op not in ("*", *DIVISIONS):
        return is_finite(here, scaled)
    product, scale = scaled.inputs
    factor = scale if scaled.op == "*" else here("/", 1.0, scale)
    is_moderate = here("<=", _magnitude(here, factor), _MOST_MAGNIFICATION)
    is_normal = here("==", _normal_elements(here, product), _total(here, here("!=", product, 0)))
    return here.all_of([is_finite(here, scaled), is_moderate, is_normal])


def _normal_elements(here: Match, value: Hop) -> Hop:
    return _total(here, here(">=", here("abs", value), _SMALLEST_NORMAL))


def _total(here: Match, value: Hop) -> Hop:
    return here("sum", _untransposed(value)) if value.info.is_matrix else value


def _magnitude(here: Match, value: Hop) -> Hop:
    """The largest absolute value, from two extremes, which need no copy."""
    if not value.info.is_matrix:
        return here("abs", here("as.double", value))
    value = _untransposed(value)
    return here("pmax", here("max", value), here("<minus>", here("min", value)))


def _line_magnitudes(here: Match, matrix: Hop, line: str) -> Hop:
    if is_transpose(matrix):
        other = "col" if line == "row" else "row"
        return here.transposed(_line_magnitudes(here, matrix.inputs[0], other))
    if (matrix.info.max_cols if line == "row" else matrix.info.max_rows) == 1:
        return here("abs", matrix)
    return here("pmax", here(f"{line}Maxs", matrix), here("<minus>", here(f"{line}Mins", matrix)))


def _untransposed(value: Hop) -> Hop:
    return value.inputs[0] if is_transpose(value) else value
