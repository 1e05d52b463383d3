"""How often a condition on a counter's remainder holds, as in `if (i %% 100 == 0)`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from foretell import catalog
from foretell.errors import ScriptError
from foretell.forecast.sketches.sketch import GOLDEN_RATIO, Sketch
from foretell.ir.hops import LEAVES, VARIABLE, Hop
from foretell.ops.fusion_roles import Elementwise

_MOST_ITERATIONS_TRIED = 1000
_MOST_HOPS = 30


class Stretch(NamedTuple):
    """The iterations that the one being walked stands for."""

    offsets: range
    """Their distances from that iteration."""
    steps: Mapping[str, float]
    """What each counter gains in an iteration."""


def share_taken(condition: Hop, sketches: Mapping[Hop, Sketch], stretch: Stretch) -> float | None:
    order = _arithmetic(condition, sketches)
    counters = {
        x: stretch.steps[x.payload]
        for x in order
        if x.op == VARIABLE and x.payload in stretch.steps
    }
    if not counters or len(order) > _MOST_HOPS or not any(x.op in ("%%", "%/%") for x in order):
        return None
    values = {x: sketches[x].value for x in order}
    kernels = [(x, catalog.operator(x.op).kernel) for x in order if _is_arithmetic(x, sketches)]
    tried, held = _spread(stretch.offsets), 0
    for offset in tried:
        try:
            values.update({x: sketches[x].value + step * offset for x, step in counters.items()})
            for hop, kernel in kernels:
                values[hop] = kernel(*[values[x] for x in hop.inputs])
        except (ScriptError, ArithmeticError, TypeError, ValueError):
            return None
        held += bool(values[condition])
    return held / len(tried)


def _is_arithmetic(hop: Hop, sketches: Mapping[Hop, Sketch]) -> bool:
    if hop.op in LEAVES or not all(sketches[x].info.is_number for x in hop.inputs):
        return False
    is_elementwise = isinstance(catalog.operator(hop.op).fusion, Elementwise)
    return is_elementwise or hop.op in ("<condition>", "as.integer", "as.double")


def _arithmetic(condition: Hop, sketches: Mapping[Hop, Sketch]) -> list[Hop]:
    """The hops on scalars that give the condition, and their operands, in order."""
    needed = {condition}
    for hop in reversed(list(sketches)):
        if hop in needed and _is_arithmetic(hop, sketches):
            needed.update(hop.inputs)
    return [x for x in sketches if x in needed]


def _spread(offsets: range) -> list[int]:
    """Picks some of the offsets, with no fixed stride that a period in the condition could
    match."""
    count = offsets.stop - offsets.start
    if count <= _MOST_ITERATIONS_TRIED:
        return list(offsets)
    return [
        offsets.start + int(k * GOLDEN_RATIO % 1 * count) for k in range(_MOST_ITERATIONS_TRIED)
    ]
