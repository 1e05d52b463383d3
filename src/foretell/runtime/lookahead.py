"""Computes a kernel's operands for a later iteration, for batching and time tiling."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from foretell.ops.operator import Kernel
from foretell.ops.values import Value
from foretell.runtime.block_code import Variables, generate
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place


class Lookahead:
    """Runs part of a loop's block early, with no observers and no guard, overwriting no value."""

    def __init__(
        self,
        part: CodeBlock,
        operands: Mapping[int, Operand],
        kernel_for: Callable[[Instruction], Kernel],
    ) -> None:
        """`part` computes `operands`, which are keyed by their positions in the kernel's call."""
        self._names = {at: f"<operand {at}>" for at in operands}
        block = part.replace(
            instructions=tuple(map(_plain, part.instructions)),
            stores=(*[(self._names[at], x) for at, x in operands.items()], *part.stores),
        )
        self.reads = {x.name for x in block.operands if x.place is Place.VARIABLE}
        self._run = generate(block, kernel_for, lambda _: None, ())

    def operands(self, variables: Variables) -> dict[int, Value] | None:
        """Runs the part on `variables`. None if it fails: the iteration raises that itself."""
        try:
            self._run(variables)
        except Exception:
            return None
        return {at: variables.pop(name) for at, name in self._names.items()}


def _plain(step: Instruction) -> Instruction:
    fusion = step.fusion and step.fusion._replace(batch=None, tiling=None)
    return step._replace(releases=(), in_place=False, placement=None, fusion=fusion)
