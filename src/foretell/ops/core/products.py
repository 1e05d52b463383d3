"""Products of stacks of matrices."""

from __future__ import annotations

from foretell.errors import ShapeError
from foretell.ir.info import Info, array_info
from foretell.ops.core.family import X, Y, array_operator, broadcast, dims_of, dims_text, width_of
from foretell.ops.roles import Role
from foretell.ops.structured.products import product
from foretell.ops.work import Pace, Work

BLAS_DTYPES = ("float32", "float64", "complex64", "complex128")
_FLOPS_TO_CALL_BLAS = 4000
_FLOPS_TO_PACK, _FLOPS_TO_READ_AGAIN = 24, 6
"""Cost per element of the factors: in matrix products, and in stacks of matrix-vector products."""
_DEPTH_OF_A_PANEL = 384
_MOST_ROWS_IN_PANELS = 60_000
"""BLAS copies columns of the left factor into panels, which its threads keep."""


def _rule(x: Info, y: Info) -> Info:
    (*left, rows, inner), (*right, other, cols) = dims_of(x), dims_of(y)
    if inner.differs(other):
        shapes = f"{dims_text(dims_of(x))} by {dims_text(dims_of(y))}"
        raise ShapeError(f"cannot multiply {shapes}: the inner lengths must be equal")
    stack = broadcast(tuple(left), tuple(right))
    packed = len(stack) < 2 or (x.packed and y.packed)
    return array_info((*stack, rows, cols), x.dtype, packed=packed)


def _cost(result: Info, x: Info, y: Info) -> Work:
    *_, rows, cols = (size.high or 0 for size in dims_of(result))
    flops = 2.0 * result.elements * (dims_of(x)[-1].high or 0)
    traffic = result.bytes + x.bytes + y.bytes
    if result.dtype not in BLAS_DTYPES:
        return Work(2 * flops, traffic)
    calls = result.elements / max(1, rows * cols)
    if min(rows, cols) > 1 or calls > 1:
        each = _FLOPS_TO_PACK if min(rows, cols) > 1 else _FLOPS_TO_READ_AGAIN
        flops += each * calls * (rows + cols) * (dims_of(x)[-1].high or 0)
    flops *= width_of(result) * (2 if result.dtype.startswith("complex") else 1)
    # NumPy copies a matrix whose strides BLAS cannot take.
    copies = sum(z.bytes for z in (x, y) if not z.packed)
    work = Work(flops + calls * _FLOPS_TO_CALL_BLAS, traffic, pace=Pace.BLAS)
    line = min(dims_of(x)[-1].high or 0, _DEPTH_OF_A_PANEL) * x.element_bytes * (cols > 1)
    panels = min(rows, _MOST_ROWS_IN_PANELS) * line
    return work._replace(kept=panels, rare_scratch=copies + rows * line - panels)


MATMUL = array_operator(
    "np.matmul",
    Role.MATMUL,
    (X, Y),
    _rule,
    product,
    _cost,
    function="add",
    fills_dense=True,
)
"""Both operands have the same dtype, and at least two dimensions."""
