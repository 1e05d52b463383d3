"""Reads binary protobuf, which does not say what message it holds."""

from __future__ import annotations

import re

from google.protobuf.unknown_fields import UnknownFieldSet

from foretell.costgraph import advice, other_formats
from foretell.costgraph.messages import has_unknown_fields, parts
from foretell.costgraph.schema import Proto, parsed
from foretell.errors import ScriptError

_SIGNATURES = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"%PDF": "a PDF document",
    b"PK\x03\x04": "a zip archive, such as a .keras model",
    b"\x89HDF": "an HDF5 file, such as a Keras model",
    b"\x93NUMPY": "a NumPy array",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "compressed twice",
    b"BZh": "compressed with bzip2, and only gzip is read",
    b"\xfd7zXZ": "compressed with xz, and only gzip is read",
    b"\x28\xb5\x2f\xfd": "compressed with zstd, and only gzip is read",
}
_RECORD_STARTS = b"\x0a\x12\x1a\x22\x2a"  # fields 1 to 5, each with a length
_LENGTH = re.compile(rb"[\x80-\xff]{0,4}[\x00-\x7f]")
_OP_TYPE = re.compile(r"_?[A-Z][\w>]*")


def parse_binary(data: bytes) -> Proto | None:
    """The `RunMetadata` or `CostGraphDef` that the bytes hold, if they hold either."""
    run = parsed("RunMetadata", data)
    if run is not None and _has_content(run) and fits(run.cost_graph):
        return run
    graph = parsed("CostGraphDef", data)
    if graph is None or (data and not graph.node and not graph.cost) or not fits(graph):
        return None
    # Operators with no inputs or attributes fit too, but a GraphDef ends with its version.
    if UnknownFieldSet(graph) and _is_model(parsed("GraphDef", data)):
        return None
    return graph


def reject_other_formats(data: bytes, file: str) -> None:
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise advice.wrong_kind(file, kind)
    if what := other_formats.by_head(data):
        raise other_formats.named(file, what)


def diagnosis(data: bytes, file: str) -> ScriptError:
    """Why `parse_binary` found nothing."""
    if what := other_formats.profile_in(data):
        return other_formats.named(file, what)
    if kind := _other_message(data):
        return advice.model_without_costs(file, kind)
    if data[0] not in _RECORD_STARTS:
        return advice.wrong_kind(file, "binary data of an unknown kind")
    return ScriptError(f"{file} {_damage(data)}")


def _has_content(run: Proto) -> bool:
    """The bytes of another message can parse as a `RunMetadata`, but only as an empty one."""
    traced = any(device.device for device in run.step_stats.dev_stats)
    graphs = [*run.partition_graphs]
    for function in run.function_graphs:
        graphs += [*function.partition_graphs, function.pre_optimization_graph]
    return bool(
        (traced and not UnknownFieldSet(run.step_stats))
        or run.cost_graph.node
        or any(cost.cost or cost.dimension for cost in run.cost_graph.cost)
        or any(map(_is_model, graphs))
    )


def fits(graph: Proto) -> bool:
    """The library keeps a field of the wrong wire type as an unknown one, with a known number."""
    return not has_unknown_fields(graph) or not any(
        field.field_number in part.DESCRIPTOR.fields_by_number
        for part in parts(graph)
        for field in UnknownFieldSet(part)  # type: ignore[attr-defined]
    )


def _is_model(graph: Proto | None) -> bool:
    """Whether it is a GraphDef, which has an op type where a cost graph has a device."""
    if graph is None or not graph.node:
        return False
    return all(_OP_TYPE.fullmatch(node.op) or node.attr for node in graph.node) and any(
        _OP_TYPE.fullmatch(node.op) for node in graph.node
    )


def _other_message(data: bytes) -> str | None:
    saved = parsed("SavedModel", data)
    if saved is not None and any(_is_model(meta.graph_def) for meta in saved.meta_graphs):
        return advice.SAVED_MODEL
    meta = parsed("MetaGraphDef", data)
    if meta is not None and _is_model(meta.graph_def):
        return advice.META_GRAPH
    if _is_model(parsed("GraphDef", data)):
        return advice.GRAPH_DEF
    stats = parsed("StepStats", data)
    if stats is not None and any(x.node_name for d in stats.dev_stats for x in d.node_stats):
        return advice.STEP_STATS
    return None


def _damage(data: bytes) -> str:
    """Find the first record at the top level that is cut short or does not parse."""
    start = 0
    while start < len(data) and data[start] in _RECORD_STARTS:
        length = _LENGTH.match(data, start + 1)
        if length is None:
            if len(data) - start > 5:
                break
            return f"is truncated: it ends within the header of the record at byte {start:,}"
        end = length.end() + sum((x & 0x7F) << 7 * i for i, x in enumerate(length[0]))
        if end > len(data):
            return (
                f"is truncated or damaged: the record at byte {start:,} runs to byte {end:,}, "
                f"but the file ends at {len(data):,}"
            )
        if parse_binary(data[start:end]) is None:
            break
        start = end
    return f"is damaged, or is not a cost graph: the record at byte {start:,} does not parse"
