"""What a site can be asked to compute: an operator from the table, by name, or a CPlan as data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from foretell import catalog
from foretell.backends.federated.wire import Json, MalformedError, count, listed
from foretell.backends.reference import result_infos
from foretell.errors import InternalError
from foretell.ir.info import Info, Kind
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Layout, Template
from foretell.kernels.partition import averages, cplan_partition
from foretell.kernels.shapes import check_cplan
from foretell.ops.fusion_roles import Axis, FusionRole, Product, Reduce
from foretell.ops.matrices.numpy_elements import derived_operators, may_fail_on_elements
from foretell.ops.operator import Effect, Operator
from foretell.ops.parameters import TEXT
from foretell.ops.partition import Partition, unsplittable

Work = str | CPlan

MOST_NODES = 512
_OTHER_RELEASE = "the client and the worker may be of different releases"
_WIDEST_NODE = 2**24
_TEMPLATES = {x.value: x for x in Template if x is not Template.OUTER}
_LAYOUTS = {x.value: x for x in (Layout.SCALAR, Layout.SHARED, Layout.ROWS, Layout.TOTAL)}


def role_of(name: str) -> FusionRole | None:
    return Product(left_transposed=True) if name == "<gram>" else catalog.operator(name).fusion


def is_permitted(operator: Operator) -> bool:
    """Whether a site runs the operator. It must run on blocks, have no effect, interpret no text,
    need only settings, and raise no error that depends on the elements, which would reveal them."""
    return (
        operator.effect is Effect.NONE
        and operator.results == 1
        and (operator.partition is not unsplittable or operator.name == "<dense>")
        and (not operator.needs_context or isinstance(role_of(operator.name), Product))
        and not any(x.accepts.element_types == TEXT.element_types for x in operator.parameters)
        and not _is_for_frames(operator)
        and not may_fail_on_elements(operator)
        and not any(x.accepts.kinds == {Kind.ARRAY} for x in operator.parameters)
    )


def _is_for_frames(operator: Operator) -> bool:
    takes_frames = any(x.accepts.kinds == {Kind.FRAME} for x in operator.parameters)
    return takes_frames or operator.name in ("as.frame", "as.matrix")


@lru_cache(1)
def permitted() -> dict[str, Operator]:
    operators = (x for x in catalog.definitions() if isinstance(x, Operator))
    return {x.name: x for x in (*operators, *derived_operators()) if is_permitted(x)}


def results_of(work: Work, operands: Sequence[Info]) -> list[Info]:
    if isinstance(work, CPlan):
        return result_infos(work, operands)
    return [catalog.operator(work).infer(operands)]


def partition_of(work: Work, operands: Sequence[Info]) -> Partition | None:
    """The partition, if each site can run the plain kernel without knowing its rows' positions.

    That includes means, as the client weights them.
    """
    if not all(x.is_number or x.kind in (Kind.MATRIX, Kind.NOTHING) for x in operands):
        return None
    if isinstance(work, CPlan):
        return None if work.sparse else cplan_partition(work, tuple)
    operator = catalog.operator(work)
    if not is_permitted(operator):
        return None
    if work == "<dense>":
        return Partition((True,))
    if work == "<assign>":
        is_by_rows = operands[2].is_absent and not any(x.is_matrix for x in operands[2:])
        return Partition((True, operands[1].is_matrix, *[False] * 4)) if is_by_rows else None
    partition = operator.partition(*operator.admit(operands))
    if partition is None or (partition.block_kernel and not isinstance(operator.fusion, Reduce)):
        return None
    return partition


def means_among(work: Work) -> tuple[bool, ...]:
    """For each result, whether it is a mean over the rows."""
    if isinstance(work, CPlan):
        outputs = [work.nodes[at] for at in work.outputs]
        return tuple(x.layout is Layout.TOTAL and averages(x) for x in outputs)
    role = role_of(work)
    return (isinstance(role, Reduce) and role.averages and role.axis is not Axis.ROWS,)


@lru_cache(256)
def work_json(work: Work) -> str | Json:
    """The JSON for work. A site's pieces are contiguous, so strides and margins are left out."""
    if not isinstance(work, CPlan):
        return work
    nodes = [[x.op, x.layout.value, x.width, x.inputs] for x in work.nodes]
    return {
        "template": work.template.value,
        "nodes": nodes,
        "outputs": work.outputs,
        "reassociates": work.reassociates,
    }


def constants_of(work: Work) -> list[float]:
    nodes = work.nodes if isinstance(work, CPlan) else ()
    return [float(x.value) for x in nodes if x.op == CONSTANT]


def require_operands(name: str, given: int) -> None:
    """Checks the count. A rule may ignore an extra operand, which NumPy could take as `out`."""
    operator = permitted()[name]
    if given != len(operator.parameters) and not (operator.variadic and given):
        raise MalformedError(f"{name} takes {len(operator.parameters)} operands, not {given}")


def parsed_work(entry: object, constants: object) -> Work:
    """The opposite of `work_json` and `constants_of`, for what a client sent."""
    match entry:
        case str():
            if entry not in permitted():
                raise MalformedError(
                    f"{entry[:40]!r} is not an operator that a site runs; {_OTHER_RELEASE}"
                )
            return entry
        case {
            "template": str(template),
            "nodes": nodes,
            "outputs": outputs,
            "reassociates": bool(reassociates),
        } if template in _TEMPLATES:
            values = list(listed(constants, "the constants", MOST_NODES))[::-1]
            made = tuple(_node(x, values) for x in listed(nodes, "the nodes", MOST_NODES))
            roots = _positions(outputs, len(made))
            cplan = CPlan(_TEMPLATES[template], made, roots, reassociates=reassociates)
            try:
                check_cplan(cplan)
            except InternalError as error:
                raise MalformedError(error.message[:200]) from None
            return cplan
    raise MalformedError("work must be the name of an operator, or a dense CPlan")


def _node(entry: object, constants: list[object]) -> CNode:
    match entry:
        case [str(op), str(layout), int(width), inputs] if layout in _LAYOUTS:
            is_leaf = op in (INPUT, CONSTANT)
            if not (is_leaf or (op in permitted() and permitted()[op].fusion)):
                raise MalformedError(
                    f"{op[:40]!r} is not an operator that a kernel runs; {_OTHER_RELEASE}"
                )
            if not 1 <= count(width, "a width") <= _WIDEST_NODE:
                raise MalformedError(f"a width must be from 1 to {_WIDEST_NODE:,}")
            value = 0.0 if op != CONSTANT else constants.pop() if constants else None
            sources = () if is_leaf else _positions(inputs, MOST_NODES)
            if not is_leaf:
                require_operands(op, len(sources))
            if type(value) is float:
                return CNode(op, _LAYOUTS[layout], width, sources, value)
    raise MalformedError("a node of a CPlan is not valid")


def _positions(entry: object, end: int) -> tuple[int, ...]:
    positions = tuple(count(x, "a position") for x in listed(entry, "positions", MOST_NODES))
    if not positions or max(positions) >= end:
        raise MalformedError("a CPlan names a node that it does not have")
    return positions
