"""What ONNX Runtime's optimizer makes of a graph, as far as that changes time or memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from foretell.frontends.onnx.graph import BIAS_GELU, RANDOM, SKIP_LAYER_NORM, Graph, Node

ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "LeakyRelu", "Clip", "HardSigmoid")
_NOT_FOLDED = (*RANDOM, "DequantizeLinear", "Loop", "Scan", "If")
_MOST_ELEMENTS_SHARED = 8
"""Constants up to this size are merged if their elements are equal."""

# Chains that exporters write in place of one operator. Each step reads the result of the one
# before.
_CHAINS = [
    ("LayerNormalization", "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add"),
    ("RMSNormalization", "Pow ReduceMean Add Sqrt Div Mul Mul"),
    ("RMSNormalization", "Pow ReduceMean Add Sqrt Div Mul"),
    ("Gelu", "Div Erf Add Mul Mul"),
    ("Gelu", "Div Erf Add Mul"),
    ("Gelu", "Pow Mul Add Mul Tanh Add Mul"),
    ("MatMulInteger", "MatMulInteger Cast Mul Add"),
    ("MatMulInteger", "MatMulInteger Cast Mul"),
]


def optimize(graph: Graph) -> None:
    _widen_float16(graph)
    _drop_repeats(graph)
    _fold_constants(graph)
    _drop_unread(graph)
    for op, pattern in _CHAINS:
        _fuse_chain(graph, op, pattern.split())
    for may_fuse in (_folds_into_weights, _ends_a_product, _adds_bias_for_gelu):
        fuse_pairs(graph, may_fuse)
    if not graph.computes_shapes():
        fuse_pairs(graph, _adds_before_layer_norm)
        fuse_pairs(graph, _adds_bias_before_layer_norm)


def fuse_pairs(graph: Graph, may_fuse: Callable[[Graph, Node, Node], bool]) -> None:
    """Fuses each node with its only reader, for as long as `may_fuse` allows."""
    readers, gone = graph.readers(), set[Node]()
    order = {node: at for at, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        while node not in gone and len(after := readers[node.outputs[0]]) == 1:
            reader = after[0]
            is_open = not (graph.has_shapes(node) and graph.has_shapes(reader))
            if is_open or reader in gone or node.outputs[0] in graph.outputs:
                break
            label = f"{node.label or node.op}+{reader.label or reader.op}"
            if not may_fuse(graph, node, reader):
                break
            node.label = label
            _absorb(node, [reader])
            gone.add(reader)
            order[node] = order[reader]
    graph.nodes = sorted((x for x in graph.nodes if x not in gone), key=order.__getitem__)


def _absorb(node: Node, others: Sequence[Node]) -> None:
    inner = {name for x in (node, *others) for name in x.outputs}
    node.inputs += [x for other in others for x in other.inputs if x not in inner]
    node.absorbed += [Node("", node.name, [], node.outputs)]
    node.absorbed += [part for other in others for part in (other, *other.absorbed)]
    node.outputs = others[-1].outputs
    node.flops += sum(other.flops for other in others)


def _widen_float16(graph: Graph) -> None:
    narrow = [name for name, tensor in graph.tensors.items() if tensor.dtype == "float16"]
    for name in {*narrow} - {*graph.inputs}:
        graph.tensors[name] = graph.tensors[name]._replace(dtype="float32", element_bytes=4)
    if narrow:
        graph.assumptions.append("float16 is computed and held as float32, as on most CPUs")


def _drop_repeats(graph: Graph) -> None:
    """Drops the nodes that change nothing, and those that repeat an earlier one."""
    same: dict[str, str] = {}
    seen: dict[Hashable, Node] = {}
    kept = []

    def identity(name: str) -> Hashable:
        value = graph.values.get(name)
        if value is None or value.size > _MOST_ELEMENTS_SHARED or not graph.is_constant(name):
            return name
        return value.dtype, value.shape, value.tobytes()

    for node in graph.nodes:
        node.inputs = [same.get(name, name) for name in node.inputs]
        if _changes_nothing(graph, node):
            same[node.outputs[0]] = node.inputs[0]
            continue
        sizes = (*map(graph.tensors.get, node.outputs),)
        key = node.op, (*map(identity, node.inputs),), repr(node.attributes), sizes
        if node.op in RANDOM or (first := seen.setdefault(key, node)) is node:
            kept.append(node)
        else:
            same |= zip(node.outputs, first.outputs, strict=True)
            first.flops += node.flops
    graph.nodes, graph.outputs = kept, [same.get(name, name) for name in graph.outputs]


def _changes_nothing(graph: Graph, node: Node) -> bool:
    if node.op not in ("Identity", "Dropout", "Cast") or not node.inputs:
        return False
    before, after = graph.tensors.get(node.inputs[0]), graph.tensors.get(node.outputs[0])
    has_mask = any(name in graph.outputs for name in node.outputs[1:])
    return before is not None and before == after and not has_mask


def _fold_constants(graph: Graph) -> None:
    """Folds constants and arithmetic on shapes. The latter's results become weights only if the
    input shapes are fixed."""
    kept = []
    for node in graph.nodes:
        outputs = [name for name in node.outputs if name]
        is_evaluated = all(name in graph.values for name in outputs)
        is_constant = all(graph.is_constant(name) for name in node.inputs if name)
        is_constant &= graph.has_shapes(node) and node.op not in _NOT_FOLDED and "." not in node.op
        if is_constant or (is_evaluated and not graph.has_open_dimensions):
            graph.weights.update(outputs)
        elif not is_evaluated:
            kept.append(node)
    graph.nodes = kept


def _drop_unread(graph: Graph) -> None:
    """Drops the outputs that have no shape and no reader, such as a Dropout's mask."""
    read = {*graph.outputs, *(name for node in graph.nodes for name in node.inputs)}
    for node in graph.nodes:
        first, *others = node.outputs
        node.outputs = [first, *(x for x in others if x in read or x in graph.tensors)]


