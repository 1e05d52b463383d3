"""Runs a kernel for several iterations of a loop at once, and hands out each result in its turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar

from foretell.ir.blocks import For
from foretell.kernels.cplan import Batch
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Kernel
from foretell.ops.values import Value, lies_elsewhere
from foretell.runtime.backend import BatchedKernel
from foretell.runtime.block_code import Action, Variables
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.runtime.lookahead import Lookahead


class RunningLoop:
    def __init__(self, loop: For, counted: LoopRange, variables: Variables) -> None:
        self.loop, self.counted, self.variables = loop, counted, variables
        self.iteration = 0
        self.results: dict[tuple[object, int], tuple[Value, ...]] = {}
        """The results that were computed ahead of time, by kernel and iteration."""

    def run(self, body: Action, until: int | None = None) -> None:
        """Runs the remaining iterations, or those before `until`."""
        variables, counter, token = self.variables, self.loop.counter, _innermost.set(self)
        try:
            for value in self.counted.values(self.iteration, until):
                variables[counter] = value
                body(variables)
                self.iteration += 1
        finally:
            _innermost.reset(token)


_innermost: ContextVar[RunningLoop | None] = ContextVar("innermost_loop", default=None)


def kernel_in(
    block: CodeBlock,
    planned: CodeBlock,
    kernel_for: Callable[[Instruction], Kernel],
    instruction: Instruction,
) -> Kernel:
    """The kernel from `kernel_for`, made to run in batches if the plan says so. `planned` is the
    block as it stands in the program, before any recompilation."""
    kernel, batch = kernel_for(instruction), instruction.fusion and instruction.fusion.batch
    if not (batch and isinstance(kernel, BatchedKernel)):
        return kernel
    varying = {at: instruction.operands[at] for at in batch.varying}
    lookahead = Lookahead(_part_that_computes(varying.values(), block), varying, kernel_for)
    return _in_batches(kernel, batch, planned, lookahead)


def _in_batches(
    kernel: BatchedKernel, batch: Batch, planned: CodeBlock, lookahead: Lookahead
) -> Kernel:
    def later_calls(running: RunningLoop, operands: Sequence[Value]) -> Iterator[list[Value]]:
        first, counted = running.iteration, running.counted
        given = {x: running.variables[x] for x in lookahead.reads if x in running.variables}
        if any(map(lies_elsewhere, given.values())):
            return
        for value in counted.values(first + 1, min(first + batch.iterations, counted.iterations)):
            if (later := lookahead.operands(given | {running.loop.counter: value})) is None:
                return
            yield [later.get(at, x) for at, x in enumerate(operands)]

    def batched(*operands: Value) -> Value:
        running = _innermost.get()
        if running is None or planned not in running.loop.body:
            return kernel(*operands)
        if (kernel, running.iteration) not in running.results:
            found = kernel.in_one_pass([operands, *later_calls(running, operands)])
            running.results |= {(kernel, at): x for at, x in enumerate(found, running.iteration)}
        return running.results.pop((kernel, running.iteration))

    return batched


def _part_that_computes(operands: Iterable[Operand], block: CodeBlock) -> CodeBlock:
    """The instructions that these operands depend on, as a block that changes no variable."""
    needed, part = {x.name for x in operands if x.place is Place.REGISTER}, []
    for earlier in reversed(block.instructions):
        if any(x.name in needed for x in earlier.results):
            needed.update(x.name for x in earlier.operands if x.place is Place.REGISTER)
            part.append(earlier)
    return CodeBlock(span=block.span, instructions=tuple(reversed(part)), stores=())
