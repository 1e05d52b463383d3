"""Runs a fused plan with its operators' reference kernels: the oracle, and the fallback."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from foretell import catalog
from foretell.errors import ForetellError
from foretell.ir.info import Info, Kind, constant
from foretell.kernels.cplan import CONSTANT, INPUT, ArrayPlan, CPlan, KernelPlan
from foretell.ops.operator import Context, Kernel, Operator
from foretell.ops.storage import dense
from foretell.ops.values import Value, is_dense
from foretell.runtime.instructions import Instruction
from foretell.support.lazy import np


def evaluate(cplan: CPlan, operands: Sequence[Value], context: Context) -> tuple[Value, ...]:
    return by_nodes(cplan, operands, lambda name: _claiming(catalog.operator(name), context))


def evaluate_arrays(
    plan: ArrayPlan, operands: Sequence[Value], context: Context
) -> tuple[Value, ...]:
    last_reader = {source: at for at, node in enumerate(plan.nodes) for source in node.inputs}
    unread, values = iter(operands), dict[int, Value]()
    with np.errstate(all="ignore"):
        for at, node in enumerate(plan.nodes):
            if node.op == INPUT:
                values[at] = next(unread)
                continue
            kernel = _claiming(catalog.operator(node.op), context)
            given = [values[x] if isinstance(x, int) else x.value for x in node.arguments]
            try:
                values[at] = kernel(*given)
            except ForetellError as error:
                error.kernel_node = at
                raise
            del given
            for source in set(node.inputs):
                if last_reader[source] == at and source not in plan.outputs:
                    del values[source]
    return tuple(values[at] for at in plan.outputs)


def _claiming(operator: Operator, context: Context) -> Kernel:
    """The kernel, claiming its memory first: the plan left no room for a fused intermediate."""
    kernel = operator.bind(context)

    def claiming(*operands: Value) -> Value:
        operator.claim_room(*operands)
        return kernel(*operands)

    return claiming


def by_nodes(
    cplan: CPlan, operands: Sequence[Value], kernel_of: Callable[[str], Kernel]
) -> tuple[Value, ...]:
    last_reader = {source: at for at, node in enumerate(cplan.nodes) for source in node.inputs}
    unread = iter(operands)
    values: dict[int, Value] = {}
    with np.errstate(all="ignore"):
        for at, node in enumerate(cplan.nodes):
            if node.op == INPUT:
                operand = next(unread)
                values[at] = dense(operand) if node.stride and is_dense(operand) else operand
            elif node.op == CONSTANT:
                values[at] = node.value
            else:
                values[at] = kernel_of(node.op)(*[values[source] for source in node.inputs])
                if node.margins and is_dense(values[at]):  # or it might be an operand's view
                    values[at] = values[at].copy()
            for source in set(node.inputs):
                if last_reader[source] == at and source not in cplan.outputs:
                    del values[source]
    return tuple(values[at] for at in cplan.outputs)


def results_of(instruction: Instruction, operands: Sequence[Info]) -> Sequence[Info]:
    """The infos of an instruction's results, given its real operands, for reserving memory."""
    if instruction.fusion is not None:
        return result_infos(instruction.fusion.cplan, operands)
    operator = catalog.operator(instruction.opcode)
    result = operator.infer(operands)
    if operator.expected is not None:
        result = operator.expected(*operands)
    return result.items if result.kind is Kind.RESULTS and result.items else (result,)


def result_infos(cplan: KernelPlan, operands: Sequence[Info]) -> list[Info]:
    if isinstance(cplan, ArrayPlan):
        from foretell.kernels.loops.plans import resized

        return resized(cplan, operands).results
    infos = node_infos(cplan, operands)
    return [infos[at] for at in cplan.outputs]


def node_infos(cplan: CPlan, operands: Sequence[Info]) -> list[Info]:
    unread, infos = iter(operands), list[Info]()
    for node in cplan.nodes:
        if node.op in (INPUT, CONSTANT):
            infos.append(next(unread) if node.op == INPUT else constant(float(node.value)))
        else:
            infos.append(catalog.operator(node.op).infer([infos[at] for at in node.inputs]))
    return infos
