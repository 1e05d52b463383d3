"""Converts between the model and a `CostGraphDef` message, losing nothing either way."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from foretell.costgraph.model import (
    AggregatedCost,
    Dim,
    GraphFields,
    InputInfo,
    Node,
    OutputInfo,
    Shape,
)
from foretell.costgraph.schema import Proto, new
from foretell.errors import ScriptError

# Node's fields after its lists, in the order of the dataclass.
_FIGURES = Node.__match_args__[Node.__match_args__.index("compute_cost") :]
_figures = attrgetter(*_FIGURES)


def load_message(graph: GraphFields, message: Proto) -> None:
    graph.nodes = [_node(node) for node in message.node]
    graph.costs = [AggregatedCost(cost.cost, cost.dimension) for cost in message.cost]
    if has_unknown_fields(message):
        for part, source in zip(_model_parts(graph), parts(message), strict=True):
            part.unknown_fields = _unknown_fields(source)


def to_message(graph: GraphFields) -> Proto:
    message = new("CostGraphDef")
    for node in graph.nodes:
        try:
            _fill(message.node.add(), node)
        except (TypeError, ValueError) as error:
            raise ScriptError(f"node {node.name!r} does not fit a CostGraphDef: {error}") from None
    for cost in graph.costs:
        message.cost.add(cost=cost.cost, dimension=cost.dimension)
    if any(part.unknown_fields for part in _model_parts(graph)):
        for part, target in zip(_model_parts(graph), parts(message), strict=True):
            target.MergeFromString(part.unknown_fields)
    return message


def has_unknown_fields(message: Proto) -> bool:
    """Whether it has any, at any depth. Few files do, so this check saves a slow walk."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    return bool(known.ByteSize() != message.ByteSize())


def parts(message: Proto) -> Iterator[Proto]:
    """A `CostGraphDef` and every message in it, in the order of `_model_parts`."""
    yield message
    yield from message.cost
    for node in message.node:
        yield node
        yield from node.input_info
        for output in node.output_info:
            yield output
            if output.HasField("shape"):
                yield from (output.shape, *output.shape.dim)


def _model_parts(graph: GraphFields) -> Iterator[Any]:
    yield from (graph, *graph.costs)
    for node in graph.nodes:
        yield from (node, *node.input_info)
        for output in node.output_info:
            yield output
            if output.shape is not None:
                yield from (output.shape, *output.shape.dims)


def _unknown_fields(message: Proto) -> bytes:
    rest = type(message)()
    rest.CopyFrom(message)
    for field, _ in rest.ListFields():
        rest.ClearField(field.name)
    return bytes(rest.SerializeToString())


def _node(node: Proto) -> Node:
    # Slices, since iterating over a repeated field ends with a costly IndexError.
    return Node(
        node.name,
        node.device,
        node.id,
        [InputInfo(edge.preceding_node, edge.preceding_port) for edge in node.input_info[:]],
        [_output(output) for output in node.output_info[:]],
        node.control_input[:],
        *_figures(node),
    )


def _output(output: Proto) -> OutputInfo:
    return OutputInfo(output.size, output.alias_input_port, shape_of(output), output.dtype)


def shape_of(tensor: Proto) -> Shape | None:
    if not tensor.HasField("shape"):
        return None
    source = tensor.shape
    return Shape([Dim(dim.size, dim.name) for dim in source.dim[:]], source.unknown_rank)


def _fill(target: Proto, node: Node) -> None:
    target.name, target.device, target.id = node.name, node.device, node.id
    target.control_input.extend(node.control_input)
    for name, value in zip(_FIGURES, _figures(node), strict=True):
        if value:
            setattr(target, name, value)
    for edge in node.input_info:
        target.input_info.add(
            preceding_node=edge.preceding_node, preceding_port=edge.preceding_port
        )
    for output in node.output_info:
        port = target.output_info.add(
            size=output.size, alias_input_port=output.alias_input_port, dtype=output.dtype
        )
        if output.shape is not None:
            port.shape.SetInParent()  # an empty shape is a scalar's, and must not vanish
            port.shape.unknown_rank = output.shape.unknown_rank
            for dim in output.shape.dims:
                port.shape.dim.add(size=dim.size, name=dim.name)
