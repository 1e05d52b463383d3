"""Estimates a dense kernel's work, in `Elementwise.flops`, and picks the layout of its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from foretell.kernels.cplan import INPUT, CNode, CPlan, Layout
from foretell.kernels.shapes import multiplies_matrices, role_of
from foretell.ops.fusion_roles import Elementwise

_FLOPS_OF_A_REDUCTION = 2
_FLOPS_ACROSS_LANES = 16
_FLOPS_TO_SEARCH_LANES = 300
_FLOPS_OF_A_MULTIPLY_ADD = 1.1
_FLOPS_INTO_A_LONG_TOTAL = 2.5
"""Higher, because a tile then reads a few elements from each of many pages."""
_FLOPS_TO_TRANSPOSE = 3
_FLOPS_OF_A_TRANSPOSED_ROW = 24
"""The overhead for each row, besides the cost of its elements."""
FLOPS_OF_A_SUMMED_LOG = 6
_FEWEST_FLOPS_OF_A_CHAIN = 20
_ELEMENTS_OF_LATENCY = 6
"""What the end of each row costs a long chain of operations."""
_LANES = 4
_MOST_PLANS_CACHED = 256
_SHORTEST_LONG_TOTAL = 1025
WIDEST_IN_PLANES = 128
"""Wider planes would not stay in the first-level cache."""


class Action(Enum):
    ELEMENTWISE = "elementwise"
    """An elementwise function, or a reduction into a total."""
    ROW_REDUCTION = "row reduction"
    SEARCH = "search"
    """A search for the position of a row's minimum or maximum."""
    PRODUCT = "product"
    TOTAL_PRODUCT = "total product"
    MOVE = "move"
    """Reading an operand or writing a result, which are stored by rows."""


class NodeWork(NamedTuple):
    """What a node of a CPlan or of an array plan does in each row."""

    action: Action
    width: int
    flops: float = 1
    """Flops for each element. For a product or a move: an element's size relative to a float64."""
    depth: int = 1
    """The other dimension of a product's small matrix."""


def best_layout(steps: Sequence[NodeWork], lanes: int = _LANES) -> tuple[float, int]:
    """The flops for each row, and the width up to which vectors should run down the rows."""
    widths = {1, *[x for step in steps for x in (step.width, step.depth)]}
    return min(
        (
            sum(_flops(x, widest, lanes) for x in steps)
            + _FLOPS_OF_A_TRANSPOSED_ROW * (widest > 1),
            widest,
        )
        for widest in widths
        if 0 < widest <= WIDEST_IN_PLANES
    )


def _flops(step: NodeWork, widest_in_planes: int, lanes: int) -> float:
    action, width, flops, depth = step
    in_planes, padded = width <= widest_in_planes, -(-width // lanes) * lanes
    transposing = _FLOPS_TO_TRANSPOSE * width * (in_planes and width > 1)
    if action is Action.MOVE:
        return flops * transposing
    if action is Action.TOTAL_PRODUCT:
        is_long = max(width, depth) >= _SHORTEST_LONG_TOTAL
        each = _FLOPS_INTO_A_LONG_TOTAL if is_long else _FLOPS_OF_A_MULTIPLY_ADD
        return flops * each * width * depth
    if action is Action.PRODUCT:
        if in_planes and depth <= widest_in_planes:
            return flops * _FLOPS_OF_A_MULTIPLY_ADD * depth * width
        return flops * (_FLOPS_OF_A_MULTIPLY_ADD * depth * padded + transposing)
    if in_planes:
        return flops * width
    across = {Action.ROW_REDUCTION: _FLOPS_ACROSS_LANES, Action.SEARCH: _FLOPS_TO_SEARCH_LANES}.get(
        action, 0
    )
    waiting = _ELEMENTS_OF_LATENCY * (flops >= _FEWEST_FLOPS_OF_A_CHAIN)
    return flops * (padded + waiting) + across


@lru_cache(_MOST_PLANS_CACHED)
def flops_per_row(cplan: CPlan) -> float:
    """The estimate of `kernels.loops.rows`, found without the cost of lowering the plan."""
    return best_layout([*_steps_of(cplan)])[0]


def flops_of(node: CNode) -> float:
    role = role_of(node)
    return role.flops if isinstance(role, Elementwise) else _FLOPS_OF_A_REDUCTION


def _steps_of(cplan: CPlan) -> Iterator[NodeWork]:
    nodes, logs = cplan.nodes, _summed_logs(cplan)
    for at, node in enumerate(nodes):
        has_rows, widths = node.layout is Layout.ROWS, [nodes[x].width for x in node.inputs]
        if has_rows and (node.op == INPUT or at in cplan.outputs):
            yield NodeWork(Action.MOVE, node.width)
        if not widths:
            continue
        if multiplies_matrices(cplan, node) and not has_rows:
            yield NodeWork(Action.TOTAL_PRODUCT, widths[0], depth=widths[1])
        elif multiplies_matrices(cplan, node) and widths[0] > 1:
            yield NodeWork(Action.PRODUCT, node.width, depth=widths[0])
        else:
            action = (
                Action.ROW_REDUCTION
                if has_rows and node.width < max(widths)
                else Action.ELEMENTWISE
            )
            yield NodeWork(
                action, max(widths), FLOPS_OF_A_SUMMED_LOG if at in logs else flops_of(node)
            )


def _summed_logs(cplan: CPlan) -> list[int]:
    """The logarithms whose sum may be taken as the logarithm of a product."""
    nodes = cplan.nodes
    uses = [*cplan.outputs, *[source for node in nodes for source in node.inputs]]
    summed = [x.inputs[0] for x in nodes if cplan.reassociates and x.op in ("sum", "mean")]
    return [at for at in summed if nodes[at].op == "log" and uses.count(at) == 1]
