"""Sums, extremes and other reductions along axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise, layouts
from foretell.frontends.arrays.conversion import require_numeric, term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions.axes import (
    array_of,
    as_lines,
    element_count,
    filled,
    is_sequence,
    lengths,
    lengths_left,
    rearranged,
    shape_error,
    some_axes,
    widened,
)
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import (
    BOOL,
    FLOAT,
    INT,
    Term,
    require_fitting,
    unsupported,
)
from foretell.frontends.arrays.typed import call
from foretell.ops.core.family import axes_text
from foretell.ops.core.reductions import REDUCE
from foretell.ops.core.shapes import CONCATENATE

_IN_ANY_ORDER = ("minimum", "maximum", "fmin", "fmax")


def reduced_axes(term: Term, axis: Any) -> tuple[int, ...]:
    """The axes to reduce. NumPy's ufuncs accept axis 0 or -1 for a 0-d array."""
    if not term.shape and not is_sequence(axis) and axis in (0, -1):
        return ()
    return some_axes(axis, term.ndim)


def accumulator(term: Term, dtype: Any) -> np.dtype[Any]:
    wider = {"b": INT, "i": INT, "u": np.dtype(np.uint64)}.get(term.dtype.kind, term.dtype)
    return wider if dtype is None else require_numeric(dtype)


def _reduced(
    name: str, term: Term, axes: tuple[int, ...], dtype: np.dtype[Any], keepdims: bool
) -> Term:
    made: Term = call(
        REDUCE, operand_for(term, dtype), name, axes_text(axes), dtype.name, bool(keepdims)
    )
    return layouts.like(made, term, () if keepdims else axes)


def operand_for(term: Term, dtype: np.dtype[Any]) -> Term:
    """Casts only if necessary. NumPy widens an operand as it reduces, which saves a copy."""
    return term if np.can_cast(term.dtype, dtype) else cast(term, dtype)


def _mask(where: Any, term: Term) -> Term:
    return widened(elementwise.mask_of(where), lengths(term))


def _only(where: Any, term: Term, instead: Any) -> Term:
    """Replaces the elements that the mask leaves out by a value that does not change the result."""
    if where is True:
        return term
    kept = elementwise.where(_mask(where, term), term, cast(array_of(instead), term.dtype))
    return kept._replace(strides=layouts.following(term.shape, [term, term_of(where)]))


def count_where(where: Any, term: Term, axes: tuple[int, ...], keepdims: bool) -> Term:
    if where is True:
        return element_count(term, axes)
    return total(_mask(where, term), axes, FLOAT, keepdims=keepdims)


def _first_value(initial: Any, dtype: np.dtype[Any]) -> Term:
    if (term := term_of(initial)).shape:
        raise shape_error("the initial value of a reduction must be one number")
    require_fitting(term, dtype)
    return cast(term, dtype)


def _after(ufunc: Any, initial: Any, result: Term) -> Term:
    return result if initial is None else apply(ufunc, _first_value(initial, result.dtype), result)


@implements(np.sum)
def total(
    a: Any, axis: Any = None, dtype: Any = None, *,
    keepdims: bool = False, initial: Any = None, where: Any = True,
) -> Term:  # fmt: skip
    term = _only(where, array_of(a), 0)
    dtype, axes = accumulator(term, dtype), reduced_axes(term, axis)
    return _after(np.add, initial, _reduced("add", term, axes, dtype, keepdims))


@implements(np.prod)
def product(
    a: Any, axis: Any = None, dtype: Any = None, *,
    keepdims: bool = False, initial: Any = None, where: Any = True,
) -> Term:  # fmt: skip
    term = _only(where, array_of(a), 1)
    dtype, axes = accumulator(term, dtype), reduced_axes(term, axis)
    return _after(np.multiply, initial, _reduced("multiply", term, axes, dtype, keepdims))


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Term:
    term = array_of(a)
    wanted = require_numeric(dtype or (term.dtype if term.dtype.kind in "fc" else FLOAT))
    if wanted.kind not in "fc":
        raise unsupported(f"a mean in the dtype {wanted}")
    axes = some_axes(axis, term.ndim) if where is True else reduced_axes(term, axis)
    summed = np.dtype(np.float32) if dtype is None and wanted == np.float16 else wanted
    sums = total(term, axes, summed, keepdims=keepdims, where=where)
    return cast(share_of(sums, count_where(where, term, axes, keepdims)), wanted)


