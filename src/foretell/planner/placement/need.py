"""Cheaply skips placement for the plans that need none, as nearly all on one machine do."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import MappingProxyType

from foretell.cost.machine import Machine
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.ops.claims import NOTABLE_BYTES
from foretell.runtime.instructions import instructions_of
from foretell.runtime.placement import Home
from foretell.settings import Settings, forces_blocks

_MOST_SCRATCH_FOR_A_BYTE = 8


def placed(
    plan: Program,
    inputs: Mapping[str, Info],
    settings: Settings,
    machine: Machine,
    remote: Mapping[str, Home] = MappingProxyType({}),
    runs: float = 1.0,
    steady: Collection[str] | None = None,
) -> Program:
    """`steady` is given for a block that is planned by itself: see `Repeats`."""
    is_forced = forces_blocks(settings) or settings.gpu == "force"
    if not (remote or is_forced or is_federated(plan) or _may_gain(plan, inputs, machine)):
        return plan
    from foretell.planner.placement.flow import ONCE, Repeats
    from foretell.planner.placement.placing import place

    # Only a GPU keeps copies from one run to the next.
    repeats = Repeats(max(runs, 1.0), steady or (), steady is None)
    if machine.gpu is None:
        repeats = ONCE._replace(delivers=repeats.delivers)
    return place(plan, inputs, settings, machine, remote, repeats)


def is_federated(plan: Program) -> bool:
    steps = instructions_of(plan)
    return any(x.info.spread for step in steps for x in (*step.operands, *step.results))


def _may_gain(plan: Program, inputs: Mapping[str, Info], machine: Machine) -> bool:
    results = [x.info for step in instructions_of(plan) for x in step.results]
    total = sum(x.bytes for x in (*results, *inputs.values()) if x.has_elements)
    if total < NOTABLE_BYTES or machine.cluster or machine.gpu:
        return total >= NOTABLE_BYTES
    from foretell.cost.capacity import room

    if total * _MOST_SCRATCH_FOR_A_BYTE <= (free := room(machine)):
        return False
    from foretell.planner.footprint import Footprint

    return Footprint(plan, inputs, machine).heap.peak_in_use > free
