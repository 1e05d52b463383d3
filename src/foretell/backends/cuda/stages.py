"""A CPlan as a run of kernels and library calls, for those that no one kernel can hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from foretell import catalog
from foretell.backends.cuda.codegen import cuda_source
from foretell.backends.cuda.tiling import is_matrix_product, reads_across, tiling_for
from foretell.ir.info import Info
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Layout, Template
from foretell.kernels.shapes import role_of
from foretell.ops.fusion_roles import Axis, Cell, Product, Reduce

_FEWEST_ROWS_FOR_OUR_PRODUCT = 2**15
"""cuBLAS is slow at tall and skinny products, but needs no compiling."""
_MOST_PLANS_CACHED = 1024


class Stage(NamedTuple):
    kernel: CPlan | None
    """None for one operator by itself."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    """These two are nodes of the whole plan."""


@lru_cache(_MOST_PLANS_CACHED)
def stages_of(cplan: CPlan) -> list[Stage]:
    nodes = cplan.nodes
    operators = [at for at, node in enumerate(nodes) if node.inputs]
    if not cplan.sparse:
        if tiling_for(cplan):
            operands = tuple(at for at, node in enumerate(nodes) if node.op == INPUT)
            return [Stage(cplan, operands, cplan.outputs)]
        for is_apart in (is_matrix_product, reads_across):
            stages = _around(cplan, {at for at in operators if is_apart(cplan, nodes[at])})
            if all(x.kernel is None or tiling_for(x.kernel) for x in stages):
                return stages
    return _around(cplan, set(operators))


def stage_sources(cplan: CPlan) -> Iterator[str]:
    for kernel, _, outputs in stages_of(cplan):
        if kernel and (tiling := tiling_for(kernel)):
            yield cuda_source(kernel, tiling)
        else:
            yield f"// node {outputs[0]} runs by itself\n"


def has_stages(cplan: CPlan) -> bool:
    """A sparse plan has, if its entries go only into products with a dense side, for cuSPARSE."""
    entries = {at for at, node in enumerate(cplan.nodes) if node.layout is Layout.ENTRIES}
    return all(
        at not in entries
        and not entries.issuperset(node.inputs)
        and (isinstance(role_of(node), Product) or entries.isdisjoint(node.inputs))
        for at, node in enumerate(cplan.nodes)
        if node.inputs
    )


def _around(cplan: CPlan, apart: set[int]) -> list[Stage]:
    """Each operator that is not `apart` joins the first kernel that can have its inputs."""
    levels: dict[int, int] = {}
    for at, node in enumerate(cplan.nodes):
        if node.inputs:
            levels[at] = max(levels.get(x, 0) + (x in apart) for x in node.inputs)
    stages = []
    for level in sorted(set(levels.values())):
        members = [at for at, x in levels.items() if x == level]
        if fused := [at for at in members if at not in apart]:
            stages.append(_kernel_of(cplan, fused))
        stages += [Stage(None, cplan.nodes[at].inputs, (at,)) for at in members if at in apart]
    return stages


def _kernel_of(cplan: CPlan, members: Sequence[int]) -> Stage:
    nodes, inputs, places = list[CNode](), list[int](), dict[int, int]()
    for at in members:
        node = cplan.nodes[at]
        for source in dict.fromkeys(x for x in node.inputs if x not in places):
            outer, places[source] = cplan.nodes[source], len(nodes)
            nodes.append(CNode(INPUT, outer.layout, outer.width) if outer.inputs else outer)
            inputs += [source] * (outer.op != CONSTANT)
        places[at] = len(nodes)
        nodes.append(CNode(node.op, node.layout, node.width, tuple(places[x] for x in node.inputs)))
    others = (node for at, node in enumerate(cplan.nodes) if at not in members)
    needed = {source for node in others for source in node.inputs}.union(cplan.outputs)
    outputs = tuple(at for at in members if at in needed or cplan.nodes[at].layout is Layout.TOTAL)
    kernel = CPlan(cplan.template, tuple(nodes), tuple(places[at] for at in outputs))
    return Stage(kernel, tuple(inputs), outputs)


def plan_of_one(opcode: str, operands: Sequence[Info]) -> CPlan | None:
    """The kernel of an operator with a fusion role. None where a library does it better."""
    role = catalog.operator(opcode).fusion
    matrices = [x for x in operands if x.is_matrix]
    if role is None or any(x.sparse for x in matrices):
        return None
    rows, cols = max(x.max_rows for x in matrices), max(x.max_cols for x in matrices)
    first, template = matrices[0], Template.ROW
    inputs = [CNode(INPUT, Layout.ROWS, x.max_cols) for x in operands]
    if isinstance(role, Cell):
        template = Template.CELL if len({x.shape for x in matrices}) == 1 else Template.ROW
        inputs = [
            CNode(INPUT, _layout(x, rows), x.max_cols if x.is_matrix else 1) for x in operands
        ]
        layout, width = Layout.ROWS, cols
    elif isinstance(role, Reduce):
        template = Template.CELL if role.axis is Axis.ALL else Template.ROW
        layout = Layout.ROWS if role.axis is Axis.ROWS else Layout.TOTAL
        width = cols if role.axis is Axis.COLUMNS else 1
    elif first.max_rows < _FEWEST_ROWS_FOR_OUR_PRODUCT:
        return None
    elif role.left_transposed:
        layout, width = Layout.TOTAL, first.max_cols * operands[1].max_cols
    else:
        inputs[1] = CNode(INPUT, Layout.SHARED, operands[1].cells)
        layout, width = Layout.ROWS, operands[1].cells // first.max_cols
    nodes = (*inputs, CNode(opcode, layout, width, tuple(range(len(inputs)))))
    if template is Template.CELL:
        nodes = tuple(node._replace(width=1) for node in nodes)
    cplan = CPlan(template, nodes, (len(inputs),))
    return cplan if tiling_for(cplan) else None


def _layout(operand: Info, rows: int) -> Layout:
    if not operand.is_matrix:
        return Layout.SCALAR
    return Layout.ROWS if operand.max_rows == rows else Layout.SHARED
