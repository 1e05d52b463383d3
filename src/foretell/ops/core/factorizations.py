"""Linear systems and factorizations of stacks of matrices, real or complex.

They fail only where NumPy does. Like NumPy, they give single precision for single precision, but
compute it in double, as it would otherwise lose as many digits as the condition number has.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from foretell.errors import ShapeError
from foretell.ir.info import ELEMENT_BYTES, Dims, Info, array_info, results_info
from foretell.ir.sizes import Size
from foretell.ops import lapack_work
from foretell.ops.core.family import (
    COMPLEX_OF,
    REAL_OF,
    X,
    Y,
    array_operator,
    broadcast,
    dims_of,
    dims_text,
)
from foretell.ops.lapack_work import RoutineCost
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, NUMBER, Parameter
from foretell.ops.roles import Role
from foretell.ops.structured import systems
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

_FULL, _CUTOFF = Parameter("full", FLAG), Parameter("cutoff", NUMBER)
_LARGEST_SMALL_SIDE = 48
"""Up to this size, LAPACK uses one thread and does not reach its full rate."""
_STEPS_FOR_A_SMALL_ELEMENT = 40


class _Needs(NamedTuple):
    routine: RoutineCost
    flops: float
    """For stacks of small matrices: the coefficient of the longer side times the shorter
    squared."""
    copies: float = 1
    """Temporary copies of one matrix, besides one of each result and right-hand side."""
    squares: float = 0
    """LAPACK's workspace, in squares of the shorter side."""
    stacks: float = 0
    """Copies of the whole stack."""

    def cost(self, result: Info, x: Info, *others: Info) -> Work:
        rows, cols = (size.high or 0 for size in dims_of(x)[-2:])
        first, right = (result.items or [result])[0], [y for y in others if y.is_array]
        count = max(1, _matrix_count(first if right else x))
        wide = 2 * ELEMENT_BYTES if x.dtype in REAL_OF else ELEMENT_BYTES
        widening, side = wide / x.element_bytes, min(rows, cols)
        right_elements = sum(y.elements / max(1, _matrix_count(y)) for y in right)
        outer = x.bytes + result.bytes + sum(y.bytes for y in right)

        each = (self.copies * rows * cols + self.squares * side**2 + right_elements) * wide
        each += widening * result.bytes / count
        whole = self.stacks * x.elements * wide + outer * widening * (widening > 1)
        is_small = count > 1 and side <= _LARGEST_SMALL_SIDE
        flops = self.flops * rows * cols * side if is_small else self.routine.flops(rows, cols)
        flops += 2 * right_elements * side
        if self.squares and result.items:  # a full basis is larger than the matrix
            made = result.bytes / count / x.element_bytes
            flops += 3 * side * max(0, made - rows * cols - side**2)
        flops *= count * (4 if x.dtype in REAL_OF else 1)
        traffic, scratch = outer + 2 * whole + each, each + whole
        if not is_small:
            panels = self.routine.panels(rows, cols, count * wide / ELEMENT_BYTES)
            return Work(flops, traffic, scratch, Pace.LAPACK, rare_scratch=each, serial=panels)
        starts = count * rows * cols * _STEPS_FOR_A_SMALL_ELEMENT * self.flops
        return Work(flops / 2 + starts, traffic, scratch, rare_scratch=each)


def _matrix_count(x: Info) -> int:
    rows, cols = (size.high or 1 for size in dims_of(x)[-2:])
    return x.elements // (rows * cols)


def _lapack(
    name: str,
    rule: Callable[..., Info],
    kernel: Callable[..., Any],
    needs: _Needs,
    *others: Parameter,
    results: int = 1,
) -> Operator:
    return array_operator(
        f"np.linalg.{name}",
        Role.BY_MATRIX,
        (X, *others),
        rule,
        kernel,
        needs.cost,
        results=results,
        calls_blas=True,
    )


def _fail(message: str) -> NoReturn:
    from foretell.ops.linalg_error import LinearAlgebraError

    raise LinearAlgebraError(message)


