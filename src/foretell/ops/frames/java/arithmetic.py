"""Java's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from foretell.ops.frames.java.values import (
    CASTS,
    NUMBER_TYPES,
    JavaError,
    Long,
    require_length,
    text_of,
    to_int,
    to_long,
    type_name,
)
from foretell.ops.matrices import scalar_math

Binary = Callable[[Any, Any], Any]

_ON_WHOLE: dict[str, Binary] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": scalar_math.integer_quotient,
    "%": scalar_math.integer_remainder,
}
_ON_REAL = _ON_WHOLE | {"/": scalar_math.divide, "%": scalar_math.remainder}
_ON_BITS: dict[str, Binary] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_ORDERS: dict[str, Binary] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _refusal(symbol: str, *operands: Any) -> JavaError:
    return JavaError(f"{symbol} does not apply to {' and '.join(map(type_name, operands))}")


def truth(value: Any) -> bool:
    if type(value) is not bool:
        raise JavaError(f"a condition must be a boolean, not {type_name(value)}")
    return value


def promotion(*numbers: Any) -> Callable[[Any], Any]:
    """The cast to the type that Java promotes these numbers to."""
    widest = min(numbers, key=lambda number: NUMBER_TYPES.index(type(number)))
    convert: Callable[[Any], Any] = CASTS[type_name(widest).replace("char", "int")]
    return convert


def cast(target: str, value: Any) -> Any:
    if target == "String" and (value is None or type(value) is str):
        return value
    if target == "String" or type(value) not in NUMBER_TYPES:
        raise _refusal(f"({target})", value)
    return CASTS[target](value)


def prefix(symbol: str, value: Any) -> Any:
    if symbol == "!":
        return not truth(value)
    if type(value) not in NUMBER_TYPES or (symbol == "~" and isinstance(value, float)):
        raise _refusal(symbol, value)
    return promotion(value)(~value if symbol == "~" else -value if symbol == "-" else value)


def binary(symbol: str, x: Any, y: Any) -> Any:
    if type(x) in NUMBER_TYPES and type(y) in NUMBER_TYPES:
        return _on_numbers(symbol, x, y)
    if symbol == "+" and (str in (type(x), type(y)) or x is None or y is None):
        left, right = text_of(x), text_of(y)
        require_length(len(left) + len(right))
        return left + right
    if symbol in ("==", "!=") and (type(x) is type(y) or x is None or y is None):
        return _ORDERS[symbol](x, y)
    if symbol in _ON_BITS and type(x) is type(y) is bool:
        return _ON_BITS[symbol](x, y)
    raise _refusal(symbol, x, y)


def _on_numbers(symbol: str, x: Any, y: Any) -> Any:
    promote = promotion(x, y)
    left, right = promote(x), promote(y)
    if symbol in _ORDERS:
        return _ORDERS[symbol](left, right)
    if isinstance(left, float):
        if symbol not in _ON_REAL:
            raise _refusal(symbol, x, y)
        return promote(_ON_REAL[symbol](float(left), float(right)))
    if symbol in ("<<", ">>", ">>>"):
        return _shifted(symbol, x, y)
    if symbol in ("/", "%") and right == 0:
        raise JavaError("division by zero")
    return promote((_ON_WHOLE.get(symbol) or _ON_BITS[symbol])(left, right))


def _shifted(symbol: str, number: int, count: int) -> int:
    bits, wrap = (64, to_long) if type(number) is Long else (32, to_int)
    if symbol == "<<":
        return wrap(number << count % bits)
    return wrap((number % 2**bits if symbol == ">>>" else number) >> count % bits)
