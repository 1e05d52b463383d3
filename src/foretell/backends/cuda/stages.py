"""Cuts an array plan into stages. Each reduction or scan ends one, and its result is stored."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from foretell import catalog
from foretell.kernels.cplan import INPUT, ArrayNode, ArrayPlan
from foretell.kernels.loops import indexes
from foretell.kernels.loops.bodies import reduction_function
from foretell.kernels.loops.functions import element_flops, kind_of
from foretell.kernels.loops.lowering import Lowered, long_axes, lowered
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.plans import is_constant, role_of, shape_of
from foretell.ops.core.family import axes_in
from foretell.ops.roles import Role

_MOVING_NOTHING = (Role.TRANSPOSE, Role.RESHAPE, Role.BROADCAST, Role.VIEW)
_REPEATING = (Role.ELEMENTWISE, Role.BROADCAST, Role.MATMUL)
_FEWEST_FLOPS_TO_STORE = 8
_LARGEST_THIN_FACTOR = 2048
"""In elements. If both factors and the result have more, cuBLAS is quicker."""
_SHORTEST_SIDE_FOR_OUR_PRODUCT = 2**15
"""cuBLAS is slow at tall and thin products, but needs no compiling."""
_LONGEST_SCAN_FOR_A_THREAD = 1024


class Stage(NamedTuple):
    """Results of one shape. Either all are reductions of equal lengths, or none is."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    """Inputs and outputs are nodes of the whole plan."""
    lowered: Lowered
    shapes: tuple[tuple[int, ...], ...]
    """The shape of each input."""


class LibraryCall(NamedTuple):
    """A product or a running sum that is left to CuPy."""

    inputs: tuple[int, ...]
    outputs: tuple[int]
    orders: tuple[tuple[int, ...], ...]
    """For each input, the permutation of its axes to apply first."""


def stages_of(plan: ArrayPlan) -> list[Stage | LibraryCall]:
    """The stages of a plan, each after those that it reads. May raise UnfitError."""
    stored = _worth_storing(plan)
    while True:
        try:
            return [x for group in _groups(plan, stored) for x in _staged(plan, group, stored)]
        except UnfitError as error:
            if error.node is None:
                raise
            stored.add(error.node)


def _reduction_lengths(plan: ArrayPlan, node: ArrayNode) -> tuple[int, ...]:
    """The lengths of a reduction's loops. A short one has none, as it is unrolled."""
    role, arguments = role_of(node), plan.infos_for(node)
    if role not in indexes.REDUCING:
        return ()
    lengths = [shape_of(arguments[0])[axis] for axis in indexes.reduced_axes(role, arguments)]
    return tuple(x for x in lengths if x > 1) * (
        math.prod(lengths) > indexes.LONGEST_UNROLLED_REDUCTION
    )


