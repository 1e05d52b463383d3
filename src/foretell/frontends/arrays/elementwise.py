"""NumPy's ufuncs, casts and broadcasts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from foretell.errors import UnsupportedError
from foretell.frontends.arrays import layouts, numbers
from foretell.frontends.arrays.conversion import operand_terms, require_numeric, term_of
from foretell.frontends.arrays.nodes import NUMBER, node
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    FLOAT,
    INT,
    Term,
    left_to_numpy,
    promoted,
    require_fitting,
)
from foretell.frontends.arrays.typed import Integer, call, typed
from foretell.ops.core.conversions import CAST
from foretell.ops.core.elementwise import FUNCTIONS, IMAGINARY, REAL, UFUNCS, WHERE
from foretell.ops.core.shapes import BROADCAST

_PYTHON_TYPES = {"f": float, "c": complex, "i": int, "u": int}
_Loop = tuple[np.dtype[Any], ...]


def apply(ufunc: Any, *operands: Any) -> Term:
    name, terms = ufunc.__name__, [term_of(x) for x in operands]
    if name not in FUNCTIONS or FUNCTIONS[name].ufunc is not ufunc:
        raise here(UnsupportedError(left_to_numpy("np." * hasattr(np, name) + name)))
    if name == "power" and all(x.weak for x in terms) and _is_negative_integer(terms[1]):
        return apply(np.float_power, *terms)  # as Python does
    loop = _loop_for(ufunc, terms)
    if (number := numbers.on_numbers(name, terms, loop[-1])) is not None:
        return numbers.with_known_facts(name, terms, number)
    is_square = name == "power" and terms[1].weak and terms[1].literal == 2
    if is_square and loop[0] == terms[0].dtype and loop[0].kind != "c":
        return apply(np.square, terms[0])
    result: Term = call(UFUNCS[name], *map(_operand, terms, loop))
    if not result.shape:
        return numbers.with_known_facts(name, terms, result)
    return _following(result, terms).sparse_if(_stays_sparse(ufunc, terms, result))


def _is_negative_integer(term: Term) -> bool:
    return term.dtype.kind == "i" and term.bounds[0] < 0 and term.bounds[1] <= 0


def _loop_for(ufunc: Any, terms: Sequence[Term]) -> _Loop:
    """The dtypes that NumPy converts the operands to, and then the result's."""
    given: list[Any] = [x.dtype for x in terms]
    if not all(x.weak for x in terms):
        given = [_PYTHON_TYPES[x.dtype.kind] if x.weak else x.dtype for x in terms]
    try:
        loop = _resolved(ufunc, *given)
    except TypeError as error:
        raise here(UnsupportedError(str(error))) from None
    if loop[-1] == BOOL:  # a Python integer is compared as it is, whatever the other's range
        pairs = zip(terms, loop, strict=False)
        return *[x.dtype if x.weak and y.kind in "iu" else y for x, y in pairs], BOOL
    for term, dtype in zip(terms, loop, strict=False):
        require_fitting(term, dtype)
    return loop


@lru_cache(maxsize=1024, typed=True)
def _resolved(ufunc: Any, *dtypes: Any) -> _Loop:
    return tuple(ufunc.resolve_dtypes((*dtypes, None)))


def _stays_sparse(ufunc: Any, terms: Sequence[Term], result: Term) -> bool:
    """Whether the result is sparse. As in SciPy, it is if the operands' zeros stay zeros."""
    thin = [x.sparse and x.shape == result.shape for x in terms]
    if not any(thin) or ufunc is np.multiply:
        return any(thin)
    if ufunc is np.divide:
        return thin[0] and not thin[1]
    if any(x.shape and not is_thin for x, is_thin in zip(terms, thin, strict=True)):
        return False
    elements = [x.node.payload if x.node.op == NUMBER else x.dtype.type(not x.shape) for x in terms]
    with np.errstate(all="ignore"):
        elements = [
            y if x.weak else np.array(y).astype(x.dtype)
            for x, y in zip(terms, elements, strict=True)
        ]
        return bool(ufunc(*elements) == 0)


def _operand(term: Term, dtype: np.dtype[Any]) -> Term:
    """Casts a Python number to the dtype of NumPy's loop. NumPy itself converts other operands."""
    if not term.weak:
        return term
    return typed(term, dtype) if term.is_number else cast(term, dtype)


def _following(result: Term, operands: Sequence[Term]) -> Term:
    strides = layouts.following(result.shape, operands)
    return result if strides == result.strides else result._replace(strides=strides)


def where(condition: Any, yes: Any, no: Any) -> Term:
    terms = [term_of(condition), *operand_terms((yes, no))]
    dtype = promoted(*terms[1:])
    choices = [cast(x._replace(weak=False), dtype) if x.weak else x for x in terms[1:]]
    return _following(call(WHERE, terms[0], *choices), terms)


def mask_of(where: Any) -> Term:
    if (mask := term_of(where)).dtype != BOOL:
        raise here(UnsupportedError(f"where= needs booleans, not {mask.dtype}"))
    return mask


def real_part(term: Term) -> Term:
    return _following(call(REAL, term), [term]) if term.dtype.kind == "c" else term


def imaginary_part(term: Term) -> Term:
    """The term must be complex."""
    return _following(call(IMAGINARY, term), [term])


def squared_magnitude(term: Term) -> Term:
    if term.dtype.kind != "c":
        return apply(np.square, term)
    return apply(np.add, *[apply(np.square, x) for x in (real_part(term), imaginary_part(term))])


def cast(term: Term, dtype: Any) -> Term:
    dtype = require_numeric(dtype)
    if dtype == term.dtype:
        return term._replace(weak=False) if term.weak else term
    return layouts.like(_cast(term, dtype), term)


def _cast(term: Term, dtype: np.dtype[Any]) -> Term:
    if term.is_number and dtype == FLOAT and numbers.stay_numbers(term.dtype):
        return Term(node("as.double", term.node), (), FLOAT)
    if term.is_number and dtype == INT and term.constant is not None:
        return term_of(term.constant)._replace(weak=False)
    if term.is_number and (term.weak or term.dtype == FLOAT):
        return typed(term, dtype)
    made: Term = call(CAST, term, dtype.name)
    return made.sparse_if(term.sparse)


def converted(term: Term, dtype: Any) -> Term:
    """A cast that the user asked for, in which a Python integer wraps around as an array does."""
    return cast(term._replace(weak=False), dtype)._replace(is_matrix_class=term.is_matrix_class)


def broadcast_to(term: Term, sides: Sequence[Integer]) -> Term:
    if term.shape == tuple([x.known for x in sides]) and None not in term.shape:
        return term
    made: Term = call(BROADCAST, term, *sides)
    return made.sparse_if(term.sparse)
