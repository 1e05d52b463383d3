"""Linear systems and factorizations, of matrices and of stacks of them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast, where
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import along, array_of, floating, length
from foretell.frontends.arrays.functions.filling import eye
from foretell.frontends.arrays.functions.products import conjugated, matmul
from foretell.frontends.arrays.functions.reductions import count_nonzero, greatest
from foretell.frontends.arrays.implementations import ViewRule, implements
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    FLOAT,
    PACKED,
    Term,
    differ,
    shape_text,
    unsupported,
)
from foretell.frontends.arrays.typed import Integer, call, integer
from foretell.ops.core import factorizations as lapack
from foretell.ops.linalg_error import LinearAlgebraError

_NOT_GIVEN: Any = object()
_USUAL_CUTOFF = 1e-15


def _result_class(factorization: Any) -> Any:
    """The class of a factorization's result, as NumPy does not export its named tuples."""
    return type(factorization(np.ones((1, 1))))


EigResult, EighResult, SVDResult, QRResult, SlogdetResult = map(
    _result_class, (np.linalg.eig, np.linalg.eigh, np.linalg.svd, np.linalg.qr, np.linalg.slogdet)
)


def _stack(term: Term) -> Term:
    if term.ndim < 2:
        message = f"this needs at least two dimensions, not shape {shape_text(term.shape)}"
        raise here(LinearAlgebraError(message))
    return term


def _inexact(a: Any) -> Term:
    if (term := floating(a)).dtype == np.float16:
        raise unsupported("float16 in np.linalg", "nor does NumPy")
    return term


def _swapped(stack: Term) -> Term:
    last = _stack(stack).ndim - 1
    return axes.permuted(stack, [*range(last - 1), last, last - 1])


def _cutoff(share: Any) -> Integer:
    if (term := cast(array_of(share), FLOAT)).shape:
        raise unsupported("several cutoffs here")
    return integer(term)


def _system(a: Any, b: Any) -> tuple[Term, Term]:
    """Both sides of a linear system in one dtype, with a vector as a column."""
    matrix, right = _stack(_inexact(a)), _inexact(b)
    if not right.shape:
        raise axes.shape_error("the right side of a system needs at least one dimension")
    dtype = np.result_type(matrix.dtype, right.dtype)
    return cast(matrix, dtype), cast(axes.as_column(right) if right.ndim == 1 else right, dtype)


def _like_right_side(solution: Term, b: Term) -> Term:
    return axes.rearranged(solution, axes.lengths(solution)[:-1]) if b.ndim == 1 else solution


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Term:
    return _like_right_side(call(lapack.SOLVE, *_system(a, right := array_of(b))), right)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Term, ...]:
    matrix, columns = _system(a, right := array_of(b))
    if differ(matrix.shape[-2], columns.shape[-2]):
        raise here(LinearAlgebraError("lstsq needs the same number of rows on both sides"))
    cutoff = _cutoff(_rounding(matrix, FLOAT) if rcond is None else rcond)
    solution, *others = call(lapack.LSTSQ, matrix, columns, cutoff)
    return _like_right_side(solution, right), *others


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return call(lapack.INVERSE, _inexact(a))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return call(lapack.DET, _inexact(a))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return SlogdetResult(*call(lapack.SLOGDET, _inexact(a)))


@implements(np.linalg.matrix_power, view=ViewRule(lambda _, x, n: x, lambda _, __, n: n != 1))
def matrix_power(a: Any, n: int) -> Term:
    base, left = _stack(array_of(a)), abs(power := operator.index(n))
    if differ(*base.shape[-2:]):
        raise here(
            LinearAlgebraError(f"this needs a square matrix, not shape {shape_text(base.shape)}")
        )
    *_, rows, cols = sides = axes.lengths(base)
    base = axes.provided(base, rows, "==", cols, "it is not square")
    if not power:
        ones = eye(length(base, base.ndim - 1), dtype=base.dtype)
        ones = axes.widened(ones, sides)
        return ones._replace(strides=layouts.following(base.shape, [base]))
    if power < 0:  # NumPy keeps the order of a stack, but not that within its matrices
        is_plain = base.ndim == 2 or layouts.is_in_row_order(base)
        base = inv(base)._replace(strides=PACKED if is_plain else None)
    result = None
    while left:
        left, is_odd = divmod(left, 2)
        if is_odd:
            result = base if result is None else matmul(result, base)
        base = matmul(base, base) if left else base
    assert result is not None
    return result


