"""How much a dense kernel computes, in the units of `Cell.flops`, and so how it holds its rows."""

from __future__ import annotations

from functools import lru_cache

from foretell.kernels.cplan import INPUT, CNode, CPlan, Layout
from foretell.kernels.shapes import multiplies_matrices, role_of
from foretell.ops.fusion_roles import Cell

_FLOPS_OF_A_FOLD = 2
_FLOPS_ACROSS_LANES = 16
_FLOPS_OF_A_MULTIPLY_ADD = 1.1
_FLOPS_INTO_A_LONG_TOTAL = 2.5
"""A tile then reads a few cells from each of many pages."""
_FLOPS_TO_TRANSPOSE = 3
_FLOPS_OF_A_TRANSPOSED_ROW = 24
"""Besides its cells: folds along it go through memory, and totals must mask out padding."""
_FLOPS_OF_A_SUMMED_LOG = 6
_FEWEST_FLOPS_OF_A_CHAIN = 20
_CELLS_OF_LATENCY = 6
"""What the end of each row costs a long chain of operations."""
_LANES = 4
_MOST_PLANS_CACHED = 256
_WIDEST_TRANSPOSED = 1024


def is_planar(cplan: CPlan) -> bool:
    """Whether rows are so short that a kernel's vectors had better run down the columns."""
    widest = max(node.width for node in cplan.nodes if node.layout is Layout.ROWS)
    return 1 < widest <= _WIDEST_TRANSPOSED and _down_columns(cplan) < _along_rows(cplan)


@lru_cache(_MOST_PLANS_CACHED)
def flops_per_row(cplan: CPlan) -> float:
    if is_planar(cplan):
        return _down_columns(cplan)
    logs = [cplan.nodes[cplan.nodes[at].inputs[0]] for at in summed_logs(cplan)]
    return _along_rows(cplan) - sum(flops_of(log) - _FLOPS_OF_A_SUMMED_LOG for log in logs)


def flops_of(node: CNode) -> float:
    role = role_of(node)
    return role.flops if isinstance(role, Cell) else _FLOPS_OF_A_FOLD


def summed_logs(cplan: CPlan) -> list[int]:
    """The sums of one logarithm a row that may be taken as the logarithm of a product."""
    nodes = cplan.nodes
    uses = [*cplan.outputs, *[source for node in nodes for source in node.inputs]]
    return [
        at
        for at, node in enumerate(nodes)
        if cplan.reassociates and node.op in ("sum", "mean")
        if nodes[log := node.inputs[0]].op == "log" and nodes[log].width == uses.count(log) == 1
    ]


def _along_rows(cplan: CPlan) -> float:
    flops = 0.0
    for node in filter(_is_computed, cplan.nodes):
        widths = [cplan.nodes[source].width for source in node.inputs]
        if not multiplies_matrices(cplan, node):
            folds_a_row = node.layout is Layout.ROWS and node.width < max(widths)
            waits = max(widths) > 1 and flops_of(node) >= _FEWEST_FLOPS_OF_A_CHAIN
            cells = _padded(max(widths)) + _CELLS_OF_LATENCY * waits
            flops += cells * flops_of(node) + _FLOPS_ACROSS_LANES * folds_a_row
        elif node.layout is Layout.ROWS:
            flops += _FLOPS_OF_A_MULTIPLY_ADD * widths[0] * _padded(node.width)
        else:
            is_long = max(widths) > _WIDEST_TRANSPOSED
            flops += node.width * (
                _FLOPS_INTO_A_LONG_TOTAL if is_long else _FLOPS_OF_A_MULTIPLY_ADD
            )
    return flops


def _down_columns(cplan: CPlan) -> float:
    nodes, flops = cplan.nodes, 0.0
    transposed = {at for at, node in enumerate(nodes) if node.op == INPUT}.union(cplan.outputs)
    for node in filter(_is_computed, nodes):
        widest = max(node.inputs, key=lambda source: nodes[source].width)
        if not multiplies_matrices(cplan, node):
            flops += nodes[widest].width * flops_of(node)
        elif node.layout is Layout.ROWS:
            flops += _FLOPS_OF_A_MULTIPLY_ADD * nodes[widest].width
        else:
            flops += _FLOPS_OF_A_MULTIPLY_ADD * node.width
            transposed.add(widest)
    cells = sum(nodes[at].width for at in transposed if nodes[at].layout is Layout.ROWS)
    return flops + _FLOPS_TO_TRANSPOSE * cells + _FLOPS_OF_A_TRANSPOSED_ROW


def _is_computed(node: CNode) -> bool:
    return bool(node.inputs)


def _padded(width: int) -> int:
    return width if width == 1 else -(-width // _LANES) * _LANES
