"""What the executor asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from foretell.ir.blocks import Block, For, While
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.kernels.cplan import CPlan, FusedKernel, KernelPlan
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Kernel
from foretell.ops.values import Matrix, Value
from foretell.runtime.allocations import Need
from foretell.runtime.instructions import Instruction
from foretell.runtime.parfor_plan import IterationCost


@runtime_checkable
class OverwritingKernel(Protocol):
    """An optional ability of a FusedKernel: to write its results over its operands."""

    def overwriting(self, operands: Sequence[Value], spent: Collection[int]) -> tuple[Value, ...]:
        """Results may take the memory of the operands at the positions in `spent`."""


Update = tuple[Sequence[Value], Sequence[Value]]
"""A kernel's operands, and the matrices that its outputs go into."""


@runtime_checkable
class BatchedKernel(Protocol):
    """An optional ability of a FusedKernel: to run several iterations in one pass."""

    def __call__(self, *operands: Value) -> tuple[Value, ...]: ...

    def in_one_pass(self, calls: Sequence[Sequence[Value]]) -> list[tuple[Value, ...]]:
        """The outputs of the first of these calls, and of as many after it as can share its pass.
        The calls differ only in small operands."""

    def in_tiles(self, calls: Sequence[Update], radius: int) -> bool:
        """Makes all these calls, or none. Each may read what the one before writes, within
        `radius` rows, and is done as if after it."""


class Outcome(NamedTuple):
    """Where a native loop stopped. The variables are as ordinary execution would have them."""

    block: Block | None
    """The block that is to run next; None if the loop has ended."""
    progress: Mapping[For | While, tuple[LoopRange | None, int]]
    """For the loop, and those inside it around that block: its range and the current iteration."""


class NativeLoop(Protocol):
    """A compiled loop. `counted` is None for a `while` loop."""

    def accepts(self, variables: Mapping[str, Value], counted: LoopRange | None) -> bool: ...

    def __call__(
        self, variables: dict[str, Value], counted: LoopRange | None, iteration: int
    ) -> Outcome: ...


TieredRun = Callable[[dict[str, Value], LoopRange | None], int]
"""Runs a loop that may become native, and returns its number of iterations."""


class Blocks(Protocol):
    """Runs instructions on matrices that lie in blocks, on disk or on a cluster."""

    def kernel_for(self, instruction: Instruction, operands: Sequence[Value]) -> Kernel | None: ...

    def spilled(self, matrix: Matrix) -> Value: ...


class Device(Protocol):
    """Runs instructions on the GPU."""

    def forms_for(self, instruction: Instruction) -> Callable[[Sequence[Value]], Kernel | None]:
        """Maps real operands to a kernel, which returns NotImplemented if the CPU must run it."""

    def mirrored(self, value: Value) -> Value:
        """Wraps a matrix or an array so that it is uploaded when a kernel first needs it."""

    def uploaded(self, value: Value) -> Value:
        """The same value, sent now if it is mirrored and there is room."""

    def wait(self) -> None: ...

    def release(self) -> None:
        """Gives back the memory that no value holds."""


class Sites(Protocol):
    """Runs instructions on federated matrices."""

    def kernel_for(self, instruction: Instruction, operands: Sequence[Value]) -> Kernel | None: ...

    def finish(self, waits: bool) -> None:
        """Sends the deferred steps."""


RemoteLoop = Callable[
    [LoopRange, dict[str, Value], Callable[[], IterationCost | None], int, Sequence[object]], bool
]
"""Runs a parfor on the cluster if that beats the given number of local threads, and returns whether
it did. The last argument is the run's observers."""


class Allocator(Protocol):
    """Keeps the memory of large arrays that have died, between `start` and `stop`."""

    def start(self) -> None: ...

    def release(self) -> None:
        """Returns the kept memory to the system."""

    def stop(self) -> None: ...


class Resources(Protocol):
    """The memory budget and the other back ends of a run. Sizes are in bytes."""

    @property
    def budget(self) -> float: ...

    @property
    def task_bytes(self) -> float:
        """What this process usually holds while it streams."""

    def reserve(self) -> float:
        """The bytes to leave free, for libraries not yet loaded and for what no estimate covers."""

    def others_bytes(self) -> float:
        """What the process holds before a run that the budget does not count."""

    def need_of(self, instruction: Instruction) -> Callable[[Sequence[Value]], Need]:
        """Maps an instruction's operands to the memory that it would need in this process."""

    def allocator(self) -> Allocator | None: ...

    def blocks(self) -> Blocks: ...

    def device(self) -> Device: ...

    def sites(self) -> Sites: ...

    def hold(self, inputs: Sequence[Value]) -> None:
        """Promises that these matrices do not change until the next call."""

    def remote_loop(self, loop: For, recompiler: object) -> RemoteLoop | None: ...

    def iteration_cost(self, plan: Program, loop: For) -> IterationCost | None:
        """None where sizes are unknown."""


class Backend(Protocol):
    def prepare(self, cplan: KernelPlan, batched: bool = False) -> FusedKernel:
        """With `batched`, it gives a BatchedKernel if it can."""

    def compile(self, cplan: CPlan, batched: bool) -> None:
        """Fills the caches from which the kernel will take its code, for the usual operands."""

    def share_out(
        self, work: Callable[..., object], parts: Sequence[object], most: int, calls_blas: bool
    ) -> None:
        """Serves `ops.threads.share_out` during a run."""

    def on_stacks(self, product: Kernel) -> Kernel:
        """A kernel that shares a stack of products out among threads, and else calls `product`."""

    def in_pieces(self, kernel: Kernel, axis: int, whole: Info, result: Info) -> Kernel:
        """A kernel whose threads call `kernel` on pieces of its first operand, `whole`."""

    def by_nodes(
        self, cplan: CPlan, operands: Sequence[Value], kernel_of: Callable[[str], Kernel]
    ) -> tuple[Value, ...]:
        """A CPlan's outputs, computed with one kernel for each of its operators."""

    def expect_loop(self, loop: For | While) -> None:
        """Loads, with the run's other libraries, what `prepare_loop` is certain to need."""

    def prepare_loop(
        self,
        loop: For | While,
        variables: Mapping[str, Value],
        counted: LoopRange | None,
        may_guess: bool,
    ) -> NativeLoop | None:
        """Code for variables like these, if possible. It may guess that a size stays as it is."""
