"""Times one node for each of ONNX Runtime's kernels, on one thread and on all."""

from __future__ import annotations

import math
import os
import tempfile
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from foretell.frontends.onnx.graph import BIAS_GELU, SKIP_LAYER_NORM, Graph
from foretell.frontends.onnx.inputs import Shape
from foretell.frontends.onnx.kernels import task_of
from foretell.frontends.onnx.rates import MEMORY, WEIGHTS, Rate, Rates
from foretell.frontends.onnx.running import Job, Run, inputs_of, run_jobs
from foretell.frontends.onnx.session import prepare
from foretell.frontends.onnx.shapes import inferred_graph

_OPSET, _IR_VERSION = 20, 9
_SECONDS_A_PROBE = 0.01
_ROUNDS = 4
"""The best round counts, as other work, or a new pool's threads on one core, can halve a rate."""
_NODES_OF_A_CHAIN = 200
_USUAL_SCALING = 0.7
"""The `Rate.scaling` for a machine with one thread, which cannot measure it."""


class _Input(NamedTuple):
    shape: Shape
    dtype: str = "float32"


class _Weight(_Input):
    pass


class _Probe(NamedTuple):
    op: str
    operands: list[Any]
    """Each is an input, a weight, the elements of a small constant, or None if it is left out."""
    attributes: dict[str, Any] = {}  # noqa: RUF012
    outputs: int = 1


