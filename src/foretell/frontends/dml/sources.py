"""Reading DML text, and the values of `$` arguments."""

from __future__ import annotations

import codecs
import os

from foretell.errors import ScriptError
from foretell.ir.info import Scalar
from foretell.ir.spans import Source
from foretell.ops.number_text import parse_double, parse_integer
from foretell.support import limits


def read_source(path: str | os.PathLike[str]) -> Source:
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            return decode_source(name, file.read(limits.SOURCE_BYTES + 1))
    except (OSError, ValueError) as error:
        raise ScriptError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None


def decode_source(name: str, data: bytes) -> Source:
    _check_size(name, len(data))
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A stray byte in a comment does no harm, and one in a string stays visible as U+FFFD.
    return text_source(name, data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace"))


def text_source(name: str, text: str) -> Source:
    _check_size(name, len(text))
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def _check_size(name: str, size: int) -> None:
    if size > limits.SOURCE_BYTES:
        raise ScriptError(
            f"{name} is larger than {limits.SOURCE_BYTES >> 20} MiB, the limit for a script"
        )


def argument_value(text: str) -> Scalar:
    """The value of a command-line argument: a boolean, an integer, a double, or else a string."""
    if text in ("TRUE", "FALSE"):
        return text == "TRUE"
    numbers = (parse_integer(text), parse_double(text))
    return next((number for number in numbers if number is not None), text)
