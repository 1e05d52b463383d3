"""Reads protobuf's text format and its JSON, strictly: a misspelt field is an error."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format, text_format

from foretell.costgraph import advice, other_formats
from foretell.costgraph.schema import Proto, new
from foretell.errors import Location, ScriptError, suggestion

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_SNIFFED = 512
_STRING_OR_COMMENT = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|#.*"""
_BRACKETS = re.compile(_STRING_OR_COMMENT + r"|([{<\[])|([}>\]])")
_FIELD = re.compile(r"(?:[\s,;]|#.*)*+(\w+)")
_KNOWN_FIELD = re.compile(r"\b(node|cost|dev_stats|\w+_graphs?)\s*+:?\s*[{<\[]")
_JSON_TOKEN = re.compile(r"[^\s,:]")
_MODEL_NODE = re.compile(r"""node\s*+:?\s*\{\s*name\s*:\s*"[^"\n]*"\s*op\s*:""")
_NO_SUCH_FIELD = re.compile(r'Message type "([\w.]+)" has no field named "([^"]*)"')
_OTHER_MODELS = {
    "savedmodelschemaversion": advice.SAVED_MODEL,
    "metagraphs": advice.SAVED_MODEL,
    "metainfodef": advice.META_GRAPH,
    "devstats": advice.STEP_STATS,
    "library": advice.GRAPH_DEF,
    "versions": advice.GRAPH_DEF,
}
_OTHER_JSON = {
    "schema_version": "a report of foretell's (explain --format pb writes a plan as a cost graph)",
    "critical_path_us": "a report on a cost graph, not the graph itself",
}
_RUN_FIELDS = {"stepstats", "costgraph", "partitiongraphs", "functiongraphs", "sessionmetadata"}
# Our schema has only part of a GraphDef, so unknown fields in these are no typos.
_LENIENT = {"partition_graphs", "partitionGraphs", "function_graphs", "functionGraphs"}


def decoded(data: bytes, file: str) -> str | None:
    """The text, or None for binary data."""
    encoding = json.detect_encoding(data)
    if _CONTROL.search(data[:_SNIFFED].decode(encoding, "replace")):
        return None
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ScriptError(f"{file}: line {line} is not valid {encoding.upper()} text") from None


def parse_textual(text: str, file: str) -> Proto:
    """A `CostGraphDef` or a `RunMetadata`."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    first = text.lstrip()[:1]
    if first == "<":
        raise advice.wrong_kind(file, "HTML or XML")
    if text.startswith("version https://git-lfs"):
        raise advice.wrong_kind(file, "a Git LFS pointer (git lfs pull fetches the real file)")
    try:
        return _parse_json(text, file) if first in ("{", "[") else _parse_text(text, file)
    except RecursionError:
        raise ScriptError(f"{file} is nested too deeply to be a cost graph") from None


def _folded(field: str) -> str:
    """A field's name, in a form that is the same for snake_case and camelCase."""
    return field.replace("_", "").lower()


def _message_for(fields: list[str], file: str) -> Proto:
    for field in map(_folded, fields):
        if field in _OTHER_MODELS:
            raise advice.model_without_costs(file, _OTHER_MODELS[field])
    return new("CostGraphDef" if _RUN_FIELDS.isdisjoint(map(_folded, fields)) else "RunMetadata")


def _parse_text(text: str, file: str) -> Proto:
    fields = list(_top_level(text))
    if fields and _MODEL_NODE.search(text, *fields[0][1:]) and fields[0][0] == "node":
        raise advice.model_without_costs(file, advice.GRAPH_DEF)
    message = _message_for([name for name, _, _ in fields], file)
    if message.DESCRIPTOR.name == "CostGraphDef":
        fields = [("", 0, len(text))]
    for name, start, end in fields:
        lenient = name in _LENIENT and name.islower()
        try:
            text_format.Parse(text[start:end], message, allow_unknown_field=lenient)
        except (text_format.ParseError, ValueError) as error:
            raise _text_error(error, text, start, file) from None
    return message


