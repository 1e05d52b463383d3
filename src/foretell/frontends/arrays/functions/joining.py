"""Functions that join, split and repeat arrays."""

from __future__ import annotations

import operator
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    axis_or_first,
    flat,
    one_axis,
    positions,
    shape_error,
)
from foretell.frontends.arrays.functions.reductions import least, total
from foretell.frontends.arrays.functions.scans import cumsum
from foretell.frontends.arrays.functions.searching import searchsorted
from foretell.frontends.arrays.functions.shapes import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    expand_dims,
)
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.index_keys import known_elements
from foretell.frontends.arrays.terms import (
    INT,
    Term,
    differ,
    promoted,
    shape_text,
    unsupported,
)
from foretell.frontends.arrays.typed import call
from foretell.ops.core.conversions import PACKED
from foretell.ops.core.shapes import CONCATENATE


def _parts(arrays: Any) -> list[Term]:
    parts = [array_of(x) for x in arrays]
    if not parts:
        raise shape_error("need at least one array to join")
    return parts


def _mismatch(parts: list[Term]) -> Exception:
    return shape_error(
        f"cannot join arrays of shapes {', '.join(shape_text(x.shape) for x in parts)}"
    )


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Term:
    parts = _parts(arrays)
    if axis is None:  # only here can a Python number take part, and it widens no dtype
        given = [*map(term_of, arrays)]
        dtype, parts = promoted(*given) if dtype is None else dtype, [*map(flat, parts)]
    else:
        given = parts
    ndim = parts[0].ndim
    if not ndim or any(x.ndim != ndim for x in parts):
        raise _mismatch(parts)
    at, dtype = axis_or_first(axis, ndim), promoted(*parts) if dtype is None else np.dtype(dtype)
    if not all(x.weak or np.can_cast(x.dtype, dtype, "same_kind") for x in given):
        raise unsupported(f"a cast to {dtype} that changes the kind of the arrays", "use .astype")
    alike = [cast(x, dtype) for x in parts]
    joined: Term = call(CONCATENATE, at, *alike) if parts[1:] else alike[0]
    joined = joined.sparse_if(any(x.sparse for x in parts))
    return joined._replace(strides=layouts.following(joined.shape, parts))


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


@implements(np.dstack)
def dstack(tup: Any) -> Term:
    return concatenate([atleast_3d(x) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Term:
    return concatenate([x if x.ndim >= 2 else axes.as_column(flat(x)) for x in _parts(tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Term:
    return concatenate(_parts([arr, values]), axis)


def _with_dimensions(term: Term, ndim: int) -> Term:
    return expand_dims(term, tuple(range(ndim - term.ndim))) if term.ndim < ndim else term


def _nesting(arrays: Any) -> tuple[int, int]:
    """The depth of the lists, and the most dimensions of an array in them."""
    if type(arrays) is tuple:
        raise unsupported("a tuple in np.block", "arrange the blocks with lists")
    if not isinstance(arrays, list):
        return 0, term_of(arrays).ndim
    found = [*map(_nesting, arrays)]
    if len({depth for depth, _ in found}) != 1:
        raise shape_error("the lists of block must be nested to the same depth, and not be empty")
    return found[0][0] + 1, max(ndim for _, ndim in found)


@implements(np.block)
def block(arrays: Any) -> Term:
    depth, ndim = _nesting(arrays)

    def joined(part: Any, levels: int) -> Term:
        if not levels:
            return _with_dimensions(array_of(part), max(depth, ndim))
        return concatenate([joined(x, levels - 1) for x in part], -levels)

    return joined(arrays, depth)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """The parts are slices of the array itself, and so views."""
    at = one_axis(axis, ary.ndim)
    if isinstance(indices_or_sections, int | np.integer):
        if (count := int(indices_or_sections)) <= 0:
            raise shape_error("the number of sections must be larger than 0")
        each, longer = divmod(operator.index(ary.shape[at]), count)
        indices_or_sections = accumulate(each + (x < longer) for x in range(count - 1))
    cuts = pairwise([None, *indices_or_sections, None])
    return [ary[(*[slice(None)] * at, slice(*ends))] for ends in cuts]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts = array_split(ary, indices_or_sections, axis)
    if isinstance(indices_or_sections, int | np.integer) and ary.shape[axis] % len(parts):
        raise shape_error("array split does not result in an equal division")
    return parts


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < 2:
        raise shape_error("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < 3:
        raise shape_error("dsplit only works on arrays of 3 or more dimensions")
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Any, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(np.moveaxis(x, axis, 0))


def keeps_two_axes(term: Term) -> bool:
    """Whether the term is sparse or federated, so that more axes would densify or collect it."""
    return term.sparse or (term.ndim <= 2 and Graph([term.node]).is_federated)


def _each_times(term: Term, counts: dict[int, Term], *, together: bool) -> Term:
    """Repeats the array along some axes: like `repeat` if `together`, or else like `tile`."""
    counts = {at: x for at, x in counts.items() if x.constant != 1}
    for count in counts.values():
        term = axes.provided(term, count, ">=", 0, "negative dimensions are not allowed")
    sides = axes.lengths(term)
    if not keeps_two_axes(term):
        order = slice(None, None, 1 if together else -1)
        wide = [[x, counts[at]][order] if at in counts else [x] for at, x in enumerate(sides)]
        thin = [[x, term_of(1)][order] if at in counts else [x] for at, x in enumerate(sides)]
        copies = axes.widened(axes.rearranged(term, [*chain(*thin)]), [*chain(*wide)])
        if any(term.shape[at] != 1 for at in counts):  # no single stride covers the copies
            copies = call(PACKED, copies)
        return axes.rearranged(copies, [*map(axes.product_of, wide)]) if counts else term
    for at, count in counts.items():
        every = positions(axes.product_of([sides[at], count]))
        sources = (
            apply(np.floor_divide, every, count) if together else apply(np.mod, every, sides[at])
        )
        term = along(term, at, cast(sources, INT))
    return term


@implements(np.tile)
def tile(A: Any, reps: Any) -> Term:
    counts = axes.requested_lengths(reps)
    term = _with_dimensions(array_of(A), len(counts))
    return _each_times(term, dict(enumerate(counts, term.ndim - len(counts))), together=False)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Term:
    (term, at), counts = axes.lines_along(a, axis), array_of(repeats)
    if counts.ndim > 1 or (counts.shape != (0,) and not np.can_cast(counts.dtype, INT)):
        raise shape_error("the repeats must be one integer, or a vector of them")
    elements = known_elements(counts)
    if counts.shape in ((), (1,)):
        count = (
            term_of(int(elements.item())) if elements is not None else axes.rearranged(counts, [])
        )
        return _each_times(term, {at: cast(count, INT)}, together=True)
    counts = axes.widened(cast(counts, INT), [axes.length(term, at)])
    counts = axes.provided(counts, least(counts, initial=0), ">=", 0, "repeats may not be negative")
    count = (
        total(counts)
        if elements is None or elements.size != term.shape[at]
        else term_of(max(int(elements.sum()), 0))
    )
    ends = cumsum(counts)
    return along(term, at, searchsorted(ends, positions(count), "right"))