def _finite(x: Any) -> Any:
    """Rejects NaN and infinity, on which LAPACK's SVD may never return."""
    parts = (x.real, x.imag) if x.dtype.kind == "c" else (x,)
    if x.size and not np.isfinite([(y.min(), y.max()) for y in parts]).all():
        _fail("SVD did not converge: the matrix holds NaN or infinity")
    return x


def _sides(x: Info) -> tuple[Dims, Size, Size, Size]:
    """The stack's dimensions, the rows, the columns, and the smaller of those two."""
    if len(dims := dims_of(x)) < 2:
        _fail(f"this needs at least two dimensions, not shape {dims_text(dims)}")
    rows, cols = dims[-2:]
    return dims[:-2], rows, cols, Size(min(rows.low, cols.low), rows.meet(cols).high)


def _square_dims(x: Info) -> Dims:
    stack, rows, cols, _ = _sides(x)
    if rows.differs(cols):
        _fail(f"this needs a square matrix, not shape {dims_text(dims_of(x))}")
    return (*stack, rows.meet(cols), rows.meet(cols))


def _made(x: Info, dims: Dims, dtypes: dict[str, str] | None = None) -> Info:
    """The info of a result. A stack of matrices inherits the operand's memory order."""
    packed = x.packed or len(dims_of(x)) == 2
    return array_info(dims, (dtypes or {}).get(x.dtype, x.dtype), packed=packed)


def _same_rule(x: Info) -> Info:
    return _made(x, _square_dims(x))


def _require_same_rows(x: Info, y: Info) -> None:
    if dims_of(x)[-2].differs(_sides(y)[1]):
        shapes = f"{dims_text(dims_of(x))} and {dims_text(dims_of(y))}"
        raise ShapeError(f"cannot solve with {shapes}: they need the same number of rows")


def _solve_rule(x: Info, y: Info) -> Info:
    *stack, side, _ = _square_dims(x)
    _require_same_rows(x, y)
    others, rows, cols, _ = _sides(y)
    dims = (*broadcast(tuple(stack), others), side.meet(rows), cols)
    return array_info(dims, x.dtype, packed=len(dims) == 2 or (x.packed and y.packed))


SOLVE = _lapack("solve", _solve_rule, systems.solve, _Needs(lapack_work.LU, 1.1), Y)
"""Both operands have the same dtype, and at least two dimensions."""
INVERSE = _lapack("inv", _same_rule, systems.invert, _Needs(lapack_work.INVERSE, 8 / 3))
DET = _lapack(
    "det",
    lambda x: _made(x, _square_dims(x)[:-2]),
    lambda x: np.linalg.det(x),
    _Needs(lapack_work.LU, 1.1),
)
SLOGDET = _lapack(
    "slogdet",
    lambda x: results_info(*[_made(x, _square_dims(x)[:-2], y) for y in (None, REAL_OF)]),
    lambda x: np.linalg.slogdet(x),
    _Needs(lapack_work.LU, 1.1),
    results=2,
)
CHOLESKY = _lapack(
    "cholesky", _same_rule, lambda x: np.linalg.cholesky(x), _Needs(lapack_work.CHOLESKY, 0.65, 0)
)


def _hermitian_values_rule(x: Info) -> Info:
    return _made(x, _square_dims(x)[:-1], REAL_OF)


def _eigh(name: str, half: Any) -> Operator:
    return _lapack(
        name,
        lambda x: results_info(_hermitian_values_rule(x), _same_rule(x)),
        lambda x: np.linalg.eigh(x, half),
        _Needs(lapack_work.SYMMETRIC_VECTORS, 6.5, 0, 2),
        results=2,
    )


EIGVALSH = _lapack(
    "eigvalsh",
    _hermitian_values_rule,
    lambda x: np.linalg.eigvalsh(x),
    _Needs(lapack_work.SYMMETRIC_VALUES, 3),
)
EIGH, EIGH_UPPER = _eigh("eigh", "L"), _eigh("eigh_upper", "U")
"""The signs of the eigenvectors depend on which triangle is read."""


