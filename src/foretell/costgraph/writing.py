"""Writes a `CostGraphDef` as binary, text or JSON."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

from google.protobuf import json_format, text_format

from foretell.costgraph.messages import to_message
from foretell.costgraph.model import CostGraph
from foretell.errors import ScriptError, UsageError

FORMATS = ("pb", "pbtxt", "pbjson")
_BY_SUFFIX = dict.fromkeys([".pbtxt", ".txtpb", ".textproto", ".txt"], "pbtxt")
_BY_SUFFIX |= dict.fromkeys([".json", ".pbjson"], "pbjson")


def encode(graph: CostGraph, format: str) -> bytes:
    if format not in FORMATS:
        raise UsageError(f"the format of a cost graph is one of {', '.join(FORMATS)}, not {format}")
    message = to_message(graph)
    if format == "pb":
        return bytes(message.SerializeToString())
    if format == "pbtxt":
        return text_format.MessageToString(message, as_utf8=True).encode()
    return (json_format.MessageToJson(message) + "\n").encode()


def write(graph: CostGraph, path: str | os.PathLike[str], format: str | None = None) -> None:
    write_atomically(path, encode(graph, format or _BY_SUFFIX.get(Path(path).suffix.lower(), "pb")))


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """A reader sees the old file or the new one, and a failure leaves the old one."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)  # a pipe or a device must not be replaced
        else:
            _replace(Path(os.path.realpath(path)), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ScriptError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".foretell-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.write(data)
        if target.exists():
            target.open("ab").close()  # a file that is read-only stays as it is
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