def _top_level(text: str) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each outermost field. Together they cover all that is said."""
    depth = start = 0
    for match in _BRACKETS.finditer(text):
        depth += bool(match[1]) - bool(match[2])
        if match[2] and depth == 0:
            end = match.end() + (text[match.end() : match.end() + 1] in (",", ";"))
            name = _FIELD.match(text, start)
            yield name[1] if name else "", start, end
            start = end
    name = _FIELD.match(text, start)
    yield name[1] if name else "", start, len(text)


def _text_error(error: Exception, text: str, start: int, file: str) -> ScriptError:
    # The library's message leads with the place, and may quote the whole line.
    reason = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error), flags=re.DOTALL)
    line = column = None
    if isinstance(error, text_format.ParseError):
        line, column = error.GetLine(), error.GetColumn()
    if line is None or column is None:
        return ScriptError(f"{file}: {_reworded(reason)}")
    if line == 1:
        column += start - text.rfind("\n", 0, start) - 1
    line += text.count("\n", 0, start)
    unclosed = sum(bool(match[1]) - bool(match[2]) for match in _BRACKETS.finditer(text))
    if unclosed > 0 and line > text.rstrip().count("\n"):
        reason = "the file ends before every bracket is closed: it is truncated, or a } is missing"
    if not _KNOWN_FIELD.search(text):
        reason = "this text is not a CostGraphDef or a RunMetadata"
    return _located(_reworded(reason), text, file, line, column)


def _parse_json(text: str, file: str) -> Proto:
    if other_formats.is_chrome_trace(text):
        raise other_formats.named(file, other_formats.CHROME_TRACE)
    try:
        tree = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or not text.rstrip().endswith(("}", "]"))
        reason = f"not valid JSON{', and probably truncated' * cut}: {error.msg}"
        raise _located(reason, text, file, error.lineno, error.colno) from None
    except ValueError as error:
        raise ScriptError(f"{file}: {error}") from None
    if not isinstance(tree, dict):
        raise advice.wrong_kind(file, "a JSON list")
    for key, kind in reversed(_OTHER_JSON.items()):
        if key in tree:
            raise advice.wrong_kind(file, kind)
    match tree:
        case {"node": [{"op": _}, *_]}:
            raise advice.model_without_costs(file, advice.GRAPH_DEF)
    message = _message_for(list(tree), file)
    for key, value in tree.items():
        if _refusal(message, key, value):
            at, reason = _json_fault(text, text.index("{"), message)
            line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
            raise _located(_reworded(reason), text, file, line, column)
    return message


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} occurs twice in one object")
        result[key] = value
    return result


def _refusal(message: Proto, key: str, value: Any) -> str | None:
    """Merge one member of an object into the message, or say why the library will not."""
    lenient = key in _LENIENT and message.DESCRIPTOR.name == "RunMetadata"
    try:
        json_format.ParseDict({key: value}, message, ignore_unknown_fields=lenient)
    except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
        return str(error).partition("\n")[0]
    except SystemError:  # how the library fails to look up a name that it cannot encode
        return "a name holds half of a surrogate pair"
    return None


def _json_fault(text: str, start: int, message: Proto) -> tuple[int, str]:
    """The offset of the innermost member that is refused, as the library gives no places."""
    members = _items(text, start)
    for (at, key), (value_at, value) in zip(members, members, strict=False):
        if not (reason := _refusal(type(message)(), key, value)):
            continue
        inner = [x.message_type for x in message.DESCRIPTOR.fields if key in (x.name, x.json_name)]
        if any(inner) and key not in _LENIENT and not inner[0].GetOptions().map_entry:
            items = _items(text, value_at) if isinstance(value, list) else [(value_at, value)]
            for item_at, item in items:
                if isinstance(item, dict):
                    fault = _json_fault(text, item_at, new(inner[0].name))
                    if fault[1]:
                        return fault
        return at, reason
    return start, ""


def _items(text: str, start: int) -> Iterator[tuple[int, Any]]:
    """What a valid list holds, or an object's keys and values in turn, with their offsets."""
    decoder, at = json.JSONDecoder(), start + 1
    while (found := _JSON_TOKEN.search(text, at)) and found[0] not in "]}":
        value, at = decoder.raw_decode(text, found.start())
        yield found.start(), value


def _reworded(reason: str) -> str:
    unknown = _NO_SUCH_FIELD.search(reason)
    if unknown is None or "." in unknown[1]:
        return reason.rstrip(".")[:200]
    message, field = unknown[1], unknown[2][:60]
    known = new(message).DESCRIPTOR.fields_by_name
    return f"{message} has no field {field}{suggestion(field, known)}"


def _located(reason: str, text: str, file: str, line: int, column: int) -> ScriptError:
    lines = text.split("\n")
    line = min(max(line, 1), len(lines))
    column = min(max(column, 1), len(lines[line - 1]) + 1)
    return ScriptError(reason, Location(file, line, column, lines[line - 1], range(0)))
