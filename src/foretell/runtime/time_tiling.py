"""Runs a loop whose one kernel updates large matrices, several iterations in each pass.

For a pass, it first does the small steps of each iteration, on a copy of the variables. That gives
the kernel's operands, as views of buffers that are yet to be filled. If anything is amiss, nothing
has changed, and the remaining iterations run in the ordinary way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from foretell.kernels.cplan import Margins
from foretell.ops.operator import Kernel
from foretell.ops.values import Value, is_dense
from foretell.runtime.backend import Backend, BatchedKernel, Update
from foretell.runtime.batching import RunningLoop
from foretell.runtime.block_code import Variables
from foretell.runtime.buffers import is_exclusive
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.runtime.lookahead import Lookahead
from foretell.runtime.observers import Observer
from foretell.support.lazy import np


class TiledLoop:
    def __init__(
        self,
        block: CodeBlock,
        update: Instruction,
        backend: Backend,
        kernel_for: Callable[[Instruction], Kernel],
        observers: Sequence[Observer],
    ) -> None:
        assert update.fusion is not None
        assert update.fusion.tiling is not None
        self._block, self._update, self._observers = block, update, observers
        self._tiling, cplan = update.fusion.tiling, update.fusion.on_matrices
        self._kernel = backend.prepare(cplan, batched=True)
        margins = [cplan.nodes[at].margins for at in cplan.outputs]
        self._margins = dict(zip(self._tiling.variables, margins, strict=True))
        results = {x.name for x in update.results}
        small_steps = block.replace(
            instructions=tuple(
                x
                for x in block.instructions
                if x is not update and results.isdisjoint(operand.name for operand in x.operands)
            ),
            stores=tuple(x for x in block.stores if x[0] not in self._margins),
        )
        self._lookahead = Lookahead(small_steps, dict(enumerate(update.operands)), kernel_for)

    def run(self, running: RunningLoop) -> None:
        """Runs as many of the loop's iterations as it can."""
        kernel, variables, counted = self._kernel, running.variables, running.counted
        if not (
            isinstance(kernel, BatchedKernel) and all(_owns(variables, x) for x in self._margins)
        ):
            return
        spares = {x: variables[x].copy() for x, margins in self._margins.items() if margins}
        while (first := running.iteration) < counted.iterations:
            later, calls = dict(variables), []
            for value in counted.values(
                first, min(first + self._tiling.iterations, counted.iterations)
            ):
                later[running.loop.counter] = value
                if (call := self._next_call(later, spares)) is None:
                    return
                calls.append(call)
            for observer in self._observers:
                observer.before(self._update, ())
            is_done = kernel.in_tiles(calls, self._tiling.radius)
            for observer in self._observers:
                observer.after(self._update, ())
            if not is_done:
                return
            self._count_the_other_steps(len(calls))
            variables.clear()
            variables.update(later)
            running.iteration += len(calls)

    def _next_call(self, variables: Variables, spares: Variables) -> Update | None:
        if (found := self._lookahead.operands(variables)) is None:
            return None
        operands = [*found.values()]
        for view in (operands[at] for at in self._tiling.views):
            buffers = (variables[x] for x in self._margins)
            if not (is_dense(view) and any(np.may_share_memory(view, x) for x in buffers)):
                return None
        for name in spares:
            variables[name], spares[name] = spares[name], variables[name]
        return operands, [_inside(variables[name], x) for name, x in self._margins.items()]

    def _count_the_other_steps(self, iterations: int) -> None:
        for observer in self._observers:
            for instruction in self._block.instructions:
                for _ in range(iterations - (instruction is self._update)):
                    observer.before(instruction, ())
                    observer.after(instruction, ())


def _owns(variables: Variables, name: str) -> bool:
    value = variables.pop(name)
    is_own = is_dense(value) and is_exclusive(value)
    variables[name] = value
    return is_own


def _inside(matrix: Value, margins: Margins | None) -> Value:
    if margins is None:
        return matrix
    top, bottom, left, right = margins
    return matrix[top : len(matrix) - bottom, left : matrix.shape[1] - right]
