"""The runtime program: the IR's control flow, with a CodeBlock in place of each BasicBlock."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from foretell.ir.blocks import Block
from foretell.ir.info import Info, Scalar
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.kernels.cplan import Fusion
from foretell.runtime.placement import Placement


class Place(Enum):
    LITERAL = "literal"
    VARIABLE = "variable"
    """Read as it was when the block began."""
    DEFINED = "defined"
    """Whether a variable had a value when the block began."""
    REGISTER = "register"
    """The result of an earlier instruction in the block."""


class Operand(NamedTuple):
    place: Place
    name: str
    info: Info
    origin: Origin
    value: Scalar | None = None
    """A literal's value."""


class Instruction(NamedTuple):
    opcode: str
    """An operator's name, or FUSED."""
    operands: tuple[Operand, ...]
    results: tuple[Operand, ...]
    origin: Origin
    releases: tuple[str, ...] = ()
    """The variables and registers that are last used here."""
    in_place: bool = False
    """Whether it may overwrite its first operand, if nothing else refers to that."""
    promised: bool = False
    """Whether the plan relies on its result's kind and shape, read from a file's metadata."""
    fusion: Fusion | None = None
    id: int = 0
    """The id of its hop. After recompilation, the id of the first plan's hop that it replaces."""
    placement: Placement | None = None

    def name_of(self, result: int) -> str:
        """`Origin.name` of the result at this position."""
        fusion = self.fusion
        return (fusion.origins[fusion.cplan.outputs[result]] if fusion else self.origin).name


class Recompilation(NamedTuple):
    """What a block's plan depends on, where that is known only at run time."""

    block: int
    sized: tuple[str, ...]
    """Variables whose type, shape and format matter."""
    valued: tuple[str, ...]
    """Scalars whose value sets a size."""


class CodeBlock(Block):
    """A basic block, lowered."""

    instructions: tuple[Instruction, ...]
    stores: tuple[tuple[str, Operand], ...]
    """The variables that it sets when it ends."""
    recompile: Recompilation | None = None
    unplaced: CodeBlock | None = None
    """The block as it was before placement, if that changed it."""

    @property
    def operands(self) -> list[Operand]:
        """All that its instructions and stores read, once for each time."""
        read = [operand for instruction in self.instructions for operand in instruction.operands]
        return read + [operand for _, operand in self.stores]


def instructions_of(plan: Program) -> Iterator[Instruction]:
    for block in plan.blocks():
        if isinstance(block, CodeBlock):
            yield from block.instructions
