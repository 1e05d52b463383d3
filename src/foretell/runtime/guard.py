"""Keeps a run within its budget, whatever the plan expected.

Before an instruction that is large, or that has blocked operands, it decides where that runs. The
plan's choice stands if it can. Otherwise other values are spilled, or the instruction runs on
blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from foretell.errors import ResourceError
from foretell.ir.blocks import Call, For, While
from foretell.ir.info import Kind
from foretell.ir.program import Function, Program
from foretell.ops.claims import NOTABLE_BYTES, NoRoomError
from foretell.ops.operator import Kernel
from foretell.ops.values import (
    ListValue,
    Value,
    collected,
    describe,
    is_blocked,
    is_elsewhere,
    is_federated,
    lies_at_sites,
    lies_elsewhere,
)
from foretell.runtime.allocations import (
    NEGLIGIBLE_BYTES,
    Need,
    is_repeatable,
    may_be_large,
    may_run_large_program,
    over_budget,
    reads_no_elements,
)
from foretell.runtime.backend import Blocks, RemoteLoop, Resources, Sites, TieredRun
from foretell.runtime.federating import Federator
from foretell.runtime.instructions import CodeBlock, Instruction, Place
from foretell.runtime.kernels import as_promised
from foretell.runtime.parfor_plan import IterationCost
from foretell.runtime.placement import IN_BLOCKS
from foretell.runtime.recycling import Recycler
from foretell.runtime.small_operands import SmallOperands
from foretell.runtime.spilling import (
    Frames,
    Memory,
    Ready,
    matrices_in,
    owner,
    replace_everywhere,
    running_program,
)
from foretell.settings import Settings, forces_blocks, uses_cluster
from foretell.support.lazy import cached_property

if TYPE_CHECKING:
    from foretell.runtime.offloading import Offloader

_NO_FORM = "it cannot be streamed within the budget"
_COMES_FROM_THE_GPU = "it runs on the CPU, and its operands are on the GPU"
_IS_AN_OUTPUT = "an output must fit in memory to be returned; use write() to put it in a file"


Body = Callable[[dict[str, Value]], object]


class Guard:
    def __init__(self, settings: Settings, resources: Resources) -> None:
        self._settings = settings
        self._resources = resources
        self.is_dispersed = bool(settings.gpu)
        """Whether values may lie outside this process. Until then, small blocks are not watched."""
        self.steps_run = 0
        """A rough count, as threads add to it with no lock. A parfor uses it to time its steps."""
        self._recycler = Recycler(resources)
        self._federator = Federator(self._at_sites)
        self._offloader = self._on_gpu() if settings.gpu else None

    def _on_gpu(self) -> Offloader:
        from foretell.runtime.offloading import Offloader

        make_room = partial(self._require_room, cause=_COMES_FROM_THE_GPU)
        return Offloader(self._resources.device(), self._settings.gpu == "force", make_room)

    @cached_property
    def _blocks(self) -> Blocks:
        self.is_dispersed = True
        return self._resources.blocks()

    def _at_sites(self) -> Sites:
        self.is_dispersed = True
        return self._resources.sites()

    @cached_property
    def memory(self) -> Memory:
        return Memory(
            self._resources, lambda matrix: self._blocks.spilled(matrix), self._recycler.release
        )

    def begin(self, inputs: Sequence[Value]) -> None:
        self._federator.begin(inputs)
        if self._settings.optimize and self._settings.memory is None:
            self._recycler.begin()
        self.memory.given = {id(owner(x)) for value in inputs for x in matrices_in(value)}
        self.note_others()
        if uses_cluster(self._settings):
            self._resources.hold([x for value in inputs for x in matrices_in(value)])

    def note_others(self) -> None:
        if self._settings.memory is not None:
            self.memory.others_bytes = self._resources.others_bytes()

    def end(self, has_failed: bool = False) -> None:
        self._recycler.end()
        if uses_cluster(self._settings):
            self._resources.hold(())  # or else a cached plan would keep them on the workers
        self._federator.end(has_failed)
        if self._offloader is not None and not has_failed:
            self._offloader.device.release()

    def around_native(self, loop: For | While, run: TieredRun) -> TieredRun:
        return self._offloader.lending_to(loop, run) if self._offloader else run

    def remote_loop(self, loop: For, recompiler: object) -> RemoteLoop | None:
        return None if self._federator.is_engaged else self._resources.remote_loop(loop, recompiler)

    def iteration_cost(self, plan: Program, loop: For) -> IterationCost | None:
        return self._resources.iteration_cost(plan, loop)

    def watches(self, block: CodeBlock) -> bool:
        forced = forces_blocks(self._settings)
        return any(
            x.placement
            or may_be_large(x)
            or may_run_large_program(x)
            or self._federator.watches(x)
            or (forced and may_have_matrices(x))
            or (self._offloader is not None and self._offloader.watches(x))
            for x in block.instructions
        )

    def ready_for(self, instruction: Instruction, kernel: Kernel) -> Ready | None:
        ready = self._within_budget(instruction, kernel)
        if self._offloader:
            ready = self._offloader.ready_for(instruction, kernel, ready)
        if not may_run_large_program(instruction):
            return ready
        return lambda frames, keys: partial(
            running_program, frames, (ready and ready(frames, keys)) or kernel
        )

    def _within_budget(self, instruction: Instruction, kernel: Kernel) -> Ready | None:
        if not may_have_matrices(instruction) or reads_no_elements(instruction):
            return None
        placement = instruction.placement
        is_remote = placement.runs_at in IN_BLOCKS if placement else forces_blocks(self._settings)
        is_large = may_be_large(instruction)
        has_large_result = any(x.info.bytes >= NOTABLE_BYTES for x in instruction.results)
        takes_lists_anywhere = reads_no_elements(instruction, Kind.LIST)
        may_repeat = is_repeatable(instruction)
        needs = cache(lambda: self._resources.need_of(instruction))
        small = SmallOperands(instruction)
        may_leave = is_remote or self._federator.watches(instruction)

        def ready(frames: Frames, keys: Sequence[str]) -> Kernel | None:
            """The fast path for the usual case: all values are local, and little is needed."""
            if may_leave or self.is_dispersed:
                return anywhere(frames, keys)
            if not is_large:
                return None
            if small.covers(frames[-1]):
                return None
            operands = [*map(frames[-1].__getitem__, keys)]
            if takes_lists_anywhere and type(operands[0]) is ListValue:
                return None
            wanted, _, claims = need = needs()(operands)
            if has_large_result or wanted >= NOTABLE_BYTES:
                self._recycler.before(instruction)
            if wanted >= NOTABLE_BYTES:
                return with_room(frames, keys, need)
            if claims and may_repeat:
                return partial(self._with_room_for_claims, instruction, kernel, frames)
            if wanted < NEGLIGIBLE_BYTES and not has_large_result:
                small.note(keys, operands)
            return None

        def with_room(
            frames: Frames, keys: Sequence[str], need: Need | None = None
        ) -> Kernel | None:
            if self.is_dispersed:
                self._recycler.end()
            registers = frames[-1]
            if keys and type(registers[keys[0]]) is ListValue and takes_lists_anywhere:
                return None
            is_away = self.is_dispersed and any(lies_elsewhere(registers[x]) for x in keys)
            if not (is_remote or is_large or is_away):
                return None
            is_unplanned = is_away and placement is None and not self._came_back(frames, keys)
            operands = [registers[x] for x in keys]
            if (is_remote or is_unplanned) and (
                remote := self._on_blocks(instruction, frames, operands)
            ):
                return remote
            need = need or needs()(operands)  # which may look at a file
            fetched = sum(_bytes_to_collect(x) for x in operands if lies_elsewhere(x))
            wanted = need.wanted + fetched
            if wanted >= NOTABLE_BYTES and not self.memory.made_room(wanted, frames, operands):
                if remote := self._on_blocks(instruction, frames, operands):
                    return remote
                self._require_room(need.required + fetched, frames, operands, _NO_FORM)
            here = (lambda *x: kernel(*map(collected, x))) if fetched or is_away else None
            if need.claims and may_repeat:
                return partial(self._with_room_for_claims, instruction, here or kernel, frames)
            return here

        anywhere = self._federator.ready_for(instruction, with_room)
        return ready

    def _with_room_for_claims(
        self, instruction: Instruction, kernel: Kernel, frames: Frames, *operands: Value
    ) -> Value:
        """Runs a kernel. If a claim fails, restarts it with other values spilled, or on blocks."""
        while True:
            try:
                return kernel(*operands)
            except NoRoomError as error:
                refusal = NoRoomError(error.message)  # without the kernel's frames and arrays
                resident = error.resident_bytes
            if not self.memory.spilled_to_reach(resident, frames, operands):
                break
        if (remote := self._on_blocks(instruction, frames, operands)) is None:
            raise refusal
        return remote(*operands)

    def done_for(self, instruction: Instruction) -> Callable[[Sequence[Value]], None] | None:
        """A function to call with the instruction's results, if any."""
        return None

    def around(self, call: Call, function: Function, plan: Program, body: Body) -> Body:
        return body

    def _on_blocks(
        self, instruction: Instruction, frames: Frames, operands: Sequence[Value]
    ) -> Kernel | None:
        if any(map(lies_at_sites, operands)):
            return None
        kernel = self._blocks.kernel_for(instruction, operands)
        if kernel is None:
            return None
        planned = instruction.placement.driver_bytes if instruction.placement else None
        self.memory.made_room(planned or self._resources.task_bytes, frames, operands)
        return as_promised(instruction, kernel)

    def _came_back(self, frames: Frames, keys: Sequence[str]) -> bool:
        """Reloads the blocked operands, if all of them were spilled and they fit."""
        operands = [frames[-1][x] for x in keys]
        spilled = {id(x): x for x in operands if lies_elsewhere(x)}
        if not all(is_blocked(x) and x.was_spilled for x in spilled.values()):
            return False
        if not self.memory.made_room(sum(x.info.bytes for x in spilled.values()), frames, operands):
            return False
        for value in spilled.values():
            replace_everywhere(frames, value, value.collected())
        return True

    def _require_room(
        self, needed: float, frames: Frames, operands: Sequence[Value], cause: str
    ) -> None:
        self.memory.spill(needed, frames, operands)
        if needed and (held := self.memory.held()) + needed > self._resources.budget:
            raise ResourceError(over_budget(needed, held, self._resources.budget, cause))

    def delivered(self, value: Value, frames: Frames) -> Value:
        """An output of the program, brought into this process."""
        if not (self.is_dispersed and lies_elsewhere(value)) or is_federated(value):
            return value  # whoever takes a federated one collects it, if its sites allow that
        if lies_at_sites(value):
            return ListValue(tuple([self.delivered(x, frames) for x in value.items]), value.names)
        self._require_room(
            _bytes_to_collect(value), frames, list(frames[-1].values()), _IS_AN_OUTPUT
        )
        return collected(value)


def _bytes_to_collect(value: Value) -> float:
    return float(value.bytes_to_collect() if is_elsewhere(value) else describe(value).bytes)


def may_have_matrices(instruction: Instruction) -> bool:
    values = (*instruction.operands, *instruction.results)
    return not all(x.info.is_scalar or x.info.is_absent for x in values)


def matrix_variables(block: CodeBlock) -> tuple[str, ...]:
    operands = (x for instruction in block.instructions for x in instruction.operands)
    return tuple(
        {x.name: None for x in operands if x.place is Place.VARIABLE and not x.info.is_scalar}
    )
