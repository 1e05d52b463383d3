"""Observers see each instruction run. Their calls are generated in only when there are any."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from foretell.errors import InternalError
from foretell.ir.blocks import Block
from foretell.ir.spans import Span
from foretell.ops.storage import dense
from foretell.ops.values import Value, is_dense
from foretell.runtime.instructions import Instruction, Operand
from foretell.runtime.verification import contradiction


class Observer(Protocol):
    """An observer must not keep the values, or they can be neither freed nor updated in place."""

    watches_native_loops: bool
    """Whether it must see each instruction, so that no loop may run natively."""

    def entering(self, block: Block) -> None:
        """Called before a loop or an `if`."""

    def leaving(self, block: Block, count: int, natively: bool) -> None:
        """`count` is a loop's iterations, or whether the condition was true."""

    def calling(self, call: Span) -> None:
        """Called before a function that is not inlined."""

    def before(self, instruction: Instruction, operands: Sequence[Value]) -> None: ...

    def after(self, instruction: Instruction, results: Sequence[Value]) -> None: ...


class SizeVerifier:
    """Checks every inferred type, size and constant against the real value."""

    watches_native_loops = True

    def calling(self, call: Span) -> None:
        pass

    def entering(self, block: Block) -> None:
        pass

    def leaving(self, block: Block, count: int, natively: bool) -> None:
        pass

    def before(self, instruction: Instruction, operands: Sequence[Value]) -> None:
        if instruction.fusion is not None or instruction.opcode == "<surround>":
            operands = _compacted(operands)
        self._check(instruction, "an operand", operands, instruction.operands)

    def after(self, instruction: Instruction, results: Sequence[Value]) -> None:
        if instruction.fusion is not None or instruction.opcode == "<view>":
            results = _compacted(results)
        self._check(instruction, "a result", results, instruction.results)

    def _check(
        self,
        instruction: Instruction,
        role: str,
        values: Sequence[Value],
        planned: Sequence[Operand],
    ) -> None:
        for value, operand in zip(values, planned, strict=True):
            if fault := contradiction(operand.info, value):
                message = f"{role} of {instruction.opcode} is {fault}"
                raise InternalError(message, instruction.origin.span.location())


def _compacted(values: Sequence[Value]) -> list[Value]:
    """Only a slice on its way to or from a fused kernel may be non-contiguous."""
    return [dense(x) if is_dense(x) and not x.flags.c_contiguous else x for x in values]