def _fuse_chain(graph: Graph, op: str, pattern: Sequence[str]) -> None:
    readers, replaced = graph.readers(), dict[Node, Node | None]()
    for first in (x for x in graph.nodes if x.op == pattern[0] and not x.absorbed):
        chain = [first]
        for wanted in pattern[1:]:
            following = [x for x in readers[chain[-1].outputs[0]] if x.op == wanted]
            if not following:
                break
            chain.append(following[0])
        inner = [node.outputs[0] for node in chain[:-1]]
        is_closed = all(x not in graph.outputs and {*readers[x]} <= {*chain} for x in inner)
        is_free = all(graph.has_shapes(x) and x not in replaced for x in chain)
        if len(chain) == len(pattern) and is_closed and is_free:
            replaced |= dict.fromkeys(chain) | {chain[-1]: first}
            _absorb(first, chain[1:])
            first.op = op
    graph.nodes = [x for node in graph.nodes if (x := replaced.get(node, node))]


def has_one_value_a_channel(graph: Graph, node: Node, images: str) -> bool:
    """Whether the operands other than `images` are constants with one value for each channel."""
    others, tensor = [name for name in node.inputs if name != images], graph.tensors[images]
    if not others or len(tensor.shape) < 3 or not all(map(graph.is_constant, others)):
        return False
    if node.op == "BatchNormalization":
        return len(node.outputs) == 1
    shape, axis = graph.tensors[others[0]].shape, 1 - len(tensor.shape)
    return graph.tensors[others[0]].elements == (shape[axis] if len(shape) >= -axis else 1)


def _folds_into_weights(graph: Graph, node: Node, reader: Node) -> bool:
    folds = (
        node.op == "Conv"
        and reader.op in ("BatchNormalization", "Mul", "Add")
        and graph.is_constant(node.inputs[1])
        and has_one_value_a_channel(graph, reader, node.outputs[0])
    )
    node.folds += folds and reader.op != "Add"
    return folds


def is_activated(node: Node) -> bool:
    return any(x.op in ACTIVATIONS for x in node.absorbed)


def _ends_a_product(graph: Graph, node: Node, reader: Node) -> bool:
    result = graph.tensors[node.outputs[0]]
    if is_activated(node) or graph.tensors[reader.outputs[0]] != result:
        return False
    others = [name for name in reader.inputs if name != node.outputs[0]]
    if node.op == "MatMul" and reader.op in ("Div", "Mul") and not node.absorbed:
        return all(graph.is_constant(x) and graph.tensors[x].elements == 1 for x in others or [""])
    is_gemm = node.op == "Gemm" or (node.op == "MatMul" and len(result.shape) == 2)
    if node.op == "MatMul" and reader.op == "Add":
        return is_gemm and not node.absorbed
    return (is_gemm or node.op == "Conv") and reader.op in ACTIVATIONS


def _is_bias(graph: Graph, node: Node) -> bool:
    return node.op == "Add" and any(len(graph.tensors[name].shape) == 1 for name in node.inputs)


def _becomes(node: Node, op: str) -> bool:
    node.op = op
    return True


def _adds_bias_for_gelu(graph: Graph, node: Node, reader: Node) -> bool:
    return reader.op == "Gelu" and _is_bias(graph, node) and _becomes(node, BIAS_GELU)


def _adds_before_layer_norm(graph: Graph, node: Node, reader: Node) -> bool:
    if node.op != "Add" or reader.op != "LayerNormalization":
        return False
    first, *others = {graph.tensors[name].shape for name in node.inputs}
    return len(first) == 3 and not others and _becomes(node, SKIP_LAYER_NORM)


def _adds_bias_before_layer_norm(graph: Graph, node: Node, reader: Node) -> bool:
    return reader.op == SKIP_LAYER_NORM and _is_bias(graph, node) and _becomes(node, reader.op)
