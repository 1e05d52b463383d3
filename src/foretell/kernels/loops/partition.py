"""How an array plan runs on blocks of rows, from the partition rules of its operators."""

from __future__ import annotations

from foretell import catalog
from foretell.kernels.cplan import INPUT, ArrayPlan
from foretell.kernels.loops.plans import shape_of
from foretell.kernels.loops.rows.planning import expected_row_launch
from foretell.ops.core.elementwise import UFUNCS
from foretell.ops.core.partitions import partition_by_role
from foretell.ops.partition import STACK, Partition


def array_partition(plan: ArrayPlan) -> Partition | None:
    """None unless each node is either split by the same rows as the others, or is not split."""
    if plan.rows:
        return _of_a_pass(plan)
    is_split = dict.fromkeys(plan.outputs, True)
    read = {source for node in plan.nodes for source in node.inputs}
    combine, heights, may_fail = {}, set(), False
    for at, node in reversed([*enumerate(plan.nodes)]):
        split = [False] * len(node.arguments)
        if is_split[at] and node.op == INPUT:
            heights.add(node.info.rows)
        elif is_split[at]:
            operator, operands = catalog.operator(node.op), plan.infos_for(node)
            own = partition_by_role(operator, operands, [node.info])
            if own is None or own.block_kernel or (at in read and own.combine != (STACK,)):
                return None
            split, (combine[at],) = [*own.split], own.combine
            may_fail |= own.may_fail
        for source, wanted in zip(node.arguments, split, strict=True):
            if isinstance(source, int) and is_split.setdefault(source, wanted) != wanted:
                return None
    if len(heights) != 1:
        return None
    operands_split = tuple([is_split[at] for at, x in enumerate(plan.nodes) if x.op == INPUT])
    return Partition(operands_split, tuple([combine[at] for at in plan.outputs]), None, may_fail)


def _of_a_pass(plan: ArrayPlan) -> Partition | None:
    """The partition of a pass over rows, which treats blocks as it does its own chunks."""
    launch = expected_row_launch(plan)
    split = tuple([plan.rows in shape_of(x.info) for x in plan.operands])
    joins = {x.result: UFUNCS[x.function].name for x in launch.schedule.totals}
    combine = tuple([joins.get(at, STACK) for at in range(len(plan.outputs))])
    return Partition(split, combine) if launch.takes_any_rows and any(split) else None
