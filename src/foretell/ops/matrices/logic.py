"""Comparisons, logic and choices, on scalars and on each element of a matrix."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from foretell.ir.info import ELEMENT_TYPE_OF, ElementType, Scalar
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.matrices.elementwise_family import (
    WITH_STRINGS,
    ScalarForm,
    elementwise,
    on_doubles,
)
from foretell.ops.number_text import format_scalar
from foretell.ops.operator import Operator
from foretell.support.lazy import np


def _indicator(test: Callable[..., Any], flops: float = 2) -> Elementwise:
    return Elementwise(lambda m, *elements: m.select(test(*elements), 1.0, 0.0), flops)


def _comparison(name: str, compare: Callable[[Any, Any], Any], frame_form: str) -> Operator:
    def as_text(x: Scalar, y: Scalar) -> Any:
        return compare(format_scalar(x), format_scalar(y))

    def forms(*types: type) -> ScalarForm:
        return as_text if str in types else compare, ElementType.BOOLEAN

    details: dict[str, Any] = {"accepts": WITH_STRINGS, "frame_form": f"elementwise.{frame_form}"}
    return elementwise(name, forms, compare, _indicator(compare), arity=2, flops=2, **details)


LESS = _comparison("<", operator.lt, "LESS")
LESS_OR_EQUAL = _comparison("<=", operator.le, "LESS_OR_EQUAL")
GREATER = _comparison(">", operator.gt, "GREATER")
GREATER_OR_EQUAL = _comparison(">=", operator.ge, "GREATER_OR_EQUAL")
EQUAL = _comparison("==", operator.eq, "EQUAL")
NOT_EQUAL = _comparison("!=", operator.ne, "NOT_EQUAL")


def _test(name: str, test: Callable[..., Any], **details: Any) -> Operator:
    """`test` is written with comparisons and & | ^ alone, so it suits numbers, arrays and lanes."""

    def forms(*types: type) -> ScalarForm | None:
        return None if str in types else (test, ElementType.BOOLEAN)

    return elementwise(name, forms, test, _indicator(test, 3), flops=3, **details)


NOT = _test("!", lambda x: x == 0)
AND = _test(
    "&",
    lambda x, y: (x != 0) & (y != 0),
    arity=2,
    annihilated_by_zero=(0, 1),
    shown_as=("b(&&)", "&&"),
)
OR = _test("|", lambda x, y: (x != 0) | (y != 0), arity=2, shown_as=("b(||)", "||"))
XOR = _test("xor", lambda x, y: (x != 0) ^ (y != 0), arity=2)
IS_NAN = _test(
    "is.nan", lambda x: x != x, aliases=("isNaN", "is.na", "isNA"), frame_form="elementwise.IS_NA"
)
IS_INFINITE = _test("is.infinite", lambda x: (x == math.inf) | (x == -math.inf), aliases=("isInf",))


def _choose_scalar(test: type, yes: type, no: type) -> ScalarForm | None:
    if test is str:
        return None
    result = ELEMENT_TYPE_OF[yes] if yes is no else ElementType.UNKNOWN
    return (lambda c, x, y: x if c else y), result


IFELSE = elementwise(
    "ifelse",
    _choose_scalar,
    lambda test, yes, no: np.where(test != 0, yes, no),
    Elementwise(lambda m, test, yes, no: m.select(test != 0, yes, no), 2),
    arity=("test", "yes", "no"),
    flops=6,
    accepts=WITH_STRINGS,
    text_length=lambda lengths, *_: max(lengths),
)


def _matches(element: Any, pattern: Any) -> Any:
    return (element == pattern) | ((element != element) & (pattern != pattern))


REPLACE = elementwise(
    "replace",
    on_doubles(lambda x, pattern, new: new if _matches(x, pattern) else x),
    lambda x, pattern, new: np.where(_matches(x, pattern), new, x),
    Elementwise(lambda m, x, pattern, new: m.select(_matches(x, pattern), new, x), 5),
    arity=("target", "pattern", "replacement"),
    flops=6,
    shown_as=("REPLACE", "replace"),
    frame_form="elementwise.REPLACE",
)
