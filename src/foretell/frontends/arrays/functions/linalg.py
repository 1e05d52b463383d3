"""Linear systems and factorizations."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import array_of, floating, length
from foretell.frontends.arrays.functions.filling import eye
from foretell.frontends.arrays.functions.products import matmul
from foretell.frontends.arrays.functions.reductions import greatest, total
from foretell.frontends.arrays.functions.shapes import transpose
from foretell.frontends.arrays.implementations import Viewing, implements
from foretell.frontends.arrays.nodes import Node, node
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import Shape, Term, differ, scalar, shape_text, unsupported
from foretell.ops.linalg_error import LinearAlgebraError


def _result_class(factorization: Any) -> Any:
    """NumPy does not export its named tuples."""
    return type(factorization(np.ones((1, 1))))


EighResult, SVDResult, QRResult, SlogdetResult = map(
    _result_class, (np.linalg.eigh, np.linalg.svd, np.linalg.qr, np.linalg.slogdet)
)


def _matrix(term: Term, *, square: bool = False) -> Term:
    if term.ndim != 2 or (square and differ(*term.shape)):
        needed = "a square matrix" if square else "a matrix"
        raise here(LinearAlgebraError(f"this needs {needed}, not shape {shape_text(term.shape)}"))
    if square:
        term = axes.provided(term, length(term, 0), "==", length(term, 1), "it is not square")
        side = term.shape[0] if term.shape[1] is None else term.shape[1]
        return term._replace(shape=(side, side))
    return term


def _real(a: Any) -> Term:
    if (term := floating(a)).dtype == np.float16:
        raise unsupported("float16 in np.linalg", "nor does NumPy")
    return term


def _square(a: Any) -> Term:
    return _matrix(_real(a), square=True)


def _shorter(matrix: Term) -> int | None:
    rows, cols = matrix.shape
    return None if rows is None or cols is None else min(rows, cols)


def _results(made: Node, dtype: np.dtype[Any], *shapes: Shape) -> list[Term]:
    return [Term(node("<result>", made, at), x, dtype) for at, x in enumerate(shapes)]


def _right_side(matrix: Term, b: Any) -> Term:
    right = _real(b)
    if not right.shape or differ(matrix.shape[0], right.shape[0]):
        shapes = f"{shape_text(matrix.shape)} and {shape_text(right.shape)}"
        raise axes.fault(f"cannot solve with {shapes}: they need the same number of rows")
    return right


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Term:
    right = _right_side(matrix := _square(a), b)
    dtype = np.result_type(matrix.dtype, right.dtype)
    return Term(node("solve", matrix.node, right.column()), right.shape, dtype)


@implements(np.linalg.inv)
def inv(a: Any) -> Term:
    matrix = _square(a)
    return Term(node("inv", matrix.node), matrix.shape, matrix.dtype)


@implements(np.linalg.det)
def det(a: Any) -> Term:
    matrix = _square(a)
    return Term(node("det", matrix.node), (), matrix.dtype)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    matrix = _square(a)
    return SlogdetResult(*_results(node("<slogdet>", matrix.node), matrix.dtype, (), ()))


@implements(np.linalg.matrix_power, view=Viewing(lambda _, x, n: x, lambda _, __, n: n != 1))
def matrix_power(a: Any, n: int) -> Term:
    base, left = _matrix(array_of(a), square=True), abs(power := operator.index(n))
    if not power:
        return eye(length(base, 0), dtype=base.dtype)
    base, result = inv(base) if power < 0 else base, None
    while left:
        left, is_odd = divmod(left, 2)
        if is_odd:
            result = base if result is None else matmul(result, base)
        base = matmul(base, base) if left else base
    assert result is not None
    return result


def _by_lower_half(a: Any, half: str) -> Term:
    if half.upper() not in ("L", "U"):
        raise axes.fault("UPLO argument must be 'L' or 'U'")
    return _square(a) if half.upper() == "L" else transpose(_square(a))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Term:
    matrix = _by_lower_half(a, "U" if upper else "L")
    lower = Term(node("<cholesky>", matrix.node), matrix.shape, matrix.dtype)
    return transpose(lower) if upper else lower


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    matrix = _by_lower_half(a, UPLO)
    made = node("<eigh>", matrix.node)
    return EighResult(*_results(made, matrix.dtype, matrix.shape[:1], matrix.shape))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Term:
    matrix = _by_lower_half(a, UPLO)
    return Term(node("<eigvalsh>", matrix.node), matrix.shape[:1], matrix.dtype)


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Term:
    matrix = _matrix(_real(x))
    return Term(node("<svdvals>", matrix.node), (_shorter(matrix),), matrix.dtype)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None) -> Term:
    values = svdvals(A)
    if tol is None:
        longer = apply(np.maximum, *axes.lengths(array_of(A)))
        share = apply(np.multiply, longer, float(np.finfo(values.dtype).eps))
        tol = apply(np.multiply, greatest(values, initial=0), share)
    return total(apply(np.greater, values, tol))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(a)
    matrix = _matrix(_real(a))
    (rows, cols), rank = matrix.shape, _shorter(matrix)
    left, right = matrix.shape if full_matrices else (rank, rank)
    made = node("<svd>", matrix.node, bool(full_matrices))
    return SVDResult(*_results(made, matrix.dtype, (rows, left), (rank,), (right, cols)))


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"np.linalg.qr with mode={mode!r}")
    matrix = _matrix(_real(a))
    rows, cols = matrix.shape
    inner = rows if mode == "complete" else _shorter(matrix)
    made = node("<qr>", matrix.node, mode == "complete")
    factors = _results(made, matrix.dtype, (rows, inner), (inner, cols))
    return factors[1] if mode == "r" else QRResult(*factors)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None) -> Term:
    matrix = _matrix(_real(a))
    made = node("<pinv>", matrix.node, term_of(1e-15 if rcond is None else rcond).node)
    return Term(made, matrix.shape[::-1], matrix.dtype)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Term, ...]:
    right = _right_side(matrix := _matrix(_real(a)), b)
    if rcond is None:
        longer = cast(apply(np.maximum, *axes.lengths(matrix)), float)
        rcond = apply(np.multiply, longer, float(np.finfo(float).eps))
    solution, residuals, rank, values = _results(
        node("<lstsq>", matrix.node, right.column(), term_of(rcond).node),
        np.result_type(matrix.dtype, right.dtype),
        *[(matrix.shape[1], *right.shape[1:]), (None,), (), (_shorter(matrix),)],
    )
    return solution, residuals, scalar(rank.node, np.dtype(np.int32)), values
