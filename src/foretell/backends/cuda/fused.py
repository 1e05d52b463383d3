"""The operations that run as array plans: fused kernels, and single operators that have loops."""

from __future__ import annotations

import math
from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.forms import ANY_OPERATOR, Run, form_for, form_of, offers
from foretell.backends.cuda.launch import Launcher, Written, expected
from foretell.backends.cuda.library import DeclinedError, DeviceValue, cp
from foretell.backends.cuda.on_device import info_of
from foretell.backends.cuda.plans import cast_plan, plan_for
from foretell.backends.reference import by_nodes, node_infos
from foretell.ir.hops import FUSED
from foretell.kernels.cplan import CPlan, Layout
from foretell.kernels.loops.plans import shape_of
from foretell.kernels.shapes import role_of
from foretell.ops.fusion_roles import Product
from foretell.support.lazy import np


@offers(ANY_OPERATOR)
def as_a_plan(operation: Operation) -> Run | None:
    plan = plan_for(operation)
    if plan is None or expected(plan) is None:
        return None
    launch, shapes = Launcher(plan), [shape_of(x.info) for x in plan.operands]
    has_attributes = operation.role is not None
    taken = [at for at, x in enumerate(operation.operands) if x.has_elements or not has_attributes]
    wanted = [x.lengths if x.has_elements else None for x in operation.results]

    def run(*operands: DeviceValue) -> DeviceValue:
        results = launch(*map(_in_shape, [operands[at] for at in taken], shapes))
        made = [
            x.item() + 0.0 if shape is None else _in_shape(x, shape)
            for x, shape in zip(results, wanted, strict=True)
        ]
        return tuple(made) if operation.cplan else made[0]

    return run


def _in_shape(value: DeviceValue, shape: tuple[int, ...]) -> DeviceValue:
    if not hasattr(value, "shape"):
        return np.float64(value)
    return value if value.shape == shape else value.reshape(shape)


@offers(FUSED, sparse=True)
def _fused(operation: Operation) -> Run | None:
    """A sparse plan runs operator by operator, if its entries go only into cuSPARSE's products."""
    cplan = operation.cplan
    if not (isinstance(cplan, CPlan) and cplan.sparse):
        return as_a_plan(operation)
    pairs = zip(cplan.operands, operation.operands, strict=True)
    if any(x.sparse and node.layout is not Layout.ENTRIES for node, x in pairs):
        return None
    entries = {at for at, node in enumerate(cplan.nodes) if node.layout is Layout.ENTRIES}
    for at, node in enumerate(cplan.nodes):
        is_product = isinstance(role_of(node), Product) and not entries.issuperset(node.inputs)
        if node.inputs and (at in entries or not (is_product or entries.isdisjoint(node.inputs))):
            return None
    return lambda *operands: by_nodes(cplan, operands, lambda name: partial(applied, name))


def parts_of(operation: Operation) -> list[Operation]:
    """The operations that it runs as, which is usually just itself."""
    cplan = operation.cplan
    if operation.opcode == "<gram>":
        return [Operation("t%*%", [*operation.operands] * 2, operation.results)]
    if not (isinstance(cplan, CPlan) and cplan.sparse):
        return [operation]
    infos = node_infos(cplan, operation.operands)
    return [
        Operation(node.op, [infos[x] for x in node.inputs], [infos[at]])
        for at, node in enumerate(cplan.nodes)
        if node.inputs
    ]


def written_for(part: Operation) -> Written | None:
    """The operation's generated kernels, or None if it does not run as an array plan."""
    plan = plan_for(part)
    return None if plan is None else expected(plan)


def sources_of(operation: Operation) -> list[str]:
    """The CUDA C of the generated kernels that an operation launches."""
    found = filter(None, map(written_for, parts_of(operation)))
    return [*dict.fromkeys(source for x in found for source in x.sources)]


def applied(opcode: str, *operands: DeviceValue) -> DeviceValue:
    """Runs an operator on matrices that are on the GPU."""
    infos = [info_of(x) for x in operands]
    run = form_for(Operation(opcode, infos, [catalog.operator(opcode).infer(infos)]))
    if run is None:
        raise DeclinedError
    return run(*operands)


def cast(array: DeviceValue, dtype: str) -> DeviceValue:
    """A cast by our own kernel, as CuPy's would lose the subnormal numbers of float32."""
    if array.dtype == dtype:
        return array
    return Launcher(cast_plan(array.shape, array.dtype.name, dtype))(array)[0]


def _row_index(extreme: str, loser: float, matrix: DeviceValue) -> DeviceValue:
    """The last column with each row's extreme. NaN is ignored, and a row of only NaN gives 1."""
    best = applied(extreme, applied("replace", matrix, math.nan, loser))
    columns = cp.arange(1.0, matrix.shape[1] + 1).reshape(1, -1)
    return applied("rowMaxs", applied("ifelse", applied("==", matrix, best), columns, 1.0))


form_of("rowIndexMax")(partial(_row_index, "rowMaxs", -math.inf))
form_of("rowIndexMin")(partial(_row_index, "rowMins", math.inf))
