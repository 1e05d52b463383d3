"""The lineage of a lazy array."""

from __future__ import annotations

from foretell.frontends.arrays import evaluation
from foretell.frontends.arrays.conversion import is_matrix_type
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import node_of
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.typed import is_pinned, typed
from foretell.lineage import files
from foretell.lineage.history import LineageItem
from foretell.settings import Settings


def lineage_of(term: Term, settings: Settings) -> LineageItem:
    """Only what steers a loop or a branch is computed."""
    is_matrix = is_matrix_type(term.ndim, term.dtype) or is_pinned(term)
    value = term.column() if is_matrix else typed(term).node
    graph = Graph([node_of("<lineage>", value)], rereads=True)
    (text,) = evaluation.evaluate_alone(graph, settings)
    item = LineageItem._of(files.decoded(text.splitlines(), "the trace"))
    item._arrays = {f"input{at}": x for at, x in enumerate(graph.values.values(), 1)}
    return item
