"""Parses numbers in files and frames, with thousands separators and either decimal mark.

`decimal` is the decimal mark. None means a point that is only assumed, so that 1,234 is ambiguous
and is not parsed.
"""

from __future__ import annotations

import re

from foretell.ops.number_text import parse_integer

TRUTH_VALUES = {
    spell(word): value
    for word, value in (("true", 1.0), ("false", 0.0))
    for spell in (str.lower, str.title, str.upper)
}

_PLAIN = re.compile(
    r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity)", re.ASCII | re.IGNORECASE
)
_GROUP_MARKS = {".": ",'\u2019\xa0\u202f", ",": ".'\u2019\xa0\u202f "}
_GROUPED = {
    decimal: re.compile(
        rf"[+-]?[1-9]\d{{0,2}}([{marks}])\d{{3}}(?:\1\d{{3}})*(?:[{decimal}]\d*)?", re.ASCII
    )
    for decimal, marks in _GROUP_MARKS.items()
}
_BOOLEANS = {"true": True, "false": False, "t": True, "f": False}


def plain_number(text: str, decimal: str | None = None) -> str | None:
    """The number in plain notation, such as 1234.5 for 1.234,5, or None if it is not one."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED[decimal or "."].fullmatch(text):
        if decimal is None and text.count(",") == 1 and "." not in text:
            return None
        text = text.replace(grouped[1], "")
    if decimal == ",":
        text = "" if "." in text else text.replace(",", ".")
    return text if _PLAIN.fullmatch(text) else None


def parse_number(text: str, decimal: str | None = None) -> float | None:
    """The nearest double, or None if the text is not a number."""
    plain = plain_number(text, decimal)
    return None if plain is None else float(plain)


def parse_whole(text: str) -> int | None:
    """The exact integer, which may be written with a fraction of zeros, or None."""
    whole, _, fraction = (plain_number(text) or "").partition(".")
    return None if fraction.strip("0") else parse_integer(whole)


def parse_boolean(text: str) -> bool | None:
    number = parse_number(text)
    return bool(number) if number in (0, 1) else _BOOLEANS.get(text.lower())


def decimal_hint(text: str) -> str:
    """A hint to append to an error, if another decimal mark would make the text a number."""
    marks = [f'decimal="{mark}"' for mark in ",." if plain_number(text, mark)]
    if len(marks) == 2:
        return f"; it may have a decimal mark or a thousands separator: pass {' or '.join(marks)}"
    return f"; if all numbers have that decimal mark, read with {marks[0]}" if marks else ""
