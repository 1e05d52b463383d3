"""Cuts the graph of a Python loop that never asks for a value, by computing it at intervals."""

from __future__ import annotations

from contextvars import ContextVar

from foretell.frontends.arrays.evaluation import evaluate
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.history import DEEPEST_HISTORY
from foretell.frontends.arrays.nodes import ABSTRACT, Node, in_a_scope
from foretell.frontends.arrays.positions import CodePosition
from foretell.settings import DEFAULT_SETTINGS

_last_cut: ContextVar[CodePosition | None] = ContextVar("last_cut", default=None)


def limit_history(node: Node) -> None:
    """Computes a deep node, preferably where the last cut was, to reuse that cut's plan."""
    if node.depth < DEEPEST_HISTORY or in_a_scope():
        return
    is_due = _last_cut.get() in (None, node.called_at) or node.depth >= 2 * DEEPEST_HISTORY
    if is_due and _true_depth(node) >= DEEPEST_HISTORY:
        _last_cut.set(node.called_at)
        evaluate([node], DEFAULT_SETTINGS, cutting=True)


def _true_depth(root: Node) -> int:
    """Recomputes the depth, which is lower than recorded if some ancestors have been computed."""
    graph = Graph([root])
    for node in graph.order:
        if node.depth != ABSTRACT:
            node.depth = max([x.depth + 1 for x in graph.inputs.get(node, ())], default=0)
    return root.depth
