"""CPlans on the GPU, and the single operators that run as CPlans of one node."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.forms import ANY_OPERATOR, Run, form_for, form_of, offers
from foretell.backends.cuda.launch import launcher_for
from foretell.backends.cuda.library import DeclinedError, DeviceValue, cp
from foretell.backends.cuda.matrix import info_of
from foretell.backends.cuda.stages import has_stages, plan_of_one, stages_of
from foretell.ir.hops import FUSED
from foretell.kernels.cplan import CONSTANT, INPUT, CPlan, Layout
from foretell.ops.fusion_roles import Axis, Reduce

_LIBRARY_FOLDS = {"+": "sum", "pmin": "min", "pmax": "max"}


@offers(FUSED, sparse=True)
def _fused(operation: Operation) -> Run | None:
    cplan = operation.cplan
    assert isinstance(cplan, CPlan)
    pairs = zip(cplan.operands, operation.operands, strict=True)
    if not has_stages(cplan) or any(x.sparse and y.layout is not Layout.ENTRIES for y, x in pairs):
        return None
    if stages_of(cplan)[0].kernel == cplan:
        return lambda *operands: launcher_for(cplan)(*operands)
    return partial(_in_stages, cplan)


def _in_stages(cplan: CPlan, *operands: DeviceValue) -> tuple[DeviceValue, ...]:
    nodes, stages = cplan.nodes, stages_of(cplan)
    values = dict(zip([at for at, x in enumerate(nodes) if x.op == INPUT], operands, strict=True))
    values |= {at: node.value for at, node in enumerate(nodes) if node.op == CONSTANT}
    last_use = {at: stage for stage in stages for at in stage.inputs}
    for stage in stages:
        given = [values[at] for at in stage.inputs]
        if stage.kernel is None:
            values[stage.outputs[0]] = applied(nodes[stage.outputs[0]].op, *given)
        elif stage.outputs:
            values |= zip(stage.outputs, launcher_for(stage.kernel)(*given), strict=True)
        for at in set(stage.inputs).difference(cplan.outputs):
            if last_use[at] is stage:
                del values[at]
    return tuple(values[at] for at in cplan.outputs)


def applied(opcode: str, *operands: DeviceValue) -> DeviceValue:
    infos = [info_of(x) for x in operands]
    run = form_for(Operation(opcode, infos, [catalog.operator(opcode).infer(infos)]))
    if run is None:
        raise DeclinedError
    return run(*operands)


@offers(ANY_OPERATOR)
def by_role(operation: Operation) -> Run | None:
    role = catalog.operator(operation.opcode).fusion
    if cplan := plan_of_one(operation.opcode, operation.operands):
        return lambda *operands: launcher_for(cplan)(*operands)[0]
    if isinstance(role, Reduce) and role.axis is Axis.ROWS:
        return partial(_along_long_rows, role)
    return None


def _along_long_rows(role: Reduce, matrix: DeviceValue) -> DeviceValue:
    folded = getattr(matrix, _LIBRARY_FOLDS[role.fold])(axis=1, keepdims=True)
    return applied("/", folded, float(matrix.shape[1])) if role.averages else folded


def _row_index(extreme: str, loser: float, matrix: DeviceValue) -> DeviceValue:
    """The last column that holds it. NaN is passed over, and a row of nothing else gives 1."""
    best = applied(extreme, applied("replace", matrix, math.nan, loser))
    columns = cp.arange(1.0, matrix.shape[1] + 1).reshape(1, -1)
    return applied("rowMaxs", applied("ifelse", applied("==", matrix, best), columns, 1.0))


form_of("rowIndexMax")(partial(_row_index, "rowMaxs", -math.inf))
form_of("rowIndexMin")(partial(_row_index, "rowMins", math.inf))


def kernels_of(operation: Operation) -> Sequence[CPlan]:
    """Those of ours that it launches."""
    if operation.cplan is not None:
        return [x.kernel for x in stages_of(operation.cplan) if x.kernel]
    return [*filter(None, [plan_of_one(operation.opcode, operation.operands)])]
