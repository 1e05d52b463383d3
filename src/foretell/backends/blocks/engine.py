"""Runs one instruction on blocks, with the best strategy for its real operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Lock

from foretell import catalog
from foretell.backends.blocks.disk import StreamingStore
from foretell.backends.blocks.strategies.shared_pass import fit_together, run_together
from foretell.backends.blocks.strategies.storage import checkpointed
from foretell.backends.blocks.strategies.strategy import (
    Job,
    Operation,
    Strategy,
    fitting,
    strategies,
)
from foretell.backends.blocks.strategies.transposes import swapped, transposed, transposed_in
from foretell.backends.reference import results_of
from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Capacity, Store
from foretell.errors import ScriptError
from foretell.ir.info import Info
from foretell.ops.operator import Context, Kernel
from foretell.ops.values import Matrix, Value, collected, describe, holds_elements
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home
from foretell.runtime.shared_pass import Ahead, Companion
from foretell.settings import forces_blocks

_DEEPEST_PIPELINE = 24


class Engine:
    """Runs instructions on blocks. It connects to its cluster only when one first needs it."""

    def __init__(
        self, context: Context, on_disk: Capacity, connect: Callable[[], Store] | None
    ) -> None:
        self._context = context
        self._disk = StreamingStore(context, on_disk)
        self._connect = connect
        self._cluster: Store | None = None
        self._lock = Lock()

    @property
    def store(self) -> Store:
        with self._lock:
            if self._connect is not None and self._cluster is None:
                self._cluster = self._connect()
        return self._cluster or self._disk

    def spilled(self, matrix: Matrix) -> Value:
        kept = Blocked.of(self._disk, matrix).kept()
        kept.was_spilled = True
        return kept

    def kernel_for(self, instruction: Instruction, operands: Sequence[Value]) -> Kernel | None:
        """A kernel that runs on blocks, or None if no strategy fits. Invalid operands raise."""
        operation = _operation_on(instruction, operands)
        planned = instruction.placement and instruction.placement.strategy

        def cost(x: Strategy) -> tuple[float, ...]:
            """Prefers the planned strategy, unless it needs a shuffle that another avoids."""
            moved = sum(operation.operands[at].bytes for at in x.shuffled_to_rows(operation))
            moved += x.shuffled * (x.name != planned)
            return moved, x.name != planned, x.passes, x.whole_bytes(operation)

        usable = fitting(strategies(operation), operation, self.store.capacity)
        strategy = min(usable, key=cost, default=None)
        if strategy is None:
            return None
        alone = partial(self._run, instruction, operation, strategy)
        if instruction.placement and instruction.placement.companions:
            return _SharedPassKernel(
                alone=alone, instruction=instruction, operation=operation, store=self.store
            )
        return alone

    def _run(
        self, instruction: Instruction, operation: Operation, strategy: Strategy, *operands: Value
    ) -> Value:
        results = run_strategy(strategy, Job(operation, self.store, self._context), operands)
        placed = [self._placed(x, at, instruction) for at, x in enumerate(results)]
        return _returned(instruction, placed)

    def _placed(self, result: Value, position: int, instruction: Instruction) -> Value:
        placement = instruction.placement
        if not isinstance(result, Blocked):
            return result
        if placement is not None and placement.homes[position] is not Home.LOCAL:
            return result if placement.defers else checkpointed(result)
        is_small = result.info.bytes <= self._disk.capacity.block_bytes
        is_planned = placement and placement.collects and _was_sized(instruction, position, result)
        if is_planned or (is_small and not forces_blocks(self._context.settings)):
            return result.collected()
        return checkpointed(result)


@dataclass(frozen=True, kw_only=True, eq=False)
class _SharedPassKernel:
    alone: Kernel
    instruction: Instruction
    operation: Operation
    store: Store

    def __call__(self, *operands: Value) -> Value:
        return self.alone(*operands)

    def with_companions(
        self, companions: Sequence[Companion], ahead: Ahead, *operands: Value
    ) -> Value:
        steps = [(self.instruction, operands), *companions]
        try:
            operations = [self.operation, *[_operation_on(*x) for x in companions]]
            is_shared = fit_together(operations, self.store.capacity)
        except ScriptError:  # the companion raises it again when its turn comes
            is_shared = False
        if not is_shared:
            return self.alone(*operands)
        members = [(x, y) for x, (_, y) in zip(operations, steps, strict=True)]
        own, *others = run_together(self.store, members)
        for (companion, _), results in zip(companions, others, strict=True):
            ahead[companion.results[0].name] = _returned(companion, results)
        return _returned(self.instruction, own)


def _was_sized(instruction: Instruction, position: int, result: Blocked) -> bool:
    """Whether the plan left room for the result. With frames, it may not have known the lengths of
    strings, or how many columns their categories become."""
    if not any(x.info.is_frame for x in (*instruction.operands, *instruction.results)):
        return True
    return result.info.bytes <= instruction.results[position].info.bytes


def _returned(instruction: Instruction, results: Sequence[Value]) -> Value:
    return tuple(results) if instruction.fusion or len(results) > 1 else results[0]


def _operation_on(instruction: Instruction, operands: Sequence[Value]) -> Operation:
    operation = operation_of(instruction, [describe(x) for x in operands])
    return operation._replace(deferred_transposes=deferred_transposes_among(operands))


def deferred_transposes_among(operands: Sequence[Value]) -> tuple[int, ...]:
    return tuple(at for at, x in enumerate(operands) if isinstance(x, Blocked) and x.transpose_of)


def run_strategy(strategy: Strategy, job: Job, operands: Sequence[Value]) -> list[Value]:
    """Runs a strategy, after moving and transposing the operands as it requires."""
    given = [_operand(job.store, x, at, strategy) for at, x in enumerate(operands)]
    if job.operation.cplan is None:
        operator = catalog.operator(job.operation.opcode)
        given = [operator.converted(at, x) for at, x in enumerate(given)]
    results = enumerate(strategy.run(job, *given), len(given))
    return [_transposed(x) if at in strategy.by_columns else x for at, x in results]


def _transposed(matrix: Blocked | Matrix) -> Value:
    return transposed(matrix) if isinstance(matrix, Blocked) else swapped(matrix)


def _operand(store: Store, value: Value, position: int, strategy: Strategy) -> Value:
    by_columns = position in strategy.by_columns
    if not strategy.split[position]:
        whole = collected(value)
        return _transposed(whole) if by_columns else whole
    matrix = transposed_in(store, value) if by_columns else Blocked.of(store, value)
    is_read_again = strategy.passes > 1 and (store.is_remote or not holds_elements(value))
    is_read_again &= matrix.transpose_of is None  # whose shuffle stores it
    return checkpointed(matrix) if is_read_again or matrix.depth > _DEEPEST_PIPELINE else matrix


def operation_of(instruction: Instruction, operands: Sequence[Info]) -> Operation:
    cplan = instruction.fusion.cplan if instruction.fusion else None
    return Operation(instruction.opcode, operands, results_of(instruction, operands), cplan)
