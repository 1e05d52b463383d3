"""Static methods and constants."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

from foretell.ops.frames.java.arithmetic import promotion
from foretell.ops.frames.java.overloads import Overloads
from foretell.ops.frames.java.stemmer import stem
from foretell.ops.frames.java.utilities import UTILITIES
from foretell.ops.frames.java.values import (
    Char,
    Long,
    Single,
    parse_real,
    parse_whole,
    text_of,
    to_int,
    to_long,
    to_single,
)
from foretell.ops.language.java_format import java_format
from foretell.ops.matrices import scalar_math


def _in_class(owner: str, members: dict[str, Any]) -> dict[str, Any]:
    return {f"{owner}.{name}": member for name, member in members.items()}


def _extremes(wrap: Callable[[Any], Any]) -> dict[str, Overloads]:
    def either(on_whole: Callable[..., int], on_real: Callable[..., float]) -> Overloads:
        return {
            "ll": lambda x, y: wrap(on_whole(x, y)),
            "dd": lambda x, y: wrap(on_real(x, y)),
        }

    return {"min": either(min, scalar_math.minimum), "max": either(max, scalar_math.maximum)}


def _whole_class(parser: str, bits: int, wrap: Callable[[Any], int]) -> dict[str, Overloads]:
    def parse(text: str, radix: int = 10) -> int:
        return wrap(parse_whole(text, bits, radix))

    return {
        parser: {"s": parse, "si": parse},
        "valueOf": {"s": parse, "si": parse, "l": wrap},
        "toString": {"l": str},
        "toBinaryString": {"l": lambda number: f"{number % 2**bits:b}"},
        "toHexString": {"l": lambda number: f"{number % 2**bits:x}"},
        "signum": {"l": lambda number: (number > 0) - (number < 0)},
        "compare": {"ll": lambda x, y: (x > y) - (x < y)},
        **_extremes(wrap),
    }


def _real_class(parser: str, wrap: Callable[[float], float]) -> dict[str, Overloads]:
    def parse(text: str) -> float:
        return wrap(parse_real(text))

    return {
        parser: {"s": parse},
        "valueOf": {"s": parse, "d": wrap},
        "toString": {"d": lambda number: text_of(wrap(number))},
        "isNaN": {"d": math.isnan},
        "isInfinite": {"d": math.isinf},
        "isFinite": {"d": math.isfinite},
        **_extremes(wrap),
    }


def _promoting(name: str) -> Overloads:
    def extreme(x: Any, y: Any) -> Any:
        promote = promotion(x, y)
        return _extremes(promote)[name]["dd" if isinstance(promote(x), float) else "ll"](x, y)

    return {"nn": extreme}


def _round(number: Any) -> int:
    rounded = scalar_math.round_half_up(float(number))
    return to_long(rounded) if type(number) is float else to_int(rounded)


def _floor_division(function: Callable[[int, int], int]) -> Overloads:
    return {"ii": lambda x, y: to_int(function(x, y)), "ll": lambda x, y: to_long(function(x, y))}


def _join(separator: str, *parts: Any) -> str:
    entries = parts[0] if len(parts) == 1 and type(parts[0]) is list else parts
    return separator.join(map(text_of, entries))


def _format(template: str, *values: Any) -> str:
    plain: dict[type, Any] = {bool: bool, int: int, Long: int, float: float, Single: float}
    return java_format(template, [plain.get(type(x), text_of)(x) for x in values])


def _string(value: Any) -> str:
    is_chars = type(value) is list and all(type(entry) is Char for entry in value)
    return _join("", value) if is_chars else text_of(value)


def _recased(change: Callable[[str], str]) -> Overloads:
    return {"c": lambda c: Char(ord(change(c) if len(change(c)) == 1 else c))}


_REAL_FUNCTIONS: dict[str, Callable[[float], float]] = {
    **{
        name: scalar_math.non_raising(getattr(math, name))
        for name in ("sqrt", "cbrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan", "tanh")
    },
    "log": scalar_math.log,
    "log10": lambda x: math.log10(x) if x > 0 else scalar_math.log(x),
    "floor": scalar_math.floor,
    "ceil": scalar_math.ceil,
    "rint": lambda x: round(x, 0),
    "signum": scalar_math.sign,
    "toDegrees": math.degrees,
    "toRadians": math.radians,
}
_MATH: dict[str, Overloads] = {
    **{name: {"d": function} for name, function in _REAL_FUNCTIONS.items()},
    "abs": {"n": lambda number: promotion(number)(abs(number))},
    "min": _promoting("min"),
    "max": _promoting("max"),
    "round": {"n": _round},
    "pow": {"dd": scalar_math.power},
    "hypot": {"dd": math.hypot},
    "atan2": {"dd": math.atan2},
    "floorDiv": _floor_division(lambda x, y: x // y),
    "floorMod": _floor_division(lambda x, y: x % y),
}
_CHARACTER: dict[str, Overloads] = {
    "isDigit": {"c": str.isdecimal},
    "isLetter": {"c": str.isalpha},
    "isAlphabetic": {"c": str.isalpha},
    "isLetterOrDigit": {"c": lambda c: c.isalpha() or c.isdecimal()},
    "isUpperCase": {"c": str.isupper},
    "isLowerCase": {"c": str.islower},
    "isWhitespace": {"c": str.isspace},
    "toUpperCase": _recased(str.upper),
    "toLowerCase": _recased(str.lower),
    "getNumericValue": {"c": lambda c: int(c, 36) if c.isascii() and c.isalnum() else -1},
    "toString": {"c": str},
}
_BOOLEAN: Overloads = {"s": lambda text: text.lower() == "true", "b": bool}

STATICS: dict[str, Overloads] = {
    **_in_class("Integer", _whole_class("parseInt", 32, to_int)),
    **_in_class("Long", _whole_class("parseLong", 64, to_long)),
    **_in_class("Double", _real_class("parseDouble", float)),
    **_in_class("Float", _real_class("parseFloat", to_single)),
    **_in_class("Math", _MATH),
    **_in_class("Character", _CHARACTER),
    **_in_class("UtilFunctions", UTILITIES),
    "Boolean.parseBoolean": _BOOLEAN,
    "Boolean.valueOf": _BOOLEAN,
    "Boolean.toString": {"b": text_of},
    "String.valueOf": {"o": _string},
    "String.join": {"s*": _join},
    "String.format": {"s*": _format},
    "new String": {"": str, "s": str, "a": _string},
    "new StringBuilder": {"": str, "s": str},
    "Arrays.toString": {"a": lambda array: f"[{_join(', ', array)}]"},
    "Arrays.stream": {"a": list},
    "PorterStemmer.stem": {"s": stem},
}
CONSTANTS: dict[str, Any] = {
    "Integer.MAX_VALUE": 2**31 - 1,
    "Integer.MIN_VALUE": -(2**31),
    "Long.MAX_VALUE": Long(2**63 - 1),
    "Long.MIN_VALUE": Long(-(2**63)),
    "Double.MAX_VALUE": sys.float_info.max,
    "Double.MIN_VALUE": math.ulp(0.0),
    "Double.NaN": math.nan,
    "Double.POSITIVE_INFINITY": math.inf,
    "Double.NEGATIVE_INFINITY": -math.inf,
    "Math.PI": math.pi,
    "Math.E": math.e,
}
