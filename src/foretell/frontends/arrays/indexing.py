"""`x[key]` and `x[key] = value`, with NumPy's meaning."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.errors import UnsupportedError
from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import operand_terms
from foretell.frontends.arrays.elementwise import cast
from foretell.frontends.arrays.index_keys import (
    WHOLE,
    Key,
    axes_used,
    constant_slice,
    true_count,
    window_length,
)
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import BOOL, PACKED, Strides, Term, require_fitting
from foretell.frontends.arrays.typed import call, integer
from foretell.ops.core import keys
from foretell.ops.core.indexing import COMBINE, COMPRESS, GATHER, SCATTER, UPDATE, VIEW


def select(target: Term, key: Key) -> Term:
    picked = _selected(target, key)
    if not picked.shape:
        return picked
    strides = _view_strides(target, key) if key.is_basic else _copy_strides(target, key, picked)
    return picked._replace(strides=strides, is_matrix_class=target.is_matrix_class)


def assign(target: Term, key: Key, value: Any) -> Term:
    require_fitting(given := operand_terms((value, target))[0], target.dtype)
    if given.weak and type(given.literal) is float:
        _require_whole_part_fits(given.literal, target.dtype)
    new = cast(given, target.dtype)
    while new.ndim > key.result_rank and new.shape[0] == 1:
        new = select(new, Key([0, *[WHOLE] * (new.ndim - 1)]))
    made: Term = call(UPDATE if key.is_basic else SCATTER, target, new, *_operands(target, key))
    return made.sparse_if(target.sparse)


def _require_whole_part_fits(number: float, dtype: np.dtype[Any]) -> None:
    """NumPy assigns a Python float through Python's `int`, which does not wrap around."""
    if dtype.kind in "iu" and not np.iinfo(dtype).min - 1 < number < np.iinfo(dtype).max + 1:
        raise here(UnsupportedError(f"Python float {number} out of bounds for {dtype}"))


def combine(name: str, target: Term, key: Key, value: Term | None) -> Term:
    """`ufunc.at`, for the ufunc with that name."""
    made: Term = call(COMBINE, target, value, name, *_operands(target, key))
    return made


def _selected(target: Term, key: Key) -> Term:
    masks = [x for x in key.arrays if x.dtype == BOOL]
    operator = VIEW if key.is_basic else COMPRESS if masks else GATHER
    picked: Term = call(operator, target, *_operands(target, key))
    if masks and len(key.arrays) == 1 and picked.shape.count(None) == 1:
        shape = tuple([true_count(masks[0]) if x is None else x for x in picked.shape])
        picked = picked._replace(shape=shape)
    return picked.sparse_if(target.sparse)


def _operands(target: Term, key: Key) -> list[Any]:
    pattern, operands, axis = "", list[Any](), 0
    for part in key.parts:
        if part is None or part is Ellipsis:
            pattern += keys.NEW_AXIS if part is None else keys.GAP
        elif type(part) is slice:
            letter, *ends = _slice_entry(part, target.shape[axis])
            pattern, operands = pattern + letter, operands + ends
        elif type(part) is int or not (part.shape or part.dtype == BOOL):
            pattern, operands = pattern + keys.POSITION, [*operands, integer(part)]
        else:
            pattern += keys.MASK if part.dtype == BOOL else keys.POSITIONS
            operands.append(part)
        axis += axes_used(part)
    return [pattern, *operands]


def _slice_entry(part: slice, size: int | None) -> list[Any]:
    known = constant_slice(part)
    if known is not None and size is not None:
        picked = range(size)[known]
        if picked == range(size):
            return [keys.WHOLE_AXIS]
        if picked and picked.step == 1:
            return [keys.WINDOW, integer(picked.start), integer(len(picked))]
    if known == WHOLE:
        return [keys.WHOLE_AXIS]
    if known is None and (length := window_length(part, size)):
        return [keys.WINDOW, integer(part.start), integer(length)]
    return [keys.SLICE, *[x and integer(x) for x in (part.start, part.stop, part.step)]]


def _view_strides(target: Term, key: Key) -> Strides:
    if (before := layouts.strides_of(target)) is None:
        return None
    strides, remaining = [], iter(before)
    for part in key.parts:
        stride = next(remaining) if axes_used(part) else 1
        if type(part) is slice:
            if (step := 1 if part.step is None else part.step.constant) is None:
                return None
            strides.append(stride * step)
        elif part is None:
            strides.append(1)
    return tuple(strides)


def _copy_strides(target: Term, key: Key, picked: Term) -> Strides:
    """NumPy's strides for advanced indexing: indexed axes first, then the target's order."""
    if not layouts.has_order(picked.shape):
        return PACKED
    indices, order = [x for x in key.arrays if x.dtype != BOOL], layouts.axis_order(target)
    if order is None or not all(map(layouts.is_in_row_order, indices)):
        return None
    sources: list[int | None] = []  # the target's axis for each slice, and None for a new one
    axis = 0
    for part in key.parts:
        sources += [None] if part is None else [axis] * (type(part) is slice)
        axis += axes_used(part)
    start, count = key.picked_axis, picked.ndim - len(sources)
    places = {x: at + count * (at >= start) for at, x in enumerate(sources)}
    others = [places[at] for at in order if at in places]
    return layouts.in_order(picked.shape, [*range(start, start + count), *others])
