"""Functions that show an array's memory in another way: as parts, windows or another dtype."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.frontends.arrays import elementwise, layouts
from foretell.frontends.arrays.conversion import require_numeric, term_of
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import array_of, shape_error
from foretell.frontends.arrays.functions.filling import full_like
from foretell.frontends.arrays.functions.joining import stack
from foretell.frontends.arrays.functions.shapes import atleast_1d
from foretell.frontends.arrays.implementations import ViewRule, implements
from foretell.frontends.arrays.terms import PACKED, Term, unsupported
from foretell.frontends.arrays.typed import call
from foretell.frontends.arrays.views import read_only
from foretell.ops.core.reinterpreting import VIEW_AS, WINDOWS


def from_parts(real: Term, imaginary: Term) -> Term:
    """A complex array from equally shaped parts. Unlike `real + 1j * imaginary`, it handles Inf."""
    dtype = np.promote_types(real.dtype, np.complex64)
    return axes.along(call(VIEW_AS, stack([real, imaginary], -1), dtype.name), real.ndim, 0)


def _with_real_part(base: Term, view: Term) -> Term:
    return from_parts(view, elementwise.imaginary_part(base)) if base.dtype.kind == "c" else view


def _with_imaginary_part(base: Term, view: Term) -> Term:
    return from_parts(elementwise.real_part(base), view) if base.dtype.kind == "c" else read_only()


def _as_a_part(part: Term, whole: Term) -> Term:
    strides = layouts.strides_of(whole)
    return part._replace(strides=strides and tuple([2 * x for x in strides]))


@implements(np.real, view=ViewRule(_with_real_part))
def real(val: Any) -> Term:
    part = elementwise.real_part(term := term_of(val))
    return part if part is term else _as_a_part(part, term)


@implements(np.imag, view=ViewRule(_with_imaginary_part, lambda base, _: base.sparse))
def imag(val: Any) -> Term:
    if (term := array_of(val)).dtype.kind == "c":
        return _as_a_part(elementwise.imaginary_part(term), term)
    return full_like(val, 0, order="A")


def _contiguous_copies(base: Term, view: Term, dtype: Any = None) -> bool | None:
    is_contiguous = base.dtype == view.dtype and layouts.is_contiguous(base, "C")
    return None if is_contiguous is None else not is_contiguous


def _same_elements(base: Term, view: Term, dtype: Any = None) -> Term:
    return axes.rearranged(view, axes.lengths(base))


@implements(np.ascontiguousarray, view=ViewRule(_same_elements, _contiguous_copies))
def ascontiguousarray(a: Any, dtype: Any = None) -> Term:
    term: Term = atleast_1d(a)
    return (term if dtype is None else elementwise.converted(term, dtype))._replace(strides=PACKED)


def _viewed_back(base: Term, view: Term, dtype: Any) -> Term:
    made: Term = call(VIEW_AS, view, base.dtype.name)
    return made._replace(shape=base.shape)


@implements(np.ndarray.view, view=ViewRule(_viewed_back))
def view_as(a: Any, dtype: Any) -> Term:
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        raise unsupported("a view as another class")
    term, wanted = array_of(a), require_numeric(dtype)
    if term.sparse or wanted != np.dtype(dtype) or (wanted.kind == "b" != term.dtype.kind):
        raise unsupported(f"a view of this array as {np.dtype(dtype)}")
    if wanted == term.dtype:
        return term
    made: Term = call(VIEW_AS, term, wanted.name)
    if wanted.itemsize == term.dtype.itemsize:
        return made._replace(strides=term.strides)
    if not layouts.is_contiguous(term, "C"):
        raise unsupported("a view with another item size, of an array that may not be contiguous")
    return made


@implements(np.lib.stride_tricks.sliding_window_view, view=ViewRule(read_only))
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Term:
    term, sizes = array_of(x), [*map(operator.index, axes.entries(window_shape))]
    given = range(term.ndim) if axis is None else axes.entries(axis)
    if len(chosen := [axes.one_axis(at, term.ndim) for at in given]) != len(sizes):
        raise shape_error("sliding_window_view needs one length of the window for each axis")
    for at, size in zip(chosen, sizes, strict=True):
        strides = layouts.strides_of(term)
        windows: Term = call(WINDOWS, term, at, size)
        term = windows._replace(strides=strides and (*strides, strides[at]))
    return term
