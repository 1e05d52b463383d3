"""Marks each parfor in a forecast's plan that is expected to run on the cluster."""

from __future__ import annotations

from collections.abc import Callable

from foretell.cost.capacity import cluster_capacity
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.forecast.parfor_iteration import iteration_cost
from foretell.ir.blocks import Block, Body, For, all_blocks, map_blocks
from foretell.ir.program import Program
from foretell.planner.pipeline import Compiled
from foretell.planner.remote_parfor import RemoteParfor
from foretell.runtime.instructions import CodeBlock, Instruction, Place
from foretell.runtime.placement import Home, Placement, Reason
from foretell.settings import Settings, forces_blocks


def with_remote_loops(
    plan: Program,
    compiled: Compiled,
    settings: Settings,
    machine: Machine,
    threads: Callable[[For], int],
) -> tuple[Program, dict[Block, float]]:
    """The marked plan, and each marked loop's time on the cluster as a share of its sequential
    local time."""
    assert machine.cluster is not None
    capacity = cluster_capacity(machine, machine.cluster, settings)
    first = {x.span: x for x in compiled.plan.blocks() if isinstance(x, For)}
    is_forced, paces = forces_blocks(settings), dict[Block, float]()

    def placed(loop: Block) -> list[Block]:
        if not (isinstance(loop, For) and loop.span in first and _may_be_split(loop)):
            return [loop]
        iterations, parfor = (
            loop.iterations.times or 0,
            RemoteParfor(first[loop.span], compiled, machine, capacity),
        )
        whole = loop.replace(body=map_blocks(loop.body, _unplaced))
        size, iteration = _variable_bytes(whole), iteration_cost(plan, whole, machine)
        if iteration is None or not parfor.fits(size):
            return [loop]
        if not is_forced:  # the run decides from the first plan's sizes
            known = iteration_cost(compiled.plan, first[loop.span], machine)
            if _meets_blocks(loop) or not parfor.gains(iterations, known, threads(loop), size):
                return [loop]
        if parfor.shipment is None:
            return [loop]
        reason = Reason.FORCED if is_forced else Reason.COST
        shares = parfor.tasks(iterations) / iterations, parfor.moved_bytes(size) / iterations
        marked = whole.replace(body=_marked(whole, machine, reason, *shares), native=None)
        paces[marked] = parfor.seconds(iterations, iteration, size) / (
            iteration.seconds * iterations or 1
        )
        return [marked]

    return plan.map_blocks(placed), paces


def _may_be_split(loop: For) -> bool:
    if (parallel := loop.parallel) is None or parallel.in_order_because:
        return False
    iterations = loop.iterations.times or 0
    is_merged = loop.outputs <= {*parallel.merged, *parallel.summed}
    return is_merged and min(iterations, parallel.most_workers or iterations) > 1


def _unplaced(block: Block) -> list[Block]:
    return [block.unplaced or block if isinstance(block, CodeBlock) else block]


def _code(body: Body) -> list[CodeBlock]:
    return [x for x in all_blocks(body) if isinstance(x, CodeBlock)]


def _meets_blocks(loop: For) -> bool:
    steps = (y for x in _code(loop.body) for y in x.instructions)
    return any(x.placement and x.placement.strategy != "parfor" for x in steps)


def _variable_bytes(loop: For) -> float:
    sizes: dict[str, float] = {}
    own: set[str] = set()
    for block in _code(loop.body):
        read = (x for x in block.operands if x.place is Place.VARIABLE and x.name not in own)
        sizes.update({x.name: x.info.bytes for x in read if x.info.is_bounded})
        own.update(name for name, _ in block.stores)
    return sum(sizes.values())


def _marked(loop: For, machine: Machine, reason: Reason, tasks: float, moved: float) -> Body:
    """The loop's body, placed on the cluster. One instruction is charged with an iteration's share
    of the tasks and the moved bytes."""
    every_iteration = [y for x in loop.body if isinstance(x, CodeBlock) for y in x.instructions]
    charged = every_iteration[-1] if every_iteration else None

    def marked(step: Instruction, returned: set[str]) -> Instruction:
        estimate = instruction_estimate(machine, step)
        homes = tuple(Home.LOCAL if x.name in returned else Home.CLUSTER for x in step.results)
        placement = Placement(Home.CLUSTER, "parfor", homes, reason)._replace(
            seconds=estimate.seconds if estimate else 0.0,
            split=(False,) * len(step.operands),
            tasks=tasks * (step is charged),
            moved_bytes=moved * (step is charged),
        )
        return step._replace(placement=placement)

    def changed(block: Block) -> list[Block]:
        if not isinstance(block, CodeBlock):
            return [block]
        returned = {x.name for name, x in block.stores if name in loop.outputs}
        steps = tuple(marked(x, returned) for x in block.instructions)
        return [block.replace(instructions=steps, unplaced=block)]

    return map_blocks(loop.body, changed)