def _is_for_cupy(plan: ArrayPlan, node: ArrayNode) -> bool:
    arguments, dtype = plan.infos_for(node), node.info.dtype
    if role_of(node) is Role.SCAN:
        length = shape_of(node.info)[arguments[2].value]
        is_sum = reduction_function(node.op, arguments) == "add" and dtype not in (
            "bool",
            "float16",
        )
        is_long = length > max(_LONGEST_SCAN_FOR_A_THREAD, node.info.elements // length)
        return is_sum and is_long and arguments[0].dtype == dtype
    if role_of(node) is not Role.MATMUL or kind_of(dtype) not in "fc":
        return False
    if dtype == "float16":  # whose terms NumPy does not round
        return True
    *_, rows, cols = shape_of(node.info)
    inner = shape_of(arguments[0])[-1]
    is_alone = all(x is node or role_of(x) in (None, Role.TRANSPOSE) for x in plan.nodes)
    if is_alone and max(rows, inner, cols) < _SHORTEST_SIDE_FOR_OUR_PRODUCT:
        return True
    is_thin = min(rows * inner, inner * cols, rows * cols) <= _LARGEST_THIN_FACTOR
    return not (is_thin or min(rows, cols) == 1) and inner > indexes.LONGEST_UNROLLED_REDUCTION


def _worth_storing(plan: ArrayPlan) -> set[int]:
    """The nodes to store: reductions, scans, and costly values that a broadcast would recompute."""
    nodes, stored, flops = plan.nodes, set(plan.outputs), list[float]()
    for at, node in enumerate(nodes):
        role, own = role_of(node), 1.0
        terms = (
            indexes.reduction_length(role, plan.infos_for(node)) if role in indexes.REDUCING else 1
        )
        if role is None or role is Role.SCAN or _reduction_lengths(plan, node):
            stored.add(at)
        if _is_for_cupy(plan, node):
            stored.update([at, *[_beneath(plan, x, [Role.TRANSPOSE], 1) for x in node.inputs]])
        for source in node.inputs if role in _REPEATING else ():
            maker = _beneath(plan, source, _MOVING_NOTHING, len(nodes))
            is_repeated = nodes[maker].info.elements < node.info.elements * terms
            if is_repeated and flops[maker] >= _FEWEST_FLOPS_TO_STORE:
                stored.add(maker)
        if role is Role.ELEMENTWISE:
            own = element_flops(catalog.operator(node.op).function, "float64")
        behind = sum(flops[x] for x in set(node.inputs) if x not in stored)
        is_free = role in _MOVING_NOTHING or is_constant(plan, at)
        flops.append(terms * (own * (not is_free) + behind))
    return stored


def _beneath(plan: ArrayPlan, at: int, roles: Collection[Role], most: int) -> int:
    """The operand of up to `most` operators with these roles, each on the one before."""
    for _ in range(most):
        if role_of(plan.nodes[at]) not in roles:
            break
        at = plan.nodes[at].inputs[0]
    return at


def _behind(plan: ArrayPlan, results: Sequence[int], stored: Collection[int]) -> list[int]:
    """All nodes that are read or computed for `results`, in the plan's order."""
    found, pending = set[int](), [x for at in results for x in plan.nodes[at].inputs]
    while pending:
        if (at := pending.pop()) not in found:
            found.add(at)
            pending += () if at in stored else plan.nodes[at].inputs
    return sorted(found)


def _groups(plan: ArrayPlan, stored: Collection[int]) -> list[list[int]]:
    """Groups of stored nodes that have the same loops, and of which none needs another."""
    levels, groups = list[int](), dict[tuple[int, object], list[int]]()
    needed = {*plan.outputs, *_behind(plan, plan.outputs, ())}
    for at, node in enumerate(plan.nodes):
        levels.append(max([levels[x] + (x in stored) for x in node.inputs], default=0))
        if at in stored and at in needed and node.op != INPUT:
            is_alone = role_of(node) is Role.SCAN or _is_for_cupy(plan, node)
            loops = (
                at if is_alone else (tuple(long_axes(node.info)), _reduction_lengths(plan, node))
            )
            groups.setdefault((levels[at], loops), []).append(at)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _staged(
    plan: ArrayPlan, results: Sequence[int], stored: Collection[int]
) -> list[Stage | LibraryCall]:
    """The stages for `results`. An UnfitError names another node to store, if any is left."""
    if _is_for_cupy(plan, plan.nodes[results[0]]):
        return [_library_call(plan, results[0])]
    behind = _behind(plan, results, stored)
    inputs, inner = [x for x in behind if x in stored], [x for x in behind if x not in stored]
    numbers = {at: number for number, at in enumerate((*inputs, *inner, *results))}
    nodes = [ArrayNode(INPUT, plan.nodes[at].info) for at in inputs]
    for node in (plan.nodes[at] for at in (*inner, *results)):
        arguments = [numbers[x] if isinstance(x, int) else x for x in node.arguments]
        nodes.append(node._replace(arguments=tuple(arguments)))
    own = ArrayPlan(tuple(nodes), tuple([numbers[at] for at in results]))
    try:
        return [stage_of(own, inputs, results)]
    except (UnfitError, RecursionError) as error:
        if len(results) > 1:
            return [x for at in results for x in _staged(plan, [at], stored)]
        blamed = getattr(error, "node", None)
        others = [x for x in inner if not is_constant(plan, x)]
        chosen = [x for x in others if numbers[x] == blamed] or others[len(others) // 2 :]
        raise UnfitError(chosen[0] if chosen else None) from None


def stage_of(plan: ArrayPlan, inputs: Sequence[int], outputs: Sequence[int]) -> Stage:
    shapes = tuple([shape_of(x.info) for x in plan.operands])
    return Stage(tuple(inputs), tuple(outputs), lowered(plan, 0), shapes)


def _library_call(plan: ArrayPlan, at: int) -> LibraryCall:
    inputs, orders = [], []
    for source in plan.nodes[at].inputs:
        node = plan.nodes[source]
        inputs.append(_beneath(plan, source, [Role.TRANSPOSE], 1))
        plain = tuple(range(len(shape_of(node.info))))
        orders.append(plain if inputs[-1] == source else axes_in(plan.infos_for(node)[1].value))
    return LibraryCall(tuple(inputs), (at,), tuple(orders))
