"""How reports describe the outputs and buffers of a cost graph."""

from __future__ import annotations

from foretell.costgraph.analysis import Analysis
from foretell.costgraph.memory import Buffer
from foretell.costgraph.model import DataType, OutputInfo

_FLOATS = {"half": "float16", "float": "float32", "double": "float64"}
_KINDS = {
    "output": "",
    "temporary": "scratch",
    "persistent": "persistent",
    "copy": "copy",
    "carried": "previous iteration",
}


def lengths_of(output: OutputInfo) -> list[int | None] | None:
    """An output's shape, with None for whatever the file does not state."""
    if output.shape is None or output.shape.unknown_rank:
        return None
    return [dim.size if dim.size >= 0 else None for dim in output.shape.dims]


def dtype_of(output: OutputInfo) -> str:
    label = DataType.label(output.dtype) if output.dtype else ""
    return _FLOATS.get(label, label)


def output_outline(output: OutputInfo) -> str:
    lengths = ("?" if length is None else f"{length:,}" for length in lengths_of(output) or ())
    return f"{' x '.join(lengths)} {dtype_of(output)}".strip()


def output_in(buffer: Buffer, analysis: Analysis) -> OutputInfo:
    """The output that a buffer holds; empty for scratch memory. A constant's storage counts as its
    only output."""
    outputs = analysis.nodes[buffer.node].output_info
    if buffer.port >= 0:
        return outputs[buffer.port] if buffer.port < len(outputs) else OutputInfo()
    is_constant = buffer.kind == "persistent" and [x.size for x in outputs] == [buffer.bytes]
    return outputs[0] if is_constant else OutputInfo()


def described(buffer: Buffer, analysis: Analysis) -> str:
    """A buffer's shape and dtype, and its purpose unless it is a plain output."""
    parts = output_outline(output_in(buffer, analysis)), _KINDS[buffer.kind]
    return ", ".join(filter(None, parts))
