"""NumPy's ufuncs, casts and broadcasts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from foretell.errors import UnsupportedError
from foretell.frontends.arrays import integers, layouts, matrix_cells
from foretell.frontends.arrays.conversion import beside_floats, require_numeric, term_of
from foretell.frontends.arrays.nodes import NUMBER, Node, in_a_loop
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    FLOAT,
    Shape,
    Term,
    is_small,
    left_to_numpy,
    promoted,
    require_fitting,
)
from foretell.frontends.arrays.typed import (
    Integer,
    call,
    holds,
    is_pinned,
    stays_a_matrix,
    suits_matrices,
    typed,
)
from foretell.ir.info import INTEGER, constant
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
    if _suits_matrices(name, terms, loop):
        return matrix_cells.apply(ufunc, [*map(_for_a_matrix, terms, loop)], loop[-1])
    is_square = name == "power" and terms[1].weak and _is_two(terms[1])
    if is_square and loop[0] == terms[0].dtype and loop[0].kind != "c":
        return apply(np.square, terms[0])
    given = [_operand(x, dtype) for x, dtype in zip(terms, loop, strict=False)]
    return _following(call(UFUNCS[name], *given), terms)


def _is_negative_integer(term: Term) -> bool:
    return term.dtype.kind == "i" and term.bounds[0] < 0 and term.bounds[1] <= 0


def _is_two(term: Term) -> bool:
    return term.node.op == NUMBER and term.node.payload == 2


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


def _suits_matrices(name: str, terms: Sequence[Term], loop: _Loop) -> bool:
    if matrix_cells.form_of(name, loop[-1]) is None:
        return False
    if name == "arctan2" and not any(map(is_pinned, terms)):  # a matrix's zeros have no sign
        return False
    if integers.is_scalar_arithmetic(name, terms, loop[-1]):
        return True
    is_whole = loop[-1].kind in "iu"
    return not _continues_an_array(terms) and suits_matrices(
        terms, *loop, bounds=integers.bounds_of(name, terms) if is_whole else None
    )


def _continues_an_array(terms: Sequence[Term]) -> bool:
    """Whether an array of floats has the result's rank. A step on matrices would end its kernel,
    whereas labels and masks join a kernel on matrices."""
    rank = max(x.ndim for x in terms)
    arrays = [x for x in terms if x.is_typed and x.dtype.kind == "f"]
    leads = rank > 0 and any(x.ndim == rank and 1 not in x.shape for x in arrays)
    return leads and not (in_a_loop() or any(map(is_pinned, terms)))


def _for_a_matrix(term: Term, dtype: np.dtype[Any]) -> Term:
    """A matrix refuses integers that it would round, so they are rounded first where NumPy does."""
    is_wide = term.is_typed and term.dtype.kind in "iu" and term.dtype.itemsize == FLOAT.itemsize
    return cast(term, dtype) if is_wide and dtype in (FLOAT, BOOL) else term


def _operand(term: Term, dtype: np.dtype[Any]) -> Term:
    """A Python number takes the dtype of NumPy's loop. NumPy converts any other as it goes."""
    return typed(cast(term, dtype)) if term.weak else term


def _following(result: Term, operands: Sequence[Term]) -> Term:
    return result._replace(strides=layouts.following(result.shape, operands))


def where(condition: Any, yes: Any, no: Any) -> Term:
    terms = [term_of(condition), *beside_floats((yes, no))]
    dtype = promoted(*terms[1:])
    bounds = integers.hull(terms[1:]) if dtype.kind in "iu" else None
    if not _continues_an_array(terms) and suits_matrices(terms, dtype, bounds=bounds):
        return matrix_cells.where([*map(_for_a_matrix, terms, (BOOL, dtype, dtype))], dtype)
    choices = [cast(x._replace(weak=False), dtype) if x.weak else x for x in terms[1:]]
    return _following(call(WHERE, terms[0], *choices), terms)


def mask_of(where: Any) -> Term:
    if (mask := term_of(where)).dtype != BOOL:
        raise here(UnsupportedError(f"where= needs booleans, not {mask.dtype}"))
    return mask


def real_part(term: Term) -> Term:
    return _following(call(REAL, term), [term]) if term.dtype.kind == "c" else term


def imaginary_part(term: Term) -> Term:
    """Of a complex array."""
    return _following(call(IMAGINARY, term), [term])


def cast(term: Term, dtype: Any) -> Term:
    dtype = require_numeric(dtype)
    if dtype == term.dtype:
        return term._replace(weak=False) if term.weak else term
    return layouts.like(_cast(term, dtype), term)


def _cast(term: Term, dtype: np.dtype[Any]) -> Term:
    if not term.is_typed and _casts_as_a_matrix(term, dtype):
        return matrix_cells.cast(term, dtype)
    needs_no_cast = term.weak or term.dtype == FLOAT or np.can_cast(term.dtype, dtype)
    if not term.is_typed and needs_no_cast:
        return typed(term, dtype)
    made: Term = call(CAST, term, dtype.name)
    keeps_limits = term.limits and dtype.kind in "iu" and holds(dtype, *term.limits)
    return made._replace(limits=term.limits) if keeps_limits else made


def _casts_as_a_matrix(term: Term, dtype: np.dtype[Any]) -> bool:
    bounds = term.bounds if term.dtype.kind != "f" else None
    return suits_matrices([term], term.dtype, dtype, bounds=bounds)


def converted(term: Term, dtype: Any) -> Term:
    """A cast that the user asked for. That of a Python integer wraps round, as an array's does."""
    made = matrix_cells.narrowed(cast(term._replace(weak=False), dtype), term.dtype)
    return made._replace(is_matrix_class=term.is_matrix_class)


def broadcast_to(term: Term, shape: Shape, lengths: Sequence[Node]) -> Term:
    """`lengths` are those of `shape`, which may be known only to the run."""
    if term.shape == shape and None not in shape:
        return term
    is_matrix = term.dtype == FLOAT or is_pinned(term)
    is_matrix = is_matrix or (stays_a_matrix(term) and is_small(term._replace(shape=shape)))
    if len(shape) <= 2 and is_matrix and not (term.is_typed and term.shape):
        return matrix_cells.broadcast_to(term, shape, lengths)
    pairs = zip(lengths, shape, strict=True)
    sides = [Integer(x, INTEGER if known is None else constant(known)) for x, known in pairs]
    made: Term = call(BROADCAST, term, *sides)
    return made._replace(limits=term.limits)
