"""Checks at run time that a rewritten form lost nothing to overflow, underflow or cancellation.

Each takes a hop that a rule built, and gives a boolean hop. They use ordinary operators, so they
are fused, streamed and moved out of loops like any others. A later rule may have replaced the hop,
so each accepts any operator.
"""

from __future__ import annotations

import math
import sys

from foretell.ir.hops import Hop
from foretell.optimizer.rewrites.rule import Site, is_transpose

SUMS_AND_MEANS = ("sum", "rowSums", "colSums", "mean", "rowMeans", "colMeans")

_SMALLEST_NORMAL = sys.float_info.min
_MOST_CANCELLATION = 2.0**14
"""Of the largest term to the largest result. It costs about four of sixteen digits."""
_MOST_MAGNIFICATION = 2.0**64


def is_finite(site: Site, value: Hop) -> Hop:
    return site("<", site("abs", _total(site, value)), math.inf)


def has_no_infinite_operand(site: Site, value: Hop) -> Hop:
    """NaN passes. Sparse operands are left out."""
    dense = [x for x in value.inputs if not x.info.sparse]
    counts = [_total(site, site("is.infinite", _untransposed(x))) for x in dense]
    return site.all_of([site("==", count, 0) for count in counts])


def keeps_digits(site: Site, value: Hop) -> Hop:
    """A product or a sum is finite, and not far smaller than its largest term."""
    if value.op != "%*%" and value.op not in SUMS_AND_MEANS:
        return is_finite(site, value)
    size = _magnitude(site, value)
    allowed = site("*", size, _MOST_CANCELLATION)
    if value.op == "%*%":
        holds = _terms_are_within(site, value.inputs[0], value.inputs[1], allowed)
    else:
        (cells,) = value.inputs
        if "mean" in value.op.lower():
            allowed = site("*", allowed, cells.info.cells / max(value.info.cells, 1))
        holds = site("<=", _magnitude(site, cells), allowed)
    return site("&", site("<", allowed, math.inf), holds)


def _terms_are_within(site: Site, left: Hop, right: Hop, allowed: Hop) -> Hop:
    """Underflow errs as much as rounding the smallest normal number, so nothing counts for less."""
    across = _line_magnitudes(site, left, "col")
    down = site.transposed(_line_magnitudes(site, right, "row"))
    terms = site("*", site("+", across, _SMALLEST_NORMAL), site("+", down, _SMALLEST_NORMAL))
    largest = site("+", site("max", terms), _SMALLEST_NORMAL * _MOST_CANCELLATION)
    has_no_terms = site("==", site("max", site("pmin", across, down)), 0)
    return site("|", site("<=", largest, allowed), has_no_terms)


def stays_in_range(site: Site, scaled: Hop) -> Hop:
    """No cell of `a * s` or `a / s` has overflowed or underflowed."""
    if scaled.op not in ("*", "/"):
        return is_finite(site, scaled)
    expected = site("sum", site("*", *[site("!=", x, 0) for x in scaled.inputs]))
    return site("&", is_finite(site, scaled), site("==", _normal_cells(site, scaled), expected))


def magnifies_no_underflow(site: Site, scaled: Hop) -> Hop:
    """`P * s` or `P / s` is finite, and `s` cannot bring back what underflow took from `P`."""
    if scaled.op not in ("*", "/"):
        return is_finite(site, scaled)
    product, scale = scaled.inputs
    factor = scale if scaled.op == "*" else site("/", 1.0, scale)
    is_moderate = site("<=", _magnitude(site, factor), _MOST_MAGNIFICATION)
    is_normal = site("==", _normal_cells(site, product), _total(site, site("!=", product, 0)))
    return site.all_of([is_finite(site, scaled), is_moderate, is_normal])


def _normal_cells(site: Site, value: Hop) -> Hop:
    return _total(site, site(">=", site("abs", value), _SMALLEST_NORMAL))


def _total(site: Site, value: Hop) -> Hop:
    return site("sum", _untransposed(value)) if value.info.is_matrix else value


def _magnitude(site: Site, value: Hop) -> Hop:
    """The largest absolute value, from two extremes, which need no copy."""
    if not value.info.is_matrix:
        return site("abs", site("as.double", value))
    value = _untransposed(value)
    return site("pmax", site("max", value), site("<minus>", site("min", value)))


def _line_magnitudes(site: Site, matrix: Hop, line: str) -> Hop:
    if is_transpose(matrix):
        other = "col" if line == "row" else "row"
        return site.transposed(_line_magnitudes(site, matrix.inputs[0], other))
    if (matrix.info.max_cols if line == "row" else matrix.info.max_rows) == 1:
        return site("abs", matrix)
    return site("pmax", site(f"{line}Maxs", matrix), site("<minus>", site(f"{line}Mins", matrix)))


def _untransposed(value: Hop) -> Hop:
    return value.inputs[0] if is_transpose(value) else value
