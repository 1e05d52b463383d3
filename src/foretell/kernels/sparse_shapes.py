"""The nodes that a sparse CPlan may have, and the shape of each.

Node 0 is the driver: an n x m CSR operand. ENTRIES nodes are n x m, and are computed only where the
driver has an entry. ROWS nodes are n x width and COLUMNS nodes m x width, unless the operator that
reads or makes them has them transposed. A SHARED operand is 1 x 1. An operator node is one of:

- Elementwise: ENTRIES, from ENTRIES, numbers, and ROWS or COLUMNS operands of width 1.
- Elementwise: ROWS, from ROWS of one width and numbers.
- Reduce: TOTAL, of all ENTRIES or ROWS; or the row or column sums of ENTRIES.
- A product in `PRODUCTS`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.errors import InternalError
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Layout
from foretell.kernels.shapes import role_of
from foretell.ops.fusion_roles import Axis, Elementwise, Reduce

DRIVER = 0
ENTRIES, ROWS, COLUMNS = Layout.ENTRIES, Layout.ROWS, Layout.COLUMNS
NUMBERS = (Layout.SCALAR, Layout.SHARED)


class Signature(NamedTuple):
    layout: Layout
    transposed_inputs: tuple[bool, ...]
    transposed: bool = False


PRODUCTS: dict[tuple[str, Layout, Layout], Signature] = {
    ("%*%t", ROWS, COLUMNS): Signature(ENTRIES, (False, False)),
    ("%*%", ROWS, COLUMNS): Signature(ENTRIES, (False, True)),
    ("t%*%", ROWS, COLUMNS): Signature(ENTRIES, (True, True)),
    ("%*%", ENTRIES, COLUMNS): Signature(ROWS, (False, False)),
    ("%*%t", ENTRIES, COLUMNS): Signature(ROWS, (False, True)),
    ("%*%t", COLUMNS, ENTRIES): Signature(ROWS, (True, False), transposed=True),
    ("t%*%", ENTRIES, ROWS): Signature(COLUMNS, (False, False)),
    ("t%*%", ROWS, ENTRIES): Signature(COLUMNS, (False, False), transposed=True),
    ("%*%", ROWS, ENTRIES): Signature(COLUMNS, (True, False), transposed=True),
}
_LINE_SUMS = {
    Axis.ROWS: Signature(ROWS, (False,)),
    Axis.COLUMNS: Signature(COLUMNS, (False,), transposed=True),
}


def signature(op: str, layout: Layout, inputs: Sequence[Layout]) -> Signature | None:
    """The signature of `op` giving `layout` from `inputs`, or None if no kernel supports that."""
    role = role_of(CNode(op, layout))
    found = None
    if isinstance(role, Elementwise):
        allowed = {ENTRIES: (ENTRIES, ROWS, COLUMNS), ROWS: (ROWS,)}.get(layout)
        if allowed and all(x in allowed or x in NUMBERS for x in inputs):
            found = Signature(layout, tuple(x is COLUMNS for x in inputs))
    elif isinstance(role, Reduce):
        if role.axis is Axis.ALL and [*inputs] in ([ENTRIES], [ROWS]):
            found = Signature(Layout.TOTAL, (False,))
        elif [*inputs] == [ENTRIES] and role.combine == "+" and not role.averages:
            found = _LINE_SUMS[role.axis]
    elif len(inputs) == 2:
        found = PRODUCTS.get((op, inputs[0], inputs[1]))
    return found if found and found.layout is layout else None


def is_elementwise(node: CNode) -> bool:
    return isinstance(role_of(node), Elementwise)


def is_product(node: CNode) -> bool:
    return bool(node.inputs) and not isinstance(role_of(node), Elementwise | Reduce)


def transposed_nodes(cplan: CPlan) -> frozenset[int]:
    """Checks the plan, which generated code trusts, and returns its transposed nodes."""
    nodes = cplan.nodes
    if nodes[DRIVER] != CNode(INPUT, ENTRIES):
        raise InternalError("a sparse CPlan does not start with its driver")
    transposed: dict[int, bool] = {}
    for at, node in enumerate(nodes):
        if not all(0 <= source < at for source in node.inputs):
            raise InternalError(f"node {at} of a CPlan reads a node that is not before it")
        sound = node.width > 0 if node.layout in (ROWS, COLUMNS) else node.width == 1
        if node.op == INPUT:
            sound = sound and node.layout is not Layout.TOTAL
        elif node.op == CONSTANT:
            sound = sound and node.layout is Layout.SCALAR
        else:
            inputs = [nodes[source] for source in node.inputs]
            found = signature(node.op, node.layout, [x.layout for x in inputs])
            sound = sound and found is not None and _inputs_fit(node, inputs)
            if found is not None:
                transposed[at] = found.transposed
                for source, wanted in zip(node.inputs, found.transposed_inputs, strict=True):
                    sound = sound and transposed.setdefault(source, wanted) == wanted
        if not sound or (at in cplan.outputs and not node.inputs):
            raise InternalError(f"node {at} of a CPlan has the wrong layout or width: {node}")
    return frozenset(at for at, flag in transposed.items() if flag)


def _inputs_fit(node: CNode, inputs: Sequence[CNode]) -> bool:
    lined = [x for x in inputs if x.layout in (ROWS, COLUMNS)]
    # Columns are complete only after the pass, and zeros are checked against vectors before it.
    if any(x.inputs and (x.layout is COLUMNS or node.layout is ENTRIES) for x in lined):
        return False
    widths = {x.width for x in lined}
    if is_elementwise(node) or node.layout in (ROWS, COLUMNS):
        return (widths or {1}) == {node.width}
    return len(widths) <= 1
