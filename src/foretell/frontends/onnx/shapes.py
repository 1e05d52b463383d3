"""Finds every tensor's shape with ONNX's own inference, one node at a time.

Exporters compute shapes within the graph, so small tensors that follow from shapes and constants
are evaluated on the way, by ONNX's reference operators.
"""

from __future__ import annotations

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from foretell.errors import ScriptError
from foretell.frontends.onnx.graph import BIAS_GELU, RANDOM, SKIP_LAYER_NORM, Graph, Node, Tensor
from foretell.frontends.onnx.inputs import Shape, declared_shape, settled_inputs, shape_text
from foretell.support.silencing import ignoring_warnings

_NOT_EVALUATED = (*RANDOM, "Bernoulli", "Multinomial", "Dropout", "Loop", "Scan", "If")
_MOST_ELEMENTS_EVALUATED = 64
_MOST_BYTES = 2**62
_INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)
_KEEPING_THE_SHAPE = (
    *("Dropout", "GroupNormalization", "MeanVarianceNormalization"),
    *(f"com.microsoft.{op}" for op in ("Gelu", "FastGelu", "QuickGelu")),
    *(BIAS_GELU, SKIP_LAYER_NORM),
)
"""Operators whose results have the shape of their first input, which ONNX does not always infer."""


def inferred_graph(model: onnx.ModelProto, given: Mapping[str, Shape], file: str) -> Graph:
    return _Inference(model, given, file).graph


