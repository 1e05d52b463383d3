"""Chooses values to keep, so that a Python loop over lazy arrays does not recompute its past.

Keeping an array that the user holds but did not ask for could undo a rewrite: `P[2, 2]` does not
need all of `P = A @ B`. So only arrays that look like a loop's state are kept.
"""

from __future__ import annotations

from collections import Counter

from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import Node

DEEPEST_HISTORY = 150
"""The depth of the graph at which an array is computed automatically."""


def worth_keeping(graph: Graph) -> list[Node]:
    """The new nodes that are still needed and depend on a computed node from the same position in
    the code. A file that is read a second time is kept too."""
    if not graph.has_computed_nodes:
        return []
    bits: dict[object, int] = {}
    computed_at: dict[Node, int] = {}
    repeats = set()
    for node in graph.order:
        places = 0
        for operand in graph.needs(node):
            places |= computed_at.get(operand, 0)
        if node.called_at is not None:
            place = bits.setdefault((id(node.called_at[0]), node.called_at[1]), 1 << len(bits))
            if node.op == "read" if node.was_computed else places & place:
                repeats.add(node)
            computed_at[node] = places | place * node.was_computed
    return [x for x in still_needed(graph) if x in repeats] if repeats else []


def still_needed(graph: Graph) -> list[Node]:
    """The arrays that the user holds, or that something outside the graph reads."""
    uses = Counter(x for inputs in graph.inputs.values() for x in inputs)
    return [
        x
        for x in graph.order
        if x.was_held and x.scope is None and x.called_at and x not in graph.values
        if x.holders or x.uses > uses[x]
    ]
