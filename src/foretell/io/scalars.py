"""A scalar in a file: its bare text."""

from __future__ import annotations

from collections.abc import Callable

from foretell.io.sink import Entries, Sink
from foretell.io.source import Source, quoted
from foretell.io.text.lines import decoded_text
from foretell.ir.info import ElementType, Scalar
from foretell.ops.number_text import format_element
from foretell.ops.spellings import parse_boolean, parse_number, parse_whole

_PARSERS: dict[ElementType, tuple[Callable[[str], Scalar | None], str]] = {
    ElementType.FP64: (parse_number, "a number"),
    ElementType.INT64: (parse_whole, "an integer"),
    ElementType.BOOLEAN: (parse_boolean, "true or false"),
}
_VALUE_TYPES = {float: "double", int: "int", bool: "boolean", str: "string"}


def read_scalar(source: Source) -> Scalar:
    part = source.only_part
    text = decoded_text(part, source.options.encoding)
    element = source.options.element_type or ElementType.FP64
    if element is ElementType.STRING:
        return text.replace("\r\n", "\n").removesuffix("\n")
    parse, expected = _PARSERS[element]
    value = parse(text.strip())
    if value is None:
        hint = "" if source.options.element_type else '; for text, pass value_type="string"'
        raise part.error(f"expected {expected}, found {quoted(text.strip())}{hint}", 1)
    return value


def write_scalar(value: Scalar, sink: Sink) -> Entries:
    sink.stream.write(format_element(value).encode())
    return {"data_type": "scalar", "value_type": _VALUE_TYPES[type(value)], "format": "text"}
