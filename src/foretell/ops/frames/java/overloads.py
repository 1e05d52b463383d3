"""Picks a method's overload by the types of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from foretell.ops.frames.java.values import NUMBER_TYPES, Char, JavaError, Long, type_name

Overloads = Mapping[str, Callable[..., Any]]
"""A method's functions by signature, with one letter per argument. A final * takes any more."""

_ACCEPTED: dict[str, tuple[type, ...]] = {
    "s": (str,),
    "c": (Char,),
    "i": (int, Char),
    "l": (Long, int, Char),
    "d": NUMBER_TYPES,
    "n": NUMBER_TYPES,
    "b": (bool,),
    "a": (list,),
    "o": (*NUMBER_TYPES, str, bool, list, type(None)),
}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"c": chr, "i": int, "l": int, "d": float}
"""A char is passed as a string. An "n" is a number that keeps its type."""


def call(name: str, overloads: Overloads, arguments: Sequence[Any]) -> Any:
    for signature, function in overloads.items():
        letters = signature[:-1].ljust(len(arguments), "o") if "*" in signature else signature
        if len(letters) != len(arguments):
            continue
        pairs = list(zip(letters, arguments, strict=True))
        if all(type(argument) in _ACCEPTED[letter] for letter, argument in pairs):
            return function(*[_CONVERSIONS[c](x) if c in _CONVERSIONS else x for c, x in pairs])
    raise JavaError(f"{name} does not apply to ({', '.join(map(type_name, arguments))})")
