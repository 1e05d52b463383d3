"""Bitwise operators, which take their numbers as 64-bit integers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from foretell.ir.info import ElementType
from foretell.ops.matrices.elementwise_family import ScalarForm, elementwise
from foretell.ops.matrices.scalar_math import to_integer
from foretell.ops.operator import Operator
from foretell.support.lazy import np


def _elements_to_integers(elements: Any) -> Any:
    numbers = np.nan_to_num(elements)
    too_large = numbers >= 2.0**63
    fitting = np.where(too_large, 0, np.maximum(numbers, -(2.0**63))).astype(np.int64)
    return np.where(too_large, np.iinfo(np.int64).max, fitting)


def _bitwise(name: str, function: Callable[[Any, Any], Any]) -> Operator:
    def scalar(x: float, y: float) -> int:
        bits = function(to_integer(x), to_integer(y))
        return int((bits + 2**63) % 2**64 - 2**63)

    def forms(*types: type) -> ScalarForm | None:
        return None if str in types else (scalar, ElementType.INT64)

    def arrays(x: Any, y: Any) -> Any:
        return function(_elements_to_integers(x), _elements_to_integers(y))

    return elementwise(name, forms, arrays, None, arity=2, flops=30)


BIT_AND = _bitwise("bitwAnd", operator.and_)
BIT_OR = _bitwise("bitwOr", operator.or_)
BIT_XOR = _bitwise("bitwXor", operator.xor)
SHIFT_LEFT = _bitwise("bitwShiftL", lambda x, y: x << (y & 63))
SHIFT_RIGHT = _bitwise("bitwShiftR", lambda x, y: x >> (y & 63))
