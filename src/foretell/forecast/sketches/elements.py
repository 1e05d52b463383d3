"""The sample of a result's elements, from the samples of the operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from foretell import catalog
from foretell.errors import ScriptError
from foretell.forecast.sketches import made_elements, moved_elements
from foretell.forecast.sketches.sketch import (
    SAMPLE_SIDE,
    Doubt,
    Found,
    Sketch,
    doubt_of,
    extents,
    positions,
    sample_shape,
)
from foretell.ir.info import Info
from foretell.ops.fusion_roles import Axis, Elementwise, Product, Reduce
from foretell.ops.operator import BareContext, Kernel
from foretell.ops.storage import dense
from foretell.ops.values import is_matrix
from foretell.optimizer.comparisons import COMPARISONS
from foretell.settings import Settings
from foretell.support.lazy import np

_ELEMENT_BY_ELEMENT = {
    *("outer", "<outer>", "ppred", "t", "rev", "as.scalar", "as.double", "as.integer"),
    *("as.logical", "<dense>", "<widen>", "compress", "decompress"),
}
_ALONG_ROWS = {"rowIndexMax", "rowIndexMin", "rowProds", "rowcumsum", "rowCountDistinct"}
_ON_WHOLE_MATRICES = {
    *("prod", "colProds", "cumsum", "cumprod", "cummin", "cummax", "diag", "lower.tri"),
    *("upper.tri", "order", "trace", "contains", "median", "table", "aggregate", "unique"),
    *("countDistinct", "colCountDistinct", "<group sum>", "<group count>"),
    *("<matrix>", "matrix", "toString", "roll"),
}
_GIVE_FLAGS = {*COMPARISONS, "!", "&", "|", "xor", "is.nan", "is.infinite"}


def found_elements(op: str, operands: Sequence[Sketch], info: Info, seed: int) -> Found | None:
    """`info` is the result's, with its size settled. `seed` is for what is random or guessed."""
    try:
        with np.errstate(all="ignore"):
            found = _computed(op, operands, info, seed)
    except (ScriptError, ArithmeticError, LookupError, TypeError, ValueError):
        return None  # sizes that are estimates need not fit together
    if found is None:
        return _guessed(op, operands, info, seed)
    value, doubt = found
    if info.is_matrix and getattr(value, "shape", None) != sample_shape(info):
        return None
    doubt = max(doubt, doubt_of(operands))
    is_numeric = info.is_matrix or type(value) is float
    if doubt is Doubt.GUESSED and is_numeric and np.isnan(value).all():
        return _guessed(op, operands, info, seed)
    return value, doubt


def on_samples(op: str, operands: Sequence[Sketch]) -> Any:
    result = _kernel(op)(*[x.value if x.sample is None else x.sample for x in operands])
    return dense(result) if is_matrix(result) else result


def is_computable(op: str, operands: Sequence[Sketch]) -> bool:
    """Whether the operands are small enough, and known well enough, to really run the operation."""
    return op in _ON_WHOLE_MATRICES and all(
        x.is_whole if x.info.is_matrix else _is_known(x) for x in operands
    )


@cache
def _kernel(op: str) -> Kernel:
    return catalog.operator(op).bind(BareContext(Settings(threads=1)))


def _is_known(operand: Sketch) -> bool:
    if operand.info.is_matrix:
        return operand.sample is not None
    return operand.value is not None or operand.info.is_absent


def _computed(op: str, operands: Sequence[Sketch], info: Info, seed: int) -> Found | None:
    if op in _GIVE_FLAGS and info.is_matrix and doubt_of(operands) is Doubt.GUESSED:
        return None
    if op in made_elements.RULES:
        if made := made_elements.RULES[op](operands, info, seed):
            return made
    elif op in moved_elements.RULES:
        return moved_elements.RULES[op](operands, info)
    if op == "ifelse" and operands[0].value is not None:
        chosen = operands[1 if operands[0].value else 2]
        if chosen.info.shape == info.shape:
            return None if chosen.sample is None else (chosen.sample, Doubt.NONE)
    if op == "%*%" and not (operands[0].is_whole_along(1) and operands[0].doubt < Doubt.GUESSED):
        return moved_elements.picked_rows(operands, info)
    if not all(map(_is_known, operands)):
        return None
    role, first = catalog.operator(op).fusion, operands[0]
    if isinstance(role, Reduce):
        return _reduced(op, role, first)
    is_small = max(info.max_rows, info.max_cols) <= SAMPLE_SIDE
    if (
        isinstance(role, Elementwise)
        or op in _ELEMENT_BY_ELEMENT
        or (isinstance(role, Product) and first.is_whole_along(not role.left_transposed))
        or (op in _ALONG_ROWS and first.is_whole_along(1) and first.doubt < Doubt.GUESSED)
        or (op == "order" and first.is_whole_along(1) and operands[3].value is False)
        or (is_small and is_computable(op, operands))
    ):
        return on_samples(op, operands), Doubt.NONE
    if op == "cumsum" and _are_flags(first.sample):
        ranks = positions(info.max_rows)[:, None] + 1.0
        shares = 1 if first.doubt is Doubt.GUESSED else first.sample.mean(axis=0)
        return np.ceil(ranks * shares) * np.ones_like(first.sample), Doubt.SAMPLED
    if op == "rowIndexMax" and first.doubt < Doubt.GUESSED:
        return positions(first.info.max_cols)[
            first.sample.argmax(axis=1), None
        ] + 1.0, Doubt.SAMPLED
    return made_elements.counted(operands, info) if op == "table" else None


def _reduced(op: str, role: Reduce, operand: Sketch) -> Found:
    axes = {Axis.ALL: (0, 1), Axis.ROWS: (1,), Axis.COLUMNS: (0,)}[role.axis]
    if operand.doubt is Doubt.GUESSED and role.combine in ("min", "max"):
        fold = np.fmin if role.combine == "min" else np.fmax
        value = fold.reduce(operand.sample, axis=axes, keepdims=True)
        return (value.item() if role.axis is Axis.ALL else value), Doubt.GUESSED
    value = on_samples(op, [operand])
    scale = math.prod(extents(operand)[x] / max(1, operand.sample.shape[x]) for x in axes)
    is_total = role.combine == "+" and not role.averages
    if is_total and operand.doubt is Doubt.GUESSED and _are_flags(operand.sample):
        return value * 0 + math.prod(extents(operand)[x] for x in axes), Doubt.GUESSED
    if all(map(operand.is_whole_along, axes)):
        return value, Doubt.NONE
    if is_total:
        is_count = np.array_equal(value, np.round(value))
        value = np.round(value * scale) if is_count else value * scale
    # What is rare may be missing from a sample.
    doubt = Doubt.SAMPLED if role.combine == "min" or np.any(value) else Doubt.GUESSED
    return (value if np.ndim(value) else float(value)), doubt


def _are_flags(elements: Any) -> bool:
    return bool(((elements == 0) | (elements == 1)).all())


def _guessed(op: str, operands: Sequence[Sketch], info: Info, seed: int) -> Found | None:
    """A guessed sample for the operators that give flags or positions, whatever their operands
    hold."""
    if not info.is_matrix or not info.elements:
        return None
    if op in _GIVE_FLAGS or op == "sign":
        least, most = -1 if op == "sign" else 0, 1
    elif op in ("rowIndexMax", "rowIndexMin"):
        least, most = 1, max(1, operands[0].info.max_cols)
    elif op == "order" and operands[3].value:
        least, most = 1, info.max_rows
    else:
        return None
    return made_elements.whole_numbers(least, most, sample_shape(info), seed), Doubt.GUESSED
