"""Sorts, partitions and quantiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    array_of,
    axis_or_first,
    fault,
    flat,
    floating,
    lengths_left,
    stored_axis,
)
from foretell.frontends.arrays.functions.padding import pad
from foretell.frontends.arrays.functions.reductions import total
from foretell.frontends.arrays.functions.selecting import take_along_axis
from foretell.frontends.arrays.functions.shapes import moveaxis
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.nodes import node, transposed
from foretell.frontends.arrays.terms import INT, Term, unsupported
from foretell.frontends.arrays.typed import call
from foretell.ops.core.family import axes_text
from foretell.ops.core.ordering import ARGPARTITION, ARGSORT, PARTITION, QUANTILES, SORT


def _is_stable(kind: Any, stable: Any) -> bool:
    if kind is not None and (stable is not None or str(kind)[:1].lower() not in [*"qhms"]):
        raise fault(
            "give stable, or else 'quicksort', 'heapsort', 'mergesort' or 'stable' for kind"
        )
    return bool(stable) or str(kind)[0].lower() in "ms"


def _lines_to_sort(a: Any, axis: Any) -> tuple[Term, int]:
    term = flat(array_of(a)) if axis is None else array_of(a)
    return term, axis_or_first(axis, term.ndim)


def _as_positions(found: Term, term: Term, axis: int) -> Term:
    return found._replace(limits=(0, max(axes.length(term, axis).bounds[1] - 1, 0)))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Term:
    (term, at), is_stable = _lines_to_sort(a, axis), _is_stable(kind, stable)
    if not term.is_typed:
        return term._replace(node=node("<sort>", term.node, stored_axis(term, at)), sparse=False)
    made: Term = call(SORT, term, at, is_stable)
    return made._replace(limits=term.limits)


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Term:
    (term, at), is_stable = axes.lines_along(a, axis), _is_stable(kind, stable)
    if term.is_typed:
        return _as_positions(call(ARGSORT, term, at, is_stable), term, at)
    made = node("<argsort>", term.node, stored_axis(term, at))
    return _as_positions(Term(made, term.shape, INT, term.is_row), term, at)


def _ranked(term: Term, axis: int, kth: Any) -> tuple[Term, str | None]:
    """The term, if it has those ranks, and the ranks if a partition is to be made. NumPy leaves
    the order within each part open, so otherwise a sort will do."""
    ranks, size = [*map(term_of, axes.entries(kth))], axes.length(term, axis)
    if any(x.shape or x.dtype.kind not in "iu" for x in ranks):
        raise unsupported("a partition at anything but integers")
    for rank in ranks if 0 not in term.shape else ():
        term = axes.provided(term, size, ">", rank, "kth is out of bounds")
        term = axes.provided(
            term, axes.reckoned(np.add, rank, size), ">=", 0, "kth is out of bounds"
        )
    numbers = [x for x in map(axes.known, ranks) if x is not None]
    return term, axes_text(numbers) if term.is_typed and len(numbers) == len(ranks) else None


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Term:
    term, at = _lines_to_sort(a, axis)
    term, ranks = _ranked(term, at, kth)
    return call(PARTITION, term, at, ranks) if ranks else sort(term, at)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Term:
    term, at = axes.lines_along(a, axis)
    term, ranks = _ranked(term, at, kth)
    return (
        _as_positions(call(ARGPARTITION, term, at, ranks), term, at) if ranks else argsort(term, at)
    )


def _quantiles(
    term: Term, shares: Term, axis: Any, method: str, keepdims: bool, dtype: np.dtype[Any]
) -> Term:
    chosen = axes.some_axes(axis, term.ndim)
    sides = [*axes.lengths(shares), *lengths_left(term, chosen, keepdims)]
    wanted = flat(shares) if shares.shape else shares
    if term.is_typed or not chosen:
        lines, at = (term, chosen[0]) if len(chosen) == 1 else (axes.as_lines(term, chosen), -1)
        at %= lines.ndim
        found = call(QUANTILES, lines, at, wanted, method, shares.weak, dtype.name)
        return axes.rearranged(moveaxis(found, at, 0), sides)
    lines = axes.as_row(flat(term)) if len(chosen) == term.ndim else axes.as_lines(term, chosen)
    made = transposed(node("<quantiles>", lines.node, wanted.column(), method))
    return axes.rearranged(Term(made, ((*wanted.shape, 1)[0], lines.shape[0]), dtype), sides)


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    term = array_of(a)
    return _quantiles(term, term_of(0.5), axis, "median", keepdims, floating(term).dtype)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    if (whole := array_of(a)).dtype.kind not in "fc":
        return median(whole, axis, keepdims=keepdims)
    chosen = axes.some_axes(axis, whole.ndim)
    term = whole if len(chosen) == 1 else axes.as_lines(whole, chosen)
    at = chosen[0] if len(chosen) == 1 else term.ndim - 1
    # NaN sorts last. One more gives a line with no numbers something to pick.
    widths = [(0, int(x == at)) for x in range(term.ndim)]
    ordered = pad(sort(term, at), widths, constant_values=np.nan)
    count = total(apply(np.equal, term, term), at, keepdims=True)
    low, high = (
        take_along_axis(ordered, apply(np.floor_divide, x, 2), at)
        for x in (apply(np.subtract, count, 1), count)
    )
    halfway = apply(np.divide, apply(np.add, cast(low, np.promote_types(low.dtype, "f4")), high), 2)
    middle = where(apply(np.equal, low, high), low, cast(halfway, low.dtype))
    return axes.rearranged(middle, lengths_left(whole, chosen, keepdims))


def _quantile_dtype(term: Term, shares: Term, method: Any) -> np.dtype[Any]:
    """As NumPy finds it, which also refuses what it cannot take."""
    share = np.zeros((1,) * shares.ndim, shares.dtype)
    try:
        found = np.quantile(
            np.ones(2, term.dtype), share.item() if shares.weak else share, method=method
        )
    except ValueError as error:
        raise fault(str(error)) from None
    except TypeError as error:
        raise unsupported(f"these quantiles of {term.dtype}", str(error)) from None
    return np.asarray(found).dtype


@implements(np.quantile)
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Term:
    term, shares = array_of(a), term_of(q)
    dtype = _quantile_dtype(term, shares, method)
    count = axes.cell_count(term, axes.some_axes(axis, term.ndim))
    term = axes.provided(term, count, ">", 0, "an empty array has no quantiles")
    return _quantiles(term, shares, axis, method, keepdims, dtype)


@implements(np.percentile)
def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Term:
    return quantile(a, apply(np.divide, q, 100), axis, method=method, keepdims=keepdims)
