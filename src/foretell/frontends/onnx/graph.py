"""A model as the forecast sees it: nodes, and tensors with a shape but no elements."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from foretell.ir.info import DTYPE_BYTES, Info, array_info

RANDOM = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike")
BIAS_GELU, SKIP_LAYER_NORM = "com.microsoft.BiasGelu", "com.microsoft.SkipLayerNormalization"


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    element_bytes: float

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> float:
        return self.elements * self.element_bytes

    def info(self, *lengths: int) -> Info:
        """An info for the core's cost rules, with `lengths` as its shape if any are given."""
        dtype = self.dtype if self.dtype in DTYPE_BYTES else "uint8"
        return array_info(lengths or self.shape, dtype, packed=True)


@dataclass(eq=False)
class Node:
    op: str
    """The operator, prefixed with its domain unless that is ONNX's own."""
    name: str
    inputs: list[str]
    """An optional input that is left out is ""."""
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    flops: float = 0.0
    absorbed: list[Node] = field(default_factory=list)
    """The nodes that were fused into it."""
    label: str = ""
    """What reports call it, if not its operator."""
    is_blocked: bool = False
    """Whether it works on channels in blocks (the NCHWc layout)."""
    folds: int = 0
    """How often its weights were rewritten to absorb another node."""


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    """In an order in which they can run."""
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """The tensors whose shapes are known."""
    values: dict[str, Any] = field(default_factory=dict)
    """The elements of small tensors that follow from shapes and constants."""
    weights: set[str] = field(default_factory=set)
    """The tensors that exist before a run: initializers, and constants folded from them."""
    replaceable: set[str] = field(default_factory=set)
    """Weights that a caller may also feed, so the optimizer leaves them alone."""
    embedded: set[str] = field(default_factory=set)
    external: set[str] = field(default_factory=set)
    """`embedded` weights are stored in the model's own file, and `external` ones in another."""
    opset: int = 0
    has_open_dimensions: bool = False
    is_resized: bool = False
    """Whether an input was given another shape than the one that the model fixes."""
    assumptions: list[str] = field(default_factory=list)

    def is_constant(self, name: str) -> bool:
        return name in self.weights and name not in self.replaceable

    def has_shapes(self, node: Node) -> bool:
        return all(name in self.tensors for name in (*node.inputs, *node.outputs) if name)

    def computes_shapes(self) -> bool:
        """Whether a run computes shapes. If so, ONNX Runtime cannot tell beforehand which shapes
        agree."""
        return any(x.op == "Reshape" and not self.is_constant(x.inputs[-1]) for x in self.nodes)

    def bytes_of(self, names: Iterable[str]) -> float:
        return sum(self.tensors[name].bytes for name in {*names} if name in self.tensors)

    def readers(self) -> defaultdict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                found[name].append(node)
        return found
