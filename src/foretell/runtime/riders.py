"""An instruction on blocks may compute the results of later ones, its riders, in the same pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from foretell.ops.operator import Kernel
from foretell.ops.values import Value
from foretell.runtime.instructions import Instruction

Rider = tuple[Instruction, Sequence[Value]]
Ahead = dict[str, Value]
"""By the name of a rider's first result, what its kernel would return."""


@runtime_checkable
class SharingKernel(Protocol):
    def with_riders(self, riders: Sequence[Rider], ahead: Ahead, *operands: Value) -> Value:
        """It may leave any of them to run in their own turn."""


def carrying(kernel: Kernel, riders: Sequence[Rider], ahead: Ahead) -> Kernel:
    is_unset = any(
        value is None and not operand.info.is_absent
        for rider, values in riders
        for operand, value in zip(rider.operands, values, strict=True)
    )
    if is_unset or not isinstance(kernel, SharingKernel):
        return kernel
    return lambda *operands: kernel.with_riders(riders, ahead, *operands)
