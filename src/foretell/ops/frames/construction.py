"""Making frames, and naming their columns."""

from __future__ import annotations

from foretell.errors import ScriptError
from foretell.ir.info import Info, Kind
from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    Frame,
    as_texts,
    concatenated,
    converted,
    in_common_type,
    make_frame,
    python_elements,
    repeated,
    scalar_column,
    text_column,
    text_row,
)
from foretell.ops.frame_family import (
    X,
    per_element,
    require_entry_per_column,
    same_elements,
    same_shape,
    without_text,
)
from foretell.ops.frame_schema import (
    BYTES_FOR_A_COLUMN,
    MOST_COLUMNS,
    canonical_type_name,
    default_names,
    type_names,
)
from foretell.ops.number_text import format_element
from foretell.ops.operator import Operator
from foretell.ops.parameters import ANY, FRAME, WHOLE, Accepts, OperandError, Parameter
from foretell.ops.partition import by_first_operand
from foretell.ops.requirements import requested_shape
from foretell.ops.storage import dense
from foretell.ops.values import ListValue, Matrix, Value, frame_info, is_frame, is_scalar
from foretell.ops.work import no_work
from foretell.support.lazy import pa

_STRINGS = Accepts(
    "a string, a list or a frame of strings", frozenset({Kind.SCALAR, Kind.LIST, Kind.FRAME})
)


def require_width(owner: str, cols: int) -> None:
    if cols > MOST_COLUMNS:
        raise ScriptError(f"a frame may have {MOST_COLUMNS:,} columns, but {owner} needs {cols:,}")


def claim_width(owner: str, cols: int) -> None:
    require_width(owner, cols)
    claim(cols * BYTES_FOR_A_COLUMN)


def texts_in(value: Value, role: str) -> list[str]:
    """The entries of a list, or the elements of a frame row by row, or one scalar."""
    if is_frame(value):
        columns = [python_elements(as_texts(column)) for column in value.columns]
        return [element or "" for row in zip(*columns, strict=True) for element in row]
    entries = value.items if isinstance(value, ListValue) else (value,)
    if not all(map(is_scalar, entries)):
        raise ScriptError(f"{role} must hold only scalars")
    return [format_element(entry) for entry in entries]


def _named(frame: Frame, names: Value) -> Frame:
    texts = texts_in(names, "the column names")
    if len(texts) != frame.num_columns:
        raise ScriptError(f"{len(texts)} names were given for {frame.num_columns} columns")
    return make_frame(frame.columns, frame.num_rows, texts)


# as.frame


def frame_of_matrix(matrix: Matrix) -> Frame:
    claim_width("this matrix", matrix.shape[1])
    return make_frame([pa.array(column + 0.0) for column in dense(matrix).T], int(matrix.shape[0]))


def _as_frame_rule(value: Info, *_: Info) -> Info:
    if value.kind is Kind.LIST and value.items is not None:
        return _as_frame_rule(*value.items) if len(value.items) == 1 else frame_info(value.rows, 1)
    if value.is_scalar:
        return frame_info(1, 1)
    if value.is_matrix:
        return without_text(value)
    return same_elements(value) if value.is_frame else FRAME.assumed


def _as_frame(value: Value, names: Value = None) -> Frame:
    if names is not None:
        return _named(_as_frame(value), names)
    if is_scalar(value):
        return make_frame([scalar_column(value)], 1)
    if not isinstance(value, ListValue):
        return value if is_frame(value) else frame_of_matrix(value)
    if len(value.items) == 1:
        return _as_frame(value.items[0])
    if not all(map(is_scalar, value.items)):
        raise OperandError("as.frame needs a list of one entry or of scalars, but got {0}")
    elements = [scalar_column(entry) for entry in value.items] or [text_column([])]
    return make_frame([concatenated(in_common_type(elements))], len(value.items))


AS_FRAME = Operator(
    name="as.frame",
    parameters=(Parameter("x"), Parameter("colnames", _STRINGS, None)),
    rule=_as_frame_rule,
    kernel=_as_frame,
    cost=lambda result, x, _: per_element()(result, x) if x.is_matrix else no_work(),
    partition=by_first_operand(),
    shown_as=("u(castdtf)", "castdtf"),
)


# frame


def _frame_rule(data: Info, rows: Info, cols: Info, _schema: Info) -> Info:
    if data.is_matrix:
        raise OperandError("frame needs a scalar or a list for data; use as.frame for {0}")
    require_width("frame", cols.value or 0)
    return frame_info(*requested_shape("frame", rows, cols))


def _column_types(schema: Value, cols: int) -> list[str]:
    spellings = [x for text in texts_in(schema, "a schema") for x in text.split(",") if x.strip()]
    if len(spellings) not in (1, cols):
        raise ScriptError(f"frame has {cols} columns, but a schema of {len(spellings)}")
    types = [canonical_type_name(spelling) for spelling in spellings]
    return types * cols if len(types) == 1 else types


def _frame(data: Value, rows: int, cols: int, schema: Value) -> Frame:
    """The data is one value for all elements, one row for all rows, or all elements row by row."""
    texts, names = texts_in(data, "the data of a frame"), default_names(cols)
    if len(texts) == 1:
        texts *= cols
    if len(texts) not in (cols, rows * cols):
        raise ScriptError(
            f"a {rows} x {cols} frame needs 1, {cols} or {rows * cols} values, but got {len(texts)}"
        )
    columns = [
        converted(text_column(texts[at::cols]), column_type, names[at])
        for at, column_type in enumerate(_column_types(schema, cols))
    ]
    return make_frame([x if len(x) == rows else repeated(x, rows) for x in columns], rows)


MAKE_FRAME = Operator(
    name="frame",
    parameters=(
        Parameter("data", ANY, ""),
        Parameter("rows", WHOLE),
        Parameter("cols", WHOLE),
        Parameter("schema", _STRINGS, "STRING"),
    ),
    rule=_frame_rule,
    kernel=_frame,
    cost=per_element(),
    shown_as=("dg(frameinit)", "frame"),
)


# freplicate


def _replicate_rule(target: Info, row: Info) -> Info:
    require_entry_per_column("freplicate", target, row)
    return same_shape(target)


def _replicate(target: Frame, row: Frame) -> Frame:
    elements = map(converted, row.columns, type_names(target), target.column_names)
    rows = target.num_rows
    return make_frame([repeated(element, rows) for element in elements], rows, target.column_names)


REPLICATE = Operator(
    name="freplicate",
    parameters=(X, Parameter("row", FRAME)),
    rule=_replicate_rule,
    kernel=_replicate,
    partition=by_first_operand(),
    cost=per_element(),
)


# Names

COLUMN_NAMES = Operator(
    name="colnames",
    aliases=("getNames",),
    parameters=(X,),
    rule=lambda frame: frame_info(1, frame.cols),
    kernel=lambda frame: text_row(frame.column_names),
    cost=no_work,
    shown_as=("u(colnames)", "colnames"),
)
SET_NAMES = Operator(
    name="setNames",
    parameters=(X, Parameter("names", _STRINGS)),
    rule=same_elements,
    kernel=_named,
    partition=by_first_operand(),
    cost=no_work,
)
