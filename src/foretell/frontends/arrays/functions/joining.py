"""Functions that join, split, repeat and shift arrays."""

from __future__ import annotations

import operator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    axis_or_first,
    fault,
    flat,
    one_axis,
    positions,
)
from foretell.frontends.arrays.functions.filling import broadcast_to, full
from foretell.frontends.arrays.functions.shapes import atleast_1d, atleast_2d, expand_dims
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.integers import hull
from foretell.frontends.arrays.nodes import node, transposed
from foretell.frontends.arrays.terms import (
    INT,
    Term,
    differ,
    promoted,
    require_dimensions,
    shape_text,
    unsupported,
)
from foretell.frontends.arrays.typed import call, suits_matrices
from foretell.ops.core.shapes import CONCATENATE

_PADS_FROM_WITHIN = ("edge", "reflect", "symmetric", "wrap")


def _parts(arrays: Any) -> list[Term]:
    parts = [array_of(x) for x in arrays]
    if not parts:
        raise fault("need at least one array to join")
    return parts


def _mismatch(parts: list[Term]) -> Exception:
    return fault(f"cannot join arrays of shapes {', '.join(shape_text(x.shape) for x in parts)}")


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Term:
    parts = _parts(arrays) if axis is not None else [flat(x) for x in _parts(arrays)]
    ndim = parts[0].ndim
    if not ndim or any(x.ndim != ndim for x in parts):
        raise _mismatch(parts)
    at, dtype = axis_or_first(axis, ndim), promoted(*parts) if dtype is None else np.dtype(dtype)
    parts = [cast(x, dtype) for x in parts]
    limits = hull(parts) if dtype.kind in "iu" else None
    if not suits_matrices(parts, dtype, bounds=limits):
        joined: Term = call(CONCATENATE, at, *parts)
        return joined
    sides = [x.shape[at] for x in parts]
    shape = [None if None in sides else sum(x or 0 for x in sides)]
    if ndim == 2:
        shared = {x.shape[1 - at] for x in parts} - {None}
        if len(shared) > 1:
            raise _mismatch(parts)
        shape.insert(1 - at, shared.pop() if shared else None)
    is_row = all(x.is_row for x in parts)
    matrices = [x.row() if is_row else x.column() for x in parts]
    made = node("cbind" if at or is_row else "rbind", *matrices) if parts[1:] else matrices[0]
    return Term(made, tuple(shape), dtype, is_row, any(x.sparse for x in parts), limits=limits)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Term:
    parts = _parts(arrays)
    if any(x.ndim != parts[0].ndim or any(map(differ, x.shape, parts[0].shape)) for x in parts):
        raise _mismatch(parts)
    return concatenate([expand_dims(x, axis) for x in parts], axis, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Term:
    return concatenate([atleast_2d(x) for x in tup], dtype=dtype)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Term:
    parts = [atleast_1d(x) for x in _parts(tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


@implements(np.column_stack)
def column_stack(tup: Any) -> Term:
    return concatenate([x if x.ndim >= 2 else axes.as_column(flat(x)) for x in _parts(tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Term:
    return concatenate([arr, values], axis)


@implements(np.block)
def block(arrays: Any) -> Term:
    if not isinstance(arrays, list):
        return array_of(arrays)
    if not any(isinstance(x, list) for x in arrays):
        parts = _parts(arrays)
        return hstack([atleast_2d(x) for x in parts] if any(x.ndim == 2 for x in parts) else parts)
    if not all(isinstance(x, list) for x in arrays):
        raise fault("the lists of block must be nested to the same depth")
    require_dimensions(2 + any(isinstance(x, list) for row in arrays for x in row))
    return vstack([hstack([atleast_2d(x) for x in row]) for row in arrays])


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """The parts are slices of the array itself, and so views."""
    at = one_axis(axis, ary.ndim)
    if isinstance(indices_or_sections, int | np.integer):
        if (count := int(indices_or_sections)) <= 0:
            raise fault("the number of sections must be larger than 0")
        each, longer = divmod(operator.index(ary.shape[at]), count)
        indices_or_sections = accumulate(each + (x < longer) for x in range(count - 1))
    cuts = pairwise([None, *indices_or_sections, None])
    return [ary[(*[slice(None)] * at, slice(*ends))] for ends in cuts]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts = array_split(ary, indices_or_sections, axis)
    if isinstance(indices_or_sections, int | np.integer) and ary.shape[axis] % len(parts):
        raise fault("array split does not result in an equal division")
    return parts


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < 2:
        raise fault("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


def _each_times(term: Term, axis: int, times: Any, *, together: bool) -> Term:
    size, (count,) = axes.length(term, axis), axes.requested_lengths([times])
    if axes.known(count) == 1:
        return term
    term = axes.provided(term, count, ">=", 0, "negative dimensions are not allowed")
    every = positions(axes.product_of([size, count]))
    sources = apply(np.floor_divide, every, count) if together else apply(np.mod, every, size)
    return along(term, axis, cast(sources, INT))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Term:
    term, counts = array_of(A), axes.requested_lengths(reps)
    term = expand_dims(term, tuple(range(len(counts) - term.ndim)))
    for at, count in enumerate(counts, term.ndim - len(counts)):
        term = _each_times(term, at, count, together=False)
    return term


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Term:
    term, counts = array_of(a), array_of(repeats)
    term = flat(term) if axis is None or not term.shape else term
    at = axis_or_first(axis, term.ndim)
    if not counts.shape:
        return _each_times(term, at, counts, together=True)
    counts = broadcast_to(counts, [axes.length(term, at)])
    if counts.dtype.kind == "f":
        raise fault("the repeats must be integers")
    is_natural = node(">=", node("min", counts.node), 0)
    checked = node("<provided>", counts.node, is_natural, "repeats may not be negative")
    every = node("<positions>", node("sum", checked))
    sources = node("<searchsorted>", every, node("cumsum", checked), True)
    return along(term, at, Term(sources, (None,), INT))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Term:
    term = array_of(a)
    if axis is None:
        return axes.rearranged(roll(flat(term), shift, 0), axes.lengths(term))
    shifts, chosen = (list(x) if axes.is_sequence(x) else [x] for x in (shift, axis))
    count = max(len(shifts), len(chosen))
    if {len(shifts), len(chosen)} - {1, count}:
        raise fault("roll needs one shift for each axis")
    for step in range(count):
        by = term_of(shifts[step % len(shifts)]).node
        if axes.stored_axis(term, one_axis(chosen[step % len(chosen)], term.ndim)):
            term = term._replace(node=transposed(node("roll", transposed(term.node), by)))
        else:
            term = term._replace(node=node("roll", term.node, by))
    return term


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Term:
    term = array_of(array)
    if mode != "constant" and (mode not in _PADS_FROM_WITHIN or None in term.shape):
        raise unsupported(f"np.pad with mode={mode!r} of shape {shape_text(term.shape)}")
    widths, values = (np.broadcast_to(x, (term.ndim, 2)) for x in (pad_width, constant_values))
    for at, size in enumerate(term.shape):
        if mode == "constant":
            sides = axes.lengths(term)
            before, after = (
                full([*sides[:at], width, *sides[at + 1 :]], x, term.dtype)
                for width, x in zip(widths[at], values[at], strict=True)
            )
        else:
            sources = _margins(size or 0, widths[at], mode)
            before, after = (along(term, at, x) for x in sources)
        term = concatenate([before, term, after], at)
    return term


def _margins(size: int, widths: Any, mode: Any) -> tuple[Any, Any]:
    """The positions that they repeat. Only those near the ends matter, so the rest is left out."""
    before, after = widths
    near = min(size, before + after + 1)
    ends = np.union1d(np.arange(near), np.arange(size - near, size))
    try:
        padded = np.pad(ends, (before, after), mode)
    except (TypeError, ValueError) as error:
        raise fault(str(error)) from None
    return padded[:before], padded[before + len(ends) :]
