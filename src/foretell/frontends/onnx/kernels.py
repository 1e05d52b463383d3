"""Maps ONNX's operators onto the core's cost rules, and onto the kernels that are calibrated."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from foretell.frontends.onnx.graph import BIAS_GELU, SKIP_LAYER_NORM, Graph, Node, Tensor
from foretell.frontends.onnx.layout import reads_plain_images
from foretell.ops.core.family import one_pass
from foretell.ops.core.products import MATMUL
from foretell.ops.work import Work

VIEW = "view"

# The kernel whose rate applies, and its operators. Those of the last rows have rules below, and
# all others make one pass.
_OPERATORS = {
    VIEW: "Reshape Flatten Squeeze Unsqueeze Identity Dropout Shape Size",
    "arithmetic": """Add Sub Mul Div Sum Mean Max Min And Or Xor Equal Less Greater LessOrEqual
        GreaterOrEqual BitwiseAnd BitwiseOr BitwiseXor BitShift PRelu""",
    "unary": """Relu LeakyRelu ThresholdedRelu Clip HardSigmoid HardSwish Neg Abs Not BitwiseNot
        Sign Floor Ceil Round Sqrt Reciprocal IsNaN IsInf Shrink Softsign Cast CastLike""",
    "sigmoid": "Sigmoid Tanh Exp Log Sin Cos Erf Elu Selu Celu Swish",
    "gelu": "Gelu Softplus Mish com.microsoft.Gelu com.microsoft.QuickGelu",
    "bias gelu": f"{BIAS_GELU} com.microsoft.FastGelu",
    "power": "Pow Mod Log1p Expm1 Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh",
    "where": "Where Trilu",
    "copy": "Concat Expand ConstantOfShape Range EyeLike",
    "slice": "Slice Split Pad Tile ScatterND",
    "gather": "Gather GatherND",
    "pick": "GatherElements Scatter ScatterElements OneHot CumSum ArgMax ArgMin Hardmax",
    "transpose": "Transpose DepthToSpace SpaceToDepth",
    "reorder": "ReorderInput ReorderOutput",
    "reduce": """ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2
        ReduceSumSquare ReduceLogSum GlobalAveragePool GlobalMaxPool""",
    "softmax": "Softmax LogSoftmax ReduceLogSumExp",
    "layer norm": "LayerNormalization RMSNormalization LpNormalization",
    "skip layer norm": SKIP_LAYER_NORM,
    "batch norm": "BatchNormalization",
    "instance norm": "InstanceNormalization GroupNormalization MeanVarianceNormalization",
    "response norm": "LRN",
    "resize": "Resize Upsample",
    "top k": "TopK",
    "random": "RandomNormal RandomUniform RandomNormalLike RandomUniformLike",
    "quantize": "QuantizeLinear DynamicQuantizeLinear",
    "dequantize": "DequantizeLinear",
    "max pool": "MaxPool",
    "average pool": "AveragePool LpPool",
    "product": "MatMul Gemm Einsum Attention",
    "integer product": "MatMulInteger QLinearMatMul",
    "convolution": "Conv",
    "integer convolution": "ConvInteger QLinearConv",
    "transposed convolution": "ConvTranspose",
    "recurrence": "LSTM GRU RNN",
}
_KERNELS = {op: kernel for kernel, ops in _OPERATORS.items() for op in ops.split()}
_SECOND_FACTOR = {"QLinearMatMul": 3, "QLinearConv": 3}
_OPSET_OF_DILATED_POOLS = 19
"""From this opset on, an average pool has a kernel of its own, which is much slower."""
_SHORTEST_COPY = 8
"""A transpose that keeps runs of at least this many elements together copies them."""
_STEPS_TO_START_A_COPY = 32
_COLUMNS_FOR_A_ROW = 2.0
"""What the edges of a row of an image cost a blocked kernel, as if it were that much longer."""
_FILTERS_FOR_PACKING = 16.0
"""What gathering the windows of a plain convolution costs, as if it had that many more filters."""
_DEPTH_FOR_SCALING = 256
"""What finishing an integer product's element costs, as if its sum had that many more terms."""
_ROWS_FOR_WEIGHTS = 3.0
"""What reading packed weights from the cache costs, as if the product had that many more rows."""


class Task(NamedTuple):
    """The work of one node. Its `flops` are steps at the kernel's rate."""

    kernel: str
    work: Work


class Product(NamedTuple):
    """A product of two stacks of matrices."""

    pairs: int
    rows: int
    inner: int
    cols: int

    @property
    def flops(self) -> float:
        return 2.0 * math.prod(self)

    def steps(self, like: Tensor) -> float:
        pairs, rows, inner, cols = self
        shapes = (rows, cols), (rows, inner), (inner, cols)
        like = like if like.dtype == "float64" else like._replace(dtype="float32")
        assert MATMUL.cost is not None
        return pairs * MATMUL.cost(*(like.info(*shape) for shape in shapes)).flops


