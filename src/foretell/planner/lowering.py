"""Puts a block's hops in order as instructions, and releases each value after its last use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from foretell import catalog
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import DEFINED, FUSED, LEAVES, LITERAL, VARIABLE, Hop
from foretell.ir.info import UNKNOWN, Info
from foretell.ir.spans import Span
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place, Recompilation

RESULT = "<result>"
_LEAF_PLACES = {VARIABLE: Place.VARIABLE, DEFINED: Place.DEFINED}


class BlockIds(NamedTuple):
    """The numbers by which reports and measurements refer to a block's steps."""

    hops: Mapping[Hop, int]
    """The id of each hop, except literals and the hops that pick a kernel's only result."""
    writes: Mapping[str, int]
    """The id of the write to each variable."""


def numbered(block: BasicBlock, free: Iterator[int], planned: BlockIds | None = None) -> BlockIds:
    """Ids from `free`, except that a step takes over the id of the `planned` one it replaces."""
    hops = [hop for hop in block.hops if hop.op != LITERAL and not _is_only_result(hop)]
    kept = _inherited(hops, planned.hops) if planned else {}
    writes = planned.writes if planned else {}
    return BlockIds(
        {hop: kept.get(hop) or next(free) for hop in hops},
        {x: writes.get(x) or next(free) for x in block.assigned if x not in block.dead},
    )


def _is_only_result(hop: Hop) -> bool:
    kernel = hop.inputs[0] if hop.op == RESULT else None
    return kernel is not None and kernel.op == FUSED and len(kernel.payload.cplan.outputs) == 1


def _inherited(hops: list[Hop], planned: Mapping[Hop, int]) -> dict[Hop, int]:
    """Matches the same operation at the same place, and then any operation at the same place."""
    kept: dict[Hop, int] = {}
    for key in (_operation_key, _place_key):
        taken = set(kept.values())
        unused: dict[object, list[int]] = {}
        for hop, number in planned.items():
            if number not in taken:
                unused.setdefault(key(hop), []).append(number)
        # From the end, as a rewritten expression's last hop is the one that gives its value.
        for hop in reversed(hops):
            if hop not in kept and (numbers := unused.get(key(hop))):
                kept[hop] = numbers.pop()
    return kept


def _operation_key(hop: Hop) -> tuple[str, str | Span]:
    return hop.op, hop.payload if hop.op in LEAVES else hop.span


def _place_key(hop: Hop) -> object:
    return _operation_key(hop) if hop.op in (*LEAVES, RESULT) else hop.span


def lower(
    block: BasicBlock,
    recompile: Recompilation | None = None,
    *,
    ids: BlockIds | None = None,
    overwrites: bool = True,
) -> CodeBlock:
    """Without `ids`, each instruction has the id 0."""
    values: dict[Hop, tuple[Operand, ...]] = {}
    instructions: list[Instruction] = []
    registers = 0
    for hop in block.hops:
        if hop.op == LITERAL:
            values[hop] = (Operand(Place.LITERAL, "", hop.info, hop.origin, hop.payload),)
        elif hop.op in _LEAF_PLACES:
            values[hop] = (Operand(_LEAF_PLACES[hop.op], hop.payload, hop.info, hop.origin),)
        elif hop.op == RESULT:
            values[hop] = (values[hop.inputs[0]][hop.inputs[1].payload],)
        else:
            values[hop] = tuple(
                Operand(Place.REGISTER, _register(info, number), info, hop.origin)
                for number, info in enumerate(_result_infos(hop), registers)
            )
            registers += len(values[hop])
            operands = tuple([values[operand][0] for operand in hop.inputs])
            fusion = hop.payload if hop.op == FUSED else None
            promised = isinstance(hop.payload, Info)
            instructions.append(
                Instruction(
                    hop.op,
                    operands,
                    values[hop],
                    hop.origin,
                    promised=promised,
                    fusion=fusion,
                    id=ids.hops[hop] if ids else 0,
                )
            )

    stores = tuple(
        (name, values[hop][0]) for name, hop in block.assigned.items() if name not in block.dead
    )
    # A variable that stays live is not released, unless the block replaces it.
    kept = {operand.name for _, operand in stores}
    kept |= block.usage.reads - block.dead - block.usage.writes
    return CodeBlock(
        span=block.span,
        dead=block.dead,
        instructions=_with_releases(instructions, kept, overwrites),
        stores=stores,
        recompile=recompile,
    )


def _register(info: Info, number: int) -> str:
    return f"_mVar{number}" if info.has_elements else f"_Var{number}"


def _result_infos(hop: Hop) -> tuple[Info, ...]:
    if hop.op == FUSED:
        return hop.info.items or (UNKNOWN,) * len(hop.payload.cplan.outputs)
    results = catalog.operator(hop.op).results
    return (hop.info,) if results == 1 else hop.info.items or (UNKNOWN,) * results


def _with_releases(
    instructions: list[Instruction], kept: set[str], overwrites: bool
) -> tuple[Instruction, ...]:
    released = []
    for instruction in reversed(instructions):
        touched = [*instruction.operands, *instruction.results]
        names = [x.name for x in touched if x.place in (Place.VARIABLE, Place.REGISTER)]
        releases = tuple(dict.fromkeys(name for name in names if name not in kept))
        kept.update(releases)
        in_place = overwrites and _may_overwrite(instruction, releases)
        released.append(instruction._replace(releases=releases, in_place=in_place))
    return tuple(reversed(released))


def _may_overwrite(instruction: Instruction, releases: tuple[str, ...]) -> bool:
    if instruction.fusion is not None or catalog.operator(instruction.opcode).in_place is None:
        return False
    first, result = instruction.operands[0], instruction.results[0].info
    same_shape = (first.info.rows, first.info.cols) == (result.rows, result.cols)
    same_shape &= (first.info.dims, first.info.dtype) == (result.dims, result.dtype)
    return first.name in releases and same_shape and not (first.info.is_scalar or first.info.sparse)
