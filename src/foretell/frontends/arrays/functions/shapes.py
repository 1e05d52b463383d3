"""Functions that give the same elements another shape. Most of them give views."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise, layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    array_of,
    lengths,
    listed_axes,
    permuted,
    rearranged,
    shape_error,
)
from foretell.frontends.arrays.implementations import ViewRule, implementation_of, implements
from foretell.frontends.arrays.index_keys import parse_key
from foretell.frontends.arrays.indexing import select
from foretell.frontends.arrays.terms import (
    PACKED,
    Term,
    shape_text,
    unsupported,
)


def _again(function: object) -> Callable[..., Term]:
    """The inverse of a view function that is its own inverse."""
    return lambda _, view, *args, **options: implementation_of(function)(view, *args, **options)


def _new_order(term: Term, given: Any) -> list[int]:
    if given is None:
        return [*range(term.ndim)][::-1]
    if len(order := axes.listed_axes(given, term.ndim)) != term.ndim:
        raise shape_error(f"the axes {given} do not match an array of {term.ndim} dimensions")
    return order


def _transposed_back(base: Term, view: Term, axes: Any = None) -> Term:
    return permuted(view, np.argsort(_new_order(base, axes)).tolist())


@implements(np.transpose, view=ViewRule(_transposed_back))
def transpose(a: Any, axes: Any = None) -> Term:
    return permuted(term := array_of(a), _new_order(term, axes))


@implements(
    np.matrix_transpose, np.linalg.matrix_transpose, view=ViewRule(_again(np.matrix_transpose))
)
def matrix_transpose(x: Any) -> Term:
    return swapaxes(x, -1, -2)


@implements(np.swapaxes, view=ViewRule(_again(np.swapaxes)))
def swapaxes(a: Any, axis1: int, axis2: int) -> Term:
    term = array_of(a)
    first, second = (axes.one_axis(x, term.ndim) for x in (axis1, axis2))
    return permuted(term, [{first: second, second: first}.get(at, at) for at in range(term.ndim)])


def _moved_back(_: Term, view: Term, source: Any, destination: Any) -> Term:
    return moveaxis(view, destination, source)


@implements(np.moveaxis, view=ViewRule(_moved_back))
def moveaxis(a: Any, source: Any, destination: Any) -> Term:
    term = array_of(a)
    moved, places = (axes.listed_axes(x, term.ndim) for x in (source, destination))
    if len(moved) != len(places):
        raise shape_error("source and destination must have the same number of axes")
    placed, others = (
        dict(zip(places, moved, strict=True)),
        iter(sorted({*range(term.ndim)} - {*moved})),
    )
    return permuted(term, [placed[at] if at in placed else next(others) for at in range(term.ndim)])


def _rolled_to(ndim: int, axis: int, start: int = 0) -> tuple[int, int]:
    at, before = axes.one_axis(axis, ndim), start if start == ndim else axes.one_axis(start, ndim)
    return at, before - (at < before)


def _rolled_back(base: Term, view: Term, *args: Any, **options: Any) -> Term:
    return _moved_back(base, view, *_rolled_to(base.ndim, *args, **options))


@implements(np.rollaxis, view=ViewRule(_rolled_back))
def rollaxis(a: Any, axis: int, start: int = 0) -> Term:
    term = array_of(a)
    return moveaxis(term, *_rolled_to(term.ndim, axis, start))


def _is_by_row(order: str) -> bool:
    if order not in ("C", "F"):
        raise unsupported(f"order={order!r} for this array", "say 'C' or 'F'")
    return order == "C"


def _settled(term: Term, order: Any) -> Any:
    """Resolves the orders "A" and "K" to "C" or "F", if the layout is known to be either."""
    if order == "A":
        return layouts.order_of(layouts.as_asked(term, term, order)) or order
    return layouts.order_of(term) or order if order == "K" else order or "C"


def _shaped_back(base: Term, view: Term, *_: Any, order: str = "C", **__: Any) -> Term:
    made = rearranged(view, lengths(base), by_row=_settled(base, order) == "C")
    return made.sparse_if(base.sparse)


def _reshaped(term: Term, sides: Sequence[Term], order: str = "C") -> Term:
    made = rearranged(term, sides, by_row=_is_by_row(order))
    return made._replace(strides=layouts.reshaped(term, made.shape, order).strides)


def _reshape_copies(base: Term, view: Term, shape: Any, order: str = "C") -> bool | None:
    return layouts.reshaped(base, view.shape, _settled(base, order)).is_copy


def _ravel_copies(base: Term, view: Term, order: str = "C") -> bool | None:
    return layouts.reshaped(base, view.shape, _settled(base, order), needs_packed=True).is_copy


def _reshape_back(base: Term, view: Term, shape: Any, order: str = "C") -> Term:
    return _shaped_back(base, view, order=order)


@implements(np.reshape, view=ViewRule(_reshape_back, _reshape_copies))
def reshape(a: Any, shape: Any, order: str = "C") -> Term:
    term, sides = array_of(a), axes.requested_lengths(shape)
    order = order if order == "K" else _settled(term, order)
    asked, count = tuple([x.constant for x in sides]), axes.element_count(term)
    message = f"cannot reshape an array of shape {shape_text(term.shape)} into {shape_text(asked)}"
    free = [at for at, x in enumerate(asked) if x is not None and x < 0]
    if len(free) > 1:
        raise shape_error("can only specify one unknown dimension")
    if free:
        rest = axes.product_of([x for at, x in enumerate(sides) if at != free[0]])
        term = axes.provided(term, rest, ">", 0, message)
        elements, others = count.constant, rest.constant
        if others == 1:
            sides[free[0]] = count
            return _reshaped(term, sides, order)
        if elements is None or others is None:
            sides[free[0]] = elementwise.apply(np.floor_divide, count, rest)
        else:
            sides[free[0]] = term_of(elements // others)
    term = axes.provided(term, count, "==", axes.product_of(sides), message)
    return _reshaped(term, sides, order)


@implements(
    np.ravel,
    view=ViewRule(lambda x, view, order="C": _shaped_back(x, view, order=order), _ravel_copies),
)
def ravel(a: Any, order: str = "C") -> Term:
    return reshape(term := array_of(a), -1, _settled(term, order))._replace(strides=PACKED)


@implements(np.squeeze, view=ViewRule(_shaped_back))
def squeeze(a: Any, axis: Any = None) -> Term:
    term = array_of(a)
    if axis is None and None in term.shape:
        raise unsupported("squeeze where a length depends on data", "name the axis")
    if not term.shape and axis in (0, -1):
        return term
    chosen = axes.some_axes(axis, term.ndim)
    dropped = [at for at in chosen if axis is not None or term.shape[at] == 1]
    for at in dropped:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        term = axes.provided(term, axes.length(term, at), "==", 1, message)
    return _reshaped(term, [x for at, x in enumerate(lengths(term)) if at not in dropped])


@implements(np.expand_dims, view=ViewRule(_shaped_back))
def expand_dims(a: Any, axis: Any) -> Term:
    term = array_of(a)
    ndim = term.ndim + (len(axis) if axes.is_sequence(axis) else 1)
    added, old = axes.some_axes(axis, ndim), iter(lengths(term))
    return _reshaped(term, [term_of(1) if at in added else next(old) for at in range(ndim)])


def _with_dimensions(function: Any, ndim: int) -> Callable[..., Any]:
    @implements(function, view=ViewRule(_shaped_back))
    def at_least(*arys: Any) -> Any:
        if len(arys) != 1:  # one by one, so that each is a view
            return tuple(map(function, arys))
        term = array_of(arys[0])
        while term.ndim < ndim:
            term = expand_dims(term, 0 if term.ndim < 2 else 2)
        return term

    return at_least


atleast_1d = _with_dimensions(np.atleast_1d, 1)
atleast_2d = _with_dimensions(np.atleast_2d, 2)
atleast_3d = _with_dimensions(np.atleast_3d, 3)


@implements(np.flip, view=ViewRule(_again(np.flip)))
def flip(m: Any, axis: Any = None) -> Term:
    chosen = axes.some_axes(axis, (term := array_of(m)).ndim)
    key = [slice(None, None, -1 if at in chosen else None) for at in range(term.ndim)]
    return select(term, parse_key(term, tuple(key))) if chosen else term


@implements(np.flipud, view=ViewRule(_again(np.flipud)))
def flipud(m: Any) -> Term:
    return flip(m, 0)


@implements(np.fliplr, view=ViewRule(_again(np.fliplr)))
def fliplr(m: Any) -> Term:
    return flip(m, 1)


def _turned_back(_: Term, view: Term, k: int = 1, axes: Any = (0, 1)) -> Term:
    return rot90(view, -k, axes)


@implements(np.rot90, view=ViewRule(_turned_back))
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Term:
    if len(plane := listed_axes(axes, (term := array_of(m)).ndim)) != 2:
        raise shape_error("rot90 needs two axes")
    turns = operator.index(k) % 4
    term = swapaxes(term, *plane) if turns % 2 else term
    return flip(term, ([], plane[:1], plane, plane[1:])[turns])


@implements(np.copy)
def copy(a: Any, order: str = "K") -> Term:
    return layouts.as_asked(term := array_of(a), term, order)


@implements(np.shape)
def shape_of(a: Any) -> Any:
    return a.shape


@implements(np.ndim)
def ndim_of(a: Any) -> Any:
    return a.ndim


@implements(np.size)
def size_of(a: Any, axis: Any = None) -> Any:
    return prod(a.shape[at] for at in axes.some_axes(axis, a.ndim))


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    def stand_in(given: Any) -> Any:
        if not hasattr(given, "_foretell_term"):
            return given
        return given.dtype.type(0).item() if term_of(given).weak else given.dtype

    return np.result_type(*map(stand_in, arrays_and_dtypes))
