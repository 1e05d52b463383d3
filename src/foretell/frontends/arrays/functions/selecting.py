"""Functions that choose among cells, or limit and round them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    axis_or_first,
    fault,
    flat,
    floating,
)
from foretell.frontends.arrays.functions.filling import broadcast_to
from foretell.frontends.arrays.functions.joining import column_stack
from foretell.frontends.arrays.functions.reductions import greatest, least
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.index_keys import parse_key
from foretell.frontends.arrays.indexing import assign, select
from foretell.frontends.arrays.nodes import node
from foretell.frontends.arrays.terms import BOOL, INT, Term, promoted


@implements(np.where)
def where(condition: Any, *choices: Any) -> Term | tuple[Term, ...]:
    if len(choices) not in (0, 2):
        raise fault("either both or neither of x and y should be given")
    return elementwise.where(condition, *choices) if choices else nonzero(condition)


@implements(np.select)
def first_that_holds(condlist: Any, choicelist: Any, default: Any = 0) -> Term:
    conditions, choices = [*map(term_of, condlist)], [*map(term_of, (*choicelist, default))]
    if not 0 < len(conditions) == len(choices) - 1 or any(x.dtype != BOOL for x in conditions):
        raise fault("select needs a list of boolean conditions, and a choice for each")
    dtype = promoted(*choices)
    result = cast(choices.pop(), dtype)
    for condition in reversed(conditions):
        result = elementwise.where(condition, cast(choices.pop(), dtype), result)
    return result


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Term:
    term = array_of(a)
    count = axes.cell_count(term)
    limits = 0, max(count.bounds[1] - 1, 0)
    return Term(node("<nonzero>", term.column()), (None,), INT, limits=limits)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Term, ...]:
    if not (term := array_of(a)).shape:
        raise fault("nonzero needs an array of at least one dimension")
    found = flatnonzero(term)
    return (found,) if term.ndim == 1 else quotient_and_remainder(found, axes.length(term, 1))


@implements(np.argwhere)
def argwhere(a: Any) -> Term:
    return column_stack(nonzero(a))


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Term, ...]:
    term, sides = array_of(indices), axes.requested_lengths(shape)
    if term.dtype.kind == "f" or not sides:
        raise fault("unravel_index needs integers, and a shape")
    term, message = cast(term, INT), "an index is out of bounds for that shape"
    term = axes.provided(term, least(term, initial=0), ">=", 0, message)
    term = axes.provided(term, axes.product_of(sides), ">", greatest(term, initial=0), message)
    return quotient_and_remainder(term, sides[1]) if sides[1:] else (term,)


@implements(np.divmod)
def quotient_and_remainder(x1: Any, x2: Any) -> tuple[Term, Term]:
    return apply(np.floor_divide, x1, x2), apply(np.remainder, x1, x2)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Term:
    term = array_of(a)
    least, most = (x if x is not None else y for x, y in ((a_min, min), (a_max, max)))
    if term.dtype.kind in "iu":  # a Python integer that the dtype cannot hold limits nothing
        least = None if type(least) is int and least <= np.iinfo(term.dtype).min else least
        most = None if type(most) is int and most >= np.iinfo(term.dtype).max else most
    limits = [
        (f, term_of(x)) for f, x in ((np.maximum, least), (np.minimum, most)) if x is not None
    ]
    term = cast(term, promoted(term, *[x for _, x in limits]))
    for ufunc, limit in limits:
        term = apply(ufunc, term, limit)
    return term


@implements(np.round, np.around)
def rounded(a: Any, decimals: int = 0) -> Term:
    term, digits = array_of(a), operator.index(decimals)
    if term.dtype.kind in "iu" and digits >= 0:
        return term
    if not digits:
        return apply(np.rint, term)
    if term.dtype == BOOL:
        raise fault("booleans cannot be rounded to decimals")
    there, back = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
    scale = float(f"1e{abs(digits)}")  # beyond 1e308 it is infinite, as in NumPy
    whole = apply(np.rint, apply(there, floating(term), scale))
    return cast(apply(back, whole, scale), term.dtype)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    term = result = array_of(x)
    if term.dtype.kind == "f":
        most = float(np.finfo(term.dtype).max)
        for found, instead in (
            (apply(np.isnan, term), nan),
            (apply(np.equal, term, math.inf), most if posinf is None else posinf),
            (apply(np.equal, term, -math.inf), -most if neginf is None else neginf),
        ):
            result = elementwise.where(found, cast(term_of(instead), term.dtype), result)
    result = result._replace(sparse=term.sparse)
    if copy:
        return result
    x[...] = result
    return x


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None) -> Term:
    term, wanted = array_of(a), array_of(indices)
    term = flat(term) if axis is None or not term.shape else term
    if wanted.dtype == BOOL or (axes.is_sequence(indices) and not indices):
        wanted = cast(wanted, INT)
    return along(term, axis_or_first(axis, term.ndim), wanted)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Term:
    term = flat(array_of(arr)) if axis is None else array_of(arr)
    at = axis_or_first(axis, term.ndim)
    size = axes.length(term, at)
    kept = broadcast_to(True, [size])
    kept = assign(kept, parse_key(kept, obj), False)
    result = along(term, at, kept)
    if (count := term.shape[at]) is None or not isinstance(obj, int | np.integer):
        return result
    return result._replace(shape=(*term.shape[:at], count - 1, *term.shape[at + 1 :]))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Term:
    term, wanted = flat(array_of(arr)) if axis is None else array_of(arr), array_of(indices)
    at = axis_or_first(axis, term.ndim)
    if wanted.ndim != term.ndim or wanted.dtype.kind not in "iu":
        raise fault("the indices must be integers, with as many dimensions as the array")
    if term.ndim == 1:
        return along(term, 0, wanted)
    others = axes.positions(axes.length(term, 1 - at))
    key = (axes.as_column(others), wanted) if at else (wanted, axes.as_row(others))
    return select(term, parse_key(term, key))
