"""Why an instruction cannot run on blocks, for errors and advice."""

from __future__ import annotations

from foretell.cost.machine import Machine
from foretell.planner.placement.flow import operation_for
from foretell.planner.placement.on_blocks import offered_for
from foretell.planner.placement.pricing import Pricing
from foretell.planner.placement.venue import has_open_sizes
from foretell.runtime.instructions import Instruction
from foretell.settings import Settings


def obstacle(instruction: Instruction, machine: Machine) -> str | None:
    """None if it can, or if only the run will tell."""
    operation = operation_for(instruction)
    if has_open_sizes(operation):
        return None
    if not (offered := offered_for(operation)):
        return "it has no form on blocks"
    capacity = Pricing(machine, Settings()).capacity
    if any(x.fits(operation, capacity) for x in offered):
        return None
    return "on blocks, a row or a value that every block needs would still be too large"
