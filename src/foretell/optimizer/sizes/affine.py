"""Integer scalars as sums of multiples of other hops, to size slices such as X[i:(i + 31), ]."""

from __future__ import annotations

from collections import Counter

from foretell.ir.hops import Hop
from foretell.ir.info import ElementType
from foretell.ir.sizes import Size

_DEEPEST = 12

Terms = Counter[object]
"""A factor for each part that is not itself a sum, and under None the constant."""


def terms_of(hop: Hop, depth: int = _DEEPEST) -> Terms | None:
    """A hop as a linear combination. Only for integers, whose arithmetic is exact."""
    if hop.info.element_type is not ElementType.INT64:
        return None
    if hop.info.value is not None:
        return Counter({None: hop.info.value})
    parts = (
        [terms_of(x, depth - 1) for x in hop.inputs]
        if depth and hop.op in ("+", "-", "*")
        else [None]
    )
    a, b = parts[0], parts[-1]
    if a is None or b is None:
        return Counter({hop: 1})
    if hop.op != "*":
        (a.update if hop.op == "+" else a.subtract)(b)
        return a
    factor, scaled = (a, b) if _is_constant(a) else (b, a)
    if not _is_constant(factor):
        return Counter({hop: 1})
    return Counter({part: multiple * factor[None] for part, multiple in scaled.items()})


def distance(first: Hop, last: Hop) -> int | None:
    """`last - first`, if that is a constant."""
    start, difference = terms_of(first), terms_of(last)
    if start is None or difference is None:
        return None
    difference.subtract(start)
    return difference[None] if _is_constant(difference) else None


def range_size(first: Hop, last: Hop, known: Size) -> Size:
    """What is known of the length of a valid range, beyond `known`."""
    ends = last.inputs if last.op == "pmin" else (last,)
    for end in ends if known.exact is None else ():
        gap = distance(first, end)
        if gap is not None and gap >= 0 and (end is not last or known.allows(gap + 1)):
            known = known.meet(Size(gap + 1 if end is last else 1, gap + 1))
    return known


def _is_constant(terms: Terms) -> bool:
    return not any(multiple for part, multiple in terms.items() if part is not None)
