"""Sorts and partitions."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import array_of, axis_or_first, flat, shape_error
from foretell.frontends.arrays.functions.selecting import take_along_axis
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import Term, differ, unsupported
from foretell.frontends.arrays.typed import call
from foretell.ops.core.family import axes_text
from foretell.ops.core.ordering import ARGPARTITION, ARGSORT, PARTITION, SORT


def _is_stable(kind: Any, stable: Any) -> bool:
    if kind is not None and (stable is not None or str(kind)[:1].lower() not in [*"qhms"]):
        raise shape_error(
            "kind must be 'quicksort', 'heapsort', 'mergesort' or 'stable', "
            "and cannot be combined with stable="
        )
    return bool(stable) or str(kind)[0].lower() in "ms"


def _lines_to_sort(a: Any, axis: Any) -> tuple[Term, int]:
    term = flat(array_of(a)) if axis is None else array_of(a)
    return term, axis_or_first(axis, term.ndim)


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Term:
    (term, at), is_stable = _lines_to_sort(a, axis), _is_stable(kind, stable)
    made: Term = call(SORT, term, at, is_stable)
    return layouts.like(made, term)


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Term:
    (term, at), is_stable = axes.lines_along(a, axis), _is_stable(kind, stable)
    order: Term = call(ARGSORT, term, at, is_stable)
    return order


def _ranked(term: Term, axis: int, kth: Any) -> tuple[Term, str | None]:
    """The term with a bounds check on `kth`, and those ranks as text if they are known. Otherwise a
    sort will do, as NumPy leaves the order within each part open."""
    ranks, size = [*map(term_of, axes.entries(kth))], axes.length(term, axis)
    if any(x.shape or x.dtype.kind not in "iu" for x in ranks):
        raise unsupported("a partition whose kth is not an integer")
    for rank in ranks if 0 not in term.shape else ():
        term = axes.provided(term, size, ">", rank, "kth is out of bounds")
        term = axes.provided(
            term, axes.length_arithmetic(np.add, rank, size), ">=", 0, "kth is out of bounds"
        )
    numbers = [x.constant for x in ranks if x.constant is not None]
    return term, axes_text(numbers) if len(numbers) == len(ranks) else None


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Term:
    term, at = _lines_to_sort(a, axis)
    term, ranks = _ranked(term, at, kth)
    return call(PARTITION, term, at, ranks) if ranks else sort(term, at)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Term:
    term, at = axes.lines_along(a, axis)
    term, ranks = _ranked(term, at, kth)
    return call(ARGPARTITION, term, at, ranks) if ranks else argsort(term, at)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Term:
    """A stable sort by each key in turn, so that the last key counts most."""
    if not (given := [*map(array_of, keys)]) or not given[0].shape:
        raise unsupported("np.lexsort with no keys, or with single numbers as keys")
    first, *others = given
    if any(x.ndim != first.ndim or any(map(differ, x.shape, first.shape)) for x in others):
        raise shape_error("all keys need to be the same shape")
    order = argsort(first, axis, stable=True)
    for key in others:
        ranks = argsort(take_along_axis(key, order, axis), axis, stable=True)
        order = take_along_axis(order, ranks, axis)
    return order
