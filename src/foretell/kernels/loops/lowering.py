"""Lowers an array plan to loop bodies. This step uses shapes, but not yet strides.

Where an operator chooses between operands by position, the result is cut into *boxes* in each of
which the choice is settled. So no loop tests for an edge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

from foretell.ir.info import Info
from foretell.kernels.cplan import ArrayPlan
from foretell.kernels.loops import indexes
from foretell.kernels.loops.bodies import Box, BoxWriter
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.plans import shape_of

_MOST_BOXES = 350
_MOST_BODIES = 5


class Lowered(NamedTuple):
    boxes: list[Box]
    constants: list[Any]
    """Each is an array with no dimensions, a whole number or an OperandStride."""


def long_axes(array: Info) -> list[int]:
    return [length for length in shape_of(array) if length > 1]


def domain_of(results: Sequence[Info]) -> list[int] | None:
    """The lengths that a kernel loops over. Each result's must be a prefix of them."""
    shapes = [*map(long_axes, results)]
    longest = max(shapes, key=len)
    return longest if all(x == longest[: len(x)] and (x or not longest) for x in shapes) else None


def lowered(plan: ArrayPlan, unrolled: int) -> Lowered:
    """The last `unrolled` axes of the results get no loop."""
    domain = domain_of(plan.results)
    if domain is None:
        raise UnfitError
    shared = min(len(long_axes(x)) for x in plan.results)
    constants: dict[object, tuple[int, Any]] = {}
    stages = indexes.reduction_stages(plan)
    pending = [tuple(map(range, domain[: len(domain) - unrolled] or [1]))]
    boxes, chooser = [], None
    while pending:
        ranges = pending.pop()
        writer = BoxWriter(plan, stages, ranges, constants)
        box = writer.box()
        if not writer.cuts:
            boxes.append(box)
            continue
        chooser = writer.chooser if chooser is None else chooser
        edges = [sorted({0, len(x), *writer.cuts.get(k, ())}) for k, x in enumerate(ranges)]
        count = len(boxes) + len(pending) + math.prod(len(x) - 1 for x in edges)
        if count > _MOST_BOXES or max(writer.cuts) >= shared:
            raise UnfitError(writer.chooser)
        sides = zip(ranges, edges, strict=True)
        pending += product(*[[side[a:b] for a, b in pairwise(x)] for side, x in sides])
    if len({box.body for box in boxes}) > _MOST_BODIES:
        raise UnfitError(chooser)
    if shared < len(domain) and any(box.scanned is not None for box in boxes):
        raise UnfitError
    return Lowered(boxes, [x for _, x in constants.values()])
