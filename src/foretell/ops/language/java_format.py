"""`print(format, ...)`, by the rules of Java's `String.format`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext

from foretell.errors import ScriptError
from foretell.ir.info import Scalar
from foretell.ops.number_text import format_double, format_scalar, joined_text

_SPECIFIER = re.compile(r"%(?:(\d{1,4})\$)?([-+ 0,(#]*)(\d{0,4})(?:\.(\d{1,4}))?(.?)", re.DOTALL)


def java_format(template: str, arguments: Sequence[Scalar]) -> str:
    positions = iter(range(len(template)))

    def fill(match: re.Match[str]) -> str:
        index, flags, width, precision, conversion = match.groups()
        if conversion in ("%", "n"):
            return "%" if conversion == "%" else "\n"
        if conversion.lower() not in set("bscdoxfeg"):
            raise ScriptError(f"print does not know the format {match[0]}; write %% for a % sign")
        position = int(index) - 1 if index else next(positions)
        if not 0 <= position < len(arguments):
            raise ScriptError(f"print has no value left for {match[0]}")
        digits = None if precision is None else int(precision)
        text = _convert(arguments[position], conversion.lower(), flags, int(width or 0), digits)
        if text is None:
            shown = format_scalar(arguments[position])
            raise ScriptError(f"print cannot show {shown} with {match[0]}")
        text = text.upper() if conversion.isupper() else text
        return text.ljust(int(width or 0)) if "-" in flags else text.rjust(int(width or 0))

    pieces, done = [], 0
    for match in _SPECIFIER.finditer(template):
        pieces += [template[done : match.start()], fill(match)]
        done = match.end()
    return joined_text([*pieces, template[done:]])


def _convert(value: Scalar, kind: str, flags: str, width: int, digits: int | None) -> str | None:
    if kind in "bs":
        if kind == "b" or type(value) is bool:
            return ("false" if value is False else "true")[:digits]
        return format_scalar(value)[:digits]
    if isinstance(value, str):
        return value if kind == "c" and len(value) == 1 else None
    if kind in "feg":
        if not math.isfinite(value):
            return format_double(value)
        magnitude = _real(
            abs(float(value)), kind, "," * ("," in flags), 6 if digits is None else digits
        )
        return _signed(magnitude, math.copysign(1, value) < 0, flags, width)
    if not math.isfinite(value) or value != int(value):
        return None
    if kind == "c":
        return chr(int(value)) if 0 <= value < 0xD800 else None
    if kind == "d":
        return _signed(format(abs(int(value)), "," * ("," in flags)), value < 0, flags, width)
    prefix = {"x": "0x", "o": "0"}[kind] * ("#" in flags)
    return _signed(prefix + format(int(value) % 2**64, kind), False, flags, width)


def _real(number: float, kind: str, grouping: str, digits: int) -> str:
    # Java rounds the shortest decimal form, not the exact binary value.
    decimal = Decimal(repr(number))
    with localcontext(rounding=ROUND_HALF_UP):
        if kind == "g":
            digits = max(digits, 1)
            rounded = Decimal(format(decimal, f".{digits - 1}e"))
            exponent = rounded.adjusted() if rounded else 0
            kind, digits = (
                ("f", digits - 1 - exponent) if -4 <= exponent < digits else ("e", digits - 1)
            )
        if kind == "f":
            return format(decimal, f"{grouping}.{digits}f")
        mantissa, _, power = format(decimal, f".{digits}e").partition("e")
    return f"{mantissa}e{int(power) if number else 0:+03d}"


def _signed(magnitude: str, negative: bool, flags: str, width: int) -> str:
    if negative:
        before, after = ("(", ")") if "(" in flags else ("-", "")
    else:
        before, after = "+" if "+" in flags else " " if " " in flags else "", ""
    if "0" in flags:
        magnitude = magnitude.rjust(width - len(before + after), "0")
    return before + magnitude + after
