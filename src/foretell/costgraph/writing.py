"""Writes a `CostGraphDef` as binary, text or JSON."""

from __future__ import annotations

import os
from pathlib import Path

from google.protobuf import json_format, text_format

from foretell.costgraph.messages import to_message
from foretell.costgraph.model import GraphFields
from foretell.errors import UsageError
from foretell.support.replacing import write_atomically

FORMATS = ("pb", "pbtxt", "pbjson")
_BY_SUFFIX = dict.fromkeys([".pbtxt", ".txtpb", ".textproto", ".txt"], "pbtxt")
_BY_SUFFIX |= dict.fromkeys([".json", ".pbjson"], "pbjson")


def encode(graph: GraphFields, format: str) -> bytes:
    if format not in FORMATS:
        raise UsageError(f"the format of a cost graph is one of {', '.join(FORMATS)}, not {format}")
    message = to_message(graph)
    if format == "pb":
        return bytes(message.SerializeToString())
    if format == "pbtxt":
        return text_format.MessageToString(message, as_utf8=True).encode()
    return (json_format.MessageToJson(message) + "\n").encode()


def write(graph: GraphFields, path: str | os.PathLike[str], format: str | None = None) -> None:
    write_atomically(path, encode(graph, format or _BY_SUFFIX.get(Path(path).suffix.lower(), "pb")))
