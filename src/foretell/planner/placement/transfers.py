"""Turns the moves that a chosen option needs into instructions of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foretell.ops.planning.placing import DOWNLOAD, UPLOAD
from foretell.planner.placement.flow import FlowNode
from foretell.runtime.instructions import Instruction, Place
from foretell.runtime.placement import Home, Placement, Reason

if TYPE_CHECKING:
    from foretell.planner.placement.on_gpu import Move

_OPCODES = {Home.GPU: UPLOAD.name, Home.LOCAL: DOWNLOAD.name}
_SUFFIXES = {Home.GPU: "@gpu", Home.LOCAL: "@cpu"}


def with_transfers(step: FlowNode, moves: Sequence[Move]) -> tuple[list[Instruction], Instruction]:
    """The transfers, and the step's instruction as it then reads their results."""
    instruction, transfers = step.instruction, []
    for move in moves:
        source = instruction.operands[step.operands.index(move.value)]
        name = source.name + _SUFFIXES[move.to]
        copy = source._replace(place=Place.REGISTER, name=name)
        transfers.append(
            Instruction(
                _OPCODES[move.to],
                (source,),
                (copy,),
                instruction.origin._replace(operands=()),
                releases=(source.name,) * (source.name in instruction.releases),
                id=instruction.id,
                placement=_placement(move, step.runs),
            )
        )
        instruction = instruction._replace(
            operands=tuple(
                x._replace(place=Place.REGISTER, name=name) if x[:2] == source[:2] else x
                for x in instruction.operands
            ),
            releases=(*[x for x in instruction.releases if x != source.name], name),
            in_place=False,
        )
    return transfers, instruction


def _placement(move: Move, runs: float) -> Placement:
    is_once = move.runs <= 1 < runs
    share = 1.0 if is_once else move.runs / runs
    return Placement(
        Home.GPU,
        "",
        (move.to,),
        Reason.INPUT,
        move.price.seconds * share,
        moved_bytes=move.price.moved * share,
        is_once=is_once,
    )
