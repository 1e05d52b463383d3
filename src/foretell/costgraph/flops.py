"""The FLOPs of TensorFlow's products and convolutions, from the shapes in a cost graph."""

from __future__ import annotations

import math
import re

from foretell.costgraph.structure import Structure

_PRODUCTS = re.compile(r"(_Fused|_Mkl)?(Batch)?MatMul(V[23])?")
# The places of the filter and of the forward result among the inputs. -1 is the node's output.
_CONVOLUTIONS = {
    "Conv2D": (1, -1),
    "Conv3D": (1, -1),
    "_FusedConv2D": (1, -1),
    "Conv2DBackpropInput": (1, 2),
    "Conv2DBackpropFilter": (-1, 2),
    "DepthwiseConv2dNative": (1, -1),
    "DepthwiseConv2dNativeBackpropInput": (1, 2),
    "DepthwiseConv2dNativeBackpropFilter": (-1, 2),
}
_NUMBERED = re.compile(r"_[0-9]+$")


def flops_of(structure: Structure, node: int) -> int | None:
    """The FLOPs of one run, with 2 per multiply-add. Without op types, the node's name is used."""
    name = structure.nodes[node].name
    op = structure.recording.ops.get(node) or _NUMBERED.sub("", name.rpartition("/")[2])
    if op not in _CONVOLUTIONS and not _PRODUCTS.fullmatch(op):
        return None
    ports = [*((edge.source, edge.port) for edge in structure.data_inputs(node)), (node, 0)]
    shapes = [_lengths(structure, *port) for port in ports]
    if op not in _CONVOLUTIONS:
        return _of_product(shapes[0], shapes[1], shapes[-1]) if len(shapes) > 2 else None
    if len(shapes) < max(_CONVOLUTIONS[op]) + 2:
        return None
    window, result = (shapes[at] for at in _CONVOLUTIONS[op])
    if len(window) < 4 or len(window) != len(result):
        return None
    return 2 * math.prod(result) * math.prod(window[: -2 if op.startswith("Depthwise") else -1])


def _of_product(left: list[int], right: list[int], result: list[int]) -> int | None:
    """Either factor may be transposed, and the shape of one is enough."""
    for factor, axis in ((left, -2), (right, -1)):
        if min(len(factor), len(result)) >= 2 and result[axis] in factor[-2:]:
            return 2 * math.prod(result) * (factor[-2] * factor[-1] // result[axis])
    return None


def _lengths(structure: Structure, node: int, port: int) -> list[int]:
    """An output's shape, or an empty list unless every length is known."""
    outputs = structure.nodes[node].output_info
    shape = outputs[port].shape if port < len(outputs) else None
    return [dim.size for dim in shape.dims] if shape and shape.elements else []
