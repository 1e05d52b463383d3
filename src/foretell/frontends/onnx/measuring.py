"""Measures an inference, and charges the profiler's times to the nodes of the forecast."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Sequence

from foretell.frontends.onnx.graph import BIAS_GELU, SKIP_LAYER_NORM, Graph, Node
from foretell.frontends.onnx.running import Job, KernelTime, Run, inputs_of, run_jobs

_SECONDS = 1.0
_ADDED_TO_NAMES = re.compile(r"^fused |(_bn|_mul)?_nchwc(_token_\d+)?$|/\w+Fusion/?\w*$|_quant$")
_OPS_WHEN_FUSED = {
    "FusedConv": "Conv",
    "FusedGemm": "Gemm",
    "FusedMatMul": "MatMul",
    "BiasGelu": BIAS_GELU,
    "FastGelu": "Gelu",
    "SkipLayerNormalization": SKIP_LAYER_NORM,
    "SimplifiedLayerNormalization": "RMSNormalization",
    "MatMulIntegerToFloat": "MatMulInteger",
    "DynamicQuantizeMatMul": "MatMulInteger",
}


def measure(path: str, graph: Graph, threads: int) -> tuple[Run, list[float]]:
    """A run without the profiler, which would cost time and memory, and each node's part of its
    time."""
    job = Job(path, inputs_of(graph), threads, _SECONDS)
    plain, profiled = run_jobs([job, job._replace(is_profiled=True)])
    times = _by_node(graph.nodes, profiled.kernels)
    scale = min(1.0, plain.seconds / (sum(times) or 1.0))
    return plain, [seconds * scale for seconds in times]


def _by_node(nodes: Sequence[Node], kernels: Sequence[KernelTime]) -> list[float]:
    """Each node's measured time. A kernel is matched by name, or else to the next node of its kind.
    An unmatched one is charged to the node before it."""
    positions = {
        name: at
        for at, node in enumerate(nodes)
        if not node.op.startswith("Reorder")
        for part in (node, *node.absorbed)
        for name in (part.name, *part.outputs)
    }
    named = [positions.get(x.name, positions.get(_ADDED_TO_NAMES.sub("", x.name))) for x in kernels]
    waiting, taken = defaultdict[str, deque[int]](deque), {*named}
    for at, node in enumerate(nodes):
        if at not in taken:
            waiting[node.op].append(at)
    times, at = [0.0] * len(nodes), 0
    for kernel, found in zip(kernels, named, strict=True) if nodes else ():
        alike = waiting[_OPS_WHEN_FUSED.get(kernel.op, kernel.op)]
        at = found if found is not None else alike.popleft() if alike else at
        times[at] += kernel.seconds
    return times
