"""The methods of strings, of boxed numbers and of streams. The receiver is the first argument."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from foretell.ops.frames.java import patterns
from foretell.ops.frames.java.arithmetic import binary
from foretell.ops.frames.java.overloads import Overloads
from foretell.ops.frames.java.values import (
    NUMBER_TYPES,
    Char,
    JavaError,
    Long,
    require_length,
    text_of,
    to_int,
    to_long,
)
from foretell.ops.frames.java_hash import string_hashes

_CONTROLS_AND_SPACE = "".join(map(chr, range(33)))


def _substring(text: str, start: int, stop: int | None = None) -> str:
    stop = len(text) if stop is None else stop
    if not 0 <= start <= stop <= len(text):
        raise JavaError(f"{start} to {stop} is outside a string of length {len(text)}")
    return text[start:stop]


def _char_at(text: str, index: int) -> Char:
    if not 0 <= index < len(text):
        raise JavaError(f"index {index} is outside a string of length {len(text)}")
    return Char(ord(text[index]))


def _compare(text: str, other: str) -> int:
    differences = (ord(a) - ord(b) for a, b in zip(text, other, strict=False) if a != b)
    return next(differences, len(text) - len(other))


def _index_of(text: str, part: str, start: int = 0) -> int:
    return text.find(part, min(max(start, 0), len(text)))


def _last_index_of(text: str, part: str, start: int | None = None) -> int:
    if start is None:
        return text.rfind(part)
    return text.rfind(part, 0, start + len(part)) if start >= 0 else -1


def _searches(search: Callable[..., int]) -> Overloads:
    return dict.fromkeys(("ss", "sc", "ssi", "sci"), search)


def _replace(text: str, old: str, new: str) -> str:
    require_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _replace_all(text: str, pattern: str, replacement: str) -> str:
    result = patterns.substitute(text, pattern, replacement)
    require_length(len(result))
    return result


def _repeat(text: str, count: int) -> str:
    if count < 0:
        raise JavaError(f"cannot repeat a string {count} times")
    require_length(len(text) * count)
    return text * count


def _numbers(stream: list[Any]) -> list[Any]:
    if not all(type(entry) in NUMBER_TYPES for entry in stream):
        raise JavaError("this needs a stream of numbers")
    return stream


def _sum(stream: list[Any]) -> Any:
    total = sum(_numbers(stream))
    if type(total) is float or not stream:
        return math.fsum(stream) if abs(total) < 1e300 else float(total)
    return to_long(total) if type(stream[0]) is Long else to_int(total)


def _optional(summary: Callable[[list[Any]], Any]) -> Overloads:
    """A method of streams that gives an Optional, which is represented as its value or null."""

    def apply(stream: list[Any]) -> Any:
        if any(math.isnan(entry) for entry in _numbers(stream)):
            return math.nan
        return summary(stream) if stream else None

    return {"a": apply}


def _sorted(stream: list[Any]) -> list[Any]:
    if all(type(entry) is str for entry in stream):
        return sorted(stream)
    return sorted(_numbers(stream), key=lambda number: (math.isnan(number), number))


METHODS: dict[str, Overloads] = {
    "length": {"s": len},
    "isEmpty": {"s": lambda s: not s},
    "isBlank": {"s": lambda s: not s.strip()},
    "charAt": {"si": _char_at},
    "codePointAt": {"si": lambda s, at: int(_char_at(s, at))},
    "substring": {"si": _substring, "sii": _substring},
    "toUpperCase": {"s": str.upper},
    "toLowerCase": {"s": str.lower},
    "trim": {"s": lambda s: s.strip(_CONTROLS_AND_SPACE)},
    "strip": {"s": str.strip},
    "stripLeading": {"s": str.lstrip},
    "stripTrailing": {"s": str.rstrip},
    "concat": {"ss": lambda s, other: binary("+", s, other)},
    "repeat": {"si": _repeat},
    "contains": {"ss": lambda s, part: part in s},
    "startsWith": {"ss": str.startswith, "ssi": lambda s, x, at: at >= 0 and s.startswith(x, at)},
    "endsWith": {"ss": str.endswith},
    "indexOf": _searches(_index_of),
    "lastIndexOf": _searches(_last_index_of),
    "equals": dict.fromkeys(("so", "no", "bo"), lambda x, y: type(x) is type(y) and x == y),
    "contentEquals": {"ss": lambda s, other: s == other},
    "equalsIgnoreCase": {"ss": lambda s, other: s.lower() == other.lower()},
    "compareTo": {"ss": _compare, "nn": lambda x, y: (x > y) - (x < y)},
    "compareToIgnoreCase": {"ss": lambda s, other: _compare(s.lower(), other.lower())},
    "replace": {"sss": _replace, "scc": _replace},
    "replaceAll": {"sss": _replace_all},
    "replaceFirst": {"sss": lambda s, pattern, new: patterns.substitute(s, pattern, new, 1)},
    "matches": {"ss": lambda s, pattern: patterns.compiled(pattern).fullmatch(s) is not None},
    "split": {"ss": patterns.split, "ssi": patterns.split},
    "toCharArray": {"s": lambda s: [Char(ord(c)) for c in s]},
    "chars": {"s": lambda s: list(map(ord, s))},
    "hashCode": {"s": lambda text: int(string_hashes([text])[0])},
    "toString": dict.fromkeys("snb", text_of),
    "intValue": {"n": to_int},
    "longValue": {"n": to_long},
    "doubleValue": {"d": float},
    # A StringBuilder is represented as a string, so these two return a new one.
    "append": {"so": lambda s, other: binary("+", s, other)},
    "reverse": {"s": lambda s: s[::-1]},
    # A stream is an array.
    "sum": {"a": _sum},
    "count": {"a": lambda stream: Long(len(stream))},
    "min": _optional(min),
    "max": _optional(max),
    "average": _optional(lambda stream: _sum(list(map(float, stream))) / len(stream)),
    "getAsDouble": {"d": float},
    "getAsInt": {"i": int},
    "orElse": {"oo": lambda value, other: other if value is None else value},
    "sorted": {"a": _sorted},
    "distinct": {"a": lambda stream: list({text_of(x): x for x in stream}.values())},
    "toArray": {"a": list},
}
