"""Comparisons, `replace` and `is.na` on frames."""

from __future__ import annotations

import math

from foretell.ir.info import Info, Kind, Scalar
from foretell.ops.frame_columns import (
    Column,
    Frame,
    converted,
    element_as,
    in_common_type,
    is_exact,
    is_missing,
    make_frame,
    numbers_in,
    parse_number,
    repeated,
    scalar_column,
    with_columns,
    with_element_where,
)
from foretell.ops.frame_family import X, by_rows_of_each_frame, form_of, without_text
from foretell.ops.frame_schema import type_name
from foretell.ops.matrices import logic
from foretell.ops.number_text import format_scalar
from foretell.ops.operator import Operator
from foretell.ops.parameters import FRAME, SCALAR, Accepts, OperandError, Parameter
from foretell.ops.values import Value, is_scalar
from foretell.support.lazy import pa, pc

_FRAME_OR_SCALAR = Accepts("a frame or a scalar", frozenset({Kind.FRAME, Kind.SCALAR}))


def _compared(function: str, x: Column, y: Column, *, is_quoted: bool) -> Column:
    """Applies an Arrow comparison. Text that spells a number is compared as that number, since
    that is how a CSV file's columns are read. `is_quoted` says that `y` is a string scalar."""
    types = {type_name(x.type), type_name(y.type)}
    is_ordering, are_texts = function not in ("equal", "not_equal"), types == {"STRING"}
    plainly = pc.call_function(function, in_common_type([x, y]))
    if "STRING" not in types or "BOOLEAN" in types or is_quoted or (are_texts and not is_ordering):
        return plainly
    left, right = numbers_in(x), numbers_in(y)
    # Long integers that round to the same double are told apart by their digits.
    is_rounded = pc.and_(pc.and_not(pc.equal(left, right), is_exact(left)), pc.is_finite(left))
    by_value = pc.if_else(is_rounded, plainly, pc.call_function(function, [left, right]))
    return by_value if is_ordering and not are_texts else pc.coalesce(by_value, plainly)


def _comparison(operator: Operator, arrow_function: str) -> Operator:
    def rule(x: Info, y: Info) -> Info:
        if y.has_elements and (x.rows.differs(y.rows) or x.cols.differs(y.cols)):
            raise OperandError(
                f"{operator.name} needs frames of one shape, but got {{0}} and {{1}}"
            )
        return without_text(x)

    def compare(x: Column, y: Column, *, is_quoted: bool) -> Column:
        known = _compared(arrow_function, x, y, is_quoted=is_quoted)
        # A missing element equals only another, and is neither less nor greater than a value.
        both_missing = pc.and_(pc.is_null(x), pc.is_null(y))
        if arrow_function == "not_equal":
            return pc.coalesce(known, pc.invert(both_missing))
        return pc.coalesce(known, both_missing if "equal" in arrow_function else False)

    def kernel(x: Frame, y: Value) -> Frame:
        rows, cols = x.shape
        others = [repeated(scalar_column(y), rows)] * cols if is_scalar(y) else y.columns
        pairs = zip(x.columns, others, strict=True)
        return make_frame([compare(*pair, is_quoted=isinstance(y, str)) for pair in pairs], rows)

    parameters = (X, Parameter("y", _FRAME_OR_SCALAR))
    return form_of(
        operator, parameters=parameters, rule=rule, kernel=kernel, partition=by_rows_of_each_frame
    )


LESS = _comparison(logic.LESS, "less")
LESS_OR_EQUAL = _comparison(logic.LESS_OR_EQUAL, "less_equal")
GREATER = _comparison(logic.GREATER, "greater")
GREATER_OR_EQUAL = _comparison(logic.GREATER_OR_EQUAL, "greater_equal")
EQUAL = _comparison(logic.EQUAL, "equal")
NOT_EQUAL = _comparison(logic.NOT_EQUAL, "not_equal")


IS_NA = form_of(
    logic.IS_NAN,
    rule=without_text,
    partition=by_rows_of_each_frame,
    kernel=lambda x: with_columns(x, [is_missing(column) for column in x.columns]),
)


def _matches(column: Column, pattern: str) -> Column | None:
    """None if no element of this type can match. Booleans and numbers do not match each other."""
    column_type = type_name(column.type)
    if column_type == "STRING":
        return pc.equal(column, pattern)
    number = parse_number(pattern)
    if number is not None and math.isnan(number):
        return is_missing(column)
    is_boolean = pattern.upper() in ("TRUE", "FALSE")
    if number is None or is_boolean != (column_type == "BOOLEAN") or pattern.upper() in ("T", "F"):
        return None
    try:
        return pc.equal(column, pa.scalar(element_as(number, column_type), column.type))
    except ValueError:
        return None


def _replaced(column: Column, pattern: str, replacement: str) -> Column:
    """A column that cannot hold the replacement is widened."""
    matches = _matches(column, pattern)
    if matches is None or not pc.any(matches).as_py():
        return column
    own_type = type_name(column.type)
    new_type = next(x for x in (own_type, "FP64", "STRING") if _holds(x, replacement))
    new = converted(scalar_column(replacement), new_type)
    return with_element_where(matches, new, converted(column, new_type))


def _holds(column_type: str, text: str) -> bool:
    try:
        return column_type == "STRING" or element_as(text, column_type) is not None
    except ValueError:
        return False


def _replace(target: Frame, pattern: Scalar, replacement: Scalar) -> Frame:
    texts = format_scalar(pattern), format_scalar(replacement)
    return with_columns(target, [_replaced(column, *texts) for column in target.columns])


REPLACE = form_of(
    logic.REPLACE,
    parameters=(
        Parameter("target", FRAME),
        Parameter("pattern", SCALAR),
        Parameter("replacement", SCALAR),
    ),
    kernel=_replace,
)