def _convolution(channels: int, filters: int, side: int, window: int, group: int = 1) -> _Probe:
    images = _Input((1, channels, side, side))
    weights = _Weight((filters, channels // group, window, window))
    return _Probe("Conv", [images, weights], {"group": group, "pads": [window // 2] * 4})


_ROWS, _IMAGES, _ODD_IMAGES = (
    _Input((4, 256, 512)),
    _Input((1, 64, 80, 80)),
    _Input((1, 60, 60, 60)),
)
_HEADS, _SCALE = _Input((8, 128, 8, 48)), np.float32(0.1)
_WINDOW = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}
_PROBES = {
    "arithmetic": _Probe("Add", [_ROWS, _ROWS]),
    "broadcast": _Probe("Add", [_ROWS, _Weight((512,))]),
    "unary": _Probe("Relu", [_ROWS]),
    "sigmoid": _Probe("Sigmoid", [_ROWS]),
    "gelu": _Probe("Gelu", [_ROWS]),
    "bias gelu": _Probe(BIAS_GELU, [_ROWS, _Weight((512,))]),
    "power": _Probe("Pow", [_Input((256, 512)), np.float32(1.5)]),
    "where": _Probe("Where", [_Input(_ROWS.shape, "bool"), _ROWS, _ROWS]),
    "copy": _Probe("Concat", [_IMAGES, _IMAGES], {"axis": 1}),
    "slice": _Probe("Slice", [_Input((1024, 1024)), *np.array([[0], [256], [1]])]),
    "gather": _Probe("Gather", [_Weight((1000, 512)), _Input((1024,), "int64")]),
    "pick": _Probe("GatherElements", [_Input((256, 512)), _Input((256, 512), "int64")]),
    "transpose": _Probe("Transpose", [_HEADS], {"perm": [0, 2, 3, 1]}),
    "transpose of lines": _Probe("Transpose", [_HEADS], {"perm": [0, 2, 1, 3]}),
    "reduce": _Probe("ReduceMean", [_ROWS, np.array([-1])]),
    "softmax": _Probe("Softmax", [_Input((16, 160, 160))]),
    "layer norm": _Probe("LayerNormalization", [_ROWS, *[_Weight((512,))] * 2]),
    "skip layer norm": _Probe(SKIP_LAYER_NORM, [_ROWS, _ROWS, *[_Weight((512,))] * 3]),
    "batch norm": _Probe("BatchNormalization", [_IMAGES, *[_Weight((64,))] * 4]),
    "instance norm": _Probe("InstanceNormalization", [_IMAGES, *[_Weight((64,))] * 2]),
    "response norm": _Probe("LRN", [_Input((1, 64, 40, 40))], {"size": 5}),
    "resize": _Probe(
        "Resize",
        [_Input((1, 30, 50, 50)), None, np.array([1, 1, 2, 2], "float32")],
        {"mode": "linear"},
    ),
    "top k": _Probe("TopK", [_Input((128, 1000)), np.array([10])], outputs=2),
    "random": _Probe("RandomUniformLike", [_Input((256, 512))]),
    "quantize": _Probe("DynamicQuantizeLinear", [_ROWS], outputs=3),
    "dequantize": _Probe("DequantizeLinear", [_Input(_ROWS.shape, "uint8"), _SCALE]),
    "max pool": _Probe("MaxPool", [_ODD_IMAGES], _WINDOW),
    "average pool": _Probe("AveragePool", [_ODD_IMAGES], _WINDOW),
    "product": _Probe("MatMul", [_Input((16, 160, 64)), _Input((16, 64, 160))]),
    "packed product": _Probe("MatMul", [_Input((256, 640)), _Weight((640, 640))]),
    "integer product": _Probe(
        "MatMulInteger", [_Input((256, 640), "uint8"), _Weight((640, 640), "int8")]
    ),
    "unsigned product": _Probe(
        "MatMulInteger", [_Input((256, 640), "uint8"), _Weight((640, 640), "uint8")]
    ),
    "convolution": _convolution(60, 60, 40, 3, group=2),
    "integer convolution": _Probe(
        "ConvInteger", [_Input((1, 32, 40, 40), "uint8"), _Weight((64, 32, 3, 3), "uint8")]
    ),
    "transposed convolution": _Probe(
        "ConvTranspose", [_Input((1, 96, 32, 32)), _Weight((96, 64, 4, 4))], {"strides": [2, 2]}
    ),
    "recurrence": _Probe(
        "LSTM", [_Input((20, 8, 256)), *[_Weight((1, 1024, 256))] * 2], {"hidden_size": 256}
    ),
    MEMORY: _Probe("Add", [_Input((12_000_000,))] * 2),
    WEIGHTS: _Probe("MatMul", [_Input((1, 5000)), _Weight((5000, 5000))]),
}
_BLOCKED_PROBES = {
    "blocked convolution": _convolution(128, 128, 30, 3),
    "pointwise convolution": _convolution(256, 256, 30, 1),
    "depthwise convolution": _convolution(192, 192, 40, 3, group=192),
    "first convolution": _convolution(3, 64, 100, 5),
    "blocked pool": _Probe("MaxPool", [_IMAGES], _WINDOW),
    "blocked scaling": _convolution(64, 64, 80, 1, group=64),
    "reorder": _Probe("MaxPool", [_IMAGES], {"kernel_shape": [1, 1]}),
}


def kernels_probed(block: int) -> dict[str, _Probe]:
    return _PROBES | (_BLOCKED_PROBES if block > 1 else {})


def calibrate(threads: int) -> Rates:
    with tempfile.TemporaryDirectory(prefix="foretell-") as folder:
        block, process_bytes, run_seconds, node_seconds = _basics(folder, threads)
        probes = kernels_probed(block)
        counts, jobs, steps = sorted({1, threads}), [], {}
        for kernel, probe in probes.items():
            path, graph = _saved(_model(probe), os.path.join(folder, kernel))
            jobs += [Job(path, inputs_of(graph), x, _SECONDS_A_PROBE, True) for x in counts]
            steps[kernel] = _steps(kernel, graph, block)
        runs = run_jobs(jobs * _ROUNDS)
    repeats = (runs[at :: len(jobs)] for at in range(len(jobs)))
    kernels = {}
    for kernel in probes:
        times = [min(_kernel_seconds(kernel, run) for run in next(repeats)) for _ in counts]
        scaling = math.log(times[0] / times[-1], threads) if threads > 1 else _USUAL_SCALING
        scaling = min(max(scaling, 0.0), 1.0)
        kernels[kernel] = Rate(steps[kernel] / times[-1] / threads**scaling, scaling)
    return Rates(threads, block, process_bytes, run_seconds, node_seconds, kernels)


def _basics(folder: str, threads: int) -> tuple[int, float, float, float]:
    """The channels in a block, the size of the process, and the time of a run and of a node."""
    optimized = os.path.join(folder, "optimized.onnx")
    chain = _model(_Probe("Neg", [_Input((4,))]))
    for at in range(_NODES_OF_A_CHAIN):
        last = chain.graph.output[0]
        chain.graph.node.append(helper.make_node("Abs", [last.name], [f"link {at}"]))
        last.name = f"link {at}"
    models = [_model(_Probe("Neg", [_Input((4,))])), chain, _model(_convolution(3, 1, 4, 1))]
    saved = [_saved(x, os.path.join(folder, str(at))) for at, x in enumerate(models)]
    jobs = [Job(path, inputs_of(graph), threads, _SECONDS_A_PROBE) for path, graph in saved]
    lone, long, _ = run_jobs([*jobs[:2], jobs[2]._replace(optimized=optimized)])
    # The convolution's one filter has been padded to a whole block.
    block = max(x.dims[0] for x in onnx.load(optimized).graph.initializer)
    node_seconds = max(long.seconds - lone.seconds, 1e-6) / _NODES_OF_A_CHAIN
    return block, lone.peak_bytes, lone.seconds, node_seconds


def _model(probe: _Probe) -> onnx.ModelProto:
    nodes, inputs, constants, names = [], [], [], []
    for at, operand in enumerate(probe.operands):
        names.append(name := "" if operand is None else f"operand {at}")
        if isinstance(operand, _Weight):
            fill = numpy_helper.from_array(np.ones(1, operand.dtype))
            constants.append(numpy_helper.from_array(np.array(operand.shape), f"shape {at}"))
            nodes.append(helper.make_node("ConstantOfShape", [f"shape {at}"], [name], value=fill))
        elif isinstance(operand, _Input):
            code = helper.np_dtype_to_tensor_dtype(np.dtype(operand.dtype))
            inputs.append(helper.make_tensor_value_info(name, code, operand.shape))
        elif operand is not None:
            constants.append(numpy_helper.from_array(np.asarray(operand), name))
    results = [f"result {at}" for at in range(probe.outputs)]
    domain, _, op = probe.op.rpartition(".")
    nodes.append(helper.make_node(op, names, results, domain=domain, **probe.attributes))
    outputs = [onnx.ValueInfoProto(name=name) for name in results]
    graph = helper.make_graph(nodes, "probe", inputs, outputs, constants)
    imports = [helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)


def _saved(model: onnx.ModelProto, stem: str) -> tuple[str, Graph]:
    onnx.save(model, path := f"{stem}.onnx")
    return path, inferred_graph(model, {}, path)


def _steps(kernel: str, graph: Graph, block: int) -> float:
    prepare(graph, block)
    [node] = [x for x in graph.nodes if not x.op.startswith("Reorder")]
    if kernel in ("reorder", "blocked scaling"):
        node = graph.nodes[-1]  # one pass over the same images
    task = task_of(graph, node, block)
    assert task is not None
    return task.work.bytes if kernel in (MEMORY, WEIGHTS) else task.work.flops


def _kernel_seconds(kernel: str, run: Run) -> float:
    reorders = [x.seconds for x in run.kernels if x.op.startswith("Reorder")]
    if kernel == "reorder" and reorders:
        return max(sum(reorders) / len(reorders), 1e-6)
    return max(sum(x.seconds for x in run.kernels) - sum(reorders), 1e-6)
