"""Finds reductions over the same blocks that can share one pass, as in the normal equations."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.backends.blocks.strategies.shared_pass import MOST_MATRICES, fit_together
from foretell.planner.placement.flow import operation_for
from foretell.planner.placement.pricing import BlockPricing
from foretell.runtime.instructions import Instruction, Operand, Place
from foretell.runtime.placement import Home

_FARTHEST_COMPANION = 64
_BARRIERS = ("time", "stop")


def with_shared_passes(
    instructions: Sequence[Instruction], pricing: BlockPricing
) -> list[Instruction]:
    steps, joined = list(instructions), set[int]()
    for first, leader in enumerate(instructions):
        if first in joined or not (scanned := _scanned(leader, pricing.home)):
            continue
        members, unmade = [leader], {x.name for x in leader.results}
        for at, later in enumerate(
            instructions[first + 1 : first + _FARTHEST_COMPANION], first + 1
        ):
            if later.opcode in _BARRIERS:
                break
            own = _scanned(later, pricing.home)
            is_ready = not any(
                x.place is Place.REGISTER and x.name in unmade for x in later.operands
            )
            unmade.update(x.name for x in later.results)
            shared = [own[x] for x in own.keys() & scanned.keys()]
            if at in joined or not (shared and is_ready) or len(scanned | own) > MOST_MATRICES:
                continue
            if fit_together([operation_for(x) for x in (*members, later)], pricing.capacity):
                members.append(later)
                joined.add(at)
                scanned |= own
                steps[at] = _in_shared_pass(later, shared, pricing)
        if leader.placement and len(members) > 1:
            companions = tuple(x.results[0].name for x in members[1:])
            steps[first] = leader._replace(
                placement=leader.placement._replace(companions=companions)
            )
    return steps


def _scanned(instruction: Instruction, home: Home) -> dict[tuple[Place, str], Operand]:
    """The operands that an instruction reads in blocks, if all its results are reductions."""
    placement = instruction.placement
    if not placement or placement.defers or placement.collects or not placement.tasks:
        return {}
    if placement.runs_at is not home or set(placement.homes) != {Home.LOCAL}:
        return {}
    pairs = zip(instruction.operands, placement.split, strict=False)
    return {(x.place, x.name): x for x, is_split in pairs if is_split}


def _in_shared_pass(
    instruction: Instruction, shared: Sequence[Operand], pricing: BlockPricing
) -> Instruction:
    placement = instruction.placement
    assert placement is not None
    saved = pricing.scanning([x.info for x in shared])
    return instruction._replace(
        placement=placement._replace(
            seconds=max(0.0, placement.seconds - saved.seconds),
            moved_bytes=max(0.0, placement.moved_bytes - saved.moved),
            tasks=0,
        )
    )
