"""Elementwise functions that NumPy builds from several ufuncs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, imaginary_part, real_part, where
from foretell.frontends.arrays.functions.axes import array_of, floating, shape_error
from foretell.frontends.arrays.functions.filling import full_like
from foretell.frontends.arrays.functions.viewing import from_parts, imag
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import BOOL, Term, promoted, unsupported


def by_parts(change: Callable[[Term], Term], term: Term) -> Term:
    """Applies `change` to a real array, or separately to both parts of a complex one."""
    if term.dtype.kind != "c":
        return change(term)
    return from_parts(change(real_part(term)), change(imaginary_part(term)))


@implements(np.divmod)
def quotient_and_remainder(x1: Any, x2: Any) -> tuple[Term, Term]:
    return apply(np.floor_divide, x1, x2), apply(np.remainder, x1, x2)


@implements(np.modf)
def fraction_and_whole(x: Any) -> tuple[Term, Term]:
    term = cast(term := array_of(x), np.promote_types(term.dtype, np.float16))
    whole = apply(np.trunc, term)
    fraction = where(apply(np.isinf, term), 0, apply(np.subtract, term, whole))
    return apply(np.copysign, fraction, term), whole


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
    if not limits:
        return apply(np.positive, term)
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
        raise shape_error("booleans cannot be rounded to decimals")
    there, back = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
    scale = float(f"1e{abs(digits)}")  # beyond 1e308 it is infinite, as in NumPy

    def to_digits(part: Term) -> Term:
        return apply(back, apply(np.rint, apply(there, part, scale)), scale)

    return cast(by_parts(to_digits, floating(term)), term.dtype)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def finite(part: Term) -> Term:
        result, most = part, float(np.finfo(part.dtype).max)
        for found, instead in (
            (apply(np.isnan, part), nan),
            (apply(np.equal, part, math.inf), most if posinf is None else posinf),
            (apply(np.equal, part, -math.inf), -most if neginf is None else neginf),
        ):
            result = where(found, cast(term_of(instead), part.dtype), result)
        return result._replace(sparse=part.sparse)

    term = array_of(x)
    term = by_parts(finite, term) if term.dtype.kind in "fc" else term
    if copy or not term.shape:
        return term
    x[...] = term
    return x


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Term:
    term = array_of(z)
    found = apply(
        np.arctan2, imaginary_part(term) if term.dtype.kind == "c" else 0, real_part(term)
    )
    return apply(np.multiply, found, 180 / math.pi) if deg else found


@implements(np.sinc)
def sinc(x: Any) -> Term:
    turned = apply(np.multiply, math.pi, array_of(x))
    return where(turned, apply(np.divide, apply(np.sin, turned), turned), 1)


@implements(np.iscomplex)
def iscomplex(x: Any) -> Term:
    term = array_of(x)
    return cast(imaginary_part(term), BOOL) if term.dtype.kind == "c" else full_like(x, 0, BOOL)


@implements(np.isreal)
def isreal(x: Any) -> Term:
    return apply(np.equal, imag(x), 0)


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return term_of(x).dtype.kind == "c"


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def _is_infinity(x: Any, infinity: float) -> Term:
    if iscomplexobj(x):
        raise unsupported("the sign of a complex infinity")
    return apply(np.equal, x, infinity)


@implements(np.isposinf)
def isposinf(x: Any) -> Term:
    return _is_infinity(x, math.inf)


@implements(np.isneginf)
def isneginf(x: Any) -> Term:
    return _is_infinity(x, -math.inf)
