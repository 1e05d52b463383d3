"""Operators that have no fusion role, but that a kernel can compute from those that do."""

from __future__ import annotations

import math

from foretell.ir.hops import Hop, literal
from foretell.ir.spans import Origin
from foretell.optimizer.sizes.inference import make

ROW_INDICES = {"rowIndexMax": ("rowMaxs", -math.inf), "rowIndexMin": ("rowMins", math.inf)}
"""For each, the extreme that it finds, and a value that never beats another."""


def steps_of(hop: Hop) -> list[Hop]:
    """Hops with fusion roles, of which the last has the value of `hop`."""
    if hop.op not in ROW_INDICES:
        return [hop]

    def step(op: str, *operands: Hop | float) -> Hop:
        inputs = [x if isinstance(x, Hop) else literal(x, hop.span) for x in operands]
        return make(op, tuple(inputs), Origin(hop.span))

    # The last column that holds the extreme. NaN is passed over, and a row of nothing else gives 1.
    (matrix,), (extreme, loser) = hop.inputs, ROW_INDICES[hop.op]
    columns = step("t", step("seq", 1, matrix.info.max_cols, 1))
    numbers = step("replace", matrix, math.nan, loser)
    best = step(extreme, numbers)
    is_best = step("==", matrix, best)
    places = step("ifelse", is_best, columns, 1.0)
    return [numbers, best, is_best, places, step("rowMaxs", places)]
