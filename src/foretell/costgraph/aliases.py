"""Which outputs really share storage with an input."""

from __future__ import annotations

from foretell.costgraph.model import REFERENCE_OFFSET, DataType
from foretell.costgraph.structure import Edge, Structure


def aliased_input(structure: Structure, node: int, port: int) -> Edge | None:
    """The edge whose buffer this output reuses. The file is believed only if the sizes agree."""
    record = structure.nodes[node]
    output = record.output_info[port]
    slot = output.alias_input_port
    # Analytical graphs mark no aliases, but a variable that is passed on is the same variable.
    passes_variable = slot < 0 and _is_variable_type(output.dtype)
    if passes_variable:
        slot = 0
    if not 0 <= slot < len(record.input_info):
        return None
    edge = structure.inputs[node][slot]
    if passes_variable and _type_of(structure, edge) != output.dtype:
        return None
    is_observed = edge.bytes > 0 or output.dtype == DataType.RESOURCE
    agrees = is_observed and edge.bytes == structure.sizes[node][port]
    return edge if agrees else None


def is_variable(structure: Structure, edge: Edge) -> bool:
    """Whether the edge carries a variable's handle or reference, and not a value."""
    return _is_variable_type(_type_of(structure, edge))


def reads_variable(structure: Structure, node: int) -> bool:
    """Whether its output is a resource variable's weights, though it is marked as no alias."""
    record = structure.nodes[node]
    if len(record.input_info) != 1:
        return False
    op = structure.recording.ops.get(node) or record.name.rpartition("/")[2]
    handle = structure.inputs[node][0]
    return op.startswith("ReadVariableOp") and _type_of(structure, handle) == DataType.RESOURCE


def _is_variable_type(dtype: int) -> bool:
    return dtype == DataType.RESOURCE or dtype > REFERENCE_OFFSET


def _type_of(structure: Structure, edge: Edge) -> int:
    outputs = structure.nodes[edge.source].output_info
    return outputs[edge.port].dtype if 0 <= edge.port < len(outputs) else DataType.INVALID
