"""What one call of a program costs, and what it would gain as one native function."""

from __future__ import annotations

from foretell.compiler.pipeline import Compiled
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.ir.blocks import BasicBlock
from foretell.optimizer.deferred import NATIVE_LOOPS
from foretell.optimizer.driver import PassContext
from foretell.optimizer.native_loops import Price, price_as_a_whole
from foretell.plan.instructions import CodeBlock
from foretell.settings import Settings, forces_blocks

CALL_SECONDS = 2e-5
"""To enter the executor and to hand its results out."""
_PLANNING_SECONDS_PER_HOP = 2e-4


def call_seconds(compiled: Compiled, machine: Machine) -> float:
    """Of a program that was planned for one call."""
    code = [block for block in compiled.plan.blocks() if isinstance(block, CodeBlock)]
    seconds = CALL_SECONDS
    for block, planned in zip(code, compiled.blocks, strict=True):
        for step in block.instructions:
            estimate = instruction_estimate(machine, step)
            seconds += planned.runs * (
                estimate.seconds if estimate else machine.matrix_call_seconds
            )
    return seconds


def replanning_seconds(compiled: Compiled) -> float:
    return _PLANNING_SECONDS_PER_HOP * sum(len(block.hops) for block in compiled.blocks)


def native_price(compiled: Compiled, settings: Settings, machine: Machine) -> Price | None:
    """None if the program cannot be one native function, or would be slower as one."""
    if not settings.optimize or settings.verify or settings.fusion == "never":
        return None
    if NATIVE_LOOPS.name in settings.disable or compiled.files or forces_blocks(settings):
        return None
    if settings.reuse or compiled.patches is not None:
        return None
    unfused = iter(compiled.blocks)
    general = {x: next(unfused) for x in compiled.hops.blocks() if isinstance(x, BasicBlock)}
    body = compiled.hops.map_basic_blocks(general.__getitem__).main.body
    price = price_as_a_whole(body, PassContext(settings, machine, []))
    if price is None or price.gain + CALL_SECONDS <= 0:
        return None
    return price._replace(gain=price.gain + CALL_SECONDS)
