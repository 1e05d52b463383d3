"""Lets the guard skip its estimate where an instruction's operands are known to be small."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foretell.ops.values import Value, is_dense
from foretell.runtime.allocations import size_setters
from foretell.runtime.instructions import Instruction, Place
from foretell.support.lazy import np


class SmallOperands:
    """The sides up to which the dense operands of one instruction need next to no memory."""

    def __init__(self, instruction: Instruction) -> None:
        setters = size_setters(instruction)
        self._varying = [
            at
            for at, x in enumerate(instruction.operands)
            if x.place is not Place.LITERAL and (at in setters or not x.info.is_number)
        ]
        self._limits: list[tuple[str, int, int]] = []

    def covers(self, registers: Mapping[str, Value]) -> bool:
        limits, dense = self._limits, self._limits and np.ndarray
        for key, most_rows, most_cols in limits:
            operand = registers[key]
            if type(operand) is not dense:
                return False
            rows, cols = operand.shape
            if rows > most_rows or cols > most_cols:
                return False
        return bool(limits)

    def note(self, keys: Sequence[str], operands: Sequence[Value]) -> None:
        """Notes operands that need little memory, as would any with sides under twice as long."""
        limits = []
        for at in self._varying:
            if not is_dense(operands[at]):
                return
            rows, cols = operands[at].shape
            limits.append((keys[at], max(2 * rows - 1, 0), max(2 * cols - 1, 0)))
        self._limits = limits