def _as_complex(x: Any) -> Any:
    return x.astype(COMPLEX_OF.get(x.dtype.name, x.dtype), copy=False)


EIGVALS = _lapack(
    "eigvals",
    lambda x: _made(x, _square_dims(x)[:-1], COMPLEX_OF),
    lambda x: _as_complex(np.linalg.eigvals(x)),
    _Needs(lapack_work.GENERAL_VALUES, 25, stacks=1 / 8),
)
EIG = _lapack(
    "eig",
    lambda x: results_info(*[_made(x, _square_dims(x)[:end], COMPLEX_OF) for end in (-1, None)]),
    lambda x: tuple(map(_as_complex, np.linalg.eig(x))),
    _Needs(lapack_work.GENERAL_VECTORS, 45, 2, stacks=2),
    results=2,
)
"""Both results are always complex, so that the dtype does not depend on the values."""


def _basis(side: Size, shorter: Size, full: Info) -> Size:
    if full.value is None:
        return side.join(shorter)
    return side if full.value else shorter


def _singular_values_rule(x: Info) -> Info:
    stack, _, _, shorter = _sides(x)
    return _made(x, (*stack, shorter), REAL_OF)


def _svd_rule(x: Info, full: Info) -> Info:
    stack, rows, cols, shorter = _sides(x)
    return results_info(
        _made(x, (*stack, rows, _basis(rows, shorter, full))),
        _singular_values_rule(x),
        _made(x, (*stack, _basis(cols, shorter, full), cols)),
    )


def _qr_rule(x: Info, full: Info) -> Info:
    stack, rows, cols, shorter = _sides(x)
    inner = _basis(rows, shorter, full)
    # NumPy's triangle keeps the order of the operand's last two axes.
    triangle = array_info((*stack, inner, cols), x.dtype, packed=x.packed)
    return results_info(_made(x, (*stack, rows, inner)), triangle)


def _pinv_rule(x: Info, _: Info) -> Info:
    stack, rows, cols, _shorter = _sides(x)
    return array_info((*stack, cols, rows), x.dtype, packed=x.packed)


def _least_squares_rule(x: Info, y: Info, _: Info) -> Info:
    if len(dims_of(x)) != 2 or len(dims_of(y)) != 2:
        _fail(f"lstsq takes matrices, not {dims_text(dims_of(x))} and {dims_text(dims_of(y))}")
    _require_same_rows(x, y)
    sides = dims_of(y)[1]
    return results_info(
        _made(x, (dims_of(x)[1], sides)),
        _made(x, (sides.or_fewer(),), REAL_OF),
        array_info((), "int32"),
        _singular_values_rule(x),
    )


SVDVALS = _lapack(
    "svdvals",
    _singular_values_rule,
    lambda x: np.linalg.svdvals(_finite(x)),
    _Needs(lapack_work.SINGULAR_VALUES, 5),
)
SVD = _lapack(
    "svd",
    _svd_rule,
    lambda x, full: np.linalg.svd(_finite(x), full),
    _Needs(lapack_work.SINGULAR_VECTORS, 10, 1, 4),
    _FULL,
    results=3,
)
QR = _lapack(
    "qr",
    _qr_rule,
    lambda x, full: np.linalg.qr(x, "complete" if full else "reduced"),
    _Needs(lapack_work.QR, 6, 1, 1 / 8, 1),
    _FULL,
    results=2,
)
PINV = _lapack(
    "pinv",
    _pinv_rule,
    lambda x, cutoff: np.linalg.pinv(_finite(x), cutoff),
    _Needs(lapack_work.SINGULAR_VECTORS, 12, 0, 4, 4),
    _CUTOFF,
)
LSTSQ = _lapack(
    "lstsq",
    _least_squares_rule,
    lambda x, y, cutoff: np.linalg.lstsq(_finite(x), y, cutoff),
    _Needs(lapack_work.SINGULAR_VALUES, 6, 1, 1),
    Y,
    _CUTOFF,
    results=4,
)