def is_known(op: str) -> bool:
    return op in _KERNELS


def second_factor(node: Node) -> str:
    return node.inputs[_SECOND_FACTOR.get(node.op, 1)]


def packed_weights(graph: Graph, node: Node) -> list[str]:
    """The weights that ONNX Runtime repacks for its products when it loads the model."""
    if node.op in ("MatMul", "Gemm", "MatMulInteger", "QLinearMatMul", "QLinearConv"):
        names = [second_factor(node)]
    else:
        names = node.inputs[1:3] if node.op in ("LSTM", "GRU") else []
    names = [name for name in names if graph.is_constant(name)]
    return [x for x in names if node.op != "MatMul" or len(graph.tensors[x].shape) == 2]


def product_of(graph: Graph, node: Node) -> Product | None:
    """The matrix product that a product or convolution amounts to. Its FLOPs are those that PyTorch
    counts."""
    kernel = _KERNELS.get(node.op, "")
    if not kernel.endswith(("product", "convolution", "recurrence")) or len(node.inputs) < 2:
        return None
    x, y = (graph.tensors[name].shape for name in (node.inputs[0], second_factor(node)))
    result, groups = graph.tensors.get(node.outputs[0]), node.attributes.get("group", 1)
    if kernel == "recurrence":
        hidden = graph.tensors[node.inputs[2]].shape[2]
        iterations, batch = x[:2] if not node.attributes.get("layout") else (x[1], x[0])
        return Product(iterations * y[0], batch, y[2] + hidden, y[1])
    if result is None or groups < 1:
        return None
    if node.op == "ConvTranspose":
        return Product(x[0] * groups, math.prod(y[1:]), y[0] // groups, math.prod(x[2:]))
    if kernel.endswith("convolution"):
        return Product(x[0] * groups, y[0] // groups, math.prod(y[1:]), math.prod(result.shape[2:]))
    if node.op == "Einsum":
        return _contraction(graph, node)
    if node.op == "Attention":
        heads = x[1] if len(x) == 4 else node.attributes.get("q_num_heads", 1)
        past = graph.tensors.get("".join(node.inputs[4:5]))
        keys = y[-2] + (past.shape[-2] if past else 0)
        widths = (math.prod(x) + result.elements) // max(1, x[0] * heads * x[-2])
        return Product(x[0] * heads, x[-2], widths, keys)
    inner = x[0] if node.attributes.get("transA") else x[-1]
    cols = result.shape[-1] if len(y) > 1 else 1
    rows = result.elements // max(cols, 1) if len(y) <= 2 else x[-2] if len(x) > 1 else 1
    return Product(result.elements // max(1, rows * cols), rows, inner, cols)


def _contraction(graph: Graph, node: Node) -> Product | None:
    equation = node.attributes.get("equation", b"").decode(errors="replace").replace(" ", "")
    terms = equation.partition("->")[0].split(",")
    if len(terms) != 2:
        return None
    left, right = (
        _lengths_by_letter(term, graph.tensors[name].shape)
        for term, name in zip(terms, node.inputs, strict=False)
    )
    rows, cols = (math.prod(x[k] for k in x.keys() - y) for x, y in ((left, right), (right, left)))
    pairs = max(1, graph.tensors[node.outputs[0]].elements // max(1, rows * cols))
    shared = math.prod(max(left[k], right[k]) for k in left.keys() & right)
    return Product(pairs, rows, shared // pairs, cols)


def _lengths_by_letter(term: str, shape: tuple[int, ...]) -> dict[str, int]:
    before, _, after = term.partition("...")
    spread = [str(at) for at in reversed(range(len(shape) - len(before) - len(after)))]
    return dict(zip([*before, *spread, *after], shape, strict=False))


def task_of(graph: Graph, node: Node, block: int) -> Task | None:
    """None for an operator that is not known. The node must have all its shapes."""
    if (kernel := _KERNELS.get(node.op)) is None:
        return None
    if kernel == VIEW:
        return Task(VIEW, Work(0, 0, allocates=False))
    traffic = graph.bytes_of([*node.inputs, *node.outputs])
    if kernel.endswith(("product", "convolution", "recurrence")):
        if (product := product_of(graph, node)) is None:
            return None
        kernel, steps = _product_steps(graph, node, kernel, product, block)
        return Task(kernel, Work(steps, traffic))
    operands = [graph.tensors[name] for name in dict.fromkeys(node.inputs) if name]
    result = graph.tensors[next(filter(None, node.outputs))]
    if node.op in ("Gather", "GatherND", "GatherElements", "Slice"):
        traffic, operands = 2 * result.bytes + graph.bytes_of(node.inputs[1:]), operands[1:]
    steps = one_pass()(
        result.info(), *(x.info() for x in operands if x.elements == result.elements)
    ).flops
    if kernel in _RULES:
        kernel, steps = _RULES[kernel](graph, node, kernel, steps)
    elif operands and node.op != "Concat":
        steps = max(steps, one_pass()(operands[0].info()).flops)
    return Task(kernel, Work(steps, traffic, scratch=result.bytes * (node.op == "LRN")))


def _product_steps(
    graph: Graph, node: Node, kernel: str, product: Product, block: int
) -> tuple[str, float]:
    images = graph.tensors[node.inputs[0]]
    pairs, rows, inner, cols = product
    if kernel == "integer product":
        is_signed = graph.tensors[second_factor(node)].dtype == "int8"
        steps = Product(pairs, rows, inner + _DEPTH_FOR_SCALING, cols).flops
        return kernel if is_signed else "unsigned product", steps
    if packed_weights(graph, node) and images.dtype != "float64":
        steps = product.flops * (1 + _ROWS_FOR_WEIGHTS / max(rows, 1))
        return "packed product" if kernel == "product" else kernel, steps
    if kernel != "convolution":
        return kernel, product.steps(images)
    channels, *window = graph.tensors[node.inputs[1]].shape[1:]
    is_pointwise = math.prod(window) == 1
    if not node.is_blocked:
        steps = product.steps(images) * (1 + _FILTERS_FOR_PACKING / max(rows, 1))
        keeps_size = images.shape[2:] == graph.tensors[node.outputs[0]].shape[2:]
        return "product" if is_pointwise and keeps_size else kernel, steps
    width = max(graph.tensors[node.outputs[0]].shape[3], 1)
    edges = 1 if is_pointwise else 1 + _COLUMNS_FOR_A_ROW / width
    if channels == 1 and pairs > images.shape[0]:
        return "depthwise convolution", product.flops * edges
    rows = math.ceil(rows / block) * block
    if reads_plain_images(graph, node, block):
        return "first convolution", Product(pairs, rows, inner, cols).flops * edges
    inner = math.ceil(channels / block) * block * math.prod(window)
    kernel = "pointwise convolution" if is_pointwise else "blocked convolution"
    return kernel, Product(pairs, rows, inner, cols).flops * edges


def _arithmetic(graph: Graph, node: Node, kernel: str, steps: float) -> tuple[str, float]:
    result = graph.tensors[node.outputs[0]]
    operands = [graph.tensors[name] for name in node.inputs]
    if node.is_blocked and node.op == "Mul" and graph.is_constant(node.inputs[-1]):
        return "blocked scaling", steps
    steps *= max(1, len(operands) - 1)
    if all(x.elements in (1, result.elements) for x in operands):
        return kernel, steps
    return "broadcast", one_pass()(result.info(), *(x.info() for x in operands)).flops


def _power(graph: Graph, node: Node, kernel: str, steps: float) -> tuple[str, float]:
    exponent = graph.values.get(node.inputs[-1]) if node.op == "Pow" else None
    is_product = exponent is not None and exponent.size == 1 and exponent.item() in (2, 3)
    return "unary" if is_product else kernel, steps


def _transpose(graph: Graph, node: Node, kernel: str, steps: float) -> tuple[str, float]:
    shape = graph.tensors[node.inputs[0]].shape
    order = node.attributes.get("perm") or range(len(shape))[::-1]
    last_moved = max((at for at, axis in enumerate(order) if at != axis), default=-1)
    if (line := math.prod(shape[last_moved + 1 :])) < _SHORTEST_COPY:
        return kernel, steps
    return "transpose of lines", steps * (1 + _STEPS_TO_START_A_COPY / line)


def _pool(graph: Graph, node: Node, kernel: str, steps: float) -> tuple[str, float]:
    steps *= math.prod(node.attributes.get("kernel_shape", ()))
    if node.op == "AveragePool" and graph.opset < _OPSET_OF_DILATED_POOLS:
        kernel = "max pool"
    return "blocked pool" if node.is_blocked else kernel, steps


def _batch_norm(graph: Graph, node: Node, kernel: str, steps: float) -> tuple[str, float]:
    return "blocked scaling" if node.is_blocked else kernel, steps


def _resize(graph: Graph, node: Node, kernel: str, steps: float) -> tuple[str, float]:
    is_nearest = node.attributes.get("mode", b"nearest") == b"nearest"
    return "copy" if is_nearest or node.is_blocked else kernel, steps


_RULES: dict[str, Callable[[Graph, Node, str, float], tuple[str, float]]] = {
    "arithmetic": _arithmetic,
    "power": _power,
    "transpose": _transpose,
    "max pool": _pool,
    "average pool": _pool,
    "batch norm": _batch_norm,
    "resize": _resize,
}
"""Rules that choose a kernel by the node's operands, and correct the steps of one pass."""
