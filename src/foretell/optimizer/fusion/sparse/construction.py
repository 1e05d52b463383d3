"""Builds the CPlan of one group."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.ir.hops import LITERAL, Hop
from foretell.ir.spans import Origin
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Fusion, Layout, Template
from foretell.kernels.sparse_shapes import COLUMNS, ENTRIES, ROWS, is_product, signature
from foretell.optimizer.fusion.dense.construction import FusedGroup
from foretell.optimizer.fusion.sparse.grouping import Group, Grouping


def construct(group: Group, grouping: Grouping) -> FusedGroup:
    nodes: list[CNode] = []
    origins: list[Origin] = []
    operands: list[Hop] = []
    given: dict[tuple[Hop, Layout, bool], int] = {}
    computed: dict[Hop, int] = {}

    def add(hop: Hop, node: CNode, transposed: bool) -> int:
        if node.layout in (ROWS, COLUMNS):
            node = node._replace(width=hop.info.max_rows if transposed else hop.info.max_cols)
        nodes.append(node)
        origins.append(hop.origin)
        return len(nodes) - 1

    def operand(hop: Hop, layout: Layout, transposed: bool) -> int:
        if (hop, layout, transposed) not in given:
            # A folded value may differ in the next plan, which should still find this kernel.
            if hop.op == LITERAL and not hop.origin.folded:
                node = CNode(CONSTANT, layout, value=float(hop.payload))
            else:
                node = CNode(INPUT, layout)
                operands.append(hop)
            given[hop, layout, transposed] = add(hop, node, transposed)
        return given[hop, layout, transposed]

    operand(group.driver, ENTRIES, False)
    members = sorted(group.members, key=grouping.position.__getitem__)
    for hop in members:
        form = grouping.forms[hop]
        found = signature(hop.op, form.layout, form.uses)
        assert found is not None
        inputs = tuple(
            computed[x]
            if grouping.computes(group, hop, at)
            else operand(x, form.uses[at], found.transposed_inputs[at])
            for at, x in enumerate(hop.inputs)
        )
        computed[hop] = add(hop, CNode(hop.op, form.layout, inputs=inputs), form.transposed)

    outputs = tuple(computed[hop] for hop in group.outputs)
    cplan = CPlan(_template(nodes, outputs), tuple(nodes), outputs, sparse=True)
    return FusedGroup(Fusion(cplan, tuple(origins)), members, tuple(operands), tuple(group.outputs))


def _template(nodes: Sequence[CNode], outputs: Sequence[int]) -> Template:
    if any(node.layout is ENTRIES and is_product(node) for node in nodes):
        return Template.OUTER
    if any(node.inputs and node.layout in (ROWS, COLUMNS) for node in nodes):
        return Template.ROW
    totals = all(nodes[at].layout is Layout.TOTAL for at in outputs)
    return Template.MULTI_AGGREGATE if totals and len(outputs) > 1 else Template.CELL
