"""An instruction on blocks may compute later ones, its companions, in the same pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from foretell.ops.operator import Kernel
from foretell.ops.values import Value
from foretell.runtime.instructions import Instruction

Companion = tuple[Instruction, Sequence[Value]]
Ahead = dict[str, Value]
"""By the name of a companion's first result, what its kernel would return."""


@runtime_checkable
class SharingKernel(Protocol):
    def with_companions(
        self, companions: Sequence[Companion], ahead: Ahead, *operands: Value
    ) -> Value:
        """Runs the instruction. It may leave any of the companions to run by themselves."""


def sharing_pass(kernel: Kernel, companions: Sequence[Companion], ahead: Ahead) -> Kernel:
    is_unset = any(
        value is None and not operand.info.is_absent
        for companion, values in companions
        for operand, value in zip(companion.operands, values, strict=True)
    )
    if is_unset or not isinstance(kernel, SharingKernel):
        return kernel
    return lambda *operands: kernel.with_companions(companions, ahead, *operands)
