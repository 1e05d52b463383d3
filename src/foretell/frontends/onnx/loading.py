"""The memory that ONNX Runtime takes for weights: as it loads a model, and afterwards.

Each rewrite of a weight makes copies, and the C library keeps much of the room of those that are
freed. The figures here were fitted to stacks of convolutions and products, on Linux.
"""

from __future__ import annotations

from typing import NamedTuple

from foretell.frontends.onnx.graph import Graph
from foretell.frontends.onnx.kernels import packed_weights

_COPIES_BY_REWRITES = (0.0, 2.0, 2.7, 3.1)
"""The extra copies of a convolution's filters when the optimizer ends, by the number of
rewrites."""
_SHARE_KEPT_EMBEDDED, _SHARE_KEPT_OTHERWISE = 0.9, 0.55
"""The share of those copies that the process keeps."""
_KEPT_OF_PACKING = 0.55
"""The share of an embedded matrix that the process keeps after packing it."""
_LEAST_BYTES_GIVEN_BACK = 2**25
_LEAST_BYTES_COPIED_IN_PARSING = 50e6


class Loading(NamedTuple):
    weights: float
    """The bytes that the session needs."""
    left_over: float
    """What the process holds beyond that, once the model is loaded."""
    peak: float


def loading_of(graph: Graph) -> Loading:
    sizes = {name: graph.tensors[name].bytes for name in graph.weights}
    rewritten = {
        (node.inputs[1], node.folds and node): node.folds + node.is_blocked
        for node in graph.nodes
        if node.op == "Conv" and (node.folds or node.is_blocked)
    }
    filters = {name for name, _ in rewritten}
    copies = left_over = 0.0
    for (name, _), rewrites in rewritten.items():
        made = sizes[name] * _COPIES_BY_REWRITES[min(rewrites, len(_COPIES_BY_REWRITES) - 1)]
        made -= sizes[name] * (name in graph.external and rewrites == 1)
        share = _SHARE_KEPT_EMBEDDED if name in graph.embedded else _SHARE_KEPT_OTHERWISE
        copies += made
        left_over += made * share * (sizes[name] < _LEAST_BYTES_GIVEN_BACK)
    packed = [name for node in graph.nodes for name in packed_weights(graph, node)]
    small = [x for x in packed if x in graph.embedded and sizes[x] < _LEAST_BYTES_GIVEN_BACK]
    left_over += _KEPT_OF_PACKING * graph.bytes_of(small)

    read = {name for node in graph.nodes for name in node.inputs if name in sizes}
    weights = graph.bytes_of(read - filters - {*packed})
    weights += sum(sizes[name] for name in (*packed, *(name for name, _ in rewritten)))
    largest = max((sizes[name] for name in graph.embedded), default=0.0)
    parsing = graph.bytes_of(graph.embedded) + largest * (largest > _LEAST_BYTES_COPIED_IN_PARSING)
    optimizing = graph.bytes_of(sizes.keys() - (graph.external - filters)) + copies
    # A matrix and its packed copy are both held for a while. An external one is not read before.
    packing, waiting = 0.0, graph.bytes_of(graph.external & {*packed})
    for name in packed:
        waiting -= sizes[name] * (name in graph.external)
        packing = max(packing, weights + left_over + sizes[name] - max(waiting, 0.0))
    return Loading(weights, left_over, max(parsing, optimizing, packing))
