"""What the runtime's guard asks of the cost model and of the back ends."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from foretell.cost.machine import Machine
from foretell.ir.blocks import For
from foretell.ir.program import Program
from foretell.ops.operator import Context
from foretell.ops.values import Value
from foretell.runtime.allocations import Need
from foretell.runtime.backend import Allocator, Blocks, Device, RemoteLoop, Sites
from foretell.runtime.instructions import Instruction
from foretell.runtime.parfor_plan import IterationCost
from foretell.runtime.resources import resident_bytes, usable_bytes
from foretell.support.lazy import cached_property

if TYPE_CHECKING:
    from foretell.blocked.store import Store

_MARGIN = 0.03


class MachineResources:
    def __init__(self, machine: Machine, context: Context) -> None:
        self._machine = machine
        self._context = context

    @cached_property
    def budget(self) -> float:
        return self._context.settings.memory or usable_bytes()

    @cached_property
    def _here(self) -> Machine:
        """The profile with this process's budget, as the plan's may describe another machine."""
        return self._machine._replace(memory=self.budget)

    @cached_property
    def task_bytes(self) -> float:
        from foretell.blocked.store import BLOCKS_IN_A_TASK
        from foretell.cost.capacity import disk_capacity

        return disk_capacity(self._here, self._context.settings).block_bytes * BLOCKS_IN_A_TASK

    def reserve(self) -> float:
        from foretell.cost.capacity import affords_compiler

        settings = self._context.settings
        may_compile = (
            settings.optimize and settings.fusion != "never" and affords_compiler(self._here)
        )
        is_pending = may_compile and not has_compiler()
        pending = self._machine.kernel_compiler.bytes * is_pending + self._pending_file_bytes()
        return self.budget * _MARGIN + pending

    def _pending_file_bytes(self) -> float:
        return self._machine.file_library_bytes * ("pyarrow" not in sys.modules)

    def others_bytes(self) -> float:
        """The caller's own memory, which may far exceed the budget that it gives to one run."""
        if self._context.settings.memory is None:
            return 0.0
        from foretell.cost.capacity import affords_compiler, library_bytes

        own = library_bytes(self._machine, 0) - self._pending_file_bytes()
        if has_compiler() and affords_compiler(self._here):
            own += self._machine.kernel_compiler.bytes  # or else an earlier run has loaded it
        return max(0.0, resident_bytes() - own)

    def allocator(self) -> Allocator | None:
        """The recycling allocator. It needs the GIL, and is not worth loading the compiler for."""
        if not has_compiler() or "t" in getattr(sys, "abiflags", ""):
            return None
        from foretell.backends.cpu.allocator import allocator

        return allocator()

    def blocks(self) -> Blocks:
        return self._engine(None)

    def _engine(self, cluster: Callable[[], Store] | None) -> Blocks:
        from foretell.backends.blocks.engine import Engine
        from foretell.cost.capacity import disk_capacity

        return Engine(self._context, disk_capacity(self._here, self._context.settings), cluster)

    def device(self) -> Device:
        from foretell.backends.cuda.engine import Engine

        return Engine(self._context.settings)

    def sites(self) -> Sites:
        from foretell.backends.federated.engine import Engine

        return Engine(self._context)

    def hold(self, inputs: Sequence[Value]) -> None:
        """Only a cluster keeps copies of the inputs."""

    def remote_loop(self, loop: For, recompiler: object) -> RemoteLoop | None:
        return None

    def iteration_cost(self, plan: Program, loop: For) -> IterationCost | None:
        from foretell.forecast.parfor_iteration import iteration_cost

        return iteration_cost(plan, loop, self._machine)

    def need_of(self, instruction: Instruction) -> Callable[[Sequence[Value]], Need]:
        from foretell.execution.needs import Needs

        return Needs(instruction, self._machine, self._context.settings.memory is not None)


def has_compiler() -> bool:
    """Whether the process has loaded the kernel compiler."""
    return "llvmlite.binding" in sys.modules