def _is_upper(half: str) -> bool:
    if half.upper() not in ("L", "U"):
        raise axes.shape_error("UPLO argument must be 'L' or 'U'")
    return half.upper() == "U"


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    if upper:
        return _swapped(cholesky(_swapped(_inexact(a))))
    return call(lapack.CHOLESKY, _inexact(a))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    by_half = lapack.EIGH_UPPER if _is_upper(UPLO) else lapack.EIGH
    return EighResult(*call(by_half, _inexact(a)))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return call(lapack.EIGVALSH, _swapped(_inexact(a)) if _is_upper(UPLO) else _inexact(a))


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return EigResult(*call(lapack.EIG, _inexact(a)))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return call(lapack.EIGVALS, _inexact(a))


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return call(lapack.SVDVALS, _inexact(x))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(a)
    return SVDResult(*call(lapack.SVD, _inexact(a), bool(full_matrices)))


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"np.linalg.qr with mode={mode!r}")
    factors = call(lapack.QR, _inexact(a), mode == "complete")
    return factors[1] if mode == "r" else QRResult(*factors)


def _rounding(stack: Term, dtype: np.dtype[Any]) -> Term:
    """The fraction of the largest singular value that may be due to rounding alone."""
    longer = cast(apply(np.maximum, *axes.lengths(stack)[-2:]), FLOAT)
    return apply(np.multiply, longer, float(np.finfo(dtype).eps))


def _for_each_value(per_matrix: Any) -> Term:
    term = term_of(per_matrix)
    return along(term, term.ndim, None) if term.shape else term


def _share_of_largest(sizes: Term, share: Any) -> Term:
    largest = greatest(sizes, -1, keepdims=sizes.ndim > 1, initial=0)
    return apply(np.multiply, largest, _for_each_value(share))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Term:
    if tol is not None and rtol is not None:
        raise axes.shape_error("`tol` and `rtol` can't be both set.")
    if (stack := array_of(A)).ndim < 2:
        return count_nonzero(apply(np.greater, count_nonzero(stack), 0))
    sizes = apply(np.absolute, eigvalsh(stack)) if hermitian else svdvals(stack)
    if tol is None:
        least = _share_of_largest(sizes, _rounding(stack, sizes.dtype) if rtol is None else rtol)
    else:
        least = _for_each_value(array_of(tol))
    return count_nonzero(apply(np.greater, sizes, least), -1)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    stack = _stack(_inexact(a))
    if rtol is _NOT_GIVEN:
        rcond = _USUAL_CUTOFF if rcond is None else rcond
    elif rcond is not None:
        raise axes.shape_error("`rtol` and `rcond` can't be both set.")
    else:
        rcond = _rounding(stack, array_of(a).dtype) if rtol is None else rtol
    if 0 in stack.shape[-2:]:  # some versions of NumPy then keep even an integer dtype
        given = array_of(a)
        return cast(_swapped(given), np.linalg.pinv(np.empty((0, 0), given.dtype)).dtype)
    if not (hermitian or array_of(rcond).shape):
        return call(lapack.PINV, stack, _cutoff(rcond))
    if hermitian:
        values, left = eigh(stack)
        right = left
    else:
        left, values, rows = svd(stack, full_matrices=False)
        right = conjugated(_swapped(rows))
    sizes = apply(np.absolute, values)
    is_kept = apply(np.greater, sizes, _share_of_largest(sizes, array_of(rcond)))
    scales = _for_each_value(where(is_kept, apply(np.reciprocal, values), 0))
    return matmul(right, apply(np.multiply, scales, conjugated(_swapped(left))))
