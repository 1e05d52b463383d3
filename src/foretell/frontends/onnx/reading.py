"""Reads a model's file, and skips over its weights."""

from __future__ import annotations

import os
from typing import Any, BinaryIO

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message

from foretell.errors import ScriptError

_MOST_BYTES_OF_A_TENSOR = 2048
"""Smaller tensors are read, as they may hold shapes."""
_ELEMENTS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")
_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_VARINT = 10
_DEEPEST = 100
_LFS_POINTER = b"version https://git-lfs"


class _DamageError(Exception):
    pass


def read_model(path: str) -> onnx.ModelProto:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise ScriptError(f"cannot read {path}: it is not a plain file")
        with open(path, "rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise ScriptError(f"{path} is a Git LFS pointer; fetch the model with git lfs pull")
            file.seek(0)
            slim = _without_weights(file, os.path.getsize(path), onnx.ModelProto.DESCRIPTOR, 0)
        model = onnx.ModelProto.FromString(slim)
        _require_text(model)
    except OSError as error:
        raise ScriptError(f"cannot read {path}: {error.strerror or error}") from None
    except (_DamageError, DecodeError) as error:
        raise ScriptError(f"{path} is damaged, or is not an ONNX model: {error}") from None
    lacks = {"graph": model.graph.output, "operator set": model.opset_import}
    for part in (part for part, found in lacks.items() if not found):
        raise ScriptError(f"{path} is damaged, or is not an ONNX model: it has no {part}")
    if not model.functions:
        return model
    try:
        return onnx.inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise ScriptError(f"{path}: its functions cannot be inlined: {error}") from None


def _without_weights(file: BinaryIO, end: int, message: Any, depth: int) -> bytes:
    """The message up to `end`, less the elements of each large tensor at any depth."""
    if depth > _DEEPEST:
        raise _DamageError("its graphs are nested too deeply")
    kept = bytearray()
    while (start := file.tell()) < end:
        tag = _read_varint(file)
        number, wire_type = divmod(tag, 8)
        if not number or wire_type not in (_VARINT, _WITH_LENGTH, *_FIXED_BYTES):
            raise _DamageError(f"no record starts at byte {start:,}")
        length = _FIXED_BYTES.get(wire_type) or _read_varint(file)
        stop = file.tell() + (0 if wire_type == _VARINT else length)
        if stop > end:
            limit = f"the {'file' if depth == 0 else 'one around it'} ends at {end:,}"
            raise _DamageError(f"the record at byte {start:,} runs to byte {stop:,}, but {limit}")
        field = message.fields_by_number.get(number)
        is_large = wire_type == _WITH_LENGTH and length > _MOST_BYTES_OF_A_TENSOR
        if field is not None and field.name in _ELEMENTS:
            file.seek(stop)
        elif field is not None and field.message_type is not None and is_large:
            inner = _without_weights(file, stop, field.message_type, depth + 1)
            kept += _varint(tag) + _varint(len(inner)) + inner
        else:
            file.seek(start)
            kept += file.read(stop - start)
    return bytes(kept)


def _require_text(message: Any) -> None:
    """Protobuf gives a string that is not UTF-8 as bytes."""
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for inner in [value] if isinstance(value, Message) else value:
                _require_text(inner)
        elif field.type == field.TYPE_STRING and field.name != "doc_string":
            texts = [value] if isinstance(value, str | bytes) else value
            if not all(isinstance(text, str) for text in texts):
                raise _DamageError(f"a {message.DESCRIPTOR.name}'s {field.name} is not UTF-8")


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for at in range(_LONGEST_VARINT):
        if not (byte := file.read(1)):
            raise _DamageError("it ends within a record")
        value |= (byte[0] & 0x7F) << 7 * at
        if byte[0] < 0x80:
            return value
    raise _DamageError(f"the number before byte {file.tell():,} has no end")


def _varint(value: int) -> bytes:
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(x | 0x80 for x in groups[:-1]), groups[-1]])
