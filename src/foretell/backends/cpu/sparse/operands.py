"""Checks a sparse kernel's operands, and puts them in the form that its code reads."""

from __future__ import annotations

from collections.abc import Sequence

from foretell import catalog
from foretell.errors import InternalError
from foretell.kernels.cplan import INPUT, CPlan, Layout, Template
from foretell.kernels.sparse_shapes import COLUMNS, DRIVER, ENTRIES, NUMBERS, ROWS
from foretell.ops.sparse.elements import sampled
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Value, is_matrix, is_sparse
from foretell.support.lazy import np


class Operands:
    def __init__(self, cplan: CPlan, transposed: frozenset[int]) -> None:
        self._nodes = {at: node for at, node in enumerate(cplan.nodes) if node.op == INPUT}
        self._transposed = transposed
        self._is_outer = cplan.template is Template.OUTER

    def checked(self, operands: Sequence[Value]) -> dict[int, Value] | None:
        """The operands by node, with floats for numbers and arrays for ROWS and COLUMNS. None if
        their formats are better left to the reference kernels."""
        if len(operands) != len(self._nodes) or not is_matrix(operands[DRIVER]):
            raise InternalError(f"a kernel needs a matrix and {len(self._nodes) - 1} more operands")
        values = dict(zip(self._nodes, operands, strict=True))
        rows, columns = operands[DRIVER].shape
        for at, value in values.items():
            wanted = self._shape(at, rows, columns)
            if not (
                type(value) in (float, int, bool)
                if wanted is None
                else getattr(value, "shape", None) == wanted
            ):
                found = getattr(value, "shape", type(value).__name__)
                raise InternalError(
                    f"a kernel needs {wanted or 'a number'} for node {at}, but got {found}"
                )
        if not (is_sparse(operands[DRIVER]) and rows and columns):
            return None

        factors = [at for at, node in self._nodes.items() if node.layout in (ROWS, COLUMNS)]
        any_sparse = any(is_sparse(values[at]) for at in factors)
        if any_sparse and not self._is_outer:
            return None
        for at, node in self._nodes.items():
            if node.layout is Layout.SCALAR:
                values[at] = float(values[at])
            elif node.layout is not ENTRIES:
                values[at] = dense(values[at])
        # A factor's unstored zeros must not meet NaN or Inf.
        if any_sparse and not all(np.isfinite(values[at]).all() for at in factors):
            return None
        return values

    def _shape(self, at: int, rows: int, columns: int) -> tuple[int, int] | None:
        node = self._nodes[at]
        shape = {
            ENTRIES: (rows, columns),
            ROWS: (rows, node.width),
            COLUMNS: (columns, node.width),
            Layout.SHARED: (1, 1),
        }.get(node.layout)
        return shape[::-1] if shape and at in self._transposed else shape

    def as_read(self, values: dict[int, Value]) -> list[Dense | float]:
        """A float or a contiguous array for each result of `checked`."""
        read: list[Dense | float] = []
        for at, value in values.items():
            layout = self._nodes[at].layout
            if layout in NUMBERS:
                read.append(value if layout is Layout.SCALAR else value.item())
            elif layout is ENTRIES:
                read.append(np.ascontiguousarray(sampled(value, values[DRIVER]), np.float64))
            else:
                read.append(transpose(value) if at in self._transposed else value)
        return read


def transpose(matrix: Dense) -> Dense:
    result: Dense = catalog.operator("t").kernel(matrix)
    return result
