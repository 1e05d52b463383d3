"""Python's own arithmetic, on numbers that depend on data or on a loop's counter.

Where Python would raise an error, or need more than 64 bits, the plan fails and Python runs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, imaginary_part, real_part, where
from foretell.frontends.arrays.functions.axes import only_if
from foretell.frontends.arrays.nodes import NUMBER, as_scalar, node
from foretell.frontends.arrays.terms import BOOL, FLOAT, INT, Term
from foretell.support.lazy import special

COMPLEX = np.dtype(complex)
PYTHON_KINDS: dict[type, np.dtype[Any]] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
KIND_OF = {dtype: kind for kind, dtype in PYTHON_KINDS.items()}
_WIDE = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}
_MOST_FACTORS = 8
_FAILURE = "only Python can do this arithmetic"


def as_python(term: Term) -> Term:
    """The 0-d term as a Python number, as from `.item()`."""
    dtype = _WIDE[term.dtype.kind]
    if dtype == COMPLEX:
        return cast(term, dtype)._replace(weak=True)
    limits = term.bounds if dtype == INT and term.dtype.itemsize < INT.itemsize else term.limits
    if term.is_number and term.dtype == dtype:
        return term._replace(weak=dtype != BOOL)
    narrow = term if term.is_number and term.dtype.kind != "f" else cast(term, term.dtype)
    scalar = as_scalar(narrow.node if dtype != FLOAT else cast(narrow, FLOAT).node)
    return Term(scalar, (), dtype, weak=dtype != BOOL, limits=limits if dtype == INT else None)


def truth_of(term: Term) -> Term:
    return as_python(term if term.dtype == BOOL else apply(np.not_equal, term, 0))


def either(holds: Term, yes: Term, no: Term) -> Term:
    """`yes if holds else no`, for scalars of one dtype. Both are computed."""
    if not (yes.is_number and no.is_number):
        return where(holds, yes._replace(weak=False), no._replace(weak=False))
    ends = [*yes.bounds, *no.bounds] if yes.dtype == INT else []
    chosen = node("ifelse", as_scalar(holds.node), yes.node, no.node)
    return Term(chosen, (), yes.dtype, limits=(min(ends), max(ends)) if ends else None)


def _provided(term: Term, ufunc: Any, *operands: Any) -> Term:
    return only_if(term, apply(ufunc, *operands).node, _FAILURE)


def _whole(term: Term) -> Term:
    """Converts a boolean to an integer, as Python's arithmetic does."""
    if term.dtype != BOOL:
        return term
    if term.constant is not None:
        return term_of(term.constant)
    return Term(node("as.integer", as_scalar(term.node)), (), INT, weak=True, limits=(0, 1))


def _plain(ufunc: Any, *terms: Term) -> Term:
    return apply(ufunc, *map(_whole, terms))


def _bitwise(ufunc: Any, *terms: Term) -> Term:
    if all(x.dtype == BOOL for x in terms):
        return apply(ufunc, *terms)
    result = _plain(ufunc, *terms)
    masks = [x.bounds[1] for x in map(_whole, terms) if x.bounds[0] >= 0]
    if ufunc is np.bitwise_and and masks:
        return result._replace(limits=(0, min(masks)))
    is_natural = len(masks) == len(terms)
    return result._replace(limits=(0, (1 << max(masks).bit_length()) - 1)) if is_natural else result


def _divisor(term: Term) -> Term:
    term = _whole(term)
    is_apart = term.dtype == INT and not term.bounds[0] <= 0 <= term.bounds[1]
    if is_apart or (term.node.op == NUMBER and term.node.payload):
        return term
    return _provided(term, np.not_equal, term, 0)


def _dividing(ufunc: Any, x: Term, y: Term) -> Term:
    x, y = _whole(x), _divisor(y)
    if ufunc is np.floor_divide and x.dtype == y.dtype == INT and y.bounds[0] < 0:
        x = _provided(x, np.greater, x, np.iinfo(INT).min)
    return apply(ufunc, x, y)


def _finite(term: Term) -> Term:
    return _provided(term, np.isfinite, term)


def _power(x: Term, y: Term) -> Term:
    x, y = _whole(x), _whole(y)
    if x.dtype != INT or y.dtype != INT:
        return _finite(apply(np.power, x, y))
    if y.constant is not None and 0 < y.constant <= _MOST_FACTORS:
        return reduce(partial(apply, np.multiply), [x] * y.constant)
    rounded = apply(np.float_power, x, y)
    if y.bounds[1] < 0:
        return _finite(rounded)
    exponent = _provided(y, np.greater_equal, y, 0)._replace(limits=(0, y.bounds[1]))
    return _provided(apply(np.power, x, exponent), np.less, apply(np.fabs, rounded), 2.0**62)


