"""Reads the `RunMetadata` in a TensorBoard event file, one record at a time."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from io import BufferedIOBase

import google_crc32c

from foretell.costgraph.binary import fits
from foretell.costgraph.schema import Proto, parsed
from foretell.errors import ScriptError
from foretell.support.limits import COST_GRAPH_BYTES, over_limit

HEADER = struct.Struct("<QI")  # a record's length, and the checksum of that
_CHECKSUM_BYTES = 4
_FIRST_EVENT = b"brain.Event:"
# TensorFlow 2 writes a RunMetadata as a summary for one of these plugins.
_PLUGINS = ("graph_run_metadata", "graph_run_metadata_graph")


def is_event_file(head: bytes) -> bool:
    """Judges by the first checksum or, if that is damaged, by the version in the first event."""
    return _length(head[: HEADER.size]) is not None or head[23:].startswith(_FIRST_EVENT)


def tagged_runs(stream: BufferedIOBase, file: str) -> Iterator[tuple[str, Proto]]:
    for offset, record in _records(stream, file):
        event = parsed("Event", record)
        if event is None:
            raise ScriptError(f"{file} is a TFRecord file, but no event starts at byte {offset:,}")
        for tag, data in _payloads(event):
            run = parsed("RunMetadata", data)
            if run is None or not fits(run.cost_graph):
                raise ScriptError(f"{file} is damaged: the tag {tag!r} holds no RunMetadata")
            yield tag, run


def _payloads(event: Proto) -> Iterator[tuple[str, bytes]]:
    if event.HasField("tagged_run_metadata"):
        yield event.tagged_run_metadata.tag, event.tagged_run_metadata.run_metadata
    for value in event.summary.value:
        if value.metadata.plugin_data.plugin_name in _PLUGINS:
            for data in value.tensor.string_val:
                yield f"{value.tag}@{event.step}", data


def _records(stream: BufferedIOBase, file: str) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while header := stream.read(HEADER.size):
        record = f"the record at byte {offset:,}"
        truncated = f"{file} is truncated within {record}; if it is being written, flush the writer"
        if len(header) < HEADER.size:
            raise ScriptError(truncated)
        length = _length(header)
        if length is None:
            raise ScriptError(f"{file} is damaged: the length of {record} fails its checksum")
        if length > COST_GRAPH_BYTES:
            raise ScriptError(f"{file}: {record} is {over_limit(COST_GRAPH_BYTES, 'a cost graph')}")
        data, checksum = stream.read(length), stream.read(_CHECKSUM_BYTES)
        if len(checksum) < _CHECKSUM_BYTES:
            raise ScriptError(truncated)
        if _checksum(data) != int.from_bytes(checksum, "little"):
            raise ScriptError(f"{file} is damaged: {record} fails its checksum")
        yield offset, data
        offset += HEADER.size + length + _CHECKSUM_BYTES


def _length(header: bytes) -> int | None:
    if len(header) < HEADER.size:
        return None
    length, checksum = HEADER.unpack(header)
    return length if _checksum(header[:8]) == checksum else None


def _checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
