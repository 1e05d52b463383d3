"""How a CPlan runs on blocks of rows."""

from __future__ import annotations

from foretell.kernels.cplan import INPUT, CNode, CPlan, FusedKernel, Layout
from foretell.kernels.shapes import role_of
from foretell.kernels.sparse_shapes import transposed_nodes
from foretell.ops.fusion_roles import Reduce
from foretell.ops.partition import STACK, Partition
from foretell.ops.values import Value

_SUM_OF_PRODUCTS = ("+", 0.0)
_BY_ROWS = (Layout.ROWS, Layout.ENTRIES)


def reduction_of(node: CNode) -> tuple[str, float]:
    """The elementwise operator that joins the terms of a Reduce or Product, and its identity."""
    role = role_of(node)
    return (role.combine, role.identity) if isinstance(role, Reduce) else _SUM_OF_PRODUCTS


def averages(node: CNode) -> bool:
    role = role_of(node)
    return isinstance(role, Reduce) and role.averages


def across_rows(cplan: CPlan) -> tuple[int, ...]:
    """Among the operands and then the outputs, those with a column for each row of the plan."""
    if not cplan.sparse:
        return ()
    turned = {at for at in transposed_nodes(cplan) if cplan.nodes[at].layout is Layout.ROWS}
    inputs = [at for at, node in enumerate(cplan.nodes) if node.op == INPUT]
    return tuple(place for place, at in enumerate((*inputs, *cplan.outputs)) if at in turned)


def cplan_partition(cplan: CPlan, kernel: FusedKernel) -> Partition:
    """`kernel` computes the CPlan. A block gives its share of a mean, so means combine by `+`."""
    outputs = [cplan.nodes[at] for at in cplan.outputs]
    is_mean = [node.layout is Layout.TOTAL and averages(node) for node in outputs]

    def with_shares(rows: range, total_rows: int, *operands: Value) -> tuple[Value, ...]:
        results = zip(kernel(*operands), is_mean, strict=True)
        return tuple(x * (len(rows) / total_rows) if mean else x for x, mean in results)

    return Partition(
        split=tuple(operand.layout in _BY_ROWS for operand in cplan.operands),
        combine=tuple(STACK if x.layout in _BY_ROWS else reduction_of(x)[0] for x in outputs),
        block_kernel=with_shares if any(is_mean) else None,
    )