def _shifted(ufunc: Any, x: Term, by: Term) -> Term:
    x, by = _whole(x), _whole(by)
    if by.bounds[0] < 0:
        by = _provided(by, np.greater_equal, by, 0)
    result, (least, most) = apply(ufunc, x, by), x.bounds
    if ufunc is np.right_shift:
        return result._replace(limits=(min(least, 0), max(most, 0)))
    if max(-least, most).bit_length() + by.bounds[1] < 63:
        return result._replace(limits=(min(least, 0) << by.bounds[1], max(most, 0) << by.bounds[1]))
    return _provided(result, np.equal, apply(np.right_shift, result, by), x)


def _absolute(x: Term) -> Term:
    x = _whole(x)
    if x.dtype == INT:
        return apply(np.maximum, x, apply(np.negative, x))
    return _finite(apply(np.absolute, x)) if x.dtype == COMPLEX else apply(np.absolute, x)


def _real(x: Term) -> Term:
    if x.dtype.kind == "c":
        raise TypeError("a complex number is not real")
    return cast(x._replace(weak=False), FLOAT)


def _rounded(ufunc: Any, x: Term) -> Term:
    if x.dtype.kind in "biu":
        return _whole(as_python(x))
    whole = apply(ufunc, _real(x))
    return cast(_provided(whole, np.less, apply(np.fabs, whole), 2.0**63), INT)


def _ordering(ufunc: Any, x: Term, y: Term) -> Term:
    return _plain(ufunc, *[_real(z) if z.dtype == COMPLEX else z for z in (x, y)])


def _complex(first: Term, imaginary: Term | None = None) -> Term:
    if imaginary is None:
        return cast(first._replace(weak=False), COMPLEX)
    # The sum would lose a zero's sign and an infinity, so those are left to Python.
    parts = [_finite(_real(x)) for x in (first, imaginary)]
    return apply(np.add, parts[0], apply(np.multiply, parts[1], 1j))


def _math(ufunc: Any, *terms: Term) -> Term:
    result = apply(ufunc, *map(_real, terms))
    return result if result.dtype == BOOL else _finite(result)


real, imag = operator.attrgetter("real"), operator.attrgetter("imag")


def item(number: Any) -> Any:
    return number.item()


_ARITHMETIC: dict[Any, Callable[..., Term]] = {
    operator.add: partial(_plain, np.add),
    operator.sub: partial(_plain, np.subtract),
    operator.mul: partial(_plain, np.multiply),
    operator.neg: partial(_plain, np.negative),
    operator.pos: _whole,
    operator.abs: _absolute,
    operator.invert: lambda x: _plain(np.subtract, term_of(-1), _bitwise(np.bitwise_or, x, x)),
    operator.truediv: partial(_dividing, np.divide),
    operator.floordiv: partial(_dividing, np.floor_divide),
    operator.mod: partial(_dividing, np.remainder),
    operator.pow: _power,
    operator.lshift: partial(_shifted, np.left_shift),
    operator.rshift: partial(_shifted, np.right_shift),
    operator.and_: partial(_bitwise, np.bitwise_and),
    operator.or_: partial(_bitwise, np.bitwise_or),
    operator.xor: partial(_bitwise, np.bitwise_xor),
    real: lambda x: real_part(_whole(x)),
    imag: lambda x: (
        imaginary_part(x) if x.dtype == COMPLEX else term_of(KIND_OF[_whole(x).dtype]())
    ),
    operator.eq: partial(_plain, np.equal),
    operator.ne: partial(_plain, np.not_equal),
    operator.lt: partial(_ordering, np.less),
    operator.le: partial(_ordering, np.less_equal),
    operator.gt: partial(_ordering, np.greater),
    operator.ge: partial(_ordering, np.greater_equal),
}
"""The operators for operands that are all Python numbers."""
_SAME_NAMES = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh fabs cbrt"
_SAME_NAMES += " isnan isinf isfinite degrees radians"
_OF_ONE: dict[Any, Callable[..., Term]] = {
    bool: truth_of,
    item: as_python,
    float: _real,
    complex: _complex,
    **dict.fromkeys((int, math.trunc), partial(_rounded, np.trunc)),
    round: partial(_rounded, np.rint),
    math.floor: partial(_rounded, np.floor),
    math.ceil: partial(_rounded, np.ceil),
    **{getattr(math, x): partial(_math, getattr(np, x)) for x in _SAME_NAMES.split()},
    **{
        getattr(math, f"a{x}"): partial(_math, getattr(np, f"arc{x}"))
        for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    math.erf: lambda x: _math(special.erf, x),
    math.erfc: lambda x: _math(special.erfc, x),
}
_OF_TWO: dict[Any, Callable[..., Term]] = {
    complex: _complex,
    math.atan2: partial(_math, np.arctan2),
    math.pow: partial(_math, np.float_power),
    **{getattr(math, x): partial(_math, getattr(np, x)) for x in ("hypot", "copysign", "fmod")},
}
"""These two tables apply to scalars of any class."""


def form_of(function: Any, kinds: Sequence[type]) -> Callable[..., Term] | None:
    """The function's implementation on terms, if Python's semantics apply to these classes."""
    if function in _ARITHMETIC and all(x in PYTHON_KINDS for x in kinds):
        return _ARITHMETIC[function]
    return {1: _OF_ONE, 2: _OF_TWO}.get(len(kinds), {}).get(function)
