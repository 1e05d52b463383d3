"""Helpers for array plans: shapes, roles, constants, and changes of size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell import catalog
from foretell.ir.info import Info, constant
from foretell.kernels.cplan import INPUT, ArrayNode, ArrayPlan
from foretell.ops.roles import Role
from foretell.ops.values import ArrayValue
from foretell.support.lazy import np


def shape_of(array: Info) -> tuple[int, ...]:
    return tuple([size.low for size in array.dims or ()])


def role_of(node: ArrayNode) -> Role | None:
    return None if node.op == INPUT else catalog.operator(node.op).role


def is_constant(plan: ArrayPlan, at: int) -> bool:
    node = plan.nodes[at]
    if role_of(node) is Role.CAST and not node.info.dims:
        return is_constant(plan, node.inputs[0])
    return role_of(node) is Role.CONVERSION


def number_in(plan: ArrayPlan, at: int) -> Any:
    """The value of a constant node, as an array with no dimensions."""
    node = plan.nodes[at]
    given = [
        ArrayValue(number_in(plan, x)) if isinstance(x, int) else x.value for x in node.arguments
    ]
    with np.errstate(all="ignore"):
        return catalog.operator(node.op).kernel(*given).array


def with_rows_of(plan: ArrayPlan, shapes: Sequence[Sequence[int]]) -> ArrayPlan:
    """Adapts a pass over rows to a block with these operand shapes. The infos are not updated."""
    pairs = zip(plan.operands, shapes, strict=True)
    heights = (x[0] for node, x in pairs if x and shape_of(node.info)[:1] == (plan.rows,))
    if not plan.rows or (rows := next(heights, plan.rows)) == plan.rows:
        return plan

    def changed(node: ArrayNode) -> ArrayNode:
        given = [constant(rows) if x == constant(plan.rows) else x for x in node.arguments]
        return node._replace(arguments=tuple(given))

    nodes = [changed(x) if role_of(x) in (Role.RESHAPE, Role.BROADCAST) else x for x in plan.nodes]
    return plan._replace(nodes=tuple(nodes), rows=rows)


def resized(plan: ArrayPlan, operands: Sequence[Info]) -> ArrayPlan:
    """The same operators on other operands. Their rules raise for those that do not fit."""
    plan = with_rows_of(plan, [*map(shape_of, operands)])
    unread, nodes = iter(operands), list[ArrayNode]()
    for node in plan.nodes:
        infos = [nodes[x].info if isinstance(x, int) else x for x in node.arguments]
        info = next(unread) if node.op == INPUT else catalog.operator(node.op).infer(infos)
        nodes.append(node._replace(info=info))
    return plan._replace(nodes=tuple(nodes))
