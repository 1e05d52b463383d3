"""The back end's entry points for CPlans."""

from __future__ import annotations

from contextlib import suppress

from foretell.backends.cpu import jit
from foretell.backends.reference import evaluate
from foretell.kernels.cplan import CPlan, FusedKernel
from foretell.ops.operator import Context


class LlvmBackend:
    def __init__(self, context: Context, *, vector_width: int | None = None) -> None:
        """`vector_width` is a power of two; by default, the doubles in one of the CPU's vectors."""
        self._context = context
        self._vector_width = vector_width

    def prepare(self, cplan: CPlan, batched: bool = False) -> FusedKernel:
        if cplan.sparse:
            from foretell.backends.cpu.sparse.launch import SparseLauncher

            return SparseLauncher(cplan, self._vector_width or jit.vector_width(), self._context)
        from foretell.backends.cpu.matrices import MatrixLauncher
        from foretell.kernels.loops.nest import UnfitError

        if not _computes_nothing(cplan):
            with suppress(UnfitError):  # one of NumPy's inner loops cannot be found
                return MatrixLauncher(
                    cplan, self._vector_width or jit.vector_width(), self._context, batched
                )
        return lambda *operands: evaluate(cplan, operands, self._context)


def kernel_source(cplan: CPlan, vector_width: int | None = None) -> str:
    """The LLVM IR that `LlvmBackend.prepare` compiles."""
    if cplan.sparse:
        from foretell.backends.cpu.sparse.launch import sparse_kernel_source

        return sparse_kernel_source(cplan, vector_width or jit.vector_width())
    if _computes_nothing(cplan):
        return "; no elements: the reference kernels run instead\n"
    from foretell.backends.cpu.matrices import matrix_source

    return matrix_source(cplan, vector_width or jit.vector_width())


def _computes_nothing(cplan: CPlan) -> bool:
    nodes = cplan.nodes
    return any(x.width == 0 for x in nodes) or not any(nodes[at].inputs for at in cplan.outputs)
