"""The builtins that only frames have. The kernels of `map` and `tokenize` load when they run."""

from __future__ import annotations

from foretell.ir.info import Info
from foretell.ops.frame_columns import Frame
from foretell.ops.frame_family import per_element, same_shape
from foretell.ops.frames.cleaning import DROP_INVALID_LENGTH, DROP_INVALID_TYPE, VALUE_SWAP
from foretell.ops.frames.construction import (
    AS_FRAME,
    COLUMN_NAMES,
    MAKE_FRAME,
    REPLICATE,
    SET_NAMES,
)
from foretell.ops.frames.schemas import APPLY_SCHEMA, DETECT_SCHEMA, TYPE_OF
from foretell.ops.operator import Operator
from foretell.ops.parameters import FRAME, TEXT, WHOLE, OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.values import frame_info
from foretell.ops.work import Pace

# The imported operators are re-exported so that `catalog` finds them here.
__all__ = [
    "APPLY_SCHEMA",
    "AS_FRAME",
    "COLUMN_NAMES",
    "DETECT_SCHEMA",
    "DROP_INVALID_LENGTH",
    "DROP_INVALID_TYPE",
    "MAKE_FRAME",
    "MAP",
    "REPLICATE",
    "SET_NAMES",
    "TOKENIZE",
    "TYPE_OF",
    "VALUE_SWAP",
]

_TARGET = Parameter("target", FRAME)


def _map_rule(target: Info, function: Info, margin: Info) -> Info:
    if margin.value not in (None, 0, 1, 2):
        raise OperandError("map needs a margin of 0 (cells), 1 (rows) or 2 (columns), but got {2}")
    if function.value is None:
        return frame_info(target.rows, target.cols.join(target.rows))
    from foretell.ops.frames.mapping import parameter_count

    if parameter_count(function.value) == 1:
        return same_shape(target)
    if margin.value or target.cols.high == 0:
        raise OperandError("a lambda of two parameters needs a column in {0}, and no margin")
    return frame_info(target.rows, target.rows)


def _map(target: Frame, function: str, margin: int) -> Frame:
    from foretell.ops.frames.mapping import map_frame

    return map_frame(target, function, margin)


def _map_partition(target: Info, function: Info, margin: Info) -> Partition | None:
    from foretell.ops.frames.mapping import keeps_to_a_row

    is_known = function.value is not None and margin.value is not None
    is_by_rows = is_known and keeps_to_a_row(function.value, margin.value)
    return Partition((True, False, False)) if is_by_rows else None


MAP = Operator(
    name="map",
    parameters=(_TARGET, Parameter("fn", TEXT), Parameter("margin", WHOLE, 0)),
    rule=_map_rule,
    kernel=_map,
    partition=_map_partition,
    cost=per_element(30, Pace.FORMAT),
    shown_as=("t(_map)", "_map"),
)


def _tokenize_rule(target: Info, spec: Info, max_tokens: Info) -> Info:
    if max_tokens.value is not None and max_tokens.value < 0:
        raise OperandError("tokenize needs max_tokens to be 0 or more, but got {2}")
    if spec.value is None:
        return FRAME.assumed
    from foretell.ops.frames.token_spec import parse_spec

    return parse_spec(spec.value).result_info(target, max_tokens.value)


def _tokenize(target: Frame, spec: str, max_tokens: int) -> Frame:
    from foretell.ops.frames.token_spec import parse_spec
    from foretell.ops.frames.tokens import tokenize

    return tokenize(target, parse_spec(spec), max_tokens)


TOKENIZE = Operator(
    name="tokenize",
    parameters=(_TARGET, Parameter("spec", TEXT), Parameter("max_tokens", WHOLE)),
    rule=_tokenize_rule,
    kernel=_tokenize,
    cost=per_element(3, Pace.FORMAT),
    sized_by_data=True,
    shown_as=("TOKENIZE", "tokenize"),
)
