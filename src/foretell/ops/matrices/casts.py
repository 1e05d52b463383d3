"""Casts between kinds and types of value, and `nrow`, `ncol` and `length`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foretell.ir.info import (
    ANY_MATRIX,
    ANY_SCALAR,
    BOOLEAN,
    DOUBLE,
    ELEMENT_TYPE_OF,
    INTEGER,
    ElementType,
    Info,
    Kind,
    Scalar,
    constant,
    matrix_info,
)
from foretell.ir.sizes import ONE, Size
from foretell.ops.matrices.scalar_math import to_integer
from foretell.ops.number_text import LONGEST_NUMBER, format_scalar, parse_double, parse_integer
from foretell.ops.operator import Kernel, Operator
from foretell.ops.parameters import ANY, MATRIX, NUMBER, TEXT, OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.storage import dense
from foretell.ops.values import (
    ListValue,
    Matrix,
    Value,
    is_elsewhere,
    is_frame,
    is_matrix,
    is_scalar,
)
from foretell.ops.work import Pace, Work, no_work
from foretell.support.lazy import np


def _cast(
    name: str, rule: Callable[[Info], Info], kernel: Kernel, opcode: str, **details: Any
) -> Operator:
    details.setdefault("cost", no_work)
    return Operator(
        name=name,
        parameters=(Parameter("x"),),
        rule=rule,
        kernel=kernel,
        self_checking=True,
        shown_as=(f"u({opcode})", opcode),
        **details,
    )


# Between scalars, matrices, frames and lists


def _only_element(value: Info, name: str) -> Info:
    if value.kind is Kind.LIST:
        if value.rows.differs(1):
            raise OperandError(f"{name} needs a list of one entry, but {{0}} has {value.rows}")
        return _only_element(value.items[0], name) if value.items else ANY_SCALAR
    if value.has_elements and (value.rows.differs(1) or value.cols.differs(1)):
        raise OperandError(f"{name} needs a 1 x 1 matrix or frame, but got {{0}}")
    return value if value.is_scalar else DOUBLE if value.is_matrix else ANY_SCALAR


def _as_scalar(value: Value) -> Any:
    if type(value) in ELEMENT_TYPE_OF:
        return value
    if isinstance(value, ListValue):
        (entry,) = value.items
        return _as_scalar(entry)
    if value.shape != (1, 1):
        raise ValueError(value.shape)
    if type(value) is np.ndarray:
        return value.item() + 0.0
    if is_frame(value):
        from foretell.ops.frame_columns import first_value

        return first_value(value.column(0))
    return float(value[0, 0]) + 0.0


def _as_matrix_rule(value: Info) -> Info:
    if value.kind is Kind.LIST and value.items is not None:
        if len(value.items) == 1:
            return _as_matrix_rule(value.items[0])
        return matrix_info(value.rows, 1)
    if value.kind is Kind.FRAME:
        return matrix_info(value.rows, value.cols)
    return value if value.is_matrix else matrix_info(1, 1) if value.is_scalar else ANY_MATRIX


def _as_matrix(value: Value) -> Matrix:
    if is_elsewhere(value):  # a frame gets here only as an entry of a list
        return value if value.info.is_matrix else _as_matrix(value.collected())
    if is_matrix(value):
        return value
    if is_frame(value):
        from foretell.ops.frame_columns import as_matrix

        return as_matrix(value)
    entries = value.items if isinstance(value, ListValue) else (value,)
    if len(entries) == 1 and not is_scalar(entries[0]):
        return _as_matrix(entries[0])
    if not all(map(is_scalar, entries)):
        raise OperandError("as.matrix needs a list of one matrix or of numbers, but got {0}")
    return np.array([_to_double(entry) for entry in entries]).reshape(-1, 1)


def _as_matrix_cost(result: Info, value: Info) -> Work:
    if not value.is_frame:
        return no_work()
    from foretell.ops.frame_family import per_element

    return per_element(pace=Pace.PARSE)(result, value)


AS_SCALAR = _cast(
    "as.scalar",
    lambda x: _only_element(x, "as.scalar"),
    _as_scalar,
    "castdts",
    aliases=("castAsScalar",),
)
AS_MATRIX = _cast(
    "as.matrix",
    _as_matrix_rule,
    _as_matrix,
    "castdtm",
    cost=_as_matrix_cost,
    partition=lambda x: Partition((True,)) if x.is_frame else None,
    moves_entries=True,
)


# Between types of scalar


def _to_double(value: Scalar) -> float:
    number = parse_double(value) if isinstance(value, str) else float(value)
    if number is None:
        raise OperandError("{0} is not a number")
    return number


def _to_integer(value: Scalar) -> int:
    exact = parse_integer(value) if isinstance(value, str) else value
    return int(exact) if isinstance(exact, int) else to_integer(_to_double(value))


def _to_boolean(value: Scalar) -> bool:
    if isinstance(value, str) and value.strip().upper() in ("TRUE", "FALSE"):
        return value.strip().upper() == "TRUE"
    return _to_double(value) != 0


def _scalar_cast(
    name: str, result: Info, convert: Callable[[Scalar], Scalar], opcode: str, *aliases: str
) -> Operator:
    def rule(value: Info) -> Info:
        _only_element(value, name)
        return result

    return _cast(name, rule, lambda x: convert(_as_scalar(x)), opcode, aliases=aliases)


AS_DOUBLE = _scalar_cast("as.double", DOUBLE, _to_double, "castvtd")
AS_INTEGER = _scalar_cast("as.integer", INTEGER, _to_integer, "castvti")
AS_LOGICAL = _scalar_cast("as.logical", BOOLEAN, _to_boolean, "castvtb", "as.boolean")


def _condition_rule(value: Info) -> Info:
    if value.has_elements:
        raise OperandError(
            "a condition must be a scalar, but got {0}; reduce it with sum, min, max or as.scalar"
        )
    if value.kind is Kind.LIST or value.element_type is ElementType.STRING:
        raise OperandError("a condition must be a boolean or a number, but got {0}")
    return BOOLEAN


def _condition(value: Value) -> bool:
    if type(value) not in (bool, int, float):
        raise TypeError(type(value))
    return bool(value)


CONDITION = _cast("<condition>", _condition_rule, _condition, "pred", internal=True)
AS_NUMBER = Operator(
    name="<number>",
    internal=True,
    parameters=(Parameter("x", NUMBER),),
    rule=lambda _: DOUBLE,
    kernel=float,
    cost=no_work,
    shown_as=("u(castvtd)", "castvtd"),
)
AS_DENSE = Operator(
    name="<dense>",
    internal=True,
    parameters=(Parameter("x", MATRIX),),
    rule=lambda matrix: matrix._replace(sparse=False),
    kernel=dense,
    cost=lambda result, matrix: Work(4 * matrix.stored_elements, matrix.bytes + 2 * result.bytes),
    shown_as=("u(dense)", "dense"),
)


# The declared types of a function's parameters

_CONVERSIONS: dict[ElementType, Callable[[Scalar], Scalar]] = {
    ElementType.FP64: _to_double,
    ElementType.INT64: _to_integer,
    ElementType.BOOLEAN: _to_boolean,
    ElementType.STRING: format_scalar,
}
_SCALAR_TYPES = {element.value: kind for kind, element in ELEMENT_TYPE_OF.items()}
DECLARED_TYPES = {
    **{element.value: Info(Kind.SCALAR, element) for element in ElementType},
    **{kind.value: Info(kind) for kind in (Kind.FRAME, Kind.LIST, Kind.UNKNOWN)},
    Kind.MATRIX.value: ANY_MATRIX,
}


def has_declared_type(value: Info, type_name: str) -> bool:
    declared = DECLARED_TYPES[type_name]
    same_element = declared.element_type in (ElementType.UNKNOWN, value.element_type)
    return declared.kind is Kind.UNKNOWN or (value.kind is declared.kind and same_element)


def _declared_rule(value: Info, type_name: Info, role: Info) -> Info:
    declared = DECLARED_TYPES[type_name.value]
    if has_declared_type(value, type_name.value):
        return value
    if value.kind not in (Kind.UNKNOWN, declared.kind):
        raise OperandError(f"{role.value} is declared as {type_name.value}, but got {{0}}")
    return declared


def _declared_length(lengths: Sequence[float], value: Info, type_name: Info, _: Info) -> float:
    if value.is_frame:
        return 0
    return lengths[0] or LONGEST_NUMBER * (type_name.value == ElementType.STRING.value)


def _as_declared(value: Value, type_name: str, role: str) -> Value:
    convert = _CONVERSIONS.get(DECLARED_TYPES[type_name].element_type)
    return convert(value) if convert and is_scalar(value) else value


def _if_as_declared(value: Value, type_name: str, _role: str) -> Value:
    kind = type(value)
    if kind in ELEMENT_TYPE_OF:
        return value if kind is _SCALAR_TYPES.get(type_name) else None
    return value if type_name == "matrix" and kind is np.ndarray else None


AS_DECLARED = Operator(
    name="<declared>",
    internal=True,
    parameters=(Parameter("x", ANY), Parameter("type", TEXT), Parameter("role", TEXT)),
    rule=_declared_rule,
    kernel=_as_declared,
    shortcut=_if_as_declared,
    text_length=_declared_length,
    ignores_elements=True,
    cost=no_work,
    shown_as=("u(declared)", "declared"),
)


def _widened_rule(value: Info) -> Info:
    return DOUBLE if value.element_type is ElementType.INT64 else value


WIDEN = _cast(
    "<widen>",
    _widened_rule,
    lambda x: float(x) if type(x) is int else x,
    "widen",
    internal=True,
    ignores_elements=True,
)
"""Converts an integer result that is declared as a double."""


# Sizes


def _size(
    name: str, of: Callable[[Size, Size], Size], count: Callable[[int, int], int]
) -> Operator:
    def rule(value: Info) -> Info:
        if value.is_scalar:
            raise OperandError(f"{name} needs a matrix, a frame or a list, but got {{0}}")
        exact = of(value.rows, ONE if value.kind is Kind.LIST else value.cols).exact
        return INTEGER if exact is None else constant(exact)

    def kernel(value: Value) -> int:
        rows, cols = (len(value.items), 1) if isinstance(value, ListValue) else value.shape
        return count(int(rows), int(cols))

    return _cast(name, rule, kernel, name, ignores_elements=True, gives_length=True)


NROW = _size("nrow", lambda rows, cols: rows, lambda rows, cols: rows)
NCOL = _size("ncol", lambda rows, cols: cols, lambda rows, cols: cols)
LENGTH = _size("length", Size.times, lambda rows, cols: rows * cols)
