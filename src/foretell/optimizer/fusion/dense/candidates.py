"""Which hops can run inside a pass over rows."""

from __future__ import annotations

from typing import NamedTuple

from foretell import catalog
from foretell.ir.hops import Hop
from foretell.ir.info import Info
from foretell.kernels.cplan import Layout
from foretell.ops.fusion_roles import Axis, Elementwise, Product, Reduce
from foretell.optimizer.fusion.dense.expansions import ROW_INDICES
from foretell.optimizer.roles import fusion_role_of

_WIDEST_SKINNY_SIDE = 64
"""If both sides of the small matrix are longer, the product's work hides its memory traffic."""
_MOST_ELEMENTS_IN_A_FACTOR = 2**18
_MOST_ELEMENTS_IN_A_TOTAL = 2**15
"""Each block of rows reads the small matrix again, so it must stay in the cache."""


class Candidate(NamedTuple):
    rows: int
    """The rows of the pass."""
    layout: Layout
    operand_layouts: tuple[Layout, ...]


def candidate(hop: Hop) -> Candidate | None:
    """Fusion needs dense, non-empty matrices of known shape."""
    role = fusion_role_of(hop)
    operands = [operand.info for operand in hop.inputs]
    if hop.op in ROW_INDICES:
        role = catalog.operator(ROW_INDICES[hop.op][0]).fusion
    if role is None or not any(x.is_matrix for x in operands):
        return None
    if isinstance(role, Elementwise) and any(
        x.shape == hop.info.shape and not x.sparse for x in operands
    ):
        # Beside a dense matrix of the result's size, as labels are, CSR may as well be expanded.
        operands = [x._replace(sparse=False) for x in operands]
    if not all(map(_is_plain, [hop.info, *operands])):
        return None
    if isinstance(role, Elementwise):
        rows = hop.info.max_rows
        return Candidate(rows, Layout.ROWS, tuple(_broadcast_layout(x, rows) for x in operands))
    rows = operands[0].max_rows
    if isinstance(role, Reduce):
        return Candidate(
            rows, Layout.ROWS if role.axis is Axis.ROWS else Layout.TOTAL, (Layout.ROWS,)
        )
    if is_matrix_product(hop):
        small = hop.info if role.left_transposed else operands[1]
        if not is_skinny(small.max_rows, small.max_cols, is_total=role.left_transposed):
            return None
    if role.left_transposed:
        return Candidate(rows, Layout.TOTAL, (Layout.ROWS, Layout.ROWS))
    return Candidate(rows, Layout.ROWS, (Layout.ROWS, Layout.SHARED))


def is_skinny(rows: int, cols: int, *, is_total: bool) -> bool:
    """Whether a product's small matrix (its right side, or its result if a total) can be fused."""
    most = _MOST_ELEMENTS_IN_A_TOTAL if is_total else _MOST_ELEMENTS_IN_A_FACTOR
    return rows * cols <= most and min(rows, cols) <= _WIDEST_SKINNY_SIDE


def is_matrix_product(hop: Hop) -> bool:
    """Whether a hop is a product of two matrices, and not just a reduction with a vector."""
    role = catalog.operator(hop.op).fusion
    if not isinstance(role, Product):
        return False
    return hop.info.max_cols > 1 and (hop.info.max_rows > 1 or not role.left_transposed)


def keeps_one_shape(hop: Hop) -> bool:
    """Whether an operator fits the cell template."""
    role = catalog.operator(hop.op).fusion
    shapes = {value.info.shape for value in (hop, *hop.inputs) if value.info.is_matrix}
    return len(shapes) == 1 and (
        isinstance(role, Elementwise) or (isinstance(role, Reduce) and role.axis is Axis.ALL)
    )


def _is_plain(info: Info) -> bool:
    return info.is_scalar or (
        info.is_matrix and bool(info.shape and info.elements) and not info.sparse
    )


def _broadcast_layout(operand: Info, rows: int) -> Layout:
    if operand.is_scalar:
        return Layout.SCALAR
    return Layout.ROWS if operand.max_rows == rows else Layout.SHARED
