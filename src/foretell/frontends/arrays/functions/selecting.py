"""Functions that choose among elements, to read them or to change them."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.errors import IndexingError
from foretell.frontends.arrays import elementwise, layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    axis_or_first,
    flat,
    lines_along,
    shape_error,
)
from foretell.frontends.arrays.functions.elementwise import clip
from foretell.frontends.arrays.functions.joining import column_stack, concatenate
from foretell.frontends.arrays.functions.reductions import all_true
from foretell.frontends.arrays.functions.searching import flatnonzero, nonzero
from foretell.frontends.arrays.functions.shapes import expand_dims, moveaxis
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.index_keys import parse_key
from foretell.frontends.arrays.indexing import assign, combine, select
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import BOOL, INT, Term, promoted, require_fitting, unsupported

_MOST_CHOICES = 32


@implements(np.where)
def where(condition: Any, *choices: Any) -> Term | tuple[Term, ...]:
    if len(choices) not in (0, 2):
        raise shape_error("either both or neither of x and y should be given")
    return elementwise.where(condition, *choices) if choices else nonzero(condition)


@implements(np.select)
def first_that_holds(condlist: Any, choicelist: Any, default: Any = 0) -> Term:
    conditions, choices = [*map(term_of, condlist)], [*map(term_of, (*choicelist, default))]
    if not 0 < len(conditions) == len(choices) - 1 or any(x.dtype != BOOL for x in conditions):
        raise shape_error("select needs a list of boolean conditions, and a choice for each")
    dtype = promoted(*choices)
    result = cast(choices.pop(), dtype)
    for condition in reversed(conditions):
        result = elementwise.where(condition, cast(choices.pop(), dtype), result)
    return result


@implements(np.choose)
def choose(a: Any, choices: Any) -> Term:
    wanted, options = array_of(a), [*map(term_of, choices)]
    if not np.can_cast(wanted.dtype, INT) or not 0 < len(options) <= _MOST_CHOICES:
        raise unsupported(f"np.choose without integer indices and 1 to {_MOST_CHOICES} choices")
    flags = [apply(np.equal, wanted, at) for at in range(len(options))]
    chosen = first_that_holds(flags, options, options[-1])
    is_known = apply(np.equal, clip(cast(wanted, INT), 0, len(options) - 1), wanted)
    is_valid = all_true(axes.widened(is_known, axes.lengths(chosen)))
    return axes.only_if(chosen, is_valid.node, "invalid entry in choice array")


@implements(np.argwhere)
def argwhere(a: Any) -> Term:
    if (term := array_of(a)).shape:
        table = column_stack(nonzero(term))
        return table._replace(strides=layouts.packed(table.shape, "F"))
    return along(argwhere(flat(term)), 1, slice(0))


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Term:
    (term, at), wanted = lines_along(a, axis), array_of(indices)
    if mode not in ("raise", "wrap", "clip"):
        raise shape_error("the mode must be 'raise', 'wrap' or 'clip'")
    is_listed = axes.is_sequence(indices) and 0 in wanted.shape
    if wanted.dtype == BOOL or is_listed or (mode != "raise" and wanted.dtype.kind in "iu"):
        wanted = cast(wanted, INT)
    if mode == "wrap":
        wanted = apply(np.remainder, wanted, axes.length(term, at))
    elif mode == "clip":
        wanted = clip(wanted, 0, axes.length_arithmetic(np.subtract, axes.length(term, at), 1))
    return along(term, at, wanted)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Term:
    (term, at), flags = lines_along(a, axis), array_of(condition)
    if flags.ndim != 1:
        raise shape_error("the condition must be a vector")
    is_a_mask = flags.shape[0] is not None and flags.shape[0] == term.shape[at]
    return along(term, at, cast(flags, BOOL) if is_a_mask else flatnonzero(flags))


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Term:
    return compress(flat(array_of(condition)), arr)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Term:
    term = flat(array_of(arr)) if axis is None else array_of(arr)
    at = axis_or_first(axis, term.ndim)
    kept = axes.widened(term_of(True), [axes.length(term, at)])
    key = parse_key(kept, list(obj) if type(obj) is tuple else obj)
    if any(x.dtype == BOOL and not x.shape for x in key.arrays):
        raise shape_error("a mask for delete must be a vector")
    place, size = key.parts[0], term.shape[at]
    if type(place) is int:
        result = concatenate(
            [along(term, at, x) for x in (slice(place), slice(place + 1, None))], at
        )
    else:
        result = along(term, at, assign(kept, key, False))
    if size is not None and type(place) is int:
        result = result._replace(shape=(*term.shape[:at], size - 1, *term.shape[at + 1 :]))
    is_many = any(x.dtype == BOOL or axes.element_count(x).constant != 1 for x in key.arrays)
    return result if is_many else layouts.as_asked(result, term, "A")


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Term:
    term = flat(array_of(arr)) if axis is None else array_of(arr)
    at, place, new = axis_or_first(axis, term.ndim), term_of(obj), term_of(values)
    if place.shape or place.dtype.kind not in "iu":
        raise unsupported("np.insert at more than one position")
    size, index = term.shape[at], place.constant
    if size is None or index is None:
        raise unsupported("np.insert where a length or the position depends on data")
    if not -size <= index <= size:
        raise here(IndexingError(f"index {index} is out of bounds for axis {at} with size {size}"))
    require_fitting(new, term.dtype)
    # The first axis of the values counts the slices that go in.
    new = expand_dims(cast(new, term.dtype), tuple(range(term.ndim - new.ndim)))
    new = moveaxis(new, 0, at)
    new = axes.widened(new, axes.with_length(axes.lengths(term), at, axes.length(new, at)))
    parts = along(term, at, slice(index)), new, along(term, at, slice(index, None))
    return layouts.as_asked(concatenate(parts, at), term, "A")


def _key_along(term: Term, indices: Any, axis: Any) -> tuple[Term, ...]:
    at, wanted = axis_or_first(axis, term.ndim), array_of(indices)
    if wanted.dtype.kind not in "iu":
        raise here(IndexingError("the indices must be integers"))
    if wanted.ndim != term.ndim:
        raise shape_error("the indices must have as many dimensions as the array")

    def every(other: int) -> Term:
        line = axes.positions(axes.length(term, other))
        return axes.lying_along(line, other, term.ndim)

    return tuple(wanted if x == at else every(x) for x in range(term.ndim))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Term:
    term = flat(array_of(arr)) if axis is None else array_of(arr)
    return select(term, parse_key(term, _key_along(term, indices, axis)))


def _changed(target: Any, name: str) -> Term:
    if not hasattr(target, "_overwrite"):
        raise unsupported(f"{name} into a NumPy array", "make it lazy with ft.asarray")
    if not (term := term_of(target)).shape or term.is_matrix_class:
        raise unsupported(f"{name} into a matrix class or an array with no dimensions")
    return term


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    term = _changed(arr, "np.put_along_axis")
    if axis is None:
        raise unsupported("np.put_along_axis with no axis")
    arr[_key_along(term, indices, axis)] = values


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source = _changed(dst, "np.copyto"), term_of(src)
    require_fitting(source, target.dtype)
    if not np.can_cast(
        promoted(source, target) if source.weak else source.dtype, target.dtype, casting
    ):
        raise unsupported(f"a cast from {source.dtype} to {target.dtype} by the rule {casting!r}")
    new = assign(target, parse_key(target, ...), source)
    if where is not True:
        mask = axes.widened(elementwise.mask_of(where), axes.lengths(target))
        new = elementwise.where(mask, new, target)
    dst[...] = new


@implements(np.ufunc.at)
def combine_at(ufunc: Any, a: Any, indices: Any, b: Any = None) -> None:
    target = _changed(a, f"np.{ufunc.__name__}.at")
    if target.sparse:
        raise unsupported(f"np.{ufunc.__name__}.at of a sparse array")
    if (b is None) != (ufunc.nin == 1):
        raise shape_error(
            f"np.{ufunc.__name__}.at needs {ufunc.nin - 1} operands after the indices"
        )
    value = None if b is None else array_of(b)
    apply(ufunc, target, *[value.dtype.type(1)] if value else [])  # rejects what NumPy rejects
    if value and value.dtype != target.dtype and np.can_cast(value.dtype, target.dtype):
        value = cast(value, target.dtype) if ufunc in (np.add, np.subtract) else value  # quicker
    a._overwrite(combine(ufunc.__name__, target, parse_key(target, indices), value))
