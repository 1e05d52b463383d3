"""Arrays as sets of values. Each result is a sorted vector."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays.elementwise import apply
from foretell.frontends.arrays.functions.axes import along
from foretell.frontends.arrays.functions.counting import isin, unique
from foretell.frontends.arrays.functions.joining import concatenate
from foretell.frontends.arrays.functions.ordering import sort
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import Term


def _distinct(value: Any) -> Term:
    found = unique(value)
    assert type(found) is Term
    return found


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Term:
    return _distinct(concatenate([ar1, ar2], None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any) -> Term:
    both = sort(concatenate([_distinct(ar1), _distinct(ar2)]))
    earlier, later = along(both, 0, slice(-1)), along(both, 0, slice(1, None))
    return along(earlier, 0, apply(np.equal, earlier, later))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Term:
    values = _distinct(ar1)
    return along(values, 0, isin(values, ar2, invert=True))
