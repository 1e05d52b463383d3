"""The back end for this machine. It imports a code generator when that is first needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from foretell.ir.blocks import For, While
from foretell.ir.info import Info
from foretell.kernels.cplan import ArrayPlan, CPlan, FusedKernel, KernelPlan
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Context, Kernel
from foretell.ops.values import Value
from foretell.runtime.backend import NativeLoop


class LocalBackend:
    def __init__(self, context: Context) -> None:
        self._context = context

    def prepare(self, cplan: KernelPlan, batched: bool = False) -> FusedKernel:
        if isinstance(cplan, ArrayPlan) and cplan.rows:
            from foretell.backends.cpu.nests.row_launch import RowLauncher

            return RowLauncher(cplan, self._context)
        if isinstance(cplan, ArrayPlan):
            from foretell.backends.cpu.nests.launch import NestLauncher

            return NestLauncher(cplan, self._context)
        from foretell.backends.cpu import LlvmBackend

        return LlvmBackend(self._context).prepare(cplan, batched)

    def compile(self, cplan: CPlan, batched: bool) -> None:
        if cplan.sparse:
            from foretell.backends.cpu.sparse.launch import compile_for_usual_operands

            compile_for_usual_operands(cplan)
        else:
            self.prepare(cplan, batched)

    def share_out(
        self, work: Callable[..., object], parts: Sequence[object], most: int, calls_blas: bool
    ) -> None:
        from foretell.backends.cpu.shared_parts import run_parts

        run_parts(work, parts, min(most, self._context.settings.thread_count), calls_blas)

    def on_stacks(self, product: Kernel) -> Kernel:
        from foretell.backends.cpu.stacked_products import on_threads

        threads = self._context.settings.thread_count
        return on_threads(product, threads) if threads > 1 else product

    def in_pieces(self, kernel: Kernel, axis: int, whole: Info, result: Info) -> Kernel:
        from foretell.backends.cpu.shared_lines import in_pieces

        threads = self._context.settings.thread_count
        return in_pieces(kernel, axis, whole, result, threads) if threads > 1 else kernel

    def by_nodes(
        self, cplan: CPlan, operands: Sequence[Value], kernel_of: Callable[[str], Kernel]
    ) -> tuple[Value, ...]:
        from foretell.backends.reference import by_nodes

        return by_nodes(cplan, operands, kernel_of)

    def expect_loop(self, loop: For | While) -> None:
        from foretell.backends.cpu.loops.launch import load_compiler

        load_compiler(loop)

    def prepare_loop(
        self,
        loop: For | While,
        variables: Mapping[str, Value],
        counted: LoopRange | None,
        may_guess: bool,
    ) -> NativeLoop | None:
        from foretell.backends.cpu.loops.launch import compile_loop

        return compile_loop(loop, variables, counted, may_guess, self._context)
