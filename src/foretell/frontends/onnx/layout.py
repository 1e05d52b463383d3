"""Models ONNX Runtime's layout for images with their channels in blocks (NCHWc).

It is used where the kernels allow. A tensor is reordered on entering and on leaving such a part of
the graph.
"""

from __future__ import annotations

from foretell.frontends.onnx.graph import Graph, Node
from foretell.frontends.onnx.optimizer import (
    ACTIVATIONS,
    fuse_pairs,
    has_one_value_a_channel,
    is_activated,
)

_LEAST_ALIGNMENT = 4
_POOLS = ("MaxPool", "AveragePool")
_GLOBAL_POOLS = ("GlobalMaxPool", "GlobalAveragePool")


def block_channels(graph: Graph, block: int) -> None:
    """`block` is the channels in a block on this processor, or 1 if it has no blocked kernels."""
    if block == 1:
        return
    blocked: set[str] = set()
    for node in graph.nodes:
        if graph.has_shapes(node) and _can_be_blocked(graph, node, block, blocked):
            node.is_blocked = True
            blocked.add(node.outputs[0])
    fuse_pairs(graph, _ends_a_convolution)
    _add_reorders(graph, block, blocked)


def reads_plain_images(graph: Graph, node: Node, block: int) -> bool:
    """Whether a convolution reads unblocked images, as a network's first does with its three
    channels."""
    is_whole = node.op == "Conv" and node.attributes.get("group", 1) == 1
    return is_whole and graph.tensors[node.inputs[1]].shape[1] < block


def _can_be_blocked(graph: Graph, node: Node, block: int, blocked: set[str]) -> bool:
    result = graph.tensors.get(node.outputs[0])
    if result is None or len(result.shape) != 4 or result.dtype != "float32" or not node.inputs:
        return False
    channels, first = result.shape[1], node.inputs[0]
    if node.op == "Conv":
        return graph.is_constant(node.inputs[1]) and _has_blocked_kernel(graph, node, block)
    if node.op in _POOLS:
        return channels % block == 0 and len(node.outputs) == 1
    if first not in blocked:
        return False
    if node.op in _GLOBAL_POOLS:
        return channels % block == 0
    if node.op in ("BatchNormalization", "Mul") and has_one_value_a_channel(graph, node, first):
        return True
    if node.op in ("Relu", "Sigmoid", "Tanh", "HardSigmoid", "Gelu", "Resize", "Upsample"):
        return True
    if not blocked.issuperset(node.inputs):
        return False
    operands = [graph.tensors[name] for name in node.inputs]
    if node.op == "Concat":
        return node.attributes.get("axis") == 1 and not any(x.shape[1] % block for x in operands)
    return node.op in ("Add", "Sum", "Mul") and all(x.shape[1] == channels for x in operands)


def _has_blocked_kernel(graph: Graph, node: Node, block: int) -> bool:
    filters, channels, *_ = graph.tensors[node.inputs[1]].shape
    groups = node.attributes.get("group", 1)
    if groups == 1:
        return channels < block or channels % _LEAST_ALIGNMENT == 0
    if channels == 1 and filters == groups:
        return filters % _LEAST_ALIGNMENT == 0
    return channels % block == 0 and filters % (groups * block) == 0


def _ends_a_convolution(graph: Graph, node: Node, reader: Node) -> bool:
    """Whether a blocked convolution can absorb its reader: an addition, and then an activation."""
    is_convolution = node.op in ("Conv", "BatchNormalization") and node.is_blocked
    if not is_convolution or not reader.is_blocked or is_activated(node):
        return False
    if reader.op in ("Add", "Sum"):
        is_pair = len({*reader.inputs}) == 2 and len({*map(graph.tensors.get, reader.inputs)}) == 1
        return is_pair and not summand(graph, node)
    return reader.op in ACTIVATIONS


def summand(graph: Graph, node: Node) -> str | None:
    """The tensor that a convolution adds its result to."""
    if not any(x.is_blocked and x.op in ("Add", "Sum") for x in node.absorbed):
        return None
    return [name for name in node.inputs if name and name not in graph.weights][-1]


def _add_reorders(graph: Graph, block: int, blocked: set[str]) -> None:
    reordered: dict[str, str] = {}
    nodes = []

    def in_layout(name: str, is_wanted_blocked: bool, reader: str) -> str:
        if not name or name in graph.weights or (name in blocked) == is_wanted_blocked:
            return name
        if name not in reordered:
            reordered[name] = copy = f"{name} (reordered)"
            graph.tensors[copy] = graph.tensors[name]
            op = "ReorderInput" if is_wanted_blocked else "ReorderOutput"
            nodes.append(Node(op, reader, [name], [copy]))
        return reordered[name]

    for node in graph.nodes:
        is_first = node.is_blocked and reads_plain_images(graph, node, block)
        node.inputs = [
            in_layout(name, node.is_blocked and not (is_first and at == 0), node.name)
            for at, name in enumerate(node.inputs)
        ]
        nodes.append(node)
    graph.outputs = [in_layout(name, False, name) for name in graph.outputs]
    graph.nodes = nodes