def share_of(sums: Term, count: Term) -> Term:
    """`sums / count` in the dtype of the sums, though the count may be too large for float16."""
    count = cast(count, FLOAT) if sums.dtype == np.float16 else count
    return cast(apply(np.divide, sums, count), sums.dtype)


def _from_initial(
    ufunc: Any,
    term: Term,
    axes: tuple[int, ...],
    dtype: np.dtype[Any],
    keepdims: bool,
    initial: Any,
) -> Term:
    if initial is None:
        return _reduced(ufunc.__name__, term, axes, dtype, keepdims)
    if element_count(term, axes).constant and ufunc.__name__ in _IN_ANY_ORDER:
        return _after(ufunc, initial, _reduced(ufunc.__name__, term, axes, dtype, keepdims))
    # Prepend the initial value, as there may be no elements.
    lines = cast(as_lines(term, axes), dtype)
    first = filled(_first_value(initial, dtype), [*lengths(lines)[:-1], term_of(1)], dtype)
    joined = call(CONCATENATE, lines.ndim - 1, first, lines)
    result = _reduced(ufunc.__name__, joined, (lines.ndim - 1,), dtype, False)
    result = rearranged(result, lengths_left(term, axes, True)) if keepdims else result
    return layouts.like(result, term, () if keepdims else axes)


def reduction_dtype(ufunc: Any, term: Term, dtype: Any, method: str) -> np.dtype[Any]:
    """The result's dtype, from a trial call of NumPy, which also rejects an invalid reduction."""
    apply(ufunc, *[np.ones((), term.dtype if dtype is None else dtype)] * 2)
    try:
        return require_numeric(getattr(ufunc, method)(np.ones(2, term.dtype), dtype=dtype).dtype)
    except TypeError as error:
        raise unsupported(f"this np.{ufunc.__name__}.{method}", str(error)) from None


def _passing_over(where: Any, ufunc: Any, term: Term, initial: Any) -> Term:
    if where is True:
        return term
    if ufunc.__name__ in _IN_ANY_ORDER and initial is not None:
        return _only(where, term, initial)
    if ufunc.identity is None or ufunc in (np.gcd, np.hypot):
        # Gcd and hypot would drop a lone element's sign.
        raise unsupported(f"where= in a reduction by {ufunc.__name__} with no initial value")
    return _only(where, term, ufunc.identity)


@implements(np.ufunc.reduce)
def reduce_by(
    ufunc: Any, array: Any, axis: Any, dtype: Any = None,
    keepdims: bool = False, initial: Any = None, where: Any = True,
) -> Term:  # fmt: skip
    dtype = reduction_dtype(ufunc, term := array_of(array), dtype, "reduce")
    if len(axes := reduced_axes(term, axis)) > 1 and not _takes_many_axes(ufunc):
        raise shape_error(
            f"a reduction by {ufunc.__name__} depends on the order, so it takes one axis"
        )
    term = term if where is True else _passing_over(where, ufunc, cast(term, dtype), initial)
    return _from_initial(ufunc, term, axes, dtype, keepdims, initial)


def _takes_many_axes(ufunc: Any) -> bool:
    return ufunc.identity is not None or ufunc.__name__ in _IN_ANY_ORDER


def extreme(
    op: str, a: Any, axis: Any, keepdims: bool, initial: Any = None, where: Any = True
) -> Term:
    term = _passing_over(where, ufunc := getattr(np, f"{op}imum"), array_of(a), initial)
    return _from_initial(ufunc, term, reduced_axes(term, axis), term.dtype, keepdims, initial)


@implements(np.max, np.amax)
def greatest(
    a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Term:
    return extreme("max", a, axis, keepdims, initial, where)


@implements(np.min, np.amin)
def least(
    a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Term:
    return extreme("min", a, axis, keepdims, initial, where)


@implements(np.ptp)
def spread(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return apply(np.subtract, *[extreme(op, a, axis, keepdims) for op in ("max", "min")])


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Term:
    return total(cast(array_of(a), BOOL), axis, keepdims=keepdims)


@implements(np.any)
def any_true(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Term:
    term = _only(where, cast(array_of(a), BOOL), False)
    return _reduced("logical_or", term, reduced_axes(term, axis), BOOL, keepdims)


@implements(np.all)
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Term:
    term = _only(where, cast(array_of(a), BOOL), True)
    return _reduced("logical_and", term, reduced_axes(term, axis), BOOL, keepdims)


def without_nan(a: Any, instead: float) -> Term:
    term = array_of(a)
    is_float = term.dtype.kind in "fc"
    return elementwise.where(apply(np.isnan, term), instead, term) if is_float else term
