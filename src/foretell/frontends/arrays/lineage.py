"""The lineage of a lazy array."""

from __future__ import annotations

from foretell.frontends.arrays import evaluation
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import as_matrix, node
from foretell.frontends.arrays.terms import FLOAT, Term
from foretell.frontends.arrays.typed import typed
from foretell.lineage import files
from foretell.lineage.history import LineageItem
from foretell.settings import Settings


def lineage_of(term: Term, settings: Settings) -> LineageItem:
    """Records the lineage, computing only the values that control a loop or a branch."""
    is_matrix = term.sparse or (term.ndim <= 2 and term.dtype == FLOAT)
    value = as_matrix(term.node) if is_matrix else typed(term).node
    graph = Graph([node("<lineage>", value)], rereads=True)
    (text,) = evaluation.evaluate_alone(graph, settings)
    item = LineageItem._of(files.decoded(text.splitlines(), "the trace"))
    item._arrays = {f"input{at}": x for at, x in enumerate(graph.values.values(), 1)}
    return item
