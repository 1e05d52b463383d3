"""Refuses a plan that is certain not to fit in memory."""

from __future__ import annotations

import os

from foretell.cost.machine import Machine
from foretell.errors import ResourceError
from foretell.ir.blocks import Block, Call, For, If, While, all_blocks
from foretell.ir.program import Function, Program
from foretell.ops.claims import NOTABLE_BYTES
from foretell.ops.planning.placing import CHECKPOINT, REBLOCK
from foretell.ops.storage import stays_sparse
from foretell.planner.live_values import LiveValues
from foretell.planner.pipeline import Compiled
from foretell.runtime.allocations import (
    dense_bytes,
    may_reuse_memory,
    over_budget,
    reads_no_elements,
)
from foretell.runtime.instructions import CodeBlock, Instruction, instructions_of
from foretell.runtime.placement import Home


class _Matrix:
    """A matrix that is certain to be dense, with all its pages in use."""

    def __init__(self, size: float) -> None:
        self.size = size


_Held = dict[str, _Matrix]


def admit(compiled: Compiled, machine: Machine) -> None:
    """Raises ResourceError only where no run of the plan could stay within the budget."""
    results = (x.info for step in instructions_of(compiled.plan) for x in step.results)
    total = sum(info.bytes for info in results if info.is_matrix or info.is_array)
    if total >= NOTABLE_BYTES and total > machine.budget():
        _Admission(compiled.plan, machine).check()


class _Admission(LiveValues[_Matrix]):
    """Follows the code that every run reaches, and counts only what it is certain to hold."""

    def __init__(self, plan: Program, machine: Machine) -> None:
        super().__init__(plan)
        self._machine = machine
        self._budget = machine.budget()
        self._called: set[str] = set()
        self._may_have_stopped = False

    def check(self) -> None:
        self._body(self._plan.main.body, {})

    def _code(self, block: CodeBlock, held: _Held) -> None:
        if _is_provisional(block):
            self._release(held, _changed(block))
        else:
            super()._code(block, held)

    def _branch(self, branch: If, held: _Held) -> None:
        self._release(held, _changed(branch))

    def _loop(self, loop: For | While, held: _Held) -> None:
        if isinstance(loop, For) and loop.iterations.times and not loop.native:
            self._body(loop.body, dict(held))
        self._release(held, _changed(loop))

    def _function(self, call: Call, function: Function, held: _Held) -> None:
        if call.function not in self._called:
            self._called.add(call.function)
            self._body(function.body, held)
        held.clear()  # only the first call is followed, so no result counts

    def _instruction(self, instruction: Instruction, held: _Held) -> None:
        self._may_have_stopped |= instruction.opcode == "stop"
        if self._may_have_stopped:  # the script's own message is the one to show
            return
        is_dense = all(
            x.name in held or x.info.is_scalar or x.info.is_absent for x in instruction.operands
        )
        needed = dense_bytes(instruction) if is_dense else 0.0
        if instruction.opcode == "read" and _reads_dense(instruction):
            needed = instruction.results[0].info.bytes
        if instruction.opcode in (REBLOCK.name, CHECKPOINT.name) and is_dense:
            needed = instruction.results[0].info.bytes
        if _must_run_here(instruction):
            # Whatever else is alive can be spilled.
            before = sum(
                x.size for x in {held[y.name] for y in instruction.operands if y.name in held}
            )
            added = needed * (not may_reuse_memory(instruction))
            if before + added > self._budget:
                self._refuse(instruction, before + added)
        if needed:
            held.update({x.name: _Matrix(x.info.bytes) for x in instruction.results})

    def _refuse(self, instruction: Instruction, needed: float) -> None:
        """Raises ResourceError, unless the runtime can still run the instruction on blocks."""
        from foretell.planner.placement.on_blocks import obstacle

        if (cause := obstacle(instruction, self._machine)) is not None:
            message = over_budget(needed, 0, self._budget, cause, at_least=True)
            raise ResourceError(message, instruction.origin.span.location())


def _must_run_here(instruction: Instruction) -> bool:
    placement = instruction.placement
    return not reads_no_elements(instruction) and (
        placement is None or placement.runs_at is Home.LOCAL
    )


def _is_provisional(block: CodeBlock) -> bool:
    """Whether the block will be recompiled, after which a fused kernel may avoid its intermediate
    results."""
    return block.recompile is not None and bool(block.recompile.sized or block.recompile.valued)


def _reads_dense(read: Instruction) -> bool:
    """Metadata does not say how the matrix will be stored, but the start of the file does."""
    from foretell.io.operators import sample, stored_format

    info, operands = read.results[0].info, [x.info for x in read.operands]
    if not (read.promised and (info.is_matrix or info.is_array) and info.shape) or info.sparse:
        return False
    if stored_format(*operands) == "npy":
        return os.path.isfile(operands[0].value)
    found = sample(*operands)
    return found is not None and not stays_sparse(found.expected.density)


def _changed(block: Block) -> set[str]:
    names: set[str] = set()
    for inner in all_blocks((block,)):
        names.update(inner.dead)
        if isinstance(inner, CodeBlock):
            names.update(name for name, _ in inner.stores)
        elif isinstance(inner, Call):
            names.update(inner.arguments, inner.results)
    return names