class _Inference:
    def __init__(self, model: onnx.ModelProto, given: Mapping[str, Shape], file: str) -> None:
        self.model, self.file, source = model, file, model.graph
        self.versions = {_domain(x.domain): x.version for x in model.opset_import}
        self.types: dict[str, onnx.TypeProto] = {}
        self.declared = {x.name: x for x in (*source.value_info, *source.output)}
        stored = {x.name for x in source.initializer}
        fed = [x for x in source.input if x.name not in stored]
        for value in (x for x in fed if not x.type.HasField("tensor_type")):
            raise ScriptError(f"{file}: the input {value.name} is not a tensor, so it has no shape")
        self.inputs = settled_inputs(fed, given, file)
        self.graph = graph = Graph(
            inputs=[*self.inputs.shapes],
            outputs=[x.name for x in source.output],
            opset=self.versions.get("", 0),
            has_open_dimensions=self.inputs.were_open,
            is_resized=bool(self.inputs.overridden),
        )
        if model.ir_version >= 4:  # before, every initializer had to be listed as an input
            graph.replaceable = stored & {x.name for x in source.input}
        for value in fed:
            self._define(
                value.name, value.type.tensor_type.elem_type, self.inputs.shapes[value.name]
            )
        for name, lengths in self.inputs.overridden.items():
            graph.assumptions.append(
                f"the model fixes {name} as {shape_text(lengths or ())}, so this forecast is "
                f"for a model exported again with {shape_text(self.inputs.shapes[name])}"
            )
        self._follow(source)
        for name in (x for x in graph.outputs if x not in self.types):
            raise self._damage(f"no node produces its output {name}")

    def _damage(self, what: str) -> ScriptError:
        return ScriptError(f"{self.file} is damaged: {what}")

    def _define(self, name: str, code: int, shape: Sequence[int]) -> None:
        try:
            dtype = helper.tensor_dtype_to_np_dtype(code)
        except KeyError:
            raise self._damage(f"{name} has no known type") from None
        element_bytes = 0.5 if "int4" in dtype.name or "float4" in dtype.name else dtype.itemsize
        tensor = Tensor(tuple(shape), dtype.name, element_bytes)
        if (
            min(shape, default=0) < 0
            or max((tensor.elements, *shape)) > _MOST_BYTES / element_bytes
        ):
            raise ScriptError(
                f"{self.file}: {name} would be {shape_text(shape)}, which is not a valid shape"
            )
        self.graph.tensors[name] = tensor
        self.types[name] = helper.make_tensor_type_proto(code, shape)

    def _store(self, name: str, tensor: onnx.TensorProto) -> None:
        graph, is_external = self.graph, tensor.data_location == tensor.EXTERNAL
        self._define(name, tensor.data_type, tensor.dims)
        graph.weights.add(name)
        (graph.external if is_external else graph.embedded).add(name)
        if graph.tensors[name].elements <= _MOST_ELEMENTS_EVALUATED and not is_external:
            with suppress(ValueError, TypeError):
                graph.values[name] = numpy_helper.to_array(tensor)

    def _follow(self, source: onnx.GraphProto) -> None:
        for tensor in source.initializer:
            self._store(tensor.name, tensor)
        for sparse in source.sparse_initializer:
            dense = onnx.TensorProto(data_type=sparse.values.data_type, dims=sparse.dims)
            self._store(sparse.values.name, dense)
        for node in self._in_order(source.node):
            for name in (x for x in node.input if x and x not in self.types):
                raise self._damage(f"no node produces {name}, which {_called(node)} reads")
            if not any(node.output):
                raise self._damage(f"{_called(node)} has no output")
            attributes = {x.name: x for x in node.attribute}
            op = ".".join(filter(None, [_domain(node.domain), node.op_type]))
            if op == "Constant" and "value" in attributes:
                self._store(node.output[0], attributes["value"].t)
            elif op == "If" and (branch := self._taken_branch(node, attributes)) is not None:
                self._follow(branch)
                for inner, outer in zip(branch.output, node.output, strict=False):
                    self._follow(onnx.GraphProto(node=[_identity(inner.name, outer)]))
            else:
                self._add(op, node)

    def _in_order(self, nodes: Sequence[onnx.NodeProto]) -> Sequence[onnx.NodeProto]:
        """ONNX asks for sorted nodes, but ONNX Runtime does not."""
        makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
        needs = {at: [makers[x] for x in _reads(n) if x in makers] for at, n in enumerate(nodes)}
        if all(maker < at for at, earlier in needs.items() for maker in earlier):
            return nodes
        try:
            return [nodes[at] for at in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError as error:
            raise self._damage(f"{_called(nodes[error.args[1][0]])} lies on a cycle") from None

    def _taken_branch(
        self, node: onnx.NodeProto, attributes: Mapping[str, onnx.AttributeProto]
    ) -> onnx.GraphProto | None:
        if len(node.input) != 1 or (condition := self.graph.values.get(node.input[0])) is None:
            return None
        branch = attributes.get("then_branch" if condition.all() else "else_branch")
        return None if branch is None else branch.g

    def _add(self, op: str, source: onnx.NodeProto) -> None:
        graph = self.graph
        captured = [x for x in _reads(source) if x in self.types and x not in source.input]
        inputs = [*source.input, *dict.fromkeys(captured)]
        node = Node(op, source.name or source.output[0], inputs, [*source.output])
        graph.nodes.append(node)
        try:
            node.attributes = {x.name: helper.get_attribute_value(x) for x in source.attribute}
            if op == "Reshape":
                source = self._with_new_batch(source, node)
            found = self._types_of(source, node)
        except _INFERENCE_ERRORS as error:
            raise self._misfit(source, node, str(error).rpartition("] ")[2].strip()) from None
        for name in filter(None, node.outputs):
            self._settle(name, found.get(name, onnx.TypeProto()))
        if not graph.has_shapes(node):
            return
        if op == "Reshape" and (made := graph.tensors[node.outputs[0]]).elements != (
            graph.tensors[inputs[0]].elements
        ):
            raise self._misfit(source, node, f"its result is fixed as {shape_text(made.shape)}")
        self._evaluate(source, node)

    def _misfit(self, source: onnx.NodeProto, node: Node, why: str) -> ScriptError:
        shapes = [shape_text(x.shape) for x in map(self.graph.tensors.get, node.inputs) if x]
        return ScriptError(
            f"{self.file}: {_called(source)} fails on ({'), ('.join(shapes)}): {why}"
        )

    def _types_of(self, source: onnx.NodeProto, node: Node) -> Mapping[str, onnx.TypeProto]:
        domain, graph = _domain(source.domain), self.graph
        types = {name: self.types[name] for name in node.inputs if name}
        version, op = min(self.versions.get(domain, 0), 2**31 - 1), source.op_type
        if node.op in _KEEPING_THE_SHAPE and node.inputs:
            return dict.fromkeys(node.outputs, types.get(node.inputs[0], onnx.TypeProto()))
        if not onnx.defs.has(op, version, domain) or not all(x.ByteSize() for x in types.values()):
            return {}
        data = {x: numpy_helper.from_array(graph.values[x]) for x in types if x in graph.values}
        schema, imports = onnx.defs.get_schema(op, version, domain), [*self.model.opset_import]
        infer = onnx.shape_inference.infer_node_outputs
        return dict(infer(schema, source, types, data, opset_imports=imports))

    def _settle(self, name: str, found: onnx.TypeProto) -> None:
        """Records a tensor's inferred type. If inference gives no shape, the model may declare
        one."""
        self.types[name] = found
        options = [onnx.ValueInfoProto(type=found)]
        if name in self.declared and not self.inputs.overridden:
            options.append(self.declared[name])
        for value in options:
            declared, code = declared_shape(value), value.type.tensor_type.elem_type
            named = self.inputs.dimensions
            shape = [named.get(x) if isinstance(x, str) else x for x in declared or ()]
            if declared is not None and None not in shape and code:
                self._define(name, code, [x or 0 for x in shape])
                return

    def _with_new_batch(self, source: onnx.NodeProto, node: Node) -> onnx.NodeProto:
        """Rewrites a Reshape for a new batch size, as a model that fixes its batch has it in those
        shapes too."""
        graph = self.graph
        if len(node.inputs) != 2 or not graph.is_constant(node.inputs[1]):
            return source
        tensor, target = graph.tensors.get(node.inputs[0]), graph.values.get(node.inputs[1])
        if tensor is None or target is None or not target.size or target.ndim != 1:
            return source
        for name, lengths in self.inputs.overridden.items():
            batch = self.inputs.shapes[name][0]
            if lengths and target[0] == lengths[0] and tensor.shape[:1] == (batch,):
                source = helper.make_node("Reshape", node.inputs, node.outputs, node.name)
                source.input[1] = node.inputs[1] = f"{node.outputs[0]}/shape"
                self._store(node.inputs[1], numpy_helper.from_array(np.r_[batch, target[1:]]))
                break
        return source

    def _evaluate(self, source: onnx.NodeProto, node: Node) -> None:
        graph, names = self.graph, [name for name in node.inputs if name]
        results = [graph.tensors[name] for name in node.outputs if name]
        if node.op in _NOT_EVALUATED or any(x.elements > _MOST_ELEMENTS_EVALUATED for x in results):
            return
        feeds: dict[str, Any] = {x: graph.values[x] for x in names if x in graph.values}
        if node.op in ("Shape", "Size"):
            feeds = {x: np.broadcast_to(False, graph.tensors[x].shape) for x in names}
        if len(feeds) < len({*names}):
            return
        # The reference operators raise errors of any kind, and the values are optional.
        with suppress(Exception), ignoring_warnings():
            # A bare node would be evaluated with the latest operator set.
            ends = ([onnx.ValueInfoProto(name=x) for x in side] for side in (feeds, node.outputs))
            alone = onnx.GraphProto(node=[source], input=next(ends), output=next(ends))
            values: Any = ReferenceEvaluator(alone, opsets=self.versions).run(None, feeds)
            for name, value in zip(node.outputs, values, strict=True):
                tensor = graph.tensors[name]
                graph.values[name] = np.asarray(value, tensor.dtype).reshape(tensor.shape)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _identity(source: str, target: str) -> onnx.NodeProto:
    return helper.make_node("Identity", [source], [target])


def _called(node: onnx.NodeProto) -> str:
    return f"the node {node.name or next(iter(node.output), '')} ({node.op_type})"


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """The names that a node reads, including those in its branches and bodies."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
