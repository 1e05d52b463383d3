"""Java's values: None, bool, int, float, str and list (an array), and the three types below."""

from __future__ import annotations

import math
import re
from typing import Any

from foretell.errors import ScriptError
from foretell.ops.claims import claim
from foretell.ops.number_text import format_double, parse_double
from foretell.support.lazy import np

LONGEST_STRING = 2**28

_WHOLE = re.compile(r"[+-]?[0-9a-zA-Z]{1,100}")


class JavaError(ScriptError):
    """What Java would throw, or refuse to compile."""


class Long(int):
    pass


class Char(int):
    pass


class Single(float):
    """Java's `float`."""


NUMBER_TYPES = (float, Single, Long, int, Char)
"""The number types, widest first."""
_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "int",
    float: "double",
    str: "String",
    list: "array",
    Long: "long",
    Char: "char",
    Single: "float",
}


def type_name(value: Any) -> str:
    return _TYPE_NAMES[type(value)]


def _wrapped(number: float, bits: int) -> int:
    """Integers wrap around. Doubles are truncated and clamped."""
    half = 1 << bits - 1
    if isinstance(number, float):
        return 0 if math.isnan(number) else int(max(-half, min(half - 1, number)))
    return (number + half) % (2 * half) - half


def to_int(number: float) -> int:
    return _wrapped(number, 32)


def to_long(number: float) -> Long:
    return Long(_wrapped(number, 64))


def to_single(number: float) -> Single:
    with np.errstate(over="ignore"):
        return Single(np.float32(number))


CASTS: dict[str, Any] = {
    "int": to_int,
    "long": to_long,
    "short": lambda number: _wrapped(to_int(number), 16),
    "byte": lambda number: _wrapped(to_int(number), 8),
    "char": lambda number: Char(to_int(number) % 2**16),
    "float": to_single,
    "double": float,
}


def text_of(value: Any) -> str:
    """`String.valueOf`."""
    if type(value) is str:
        return value
    if type(value) is list:
        raise JavaError("an array is not text; index it, or use String.join or Arrays.toString")
    if value is None or type(value) is bool:
        return "null" if value is None else str(value).lower()
    if type(value) is Char:
        return chr(value)
    if type(value) is Single:
        return format_double(float(str(np.float32(value))))
    return format_double(value) if type(value) is float else str(int(value))


def require_length(length: int) -> None:
    if length > LONGEST_STRING:
        raise JavaError(f"a string may have {LONGEST_STRING:,} characters, not {length:,}")
    claim(2 * length)


def parse_whole(text: str, bits: int, radix: int = 10) -> int:
    valid = 2 <= radix <= 36 and _WHOLE.fullmatch(text)
    if valid and all(int(digit, 36) < radix for digit in text.lstrip("+-")):
        number = int(text, radix)
        if _wrapped(number, bits) == number:
            return number
    raise JavaError(f"the text is not {'an int' if bits == 32 else 'a long'}")


def parse_real(text: str) -> float:
    number = parse_double(re.sub(r"(?<=[0-9.])[dDfF]$", "", text.strip()))
    if number is None:
        raise JavaError("the text is not a number")
    return number
