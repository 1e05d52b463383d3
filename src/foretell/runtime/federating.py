"""Decides, before an instruction, whether it runs at federated sites."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from foretell.ir.info import Kind
from foretell.ops.operator import Kernel
from foretell.ops.values import ListValue, Value, lies_at_sites
from foretell.runtime.allocations import reads_no_elements
from foretell.runtime.backend import Sites
from foretell.runtime.instructions import Instruction
from foretell.runtime.kernels import as_promised
from foretell.runtime.spilling import Frames, Ready


class Federator:
    def __init__(self, engage: Callable[[], Sites]) -> None:
        """`engage` is called when the first federated matrix turns up."""
        self._engage = engage
        self._sites: Sites | None = None

    @property
    def is_engaged(self) -> bool:
        return self._sites is not None

    def begin(self, inputs: Sequence[Value]) -> None:
        if any(map(lies_at_sites, inputs)):
            self._engaged()

    def end(self, has_failed: bool) -> None:
        if self._sites is not None:
            self._sites.finish(waits=not has_failed)

    def watches(self, instruction: Instruction) -> bool:
        return instruction.opcode == "federated"

    def ready_for(self, instruction: Instruction, here: Ready) -> Ready:
        """`here` is the guard's decision for an instruction that does not run at the sites."""
        opens = self.watches(instruction)
        passes_lists = reads_no_elements(instruction, Kind.LIST)

        def meets_sites(registers: dict[str, Value], keys: Sequence[str]) -> bool:
            if passes_lists and type(registers[keys[0]]) is ListValue:
                return False
            return any(lies_at_sites(registers[x]) for x in keys)

        def ready(frames: Frames, keys: Sequence[str]) -> Kernel | None:
            if opens or (self._sites is not None and meets_sites(frames[-1], keys)):
                kernel = self._engaged().kernel_for(instruction, [frames[-1][x] for x in keys])
                if kernel is not None:
                    return as_promised(instruction, kernel)
            return here(frames, keys)

        return ready

    def _engaged(self) -> Sites:
        if self._sites is None:
            self._sites = self._engage()
        return self._sites
