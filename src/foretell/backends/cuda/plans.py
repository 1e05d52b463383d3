"""The array plan that the GPU runs for a fused kernel, or for one operator by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.ir.info import Info, array_info, constant
from foretell.kernels.cplan import INPUT, ArrayNode, ArrayPlan, CPlan, Layout
from foretell.kernels.loops.bodies import reduction_function
from foretell.kernels.loops.functions import can_reduce, can_scan
from foretell.kernels.loops.matrix_plans import PlanBuilder, array_plan
from foretell.kernels.loops.plans import role_of, shape_of
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_ARRAY, CAST
from foretell.ops.core.elementwise import UFUNCS, WHERE
from foretell.ops.core.expansion import expanded
from foretell.ops.core.family import axes_text
from foretell.ops.core.reductions import ARGMAX, REDUCE
from foretell.ops.core.shapes import POSITIONS, RESHAPE
from foretell.ops.roles import Role

_ALWAYS = (Role.CAST, Role.LOCATE, Role.MATMUL, Role.POSITIONS)


def plan_for(operation: Operation) -> ArrayPlan | None:
    """A plan whose operands and results are the operation's, though perhaps reshaped.

    Scalars that are an operator's attributes are part of the plan, and not its operands.
    """
    operands, cplan = operation.operands, operation.cplan
    if any(x.sparse for x in operands):
        return None
    if isinstance(cplan, ArrayPlan):
        expected = [(x.info.dims, x.info.dtype) for x in cplan.operands]
        return (
            with_plain_reductions(cplan)
            if expected == [(x.dims, x.dtype) for x in operands]
            else None
        )
    if isinstance(cplan, CPlan):
        pairs = zip(cplan.operands, operands, strict=True)
        rows = [x.elements // node.width for node, x in pairs if node.layout is Layout.ROWS]
        return None if cplan.sparse else array_plan(cplan, rows[0])
    if role := catalog.operator(operation.opcode).fusion:
        build = PlanBuilder()
        result = expanded(role, build, *[build.operand(x.shape or ()) for x in operands])
        return ArrayPlan(tuple(build.nodes), (int(result),))
    if operation.role is Role.CONVERSION:
        return _conversion(operands[0], operation.results[0])
    if _has_loops(operation):
        return with_plain_reductions(_of_one(operation.opcode, operands))
    return None


def _has_loops(operation: Operation) -> bool:
    role, operands, dtype = operation.role, operation.operands, operation.results[0].dtype
    if any(x.is_scalar and x.value is None for x in operands):
        return False
    if role is Role.REDUCE:
        return can_reduce(reduction_function(operation.opcode, operands), dtype)
    if role is Role.SCAN:
        return can_scan(reduction_function(operation.opcode, operands), dtype)
    if role is Role.GATHER:
        picks = [x.dtype for x in operands[2:]]
        return keys.MASK not in operands[1].value and "uint64" not in picks
    if role is Role.ELEMENTWISE:
        return bool(catalog.operator(operation.opcode).function)
    return role in _ALWAYS


def _of_one(opcode: str, operands: Sequence[Info]) -> ArrayPlan:
    inputs = [ArrayNode(INPUT, x) for x in operands if x.is_array]
    numbers = iter(range(len(inputs)))
    arguments = tuple([next(numbers) if x.is_array else x for x in operands])
    node = ArrayNode(opcode, catalog.operator(opcode).infer(operands), arguments)
    return ArrayPlan((*inputs, node), (len(inputs),))


def _conversion(given: Info, wanted: Info) -> ArrayPlan | None:
    """The plan that converts between a matrix and an array of another dtype."""
    before, after = (x.dtype or "float64" for x in (given, wanted))
    if before == after or given.lengths is None or not wanted.has_elements:
        return None
    return cast_plan(given.lengths, before, after)


def cast_plan(shape: Sequence[int], before: str, after: str) -> ArrayPlan:
    return _of_one(CAST.name, [array_info(shape, before), constant(after)])


def with_plain_reductions(plan: ArrayPlan) -> ArrayPlan:
    """Rewrites each argmin and argmax as the minimum of the positions that hold the extreme."""
    if not any(role_of(node) is Role.LOCATE for node in plan.nodes):
        return plan
    build, made = PlanBuilder(), list[Any]()
    for node in plan.nodes:
        if role_of(node) is Role.LOCATE:
            made.append(_located(build, node.op, made[node.inputs[0]], *plan.infos_for(node)))
        else:
            arguments = [int(made[x]) if isinstance(x, int) else x for x in node.arguments]
            made.append(build.add(node._replace(arguments=tuple(arguments))))
    return ArrayPlan(tuple(build.nodes), tuple([int(made[at]) for at in plan.outputs]))


def _located(build: PlanBuilder, op: str, x: Any, info: Info, axis: Info, keeps: Info) -> Any:
    (length, *later), axes = shape_of(info)[axis.value :], axes_text([axis.value])
    best = build(REDUCE, x, "maximum" if op == ARGMAX.name else "minimum", axes, info.dtype, True)
    holds = build(UFUNCS["logical_or"], build(UFUNCS["equal"], x, best), build(UFUNCS["isnan"], x))
    positions = build(RESHAPE, build(POSITIONS, length), length, *[1] * len(later))
    found = build(WHERE, holds, positions, build(AS_ARRAY, length, 0, "int64"))
    return build(REDUCE, found, "minimum", axes, "int64", keeps.value)
