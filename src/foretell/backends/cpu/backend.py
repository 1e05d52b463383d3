"""The back end's entry points, and the process's cache of compiled kernels."""

from __future__ import annotations

from functools import lru_cache

from foretell.backends.cpu import jit
from foretell.backends.cpu.codegen import KERNEL_NAME, generate
from foretell.backends.cpu.launch import Launcher
from foretell.backends.cpu.schedule import Schedule, schedule_of
from foretell.backends.reference import evaluate
from foretell.errors import InternalError
from foretell.ir.info import Element
from foretell.kernels.cplan import CPlan, FusedKernel
from foretell.kernels.shapes import check_cplan
from foretell.ops.operator import Context

_MOST_KERNELS_CACHED = 512


class LlvmBackend:
    def __init__(self, context: Context, *, vector_width: int | None = None) -> None:
        """`vector_width` is a power of two; by default, the doubles in one of the CPU's vectors."""
        self._context = context
        self._vector_width = vector_width

    def prepare(self, cplan: CPlan) -> FusedKernel:
        if cplan.sparse:
            from foretell.backends.cpu.sparse.launch import SparseLauncher

            return SparseLauncher(cplan, self._vector_width or jit.vector_width(), self._context)
        if any(node.width == 0 for node in cplan.nodes):
            return lambda *operands: evaluate(cplan, operands, self._context)
        # As floats, 0.0 and -0.0 would be one key, and a NaN would never be found again.
        constants = tuple(float(node.value).hex() for node in cplan.nodes)
        blank = cplan._replace(nodes=tuple(node._replace(value=0.0) for node in cplan.nodes))
        schedule, native = _compiled(blank, constants, self._vector_width or jit.vector_width())
        return Launcher(schedule, native, self._context)


def kernel_source(cplan: CPlan, vector_width: int | None = None) -> str:
    """The LLVM IR that `LlvmBackend.prepare` compiles."""
    if cplan.sparse:
        from foretell.backends.cpu.sparse.launch import sparse_kernel_source

        return sparse_kernel_source(cplan, vector_width or jit.vector_width())
    if any(node.width == 0 for node in cplan.nodes):
        return "; no cells: the reference kernels run instead\n"
    return generate(_checked_schedule(cplan, vector_width or jit.vector_width())).text


def _checked_schedule(cplan: CPlan, vector_width: int) -> Schedule:
    if cplan.element is not Element.FP64:
        raise InternalError(f"there are no kernels for cells of type {cplan.element.value}")
    check_cplan(cplan)
    return schedule_of(cplan, vector_width)


@lru_cache(_MOST_KERNELS_CACHED)
def _compiled(
    blank: CPlan, constants: tuple[str, ...], vector_width: int
) -> tuple[Schedule, jit.NativeFunction]:
    pairs = zip(blank.nodes, constants, strict=True)
    nodes = tuple(node._replace(value=float.fromhex(constant)) for node, constant in pairs)
    schedule = _checked_schedule(blank._replace(nodes=nodes), vector_width)
    return schedule, jit.compile_function(generate(schedule), KERNEL_NAME)
