"""Converts scalars to and from text, in Java's format."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from foretell.ir.info import Scalar
from foretell.ops.claims import SMALLEST_CLAIM, claim

INT64_RANGE = range(-(2**63), 2**63)

_DOUBLE = re.compile(
    r"[+-]?(?:NaN|Inf(?:inity)?|(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
)
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")
LONGEST_NUMBER = 26
"""The most characters in the text of a number or a boolean."""
NA_SPELLINGS = frozenset(
    {"NA", "N/A", "n/a", "na", "N.A.", "n.a.", "#N/A", "<NA>", "NULL", "null", "None", "?", "\\N"}
)
"""Texts that are read as missing, with a warning, unless `naStrings` is given."""


def format_double(number: float) -> str:
    """The shortest digits that read back the same, with an exponent outside [0.001, 1e7)."""
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    mantissa, _, power = repr(abs(number)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    exponent = int(power or 0) + len(digits) - len(fraction) - 1
    sign = "-" if number < 0 else ""
    return f"{sign}{digits[0]}.{digits[1:].rstrip('0') or '0'}E{exponent}"


def format_scalar(value: Scalar) -> str:
    if type(value) is float:
        return format_double(value)
    if type(value) is bool:
        return "TRUE" if value else "FALSE"
    return str(value)


def format_element(value: Scalar) -> str:
    """A scalar as Java writes it in a frame or a file, where booleans are in lower case."""
    return str(value).lower() if type(value) is bool else format_scalar(value)


def parse_double(text: str) -> float | None:
    """Stricter than Python's `float`, which also takes 1_000 and other scripts' digits."""
    return float(text) if _DOUBLE.fullmatch(text.strip()) else None


def parse_integer(text: str) -> int | None:
    if len(text) < 100 and _INTEGER.fullmatch(text.strip()) and int(text) in INT64_RANGE:
        return int(text)
    return None


def joined_text(parts: Sequence[str], separator: str = "") -> str:
    """`separator.join(parts)`, claimed first. One non-ASCII character may widen all the others."""
    length = sum(map(len, parts)) + len(separator) * len(parts)
    if length >= SMALLEST_CLAIM:
        claim(length * (1 if separator.isascii() and all(map(str.isascii, parts)) else 4))
    return separator.join(parts)
