"""The shapes that a CPlan takes and gives.

Generated code trusts a CPlan's widths, so a back end checks the plan once and its operands on
every call.
"""

from __future__ import annotations

from collections.abc import Sequence

from foretell import catalog
from foretell.errors import InternalError
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Layout, Template
from foretell.ops.fusion_roles import Axis, Elementwise, FusionRole, Product, Reduce
from foretell.ops.values import Value

_NUMBER_TYPES = (float, int, bool)


def role_of(node: CNode) -> FusionRole | None:
    return None if node.op in (INPUT, CONSTANT) else catalog.operator(node.op).fusion


def multiplies_matrices(cplan: CPlan, node: CNode) -> bool:
    """Whether a node is a product that is more than a reduction, as neither side is a column."""
    if not isinstance(role_of(node), Product):
        return False
    if node.layout is Layout.TOTAL:
        return all(cplan.nodes[source].width > 1 for source in node.inputs)
    return node.width > 1


def is_elementwise(cplan: CPlan) -> bool:
    return cplan.template in (Template.CELL, Template.MULTI_AGGREGATE)


def check_cplan(cplan: CPlan) -> None:
    for at, node in enumerate(cplan.nodes):
        if not all(0 <= source < at for source in node.inputs):
            raise InternalError(f"node {at} of a CPlan reads a node that is not before it")
        if node.op == INPUT:
            sound = node.layout is not Layout.TOTAL and node.width >= 0
        elif node.op == CONSTANT:
            sound = node.layout is Layout.SCALAR
        else:
            inputs = [cplan.nodes[source] for source in node.inputs]
            sound = (node.layout, node.width) == _result_of(role_of(node), inputs)
        if node.stride and node.op != INPUT:
            sides = node.margins.left + node.margins.right if node.margins else 0
            sound = sound and at in cplan.outputs and node.stride - sides == node.width > 1
        if node.layout is Layout.SCALAR or is_elementwise(cplan):
            sound = sound and node.width == 1
        if not sound:
            raise InternalError(f"node {at} of a CPlan has the wrong layout or width: {node}")
    if not any(operand.layout is Layout.ROWS for operand in cplan.operands):
        raise InternalError("a CPlan has no operand with rows")
    if any(cplan.nodes[at].layout not in (Layout.ROWS, Layout.TOTAL) for at in cplan.outputs):
        raise InternalError("an output of a CPlan does not depend on its rows")


def _result_of(role: FusionRole | None, inputs: Sequence[CNode]) -> tuple[Layout, int] | None:
    layouts = [source.layout for source in inputs]
    widths = {source.width for source in inputs}
    if isinstance(role, Product):
        return _product_of(role, *inputs) if len(inputs) == 2 else None
    if Layout.ROWS not in layouts or Layout.TOTAL in layouts or len(widths - {1}) > 1:
        return None
    width = min(widths - {1}, default=1)
    match role:
        case Elementwise():
            return Layout.ROWS, width
        case Reduce(axis=Axis.ROWS) if len(inputs) == 1:
            return Layout.ROWS, 1
        case Reduce(axis=axis) if len(inputs) == 1:
            return Layout.TOTAL, 1 if axis is Axis.ALL else width
    return None


def _product_of(role: Product, left: CNode, right: CNode) -> tuple[Layout, int] | None:
    if left.layout is not Layout.ROWS:
        return None
    if role.left_transposed:
        return (Layout.TOTAL, left.width * right.width) if right.layout is Layout.ROWS else None
    columns, rest = divmod(right.width, left.width) if left.width else (1, right.width)
    return (Layout.ROWS, columns) if right.layout is Layout.SHARED and not rest else None


class OperandCheck:
    def __init__(self, cplan: CPlan) -> None:
        self._count = len(cplan.operands)
        self._any_columns = is_elementwise(cplan) and all(
            _ignores_shape(role_of(node)) and not node.stride for node in cplan.nodes
        )
        self._scalars: list[int] = []
        self._shared: list[tuple[int, tuple[int, int]]] = []
        self._with_rows: list[tuple[int, int]] = []
        operands = [(at, node) for at, node in enumerate(cplan.nodes) if node.op == INPUT]
        for position, (at, node) in enumerate(operands):
            if node.layout is Layout.SCALAR:
                self._scalars.append(position)
            elif node.layout is Layout.ROWS:
                self._with_rows.append((position, node.width))
            else:
                self._shared += [(position, shape) for shape in shared_shapes(cplan, at)]

    def rows_and_columns(self, operands: Sequence[Value]) -> tuple[int, int]:
        """The operands' height, and how many of the CPlan's rows lie in each of theirs."""
        if len(operands) != self._count:
            raise InternalError(f"a kernel of {self._count} operands got {len(operands)}")
        for position in self._scalars:
            if type(operands[position]) not in _NUMBER_TYPES:
                raise _misfit(operands, position, "a number")
        for position, shape in self._shared:
            if getattr(operands[position], "shape", None) != shape:
                raise _misfit(operands, position, f"shape {shape}")
        first = self._with_rows[0][0]
        if getattr(operands[first], "ndim", 0) != 2:
            raise _misfit(operands, first, "a matrix")
        rows, columns = operands[first].shape
        columns = columns if self._any_columns else 1
        for position, width in self._with_rows:
            if getattr(operands[position], "shape", None) != (rows, columns * width):
                raise _misfit(operands, position, f"shape {rows, columns * width}")
        return rows, columns


def shared_shapes(cplan: CPlan, at: int) -> set[tuple[int, int]]:
    """The shapes in which products read a SHARED operand. If none does, it is a row."""
    shapes = set()
    for node in cplan.nodes:
        if isinstance(role := role_of(node), Product) and node.inputs[1] == at:
            depth = cplan.nodes[node.inputs[0]].width
            shapes.add((node.width, depth) if role.right_transposed else (depth, node.width))
    return shapes or {(1, cplan.nodes[at].width)}


def _misfit(operands: Sequence[Value], position: int, wanted: str) -> InternalError:
    operand = operands[position]
    found = f"shape {operand.shape}" if hasattr(operand, "shape") else type(operand).__name__
    return InternalError(f"a kernel needs {wanted} for operand {position}, but got {found}")


def _ignores_shape(role: FusionRole | None) -> bool:
    return role.axis is Axis.ALL if isinstance(role, Reduce) else not isinstance(role, Product)
