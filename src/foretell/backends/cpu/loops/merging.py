"""Merges consecutive blocks that were split only so that they could be planned at run time."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.ir.blocks import Block, Body
from foretell.runtime.instructions import CodeBlock, Operand, Place


def merged_runs(body: Body) -> Iterator[tuple[Block, Block]]:
    """For each run of blocks, its first block and the merged block."""
    runs: list[list[Block]] = []
    for block in body:
        if runs and _can_merge(runs[-1][-1]) and _can_merge(block):
            runs[-1].append(block)
        else:
            runs.append([block])
    for run in runs:
        code = [block for block in run if isinstance(block, CodeBlock)]
        yield run[0], _merged(code) if len(code) > 1 else run[0]


def _can_merge(block: Block) -> bool:
    return isinstance(block, CodeBlock) and all(
        x.place is not Place.DEFINED for x in block.operands
    )


def _merged(blocks: list[CodeBlock]) -> CodeBlock:
    stored: dict[str, Operand] = {}
    dead: set[str] = set()

    def renamed(operands: tuple[Operand, ...], number: int) -> tuple[Operand, ...]:
        return tuple(
            x._replace(name=f"{x.name}.{number}")
            if x.place is Place.REGISTER
            else stored.get(x.name, x)
            if x.place is Place.VARIABLE
            else x
            for x in operands
        )

    instructions = []
    for number, block in enumerate(blocks):
        instructions += [
            x._replace(operands=renamed(x.operands, number), results=renamed(x.results, number))
            for x in block.instructions
        ]
        stores = {name: renamed((x,), number)[0] for name, x in block.stores}
        stored = {name: x for name, x in stored.items() if name not in block.dead} | stores
        dead |= block.dead
    return CodeBlock(
        span=blocks[0].span,
        dead=frozenset(dead - stored.keys()),
        instructions=tuple(instructions),
        stores=tuple(stored.items()),
    )
